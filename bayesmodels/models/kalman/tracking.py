"""Tracking an object from noisy positions. `motion` has the equations."""

import logging
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesmodels._backend.priors import Prior, Standard
from bayesmodels._backend.symbolic import has_tensor
from bayesmodels._backend.types import Parameter, Tensor, Values
from bayesmodels._core.description import Description, declare, parameter, setting
from bayesmodels._core.inference import Estimate, Search
from bayesmodels._core.parameters import Slot, data_scale, frozen
from bayesmodels._core.series.data import SeriesData
from bayesmodels._input.arrays import as_floats, as_number
from bayesmodels._input.axes import require_aligned
from bayesmodels._input.series import read_series
from bayesmodels._input.types import DataLike
from bayesmodels._warnings import warn
from bayesmodels.exact.domains import POSITIVE
from bayesmodels.models.kalman import system_matrices as layout
from bayesmodels.models.kalman.gaussian_sequence import GaussianSequence, KalmanTarget
from bayesmodels.models.kalman.motion import Motion, rough_scales, steps_between
from bayesmodels.models.kalman.pieces import as_input_if_symbolic

if TYPE_CHECKING:
    from bayesmodels._backend.scope import Scope


def _check_start(value: object, name: str) -> object:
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
            f"{name} must have three entries for each axis (position, velocity and acceleration); "
            f"got shape {array.shape}"
        )
    return frozen(array)


class Fixes(SeriesData):
    @classmethod
    def blank_columns(cls, spec: Description) -> int:
        states = max(np.shape(spec.initial_mean)[:1] + np.shape(spec.initial_cov)[:1], default=3)
        return states // 3 if states > 3 else 2


class TrackingTarget(KalmanTarget[Motion]):
    def check_labels(self) -> None:
        """A first state that is given for one axis has the labels of the first."""
        for name, axes in self.spec._labels.items():
            states = self.likelihood.components[: len(getattr(self.spec, name))]
            dims = ("component", "component_2")[: len(axes)]
            require_aligned({name: axes}, {name: dims}, dict.fromkeys(dims, states))

    def register(self, scope: "Scope", name: str, prior: Prior, variables: Values) -> Tensor:
        """The data fix accel_sd / √(alpha² + pivot²) far better than either, so sample that."""
        found = prior.named_as("HalfNormal") if name == "accel_sd" else None
        if found is None or not (sizes := rough_scales(self.data, self.spec.dt))["noise_sd"]:
            return super().register(scope, name, prior, variables)
        from bayesmodels.models.kalman._pymc.ratio_transform import add_scale_as_ratio

        # A rough fit at alpha = 0 gives the bandwidth: the rate at which the filter forgets.
        step, trials = 0.5 / sizes["alpha"], sizes["accel_sd"] * 0.4 ** np.arange(1, 17)
        noise_sd = float(self.known.get("noise_sd", sizes["noise_sd"] / 2))
        rough = self.spec._with({"alpha": 0.0, "accel_sd": None, "noise_sd": noise_sd})
        accel_sd = trials[np.argmax(self.with_spec(rough).log_likelihood({"accel_sd": trials}))]
        bandwidth = (accel_sd**2 / (sizes["noise_sd"] ** 2 / 4 * step)) ** (1 / 6)
        pivot = max(0.75 * bandwidth, 3 / (step * np.diff(self.data.bounds).max()))
        alpha = variables["alpha"]
        unit = (alpha**2 + as_input_if_symbolic(np.array(pivot**2), alpha)) ** 0.5
        return add_scale_as_ratio(scope, name, found[-1], unit, accel_sd / pivot)


class Tracking(GaussianSequence):
    """Track an object's position, velocity and acceleration from noisy positions.

        A = [[1, h, h²/2], [0, 1, h], [0, 0, exp(−alpha·h)]]  moves an axis over a step of length h

    Each column of `y` is one axis of space. The state is ordered pos1, vel1, accel1, pos2, and so
    on. The data are `y`, (time, axis), with NaN for gaps, and optionally `groups=` and `times=`:
    numbers, or dates, which count in seconds.

    Parameters
    ----------
    accel_sd : number, prior or variable, optional
        The sd of the random change in acceleration over one unit of time.
    noise_sd : number, prior or variable, optional
        The sd of the error in a measured position.
    alpha : number, prior or variable, optional
        The rate at which acceleration dies away; 0 for not at all.
    dt : float
        The time between rows, where there is no `times=`.
    initial_mean, initial_cov : numbers
        The first state, for one axis or for all. A number or vector is the covariance's diagonal.

    References
    ----------
    Bar-Shalom, Li and Kirubarajan (2001), Estimation with Applications to Tracking and Navigation.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> tracker = bm.Tracking(accel_sd=0.1, noise_sd=0.5, alpha=0)
    >>> fixes = [[0, 0], [1, 2], [2, 4], [4, 8]]
    >>> tracker.forecast(fixes, times=[0, 1, 2, 4], future_times=[5])["y_mean"].round(6).values
    array([[ 5., 10.]])
    """

    _ARGUMENTS = declare(
        **dict.fromkeys(("alpha", "accel_sd", "noise_sd"), parameter(within=POSITIVE)),
        dt=setting(as_number, recorded=True, above=0),
        **dict.fromkeys(("initial_mean", "initial_cov"), setting(_check_start, recorded=True)),
    )
    _DATA, _TARGET = Fixes, TrackingTarget

    def __init__(
        self,
        accel_sd: Parameter = None,
        noise_sd: Parameter = None,
        alpha: Parameter = None,
        dt: float = 1.0,
        initial_mean: DataLike = 0,
        initial_cov: DataLike | str = "diffuse",
    ) -> None:
        super().__init__(
            accel_sd=accel_sd,
            noise_sd=noise_sd,
            alpha=alpha,
            dt=dt,
            initial_mean=initial_mean,
            initial_cov=initial_cov,
        )

    def _read(
        self, y: DataLike | None, times: DataLike | None = None, groups: DataLike | None = None
    ) -> Fixes:
        """
        y : array-like or table
            The positions, (time, axis), with NaN for gaps.
        times : array-like, optional
            The time of each row: numbers, or dates, which count in seconds.
        groups : array-like, optional
            One label for each row, for independent sequences that share the parameters.
        """
        series = read_series(y, times, groups)
        rows, axes = series.values.shape
        if axes > max(3, rows):
            raise ValueError(
                "y must have one row for each measured position and one column for each axis; got "
                f"shape {(rows, axes)}"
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
                    "pass times=y.index.",
                    step,
                    self.dt,
                )
        return Fixes.of(series)

    def _slots(self, data: Fixes) -> dict[str, Slot]:
        def slot(name: str, share: float) -> Slot:
            def default() -> Standard:
                size = data_scale(
                    rough_scales(data, self.dt)[name],
                    name,
                    "do not lie exactly on a line or a parabola (at least four, at different times "
                    "in one sequence)",
                )
                return Standard("HalfNormal", sigma=size)

            def guess() -> float:
                return share * rough_scales(data, self.dt)[name] or np.nan

            return Slot(default=default, domain=POSITIVE, guess=guess)

        shares = {"accel_sd": 0.05, "noise_sd": 0.4, "alpha": 0.1}
        return {name: slot(name, share) for name, share in shares.items()}

    def _likelihood(self, data: Fixes) -> Motion:
        return Motion(self, data)

    def _maximize(self, target: KalmanTarget, search: Search) -> Estimate:
        values, convergence = super()._maximize(target, search)
        steps = steps_between(target.data, self.dt)
        if (
            "alpha" in values
            and values["alpha"] * np.min(steps, where=steps > 0, initial=np.inf) > 12
        ):
            warn(
                f"{search.verb} is at alpha = inf, where accelerations at successive steps are "
                f"uncorrelated; alpha={values['alpha']:.3g} is as good as any larger value",
                RuntimeWarning,
            )
        return values, convergence
