"""Tracking an object from noisy positions.

Along each axis the state is (position, velocity, acceleration), and over a step of length h

    A = [[1, h, h²/2], [0, 1, h], [0, 0, exp(−alpha·h)]]
    Q = accel_sd² · [[h⁵/20, h⁴/8, h³/6], [h⁴/8, h³/3, h²/2], [h³/6, h²/2, h]]

Q is what white jerk builds up over the step. The axes are independent and share the parameters.
"""

import logging
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from scipy import linalg

from bayesmodels._backend.priors import Prior, Standard
from bayesmodels._backend.symbolic import as_input_if_symbolic, has_tensor, is_symbolic
from bayesmodels._backend.types import Values
from bayesmodels._core.parameters import Slot, check_parameter, data_scale, frozen
from bayesmodels._input.arrays import as_floats, as_number
from bayesmodels._input.axes import require_aligned
from bayesmodels._input.series import Series, read_series
from bayesmodels._warnings import warn
from bayesmodels.exact.domains import POSITIVE
from bayesmodels.exact.kalman.system import System
from bayesmodels.models.kalman import system_matrices as layout
from bayesmodels.models.kalman.gaussian_sequence import GaussianSequence

if TYPE_CHECKING:
    from bayesmodels._backend.scope import Scope

_MOTION = (
    np.array([[1, 1, 1 / 2], [0, 1, 1], [0, 0, 0]]),
    np.array([[0, 1, 2], [0, 0, 1], [0, 0, 0]]),
)
_JERK = (
    1 / np.array([[20, 8, 6], [8, 3, 2], [6, 2, 1]]),
    np.array([[5, 4, 3], [4, 3, 2], [3, 2, 1]]),
)
_DECAY = np.diag([0.0, 0.0, 1.0])


class Tracking(GaussianSequence):
    """Position, velocity and acceleration along each column of `y`, of which positions are seen.

    The state is ordered pos1, vel1, accel1, pos2, and so on. The data are `y`, (time, axis), with
    NaN for gaps, and optionally `groups=` and `times=`: numbers, or dates, which count in seconds.

    Parameters
    ----------
    accel_sd : number, prior or variable, optional
        How far the acceleration wanders in one unit of time.
    noise_sd : number, prior or variable, optional
        The error of a position.
    alpha : number, prior or variable, optional
        The rate at which acceleration dies away; 0 for not at all.
    dt : float
        The time between rows, where there is no `times=`.
    initial_mean, initial_cov : numbers
        The first state, for one axis or for all. A number or vector is the covariance's diagonal.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> tracker = bm.Tracking(accel_sd=0.1, noise_sd=0.5, alpha=0)
    >>> fixes = [[0, 0], [1, 2], [2, 4], [4, 8]]
    >>> tracker.forecast(fixes, times=[0, 1, 2, 4], future_times=[5])["y_mean"].round(6).values
    array([[ 5., 10.]])
    """

    _PARAMETERS = ("alpha", "accel_sd", "noise_sd")
    _SETTINGS = ("dt", "initial_mean", "initial_cov")
    _DRAWS = 2000  # where the noise nearly hides the manoeuvres, one draw in ten is effective
    _ADVICE = (
        "A track that the model fits poorly, such as one of rests and bursts, can have two modes: "
        "compare the chains with az.plot_trace, and give accel_sd a prior that picks one."
    )

    def __init__(
        self,
        accel_sd: Any = None,
        noise_sd: Any = None,
        alpha: Any = None,
        dt: float = 1.0,
        initial_mean: Any = 0,
        initial_cov: Any = "diffuse",
    ) -> None:
        super().__init__(
            accel_sd=accel_sd, noise_sd=noise_sd, alpha=alpha, dt=dt, initial_mean=initial_mean,
            initial_cov=initial_cov,
        )  # fmt: skip

    def _check(self, name: str, value: Any) -> Any:
        if name in self._PARAMETERS:
            return check_parameter(value, name, POSITIVE)
        if name == "dt":
            return as_number(value, name, above=0)
        if name == "initial_cov" and isinstance(value, str):
            if value != "diffuse":
                raise ValueError(f'initial_cov must be numbers or "diffuse"; got {value!r}')
            return value
        if value is None or has_tensor(value):
            raise TypeError(f"{name} must be numbers; to learn it, use LinearGaussianSSM")
        array = layout.read_piece(name, value) if name == "initial_cov" else as_floats(value, name)
        if (
            array.ndim > 1 + (name == "initial_cov")
            or len(set(array.shape)) > 1
            or any(n % 3 for n in array.shape)
        ):
            raise ValueError(
                f"{name} must have three entries for each axis; got shape {array.shape}"
            )
        return frozen(array)

    def _read(self, y: Any, times: Any = None, groups: Any = None) -> Series:
        series = read_series(y, times, groups)
        rows, axes = series.values.shape
        if axes > max(3, rows):
            raise ValueError(
                f"y must have one row for each fix and one column for each axis; "
                f"got shape {(rows, axes)}"
            )
        for name in ("initial_mean", "initial_cov"):
            if (shape := np.shape(self._arguments[name])) and shape[0] not in (3, 3 * axes):
                raise ValueError(
                    f"{name} must be for 3 or {3 * axes} states, as y has {axes} column(s); "
                    f"got {shape[0]}"
                )
        if not series.timed and isinstance(series.labels, pd.DatetimeIndex | pd.TimedeltaIndex):
            step = series.elapsed("s").max()
            if step and step != self.dt:
                logging.getLogger("bayesmodels").warning(
                    "Note: y's rows are %g s apart, but count as dt=%g. For speeds per second, "
                    "pass times=y.index.", step, self.dt,
                )  # fmt: skip
        return series

    def _maximize(self, data: Series, verb: str, max_iterations: int, em: bool = False) -> Self:
        fit = super()._maximize(data, verb, max_iterations, em)
        steps = self._steps(data)
        if (
            "alpha" in self._unknown()
            and fit.alpha * np.min(steps, where=steps > 0, initial=np.inf) > 12
        ):
            warn(
                f"{verb} is at alpha = inf, where acceleration lasts less than a step; "
                f"alpha={fit.alpha:.3g} is as good as any larger value",
                RuntimeWarning,
            )
        return fit

    def _target_accept(self, data: Series) -> float:
        return 0.9  # alpha's posterior often has a long shelf towards 0, then a steep wall

    def _n_series(self) -> int:
        states = max(np.shape(self.initial_mean)[:1] + np.shape(self.initial_cov)[:1], default=3)
        return states // 3 if states > 3 else 2

    def _components(self, data: Series) -> pd.Index:
        axes = range(1, data.values.shape[1] + 1)
        return pd.Index(
            [f"{kind}{axis}" for axis in axes for kind in ("pos", "vel", "accel")], dtype=object
        )

    def _require_aligned(self, data: Series) -> None:
        """A first state that is given for one axis has the labels of the first."""
        for name, axes in self._labels.items():
            states = self._components(data)[: len(self._arguments[name])]
            dims = ("component", "component_2")[: len(axes)]
            require_aligned({name: axes}, {name: dims}, dict.fromkeys(dims, states))

    def _steps(self, data: Series) -> np.ndarray:
        """The length of the step after each row, or of all steps if they are alike."""
        if not data.timed:
            return np.array([self.dt])
        steps = data.elapsed("s")
        taken = np.delete(steps, data.order[data.bounds[1:] - 1])
        return taken[:1] if len(taken) and (taken == taken[0]).all() else steps

    def _slots(self, data: Series) -> dict[str, Slot]:
        def slot(name: str, guess: float) -> Slot:
            def size() -> float:
                return _sizes(data, self._steps(data))[name]

            return Slot(
                default=lambda: Standard(
                    "HalfNormal", sigma=data_scale(size(), name, "bend, four at least")
                ),
                domain=POSITIVE,
                guess=lambda: np.array(guess * size() or np.nan),
            )

        return {
            "accel_sd": slot("accel_sd", 0.05),
            "noise_sd": slot("noise_sd", 0.4),
            "alpha": slot("alpha", 0.1),
        }

    def _add_parameter(
        self, scope: "Scope", data: Series, name: str, prior: Prior, variables: Values
    ) -> Any:
        """The data fix accel_sd / √(alpha² + pivot²) far better than either, so sample that."""
        if name != "accel_sd" or (found := prior.named_as("HalfNormal")) is None:
            return super()._add_parameter(scope, data, name, prior, variables)
        sizes, alpha = _sizes(data, self._steps(data)), variables["alpha"]
        if not sizes["noise_sd"]:
            return super()._add_parameter(scope, data, name, prior, variables)
        from bayesmodels.models.kalman._pymc.ratio_transform import add_scale_as_ratio

        # A rough fit at alpha = 0 gives the bandwidth: the rate at which the filter forgets.
        step, trials = 0.5 / sizes["alpha"], sizes["accel_sd"] * 0.4 ** np.arange(1, 17)
        noise_sd = self._known().get("noise_sd", np.array(sizes["noise_sd"] / 2))
        rough = self._with({"alpha": 0.0, "accel_sd": None, "noise_sd": float(noise_sd)})
        accel_sd = trials[np.argmax(rough._at(data, {"accel_sd": trials}))]
        bandwidth = (accel_sd**2 / (sizes["noise_sd"] ** 2 / 4 * step)) ** (1 / 6)
        pivot = max(0.75 * bandwidth, 3 / (step * np.diff(data.bounds).max()))
        unit = (alpha**2 + as_input_if_symbolic(np.array(pivot**2), alpha)) ** 0.5
        return add_scale_as_ratio(scope, name, found[-1], unit, accel_sd / pivot)

    def _system(self, data: Series, values: Values) -> System:
        alpha, accel_sd, noise_sd = (
            values[name][..., None, None, None] for name in self._PARAMETERS
        )
        h, axes = self._steps(data)[:, None, None], data.values.shape[1]
        motion = as_input_if_symbolic(_MOTION[0] * h ** _MOTION[1], alpha)
        Q = accel_sd**2 * as_input_if_symbolic(_JERK[0] * h ** _JERK[1], accel_sd)
        B, R = np.eye(1, 3)[None], noise_sd**2

        mean = np.resize(self.initial_mean, (axes, 3))
        cov = np.asarray(np.inf if isinstance(self.initial_cov, str) else self.initial_cov)
        cov = cov if cov.ndim == 2 else np.diag(np.resize(cov, 3 * axes))
        copies = len(cov) // 3
        blocks = np.einsum("kikj->kij", cov.reshape(copies, 3, copies, 3))
        independent = np.count_nonzero(blocks) == np.count_nonzero(cov)
        blocks = np.resize(blocks, (axes, 3, 3))

        # Decay before an axis's first fix would shrink its flat prior, and so count as evidence
        # for a large alpha. An unknown alpha therefore starts to act at that fix.
        flat = np.isinf(np.einsum("kii->ki", blocks)).all(axis=1) & ("alpha" in self._unknown())
        waiting = data.before_first_value() & flat if flat.any() else np.zeros((1, axes), bool)
        acting = ~waiting if waiting.any() else ~waiting[:1]

        def transition(axis: int) -> Any:
            decay: Any = -alpha * as_input_if_symbolic(h * acting[:, axis, None, None], alpha)
            return motion + _DECAY * (decay.exp() if is_symbolic(decay) else np.exp(decay))

        if independent and (acting == acting[:, :1]).all():  # filter the axes one by one
            return System(transition(0), np.zeros((1, 3)), Q, B, np.zeros((1, 1)), R, mean, blocks)
        places = np.eye(3 * axes).reshape(axes, 3, -1)
        A = sum(place.T @ transition(axis) @ place for axis, place in enumerate(places))
        Q = sum(place.T @ Q @ place for place in places)
        cov = linalg.block_diag(*blocks) if independent else cov
        return System(
            A, np.zeros((1, 3 * axes)), Q, places[None, :, 0], np.zeros((1, axes)),
            R * np.eye(axes), mean.reshape(1, -1), cov[None],
        )  # fmt: skip


def _sizes(data: Series, steps: np.ndarray) -> dict[str, float]:
    """Scales for the default priors, from what no parabola through four fixes explains.

    Each of `noise_sd` and `accel_sd` gets twice the value at which it alone would explain that.
    """
    clock = np.zeros(len(data))
    clock[data.order[1:]] = np.cumsum(np.broadcast_to(steps, len(data))[data.order[:-1]])
    squares, spans = [], []
    for column in data.values.T:
        rows = data.order[~np.isnan(column[data.order])]
        rows = rows[
            (np.diff(clock[rows], prepend=-1) > 0) | (np.diff(data.codes[rows], prepend=-1) != 0)
        ]
        if len(rows) < 4:
            continue
        fours = np.lib.stride_tricks.sliding_window_view(rows, 4)
        fours = fours[data.codes[fours[:, 0]] == data.codes[fours[:, 3]]]
        t = clock[fours]
        weights = 1 / np.prod(
            t[:, :, None] - t[:, None, :] + np.eye(4), axis=2
        )  # a divided difference
        weights /= np.linalg.norm(weights, axis=1, keepdims=True)
        residuals = np.sum(weights * (column[fours] - column[fours[:, :1]]), axis=1)
        squares += list(
            np.where(np.abs(residuals) > 1e-13 * np.abs(column[fours]).max(axis=1), residuals**2, 0)
        )
        spans += list((t[:, 3] - t[:, 0]) / 3)
    if not squares:
        return {"accel_sd": 0.0, "noise_sd": 0.0, "alpha": 0.0}
    step = float(np.median(spans))
    # At even steps h, white jerk gives such a residual the variance accel_sd² · h⁵ · 11/400.
    return {
        "accel_sd": 2 * np.sqrt(np.mean(squares) / (step**5 * 11 / 400)),
        "noise_sd": 2 * np.sqrt(np.mean(squares)),
        "alpha": 0.5 / step,
    }
