"""The motion of a tracked object, and the scales that its fixes suggest.

Along each axis the state is (position, velocity, acceleration), and over a step of length h

    A = [[1, h, h²/2], [0, 1, h], [0, 0, exp(−alpha·h)]]
    Q = accel_sd² · [[h⁵/20, h⁴/8, h³/6], [h⁴/8, h³/3, h²/2], [h³/6, h²/2, h]]

Q is what white jerk builds up over the step. The axes are independent and share the parameters.
"""

import numpy as np
import pandas as pd
from scipy import linalg

from bayesmodels._backend.symbolic import is_symbolic
from bayesmodels._backend.types import Operand, Tensor, Values
from bayesmodels._core.contract import Sampler
from bayesmodels._core.description import Description
from bayesmodels._core.series.data import SeriesData
from bayesmodels._input.series import Series
from bayesmodels.exact.kalman.system import System
from bayesmodels.models.kalman.likelihood import KalmanLikelihood
from bayesmodels.models.kalman.pieces import as_input_if_symbolic

_MOTION = (
    np.array([[1, 1, 1 / 2], [0, 1, 1], [0, 0, 0]]),
    np.array([[0, 1, 2], [0, 0, 1], [0, 0, 0]]),
)
_JERK = (
    1 / np.array([[20, 8, 6], [8, 3, 2], [6, 2, 1]]),
    np.array([[5, 4, 3], [4, 3, 2], [3, 2, 1]]),
)
_DECAY = np.diag([0.0, 0.0, 1.0])


class Motion(KalmanLikelihood):
    sampler = Sampler(
        draws=2000,  # where the noise nearly hides the manoeuvres, one draw in ten is effective
        target_accept=0.9,  # alpha's posterior is often flat towards 0, and then falls steeply
        advice=(
            "A track that the model fits poorly, such as one that alternates between rest and "
            "sudden motion, can have two modes: compare the chains with az.plot_trace, and give "
            "accel_sd a prior that picks one."
        ),
    )

    def __init__(self, spec: Description, data: SeriesData) -> None:
        axes = range(1, data.values.shape[1] + 1)
        names = [f"{kind}{axis}" for axis in axes for kind in ("pos", "vel", "accel")]
        super().__init__(spec, data, pd.Index(names, dtype=object))

    def system(self, values: Values) -> System:
        spec, data = self.spec, self.data
        alpha, accel_sd, noise_sd = (
            values[name][..., None, None, None] for name in ("alpha", "accel_sd", "noise_sd")
        )
        h, axes = steps_between(data, spec.dt)[:, None, None], data.values.shape[1]
        motion = as_input_if_symbolic(_MOTION[0] * h ** _MOTION[1], alpha)
        Q = accel_sd**2 * as_input_if_symbolic(_JERK[0] * h ** _JERK[1], accel_sd)
        B, R = np.eye(1, 3)[None], noise_sd**2

        mean = np.resize(spec.initial_mean, (axes, 3))
        cov = np.asarray(np.inf if isinstance(spec.initial_cov, str) else spec.initial_cov)
        cov = cov if cov.ndim == 2 else np.diag(np.resize(cov, 3 * axes))
        copies = len(cov) // 3
        blocks = np.einsum("kikj->kij", cov.reshape(copies, 3, copies, 3))
        independent = np.count_nonzero(blocks) == np.count_nonzero(cov)
        blocks = np.resize(blocks, (axes, 3, 3))

        # Decay before an axis's first fix would shrink its flat prior, and so count as evidence
        # for a large alpha. An unknown alpha therefore starts to act at that fix.
        flat = np.isinf(np.einsum("kii->ki", blocks)).all(axis=1) & ("alpha" in self.unknown)
        waiting = data.before_first_value() & flat if flat.any() else np.zeros((1, axes), bool)
        acting = ~waiting if waiting.any() else ~waiting[:1]

        def transition(axis: int) -> Operand:
            decay: Tensor = -alpha * as_input_if_symbolic(h * acting[:, axis, None, None], alpha)
            return motion + _DECAY * (decay.exp() if is_symbolic(decay) else np.exp(decay))

        if independent and (acting == acting[:, :1]).all():  # filter the axes one by one
            return System(transition(0), np.zeros((1, 3)), Q, B, np.zeros((1, 1)), R, mean, blocks)
        places = np.eye(3 * axes).reshape(axes, 3, -1)
        A = sum(place.T @ transition(axis) @ place for axis, place in enumerate(places))
        Q = sum(place.T @ Q @ place for place in places)
        cov = linalg.block_diag(*blocks) if independent else cov
        return System(
            A,
            np.zeros((1, 3 * axes)),
            Q,
            places[None, :, 0],
            np.zeros((1, axes)),
            R * np.eye(axes),
            mean.reshape(1, -1),
            cov[None],
        )


def steps_between(data: Series, dt: float) -> np.ndarray:
    """The length of the step after each row, or of all steps if they are alike."""
    if not data.timed:
        return np.array([dt])
    steps = data.elapsed("s")
    taken = np.delete(steps, data.order[data.bounds[1:] - 1])
    return taken[:1] if len(taken) and (taken == taken[0]).all() else steps


def rough_scales(data: Series, dt: float) -> dict[str, float]:
    """Scales for the default priors, from what no parabola through four fixes explains.

    Each of `noise_sd` and `accel_sd` gets twice the value at which it alone would explain that.
    """
    clock, steps = np.zeros(len(data)), steps_between(data, dt)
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
