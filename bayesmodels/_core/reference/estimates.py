"""The means and sds of weighted points, with errors that allow for what the points have missed."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayesmodels.exact.importance.weighted import Cloud, weighted_moments

HEAVY = 0.7  # a Pareto shape above which a sum cannot be relied on (Vehtari et al. 2024)
# A spread among 16 scramblings is itself uncertain.
# This is Student's quantile over the normal's, at 3.
_STUDENT = 1.2
_TOP = 24  # the heaviest points, which stand for the regions that no point has reached


@dataclass(frozen=True)
class Estimates:
    """One entry for each scalar. A mean or sd is NaN if heavy tails hide it."""

    means: np.ndarray
    sds: np.ndarray
    errors: np.ndarray  # of the means
    relative_errors: np.ndarray  # in sds, or like them; of the median where there is no mean
    evidence_error: float

    @classmethod
    def of(cls, cloud: Cloud) -> Self:
        means, sds = weighted_moments(cloud.values, cloud.weights)
        errors, relative = np.zeros((2, len(means)))
        top = np.argpartition(-cloud.weights, min(_TOP, len(cloud.weights) - 1))[:_TOP]
        unseen = _unseen_weights(cloud.weights[top])

        def error_of(offsets: np.ndarray) -> float:
            return np.hypot(_STUDENT * cloud.errors(offsets), np.linalg.norm(unseen * offsets[top]))

        for j in np.flatnonzero(sds != 0):
            with np.errstate(invalid="ignore", over="ignore"):
                errors[j] = error_of(offsets := cloud.values[j] - means[j])
                relative[j] = errors[j] / sds[j]
                if np.max(cloud.weights * offsets**2) < 2e-3 * sds[j] ** 2:
                    continue
            moments, middle, scale = _usable_moments(cloud.values[j], cloud.weights)
            if moments == 1:
                sds[j], relative[j] = np.nan, errors[j] / scale
            elif moments == 0:
                means[j] = sds[j] = errors[j] = np.nan
                relative[j] = error_of((cloud.values[j] <= middle) - 0.5) * np.sqrt(2 * np.pi)
        totals = np.bincount(cloud.batches, cloud.weights)
        spread = _STUDENT * totals.std(ddof=1) * np.sqrt(len(totals))
        return cls(means, sds, errors, relative, float(np.hypot(spread, np.linalg.norm(unseen))))


def pareto_shape(terms: np.ndarray) -> float:
    """ArviZ's k-hat for the right tail of positive terms; 0 if that tail is level."""
    from arviz_stats.base import array_stats

    tail = np.sort(terms)[-int(3 * np.sqrt(len(terms))) :]
    if len(terms) < 100:
        return np.inf
    if tail[1] == tail[-1]:
        return 0.0
    shape = array_stats.pareto_khat(terms[None] / tail[-1], r_eff=1, tail="right")
    return float(np.nan_to_num(shape))


def _unseen_weights(heaviest: np.ndarray) -> np.ndarray:
    """Weights that stand for the mass beyond the heaviest points.

    If the weights have a Pareto tail of shape k, those too rare to have been drawn hold about
    k / (1 − k) times the largest that was. The spread between scramblings cannot show that.
    """
    shape = min(_hill(heaviest), 0.8)
    return (heaviest - heaviest.min()) * shape / (1 - shape)


def _hill(terms: np.ndarray) -> float:
    """Hill's estimate of the Pareto shape, from the very largest terms."""
    largest = np.sort(terms)[-_TOP:]
    return float(np.mean(np.log(largest / largest[0]))) if largest[0] > 0 else np.inf


def _usable_moments(values: np.ndarray, weights: np.ndarray) -> tuple[int, float, float]:
    """How many of the mean and the variance can be estimated; then the median and a robust sd."""
    some = slice(None, None, 1 + len(values) // 8192 * 2)
    low, middle, high = np.quantile(
        values[some], [0.25, 0.5, 0.75], weights=weights[some], method="inverted_cdf"
    )
    scale = float(high - low) / 1.349
    if not np.isfinite(values).all():
        return 0, middle, scale
    distances = np.abs(values - middle)
    for power in (1, 2) if scale > 0 else ():
        terms = weights * (distances / distances.max()) ** power
        terms /= terms.sum()
        # The mean's error allows for a few heavy terms. The sd has no error of its own.
        erratic = terms.max() > 2e-3 and (power == 2 or terms[distances > 20 * scale].sum() > 0.03)
        if distances[np.argmax(terms)] > 20 * scale and (
            terms[weights < 1e-17].sum() > 1e-3
            or (erratic and max(pareto_shape(terms), _hill(terms)) > HEAVY)
        ):
            return power - 1, middle, scale
    return 2, middle, scale
