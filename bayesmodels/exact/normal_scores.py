"""Observations as standard normal scores, Φ⁻¹(F(y)), in logarithms that keep the far tails."""

import numpy as np
from numpy import ndarray
from scipy import special, stats

from bayesmodels.exact.mixtures import Parameters

_LEAST_LOG = -600  # below this, SciPy's tails of a count are near underflow
_TAIL_TERMS = 2000


def log_tails(family: str, parameters: Parameters, y: ndarray) -> tuple[ndarray, ndarray]:
    """log P(Y < y) and log P(Y > y), for a family of `scipy.stats`."""
    law = getattr(stats, family)
    with np.errstate(divide="ignore"):
        if not isinstance(law, stats.rv_discrete):
            return law.logcdf(y, **parameters), law.logsf(y, **parameters)
        tails = law.logcdf(y - 1, **parameters), law.logsf(y, **parameters)
        for tail, step, end in zip(tails, (-1, 1), law.support(**parameters), strict=True):
            far = np.flatnonzero((tail < _LEAST_LOG) & (y != end))
            for start in range(0, len(far), 1000):  # so far out, the masses fall off fast
                at = np.unravel_index(far[start : start + 1000], tail.shape)
                own = {k: np.broadcast_to(x, tail.shape)[at] for k, x in parameters.items()}
                beyond = step * np.arange(1, _TAIL_TERMS)[:, None]
                masses = law.logpmf(np.broadcast_to(y, tail.shape)[at] + beyond, **own)
                tail[at] = special.logsumexp(masses, axis=0)
    return tails


def normal_scores(
    y: ndarray,
    log_weights: ndarray,
    log_densities: ndarray,
    tails: tuple[ndarray, ndarray],
    rng: np.random.Generator | None,
    log_masses: ndarray | None = None,
) -> ndarray:
    """The score of each entry of y, (row, series), under a mixture and given those to its left.

    The weights are (row, component), and the densities and tails (row, component, series). A
    discrete y needs `rng`, to draw evenly from the step of its cdf. Those steps are `log_masses`,
    if they are not the densities. A gap gives NaN.
    """
    scores = np.full(y.shape, np.nan)
    for j, seen in enumerate(~np.isnan(y.T)):
        logs = log_weights[seen]
        below, above, at = (
            special.logsumexp(logs + x[seen, :, j], axis=1) for x in (*tails, log_densities)
        )
        if rng is not None:
            share, step = rng.random(len(at)), at
            if log_masses is not None:
                step = special.logsumexp(logs + log_masses[seen, :, j], axis=1)
            below = np.logaddexp(below, step + np.log(share))
            above = np.logaddexp(above, step + np.log1p(-share))
        size = special.ndtri_exp(np.minimum(below, above))
        scores[seen, j] = np.where(below < above, size, -size)
        log_weights = log_weights.copy()
        log_weights[seen] += log_densities[seen, :, j] - at[:, None]
    return scores
