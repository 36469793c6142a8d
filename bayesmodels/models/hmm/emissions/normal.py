"""Normal emissions."""

from collections.abc import Collection

import numpy as np

from bayesmodels._backend.priors import Prior
from bayesmodels._backend.types import Parameter
from bayesmodels._core.description import declare
from bayesmodels._core.parameters import Slot
from bayesmodels.exact import observations
from bayesmodels.exact.domains import POSITIVE
from bayesmodels.exact.hmm.emissions import normal
from bayesmodels.exact.hmm.emissions.shared import moments
from bayesmodels.exact.hmm.mixture_marginals import Terms
from bayesmodels.models.hmm.data import Observations, Point
from bayesmodels.models.hmm.emissions.common.base import MStep, ratio
from bayesmodels.models.hmm.emissions.common.compiled import CompiledEmission
from bayesmodels.models.hmm.emissions.common.conjugate import (
    Conjugate,
    Update,
    by_state,
    counts_and_totals,
)
from bayesmodels.models.hmm.emissions.common.per_state import SHARED
from bayesmodels.models.hmm.emissions.common.slots import location_slot, per_state, scale_slot


class Normal(CompiledEmission):
    """Gaussian observations, with the columns of `y` independent given the state.

    In state k, y ~ Normal(mu[k], sd[k]).

    Parameters
    ----------
    mu : optional
        (state,), or (state, series). By default normal, centred on the middle of the data's range,
        with half that range as its sd.
    sd : optional
        Shaped like `mu`. By default log-normal, whose median is the data's sd divided by the number
        of states.
    shared : list of str
        The parameters that are the same in every state.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> fit = bm.Mixture(2, bm.emissions.Normal(sd=0.5)).mle([0.9, 1.1, 4.8, 5.2])
    >>> fit.emission.mu.round(1)
    array([1., 5.])
    """

    _ARGUMENTS = declare(mu=per_state(), sd=per_state(POSITIVE, open_ends=True), shared=SHARED)
    _DISTRIBUTION = observations.Normal
    _KERNELS = normal
    _SCALES = ("sd",)

    def __init__(
        self, mu: Parameter = None, sd: Parameter = None, *, shared: Collection[str] = ()
    ) -> None:
        super().__init__(mu=mu, sd=sd, shared=shared)

    def _slots(self, data: Observations, states: int) -> dict[str, Slot]:
        layout = self._layout(data, states)
        return {"mu": location_slot(data, "mu", *layout), "sd": scale_slot(data, "sd", *layout)}

    def _m_step(self, step: MStep) -> Point:
        data, weights, point, free, regularize = step
        mu, sd = point["mu"], point["sd"]
        if "mu" in free:
            count, first, _ = moments(data.y, weights, mu)
            mu = mu + ratio(first, count, 0)
        if "sd" in free:
            count, _, second = moments(data.y, weights, mu)
            second += regularize * pseudo_variance(data, len(mu))
            sd = np.sqrt(ratio(second, count + regularize, sd**2))
        return {"mu": mu, "sd": sd}

    def _has_collapsed(self, data: Observations, point: Point, free: Collection[str]) -> bool:
        return "sd" in free and bool((point["sd"] <= data.resolution(point["mu"])).any())

    def _errors(self, data: Observations, point: Point, counts: np.ndarray) -> Point:
        return {"mu": point["sd"] / np.sqrt(counts), "sd": point["sd"] / np.sqrt(2 * counts)}

    def _position(self, points: Point, reference: Point) -> np.ndarray:
        return normal_position(points["mu"], points["sd"], reference["mu"], reference["sd"])

    def _conjugate(self, data: Observations, known: Point, prior: Prior) -> Conjugate | None:
        """It measures y from the data's mean, so that a large offset costs no precision."""
        if "sd" not in known or not (given := prior.named_as("Normal")):
            return None
        (prior_mean, prior_sd), sd, origin = by_state(given, prior), known["sd"], data.center

        def factorize() -> tuple[np.ndarray, np.ndarray]:
            table = normal.table(data.y, np.tile(origin, (len(sd), 1)), sd)
            return table, counts_and_totals(data.y - origin[:, None])

        def update(sums: np.ndarray) -> Update:
            count, total = np.split(sums, 2, axis=-1)
            offset, precision = prior_mean - origin, prior_sd**-2 + count / sd**2
            shift = (offset / prior_sd**2 + total / sd**2) / precision
            logs = shift**2 * precision - (offset / prior_sd) ** 2 - np.log(precision * prior_sd**2)
            return logs.sum(axis=(1, 2)) / 2, Terms("normal", origin + shift, precision**-0.5)

        return Conjugate(factorize, update)


def pseudo_variance(data: Observations, states: int) -> np.ndarray:
    """The squared residual that a regularised M-step adds: a tenth of a typical state's sd."""
    return (0.1 * data.unit / states) ** 2


def normal_position(
    mu: np.ndarray, sd: np.ndarray, usual_mu: np.ndarray, usual_sd: np.ndarray
) -> np.ndarray:
    """Each mean in units of the usual sd, then each log sd, scaled as by its Fisher information."""
    level = (mu - usual_mu.mean(axis=0)) / np.exp(np.log(usual_sd).mean(axis=0))
    return np.concatenate([level, np.sqrt(2) * np.log(sd)], axis=-1)
