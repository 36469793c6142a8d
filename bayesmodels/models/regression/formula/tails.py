"""How fast the posterior of a factor's sd falls off: whether it exists, and has moments."""

import numpy as np
from scipy import linalg

from bayesmodels._backend.priors import Prior
from bayesmodels.exact.regression.families import Binomial
from bayesmodels.models.regression.formula.data import GroupEffects
from bayesmodels.models.regression.formula.likelihood import FormulaLikelihood


def likelihood_powers(
    likelihood: FormulaLikelihood, own: GroupEffects, flat: np.ndarray
) -> np.ndarray:
    """For each effect, the likelihood falls as its sd to minus this power.

    Each group whose data hold its effect in place gives one, unless a `flat` weight can stand in
    for that effect. A group of all successes or all zeros does not hold it.
    """
    data, y = likelihood.data, likelihood.y
    inputs = data.inputs[data.seen]
    codes, count, design = own.in_rows(inputs)
    most = data.trials_in(inputs) if isinstance(likelihood.family, Binomial) else np.inf
    can_fall, can_rise = (y > 0) | (not likelihood.discrete), y < most
    free = linalg.orth(
        data.observed[0][:, flat] / np.linalg.norm(data.observed[0][:, flat], axis=0)
    )
    powers = []
    for column in design.T:
        up, down = (
            np.where(column > 0, a, b) & (column != 0)
            for a, b in [(can_rise, can_fall), (can_fall, can_rise)]
        )
        held = (np.bincount(codes, up, count) > 0) & (np.bincount(codes, down, count) > 0)
        sums = np.zeros((count, free.shape[1]))
        np.add.at(sums, codes, free * column[:, None])
        lengths = np.sqrt(np.bincount(codes, column**2, count))
        cosines = linalg.svdvals(sums / np.where(lengths > 0, lengths, 1)[:, None])
        powers.append(held.sum() - np.count_nonzero(cosines > 1 - 1e-10))
    return np.array(powers)


def prior_powers(prior: Prior) -> np.ndarray:
    """The same for the prior, as measured far beyond its bulk. A light tail gives infinity."""
    typical = np.asarray(prior.typical(), float)
    powers = []
    for entry in np.eye(typical.size).reshape(-1, *typical.shape):
        with np.errstate(all="ignore"):
            near, far = prior.log_density(np.array([typical * x**entry for x in (1e12, 1e13)]), {})
        powers.append((near - far) / np.log(10) if np.isfinite(far) else np.inf)
    return np.round(powers, 6)
