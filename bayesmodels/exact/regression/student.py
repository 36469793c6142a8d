"""Regression with Student-t noise: reweighted least squares, and mixtures of its predictions."""

import numpy as np
from numpy import ndarray
from scipy import special, stats

from bayesmodels.exact.marginal_base import MixtureMarginal
from bayesmodels.exact.regression import least_squares
from bayesmodels.exact.regression.least_squares import Factor

_SCREENED_ROWS = 400
_MOST_FITS = 32
_MOST_TERMS = 30  # with more, a random subset is almost never from one cluster


def reweighted(
    design: ndarray,
    y: ndarray,
    df: float,
    noise_sd: float | None,
    prior_mean: ndarray,
    prior_rows: ndarray,
) -> tuple[Factor, float]:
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
        if noise_sd is None:  # dividing by the weights' sum, not n, reaches the same limit sooner
            scale = np.sqrt(weights @ residuals**2 / weights.sum() * len(y) / left)
            scale = max(float(scale), 1e-12 * first)
        if np.allclose(np.diag(before.triangle), np.diag(factor.triangle), rtol=1e-4, atol=0):
            break
    return factor, scale


def local_fits(
    design: ndarray, y: ndarray, df: float, noise_sd: float | None
) -> tuple[ndarray, ndarray]:
    """Weights, (fit, term), and scales near the likelihood's local maxima, the highest first.

    Heavy tails let a fit follow any large enough cluster of rows and discount the rest. So EM runs
    from exact fits to small random subsets of the rows, as in robust regression (Rousseeuw 1984).
    """
    rng, terms = np.random.default_rng(0), design.shape[1]  # the subsets only seed a search
    if len(y) > (most := max(_SCREENED_ROWS, 10 * terms)):
        rows = rng.choice(len(y), most, replace=False)
        design, y = design[rows], y[rows]
    if not 0 < terms < len(y) or terms > _MOST_TERMS:
        return np.empty((0, terms)), np.empty(0)
    # In an orthonormal basis the normal equations lose no digits to the units of x.
    lengths = np.maximum(np.linalg.norm(design, axis=0), 1e-300)
    basis, sizes, axes = np.linalg.svd(design / lengths, full_matrices=False)
    kept = sizes > 1e-10 * sizes[0]
    basis, back = basis[:, kept], axes[kept] / sizes[kept, None] / lengths
    count = min(40 * terms**2, 600 // terms)
    subsets = rng.random((count, len(y))).argpartition(terms, axis=1)[:, :terms]
    fits = (np.linalg.pinv(basis[subsets], 1e-10) @ y[subsets, None])[..., 0]
    errors, floor = y - fits @ basis.T, 1e-9 * np.abs(y).max() + 1e-150
    rank = min(len(y) - 1, terms + len(y) // 5)
    scales = np.full(count, noise_sd) if noise_sd else np.sort(np.abs(errors), axis=1)[:, rank]
    scales = np.maximum(scales, floor)
    for steps, spacing in ((3, 0.3), (20, 0.5)):  # starts that have converged together are merged
        for _ in range(steps):
            weights = (df + 1) / (df + (errors / scales[:, None]) ** 2)
            weighted = basis.T * weights[:, None]
            slope = weighted @ errors[..., None]
            fits = fits + (np.linalg.pinv(weighted @ basis, hermitian=True) @ slope)[..., 0]
            errors = y - fits @ basis.T
            if not noise_sd:
                variances = np.sum(weights * errors**2, axis=1) / weights.sum(axis=1)
                scales = np.maximum(np.sqrt(variances), floor)
        costs = (df + 1) / 2 * np.log1p((errors / scales[:, None]) ** 2 / df).mean(axis=1)
        order = np.argsort(costs + np.log(scales))
        best = order[_distinct(fits[order], spacing * len(y) ** 0.5 * scales[order])]
        fits, scales, errors = fits[best], scales[best], errors[best]
    return fits @ back, scales


def _distinct(points: ndarray, radii: ndarray) -> list[int]:
    """The first points that lie outside the radius of every one before them that is kept."""
    kept, left = list[int](), np.arange(len(points))
    while len(left) and len(kept) < _MOST_FITS:
        kept.append(left[0])
        left = left[np.linalg.norm(points[left] - points[left[0]], axis=1) > radii[left[0]]]
    return kept


class StudentMixture(MixtureMarginal):
    """Σ weights[g] · StudentT(df[g], centers[g], scales[g]), for each entry of `centers[g]`.

    `least_df` is the lowest that df can be. At 2 or less the variance is infinite, and at 1 or less
    there is no mean, however little weight such values have.
    """

    def __init__(
        self, weights: ndarray, df: ndarray, centers: ndarray, scales: ndarray, least_df: float
    ) -> None:
        self._weights, self._df, self._least_df = weights, df, least_df
        self._centers, self._scales = centers.T, scales

    @property
    def _shape(self) -> tuple[int, ...]:
        return self._centers.shape[:-1]

    def _each(self, verb: str, x: ndarray) -> ndarray:
        if verb == "cdf":  # quantiles call this many times, so it skips SciPy's checks
            return special.stdtr(self._df, (x - self._centers) / self._scales)
        return getattr(stats.t, verb)(x, self._df, self._centers, self._scales)

    def mean(self) -> ndarray:
        return self._centers @ self._weights + (0 if self._least_df > 1 else np.nan)

    def var(self) -> ndarray:
        if self._least_df <= 2:
            return np.full(len(self._centers), np.inf)
        noise = self._scales**2 * self._df / (self._df - 2)
        return (noise + (self._centers - self.mean()[:, None]) ** 2) @ self._weights
