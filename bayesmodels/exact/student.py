"""Regression with Student-t noise: reweighted least squares, and mixtures of its predictions."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special, stats

from bayesmodels.exact import least_squares
from bayesmodels.exact.least_squares import Factor
from bayesmodels.exact.marginals import Marginal


def reweighted(
    design: np.ndarray, y: np.ndarray, df: float, noise_sd: float | None, prior_mean: np.ndarray,
    prior_rows: np.ndarray,
) -> tuple[Factor, float]:  # fmt: skip
    """The rows with each weighted as EM would near a mode, and the noise's scale there.

    A Student-t is a normal whose precision is Gamma distributed, and a row's weight is that
    precision's mean. The answer only guides searches and the sampler, so it need not converge.
    """
    empty = Factor.empty(design.shape[1])
    factor = empty.with_rows(design, y)
    scale = first = noise_sd or least_squares.rough_noise(factor)
    left = len(y) - design.shape[1]
    for _ in range(100 if left > 0 else 0):
        residuals = y - design @ least_squares.condition(factor, scale, prior_mean, prior_rows).mean
        weights = (df + 1) / (df + (residuals / scale) ** 2)
        before, factor = factor, empty.with_rows(design * weights[:, None] ** 0.5, y * weights**0.5)
        if noise_sd is None:  # dividing by the weights' sum is faster than by n, to the same end
            scale = np.sqrt(weights @ residuals**2 / weights.sum() * len(y) / left)
            scale = max(float(scale), 1e-12 * first)
        if np.allclose(np.diag(before.triangle), np.diag(factor.triangle), rtol=1e-4, atol=0):
            break
    return factor, scale


def invert(marginal: Marginal, q: ArrayLike, low: np.ndarray, high: np.ndarray) -> Any:
    """The least x between `low` and `high` at which the cdf reaches q, to the last bit."""
    inside = np.isfinite(low) & np.isfinite(high)
    ends = np.where(np.asarray(q) == 0, low, high)
    low, high = np.where(inside, np.nextafter(low, -np.inf), 0), np.where(inside, high, 0)
    least = 1e-25 * (high - low)
    while np.any((low < (middle := low / 2 + high / 2)) & (middle < high) & (high - low > least)):
        short = marginal.cdf(middle) < q
        low, high = np.where(short, middle, low), np.where(short, high, middle)
    return np.where(inside, high, ends)[()]


class StudentMixture(Marginal):
    """Σ weights[g] · StudentT(df[g], centers[g], scales[g]), for each entry of `centers[g]`.

    `least_df` is the lowest that df can be. At 2 or less the variance is infinite, and at 1 or less
    there is no mean, however little weight such values have.
    """

    def __init__(
        self, weights: np.ndarray, df: np.ndarray, centers: np.ndarray, scales: np.ndarray,
        least_df: float,
    ) -> None:  # fmt: skip
        self._weights, self._df, self._least_df = weights, df, least_df
        self._centers, self._scales = centers.T, scales

    def _scores(self, x: ArrayLike) -> np.ndarray:
        return (np.asarray(x, dtype=float)[..., None] - self._centers) / self._scales

    def mean(self) -> Any:
        return self._centers @ self._weights + (0 if self._least_df > 1 else np.nan)

    def var(self) -> Any:
        if self._least_df <= 2:
            return np.full(len(self._centers), np.inf)
        noise = self._scales**2 * self._df / (self._df - 2)
        return (noise + (self._centers - self.mean()[:, None]) ** 2) @ self._weights

    def pdf(self, x: ArrayLike) -> Any:
        return stats.t.pdf(self._scores(x), self._df) / self._scales @ self._weights

    def cdf(self, x: ArrayLike) -> Any:
        return special.stdtr(self._df, self._scores(x)) @ self._weights

    def ppf(self, q: ArrayLike) -> Any:
        q = np.asarray(q, dtype=float)
        each = self._centers + self._scales * stats.t.ppf(q[..., None], self._df)
        return invert(self, q, each.min(axis=-1), each.max(axis=-1))
