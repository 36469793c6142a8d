"""Exponential emissions."""

from collections.abc import Collection

import numpy as np

from bayesmodels._backend.priors import Prior, Standard
from bayesmodels._backend.types import Parameter
from bayesmodels._core.description import declare
from bayesmodels._core.parameters import Slot, data_scale
from bayesmodels.exact import observations
from bayesmodels.exact.domains import POSITIVE
from bayesmodels.exact.hmm.emissions import exponential
from bayesmodels.exact.hmm.emissions.shared import moments
from bayesmodels.models.hmm.data import Observations, Point
from bayesmodels.models.hmm.emissions.common.base import MStep, ratio, refuse
from bayesmodels.models.hmm.emissions.common.compiled import CompiledEmission
from bayesmodels.models.hmm.emissions.common.conjugate import Conjugate, gamma_rate
from bayesmodels.models.hmm.emissions.common.per_state import SHARED
from bayesmodels.models.hmm.emissions.common.slots import per_state


class Exponential(CompiledEmission):
    """Waiting times, with the columns of `y` independent given the state.

    In state k, p(y) = rate[k] exp(−rate[k] y).

    Parameters
    ----------
    rate : optional
        One over the mean: (state,), or (state, series). By default Gamma(1, w), where w is the
        data's quantile at 1 / (2 × states).
    shared : list of str
        The parameters that are the same in every state.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> spec = bm.Mixture(2, bm.emissions.Exponential([0.1, 5]), [0.5, 0.5])
    >>> spec.decode([12.0, 0.2, 7.5]).values
    array([0, 1, 0])
    """

    _ARGUMENTS = declare(rate=per_state(POSITIVE, open_ends=True), shared=SHARED)
    _DISTRIBUTION = observations.Exponential
    _KERNELS = exponential
    _COLLAPSE_REMEDY = (
        "Use map() or sample() with a gamma prior on rate, such as the default. Or use fewer "
        "states, give rate a value, or model the waiting times of 0 separately"
    )

    def __init__(self, rate: Parameter = None, *, shared: Collection[str] = ()) -> None:
        super().__init__(rate=rate, shared=shared)

    def _check_data(self, data: Observations) -> None:
        remedy = "If that stands for a missing value, write NaN"
        refuse(data, data.values < 0, "waiting times, zero or positive", remedy)

    def _slots(self, data: Observations, states: int) -> dict[str, Slot]:
        shape, dims = self._layout(data, states)

        def default() -> Standard:
            waits = [data_scale(x, "rate", "are not all 0") for x in _short_waits(data, states)]
            return Standard("Gamma", shape, alpha=1, beta=np.reshape(waits, shape[1:]))

        return {"rate": Slot(shape, dims, default, POSITIVE)}

    def _m_step(self, step: MStep) -> Point:
        data, rate = step.data, step.point["rate"]
        count, waited, _ = moments(data.y, step.weights, np.zeros(rate.shape))
        if step.regularize:
            waits = _short_waits(data, len(rate))
            return {"rate": (count + 1) / (waited + np.where(waits > 0, waits, 1))}
        with np.errstate(over="ignore"):
            return {"rate": ratio(count, waited, np.where(count > 0, np.inf, rate))}

    def _has_collapsed(self, data: Observations, point: Point, free: Collection[str]) -> bool:
        return "rate" in free and not (point["rate"] < 1e100).all()

    def _features(self, data: Observations) -> np.ndarray:
        return np.log(data.y + 0.1 * _short_waits(data, 2)[:, None] + 1e-300)

    def _errors(self, data: Observations, point: Point, counts: np.ndarray) -> Point:
        return {"rate": point["rate"] / np.sqrt(counts)}

    def _position(self, points: Point, reference: Point) -> np.ndarray:
        return np.log(points["rate"])

    def _conjugate(self, data: Observations, known: Point, prior: Prior) -> Conjugate | None:
        return gamma_rate(data, prior, counts=False)


def _short_waits(data: Observations, states: int) -> np.ndarray:
    return data.positive_quantiles(0.5 / states)
