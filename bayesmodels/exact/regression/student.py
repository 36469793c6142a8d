"""Regression with Student-t noise: reweighted least squares, and mixtures of its predictions."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike
from scipy import special
from scipy.optimize import elementwise

from bayesmodels.exact.marginal_base import BLOCK, MixtureMarginal
from bayesmodels.exact.marginals import with_ends
from bayesmodels.exact.regression import least_squares
from bayesmodels.exact.regression.least_squares import Factor

_SCREENED_ROWS = 400
_MOST_FITS = 32
_MOST_TERMS = 30  # with more, a random subset is almost never from one cluster
_RULE_SIZES = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)
_FEWEST_HALVED = 128  # centers; with fewer, two rules would save little
_MOST_GAPS = 5  # so many can lie between modes; more are taken to be the steps of a grid
_MOST_DOUBLINGS = 6  # of the bracket of a quantile, which then reaches 1e110 scales
_MOST_POINTS = 2**14  # in the integral of one entropy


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

    `least_df` is the df of the heaviest tail, for all entries or for each. At 2 or less the
    variance is infinite, and at 1 or less there is no mean, however little weight that tail has.

    The components are the nodes of a quadrature, which has this `error`. The moments are always
    right, and the shape only while neighbouring components overlap.
    """

    _error = 0.0  # an older pickle has none

    def __init__(
        self,
        weights: ndarray,
        df: ndarray,
        centers: ndarray,
        scales: ndarray,
        least_df: ndarray | float,
        error: float = 0.0,
    ) -> None:
        self._weights, self._df, self._least_df = weights, df, least_df
        self._centers, self._scales, self._error = centers.T, scales, error

    @property
    def _shape(self) -> tuple[int, ...]:
        return self._centers.shape[:-1]

    def _each(self, verb: str, x: ndarray) -> ndarray:
        """Only the pdf and logpdf. The cdf and ppf use `_condensed`."""
        self._require_overlap()
        logs = _log_density((x - self._centers) / self._scales, self._df) - np.log(self._scales)
        return logs if verb == "logpdf" else np.exp(logs)

    def _require_overlap(self) -> None:
        """Refuse a row at which the heaviest components fall into many separate bunches."""
        heavy = self._weights > 0.1 * self._weights.max()
        gaps = np.diff(np.sort(self._centers[:, heavy]))
        if np.any(rough := np.sum(gaps > 1.6 * self._scales[heavy].max(), axis=1) > _MOST_GAPS):
            raise ValueError(
                f"the quadrature's grid is too coarse for the predictive's density and quantiles "
                f"at row {np.argmax(rough)} of x, as happens far from the data; its mean and sd "
                "are right. Use exact.sample for draws"
            )

    @cached_property
    def _condensed(self) -> tuple[ndarray, ndarray, ndarray, ndarray]:
        """The weights, df, centers and scales of the same distribution with far fewer components.

        A grid has thousands of nodes but few values of df and the scale. Components that share
        both differ only in their centers, and a short Gauss rule does for the sum over those.
        The weights are then (entry, component), as the centers are.
        """
        self._require_overlap()
        held = np.flatnonzero(self._weights)
        noises, owner = np.unique(np.c_[self._df, self._scales][held], axis=0, return_inverse=True)
        tolerance = max(self._error / 10, 1e-9) / len(noises)
        masses, centers = [], []
        for k, (df, scale) in enumerate(noises):
            own = held[owner.ravel() == k]
            order = own[np.argsort(self._centers[:, own], axis=1)]
            points = np.take_along_axis(self._centers, order, 1)
            rule = _condense(self._weights[order], points, df, scale, tolerance)
            masses.append(rule[0])
            centers.append(rule[1])
        df, scales = np.repeat(noises, [part.shape[1] for part in centers], axis=0).T
        return np.hstack(masses), df, np.hstack(centers), scales

    def _below(self, x: ndarray, entry: ndarray | slice) -> ndarray:
        """The cdf at x of the entries that `entry` picks."""
        weights, df, centers, scales = self._condensed
        each = special.stdtr(df, (x[..., None] - centers[entry]) / scales)
        return np.vecdot(each, weights[entry])

    def cdf(self, x: ArrayLike) -> ndarray:
        return np.minimum(self._in_blocks(lambda x: self._below(x, slice(None)), x), 1)

    def _quantiles(self, q: ndarray) -> ndarray:
        """On a scale that is linear near the bulk and logarithmic far from it.

        The components' own quantiles are no use as bounds: those with df near 0 overflow.
        """
        heaviest = np.argmax(self._weights)
        center, scale = self._centers[:, heaviest], self._scales[heaviest]

        def excess(t: ndarray, level: ndarray, entry: ndarray) -> ndarray:
            return self._below(center[entry] + scale * np.sinh(t), entry) - level

        args = np.where((q > 0) & (q < 1), q, 0.5), np.arange(len(center))
        around = elementwise.bracket_root(excess, -2.0, 2.0, args=args, maxiter=_MOST_DOUBLINGS)
        found = elementwise.find_root(
            excess, around.bracket, args=args, tolerances={"xatol": 1e-14}
        )
        beyond = np.where(args[0] < 0.5, -np.inf, np.inf)
        x = np.where(around.success, center + scale * np.sinh(found.x), beyond)
        return with_ends(x, q, -np.inf, np.inf)

    def information(self) -> ndarray:
        """The mutual information of each entry and its component: H(mixture) − E H(component)."""
        weights, df, centers, scales = self._condensed
        half = (df + 1) / 2
        noise = half * (special.digamma(half) - special.digamma(df / 2)) - _log_density(0.0, df)
        rows = zip(weights, centers, strict=True)
        entropies = np.array([_entropy(masses, df, row, scales) for masses, row in rows])
        return entropies - weights @ (noise + np.log(scales))

    def mean(self) -> ndarray:
        return self._centers @ self._weights + np.where(self._least_df > 1, 0, np.nan)

    def var(self) -> ndarray:
        if np.all(self._least_df <= 2):
            return np.full(len(self._centers), np.inf)
        noise = self._scales**2 * self._df / (self._df - 2)
        sums = (noise + (self._centers - self.mean()[:, None]) ** 2) @ self._weights
        return np.where(self._least_df <= 2, np.inf, sums)


def _log_density(z: ndarray | float, df: ndarray | float) -> ndarray:
    """That of the standard Student-t, without the cost of SciPy's checks."""
    height = np.log(special.poch(df / 2, 0.5) / np.sqrt(df * np.pi))
    return height - (df + 1) / 2 * np.log1p(z**2 / df)


def _condense(
    weights: ndarray, centers: ndarray, df: float, scale: float, tolerance: float
) -> tuple[ndarray, ndarray]:
    """Few weights and centers, (entry, point), that mix one Student-t as these sorted ones do.

    The Gauss rule grows until the density, per unit of scale, changes by less than `tolerance`.
    If it never does, as when the centers span many scales, each half of them is tried by itself.
    """
    total, count, before = weights.sum(axis=1, keepdims=True), weights.shape[1], None
    sizes = [size for size in _RULE_SIZES if size**2 <= 4 * count]  # to bound the memory
    for masses, points in _gauss_rules(weights / total, centers, sizes):
        if before is not None:
            change = _density(points, masses, points, df, scale)
            change -= _density(points, *before, df, scale)
            if np.all(total * scale * np.abs(change) <= tolerance):
                return total * masses, points
        before = masses, points
    if count < _FEWEST_HALVED:
        return weights, centers
    halves = slice(count // 2), slice(count // 2, None)
    low, high = (_condense(weights[:, k], centers[:, k], df, scale, tolerance / 2) for k in halves)
    return np.hstack([low[0], high[0]]), np.hstack([low[1], high[1]])


def _density(x: ndarray, masses: ndarray, centers: ndarray, df: float, scale: float) -> ndarray:
    """A mixture's density. The three arrays are (entry, point)."""
    each = np.exp(_log_density((x[..., None] - centers[:, None]) / scale, df))
    return np.vecdot(each, masses[:, None]) / scale


def _gauss_rules(
    weights: ndarray, points: ndarray, sizes: list[int]
) -> Iterator[tuple[ndarray, ndarray]]:
    """Masses and nodes, (entry, node), of each size m, with the first 2m moments of the points.

    Lanczos's recurrence gives the Jacobi matrix of the weighted points. The nodes are its
    eigenvalues, and the masses the squares of its eigenvectors' first entries.
    """
    origin = np.vecdot(points, weights)[:, None]
    offsets, before = points - origin, np.zeros(points.shape)
    vector = np.sqrt(weights)
    diagonal, beside = list[ndarray](), [np.zeros(len(points))]
    for size in sizes:
        while len(diagonal) < size:
            ahead = offsets * vector - beside[-1][:, None] * before
            diagonal.append(np.vecdot(ahead, vector))
            ahead -= diagonal[-1][:, None] * vector
            beside.append(length := np.linalg.norm(ahead, axis=1))
            # A length of 0 means that the distinct points are used up. Later nodes get no mass.
            before, vector = vector, ahead / np.where(length > 0, length, 1)[:, None]
        jacobi, k = np.zeros((len(points), size, size)), np.arange(size)
        jacobi[:, k, k], jacobi[:, k[1:], k[:-1]] = (
            np.transpose(diagonal),
            np.transpose(beside)[:, 1:-1],
        )
        nodes, vectors = np.linalg.eigh(jacobi)
        yield vectors[:, 0] ** 2, origin + nodes


def _entropy(masses: ndarray, df: ndarray, centers: ndarray, scales: ndarray) -> float:
    """That of one mixture, by the trapezoid rule on a grid that widens into its tails."""
    centers = centers - np.quantile(centers, 0.5, weights=masses, method="inverted_cdf")
    unit = np.quantile(np.hypot(centers, scales), 0.5, weights=masses, method="inverted_cdf")
    reach = 4
    while reach < 256:
        if masses @ special.stdtr(df, (np.abs(centers) - unit * np.sinh(reach)) / scales) < 1e-11:
            break
        reach *= 2

    def sums(t: ndarray) -> ndarray:
        """Of the integrands of the mass and of the entropy, in units of `unit`."""
        parts = np.array_split(unit * np.sinh(t)[:, None], 1 + len(t) * len(masses) // BLOCK)
        each = (np.exp(_log_density((x - centers) / scales, df)) for x in parts)
        density = np.concatenate([terms @ (masses * unit / scales) for terms in each])
        return np.array([density, special.entr(density)]) @ np.cosh(t)

    step = 0.5
    areas = step * sums(np.arange(-reach, reach + step, step))
    while 4 * reach / step <= _MOST_POINTS:
        before, middles = areas, np.arange(step / 2 - reach, reach, step)
        step /= 2
        areas = before / 2 + step * sums(middles)
        if abs(areas[0] - 1) < 1e-7 and abs(areas[1] - before[1]) < 1e-7:
            return float(areas[1] + np.log(unit))
    raise ValueError(
        "the predictive's entropy could not be integrated: noise_df is too close to 0, or x too "
        "far from the data. Keep noise_df at 1 or more, and x nearer to the fitted rows"
    )
