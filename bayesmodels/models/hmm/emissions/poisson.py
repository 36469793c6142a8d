"""Poisson emissions."""

from collections.abc import Collection

import numpy as np

from bayesmodels._backend.priors import Prior
from bayesmodels._backend.types import Parameter
from bayesmodels._core.description import declare
from bayesmodels._core.parameters import Slot
from bayesmodels.exact import observations
from bayesmodels.exact.domains import POSITIVE
from bayesmodels.exact.hmm.emissions import poisson
from bayesmodels.exact.hmm.emissions.shared import moments
from bayesmodels.exact.observations.discrete import require_drawable
from bayesmodels.models.hmm.data import Observations, Point
from bayesmodels.models.hmm.emissions.common.base import MStep, ratio, require_counts
from bayesmodels.models.hmm.emissions.common.compiled import CompiledEmission
from bayesmodels.models.hmm.emissions.common.conjugate import Conjugate, gamma_rate
from bayesmodels.models.hmm.emissions.common.per_state import SHARED
from bayesmodels.models.hmm.emissions.common.slots import per_state, rate_slot


class Poisson(CompiledEmission):
    """Counts, with the columns of `y` independent given the state.

    In state k, P(y) = rate[k]^y exp(−rate[k]) / y!.

    Parameters
    ----------
    rate : optional
        The mean count: (state,), or (state, series). By default a wide gamma distribution, scaled
        to the data's mean and variance.
    shared : list of str
        The parameters that are the same in every state.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> bm.Mixture(2, bm.emissions.Poisson()).mle([1, 3, 2, 28, 32]).emission.rate.round(1)
    array([ 2., 30.])
    """

    _ARGUMENTS = declare(rate=per_state(POSITIVE), shared=SHARED)
    _DISTRIBUTION = observations.Poisson
    _KERNELS = poisson

    def __init__(self, rate: Parameter = None, *, shared: Collection[str] = ()) -> None:
        super().__init__(rate=rate, shared=shared)

    def _check_data(self, data: Observations) -> None:
        require_counts(data)

    def _slots(self, data: Observations, states: int) -> dict[str, Slot]:
        return {"rate": rate_slot(data, "rate", *self._layout(data, states))}

    def _draw(
        self, data: Observations, point: Point, path: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        require_drawable(point["rate"])
        return super()._draw(data, point, path, rng)

    def _m_step(self, step: MStep) -> Point:
        rate, extra = step.point["rate"], step.regularize
        count, events, _ = moments(step.data.y, step.weights, np.zeros(rate.shape))
        return {"rate": ratio(events + extra / 2, count + extra * 1e-2, rate)}

    def _features(self, data: Observations) -> np.ndarray:
        return np.sqrt(data.y)

    def _errors(self, data: Observations, point: Point, counts: np.ndarray) -> Point:
        return {"rate": np.sqrt((point["rate"] + 0.5 / counts) / counts)}

    def _position(self, points: Point, reference: Point) -> np.ndarray:
        return 2 * np.sqrt(points["rate"])

    def _conjugate(self, data: Observations, known: Point, prior: Prior) -> Conjugate | None:
        return gamma_rate(data, prior, counts=True)
