"""The Gaussian posterior of regression weights, by orthogonal factorisation.

The data enter only through the triangular factor of [X y]. A prior is a few more rows, so the
posterior is one more QR. XᵀX, which would square the condition number, is never formed.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

_LOG_2PI = np.log(2 * np.pi)
_BLOCK_ROWS = 20_000


class Factor(NamedTuple):
    """All that the rows seen so far say about the weights and the noise."""

    triangle: np.ndarray  # R of [X y] = Q R: (p + 1, p + 1)
    count: int  # type: ignore[assignment]

    @classmethod
    def empty(cls, terms: int) -> "Factor":
        return cls(np.zeros((terms + 1, terms + 1)), 0)

    def with_rows(self, design: np.ndarray, y: np.ndarray) -> "Factor":
        """The factor after more rows, taken in blocks so that X is never copied whole."""
        triangle, size = self.triangle, len(self.triangle)
        for start in range(0, len(y), _BLOCK_ROWS):
            rows = slice(start, start + _BLOCK_ROWS)
            earlier = triangle[triangle.any(axis=1)]
            block = np.vstack([earlier, np.column_stack([design[rows], y[rows]])])
            top = np.linalg.qr(block, mode="r")
            triangle = np.pad(top, ((0, size - len(top)), (0, 0)))
        return Factor(triangle, self.count + len(y))

    def log_likelihood(self, weights: np.ndarray, noise_sd: np.ndarray) -> np.ndarray:
        """log p(y | weights, noise_sd), over any leading axes."""
        residual = weights @ self.triangle[:, :-1].T - self.triangle[:, -1]
        squares = np.sum((residual / np.asarray(noise_sd)[..., None]) ** 2, axis=-1)
        return -0.5 * (squares + self.count * (_LOG_2PI + 2 * np.log(noise_sd)))


class Weights(NamedTuple):
    """weights ~ Normal(mean, (RᵀR)⁻¹), with R = `triangle`."""

    mean: np.ndarray
    triangle: np.ndarray
    log_evidence: float  # log p(y), counting the density of a flat prior as 1
    log_peak: float  # log p(y, weights) at the mean

    def root(self) -> np.ndarray:
        """R⁻¹, whose product with its transpose is the covariance."""
        return linalg.lapack.dtrtri(self.triangle)[0]

    def spread(self, design: np.ndarray) -> np.ndarray:
        """The standard deviation of design @ weights."""
        solved = linalg.solve_triangular(self.triangle, design.T, trans="T", check_finite=False)
        return np.linalg.norm(solved, axis=0)


def condition(
    data: Factor, noise_sd: float, prior_mean: np.ndarray, prior_rows: np.ndarray
) -> Weights:
    """The posterior under the prior `prior_rows @ (weights − prior_mean) ~ Normal(0, I)`.

    `prior_rows` is triangular, with a row of zeros for each weight whose prior is flat.
    """
    p = len(prior_mean)
    proper = np.diag(prior_rows) != 0
    if proper.any():
        prior = np.column_stack([prior_rows, prior_rows @ prior_mean])
        triangle = _triangularise(np.vstack([data.triangle / noise_sd, prior]))
    else:
        triangle = data.triangle / noise_sd
    top = triangle[:p, :p]
    log_peak = (
        np.log(np.abs(np.diag(prior_rows)[proper])).sum()
        - 0.5 * (triangle[p, p] ** 2 + (data.count + proper.sum()) * _LOG_2PI)
        - data.count * np.log(noise_sd)
    )
    log_evidence = log_peak + 0.5 * p * _LOG_2PI - np.log(np.abs(np.diag(top))).sum()
    mean = linalg.solve_triangular(top, triangle[:p, p], check_finite=False)
    return Weights(mean, top, float(log_evidence), float(log_peak))


def draw_each(
    data: Factor,
    noise_sd: np.ndarray,
    prior_mean: np.ndarray,
    prior_rows: np.ndarray,
    z: np.ndarray,
) -> np.ndarray:
    """A draw from `condition` at each of a stack of its arguments, given standard normals `z`."""
    p, triangles = z.shape[1], data.triangle / noise_sd[:, None, None]
    if np.linalg.diagonal(prior_rows).any():
        prior = np.concatenate([prior_rows, prior_rows @ prior_mean[..., None]], axis=2)
        triangles = _triangularise(np.concatenate([triangles, prior], axis=1))
    # On a triangle this is back substitution, which SciPy would do one matrix at a time.
    both = np.linalg.solve(triangles[:, :p, :p], np.stack([triangles[:, :p, p], z], axis=2))
    return both.sum(axis=2)


def implied_data(near: Weights, prior_mean: np.ndarray, prior_rows: np.ndarray) -> Factor:
    """Rows at unit noise that `condition` would about turn into `near`, under this prior."""
    prior = prior_rows @ near.root()
    curvatures, axes = np.linalg.eigh(np.eye(len(prior)) - prior.T @ prior)
    sizes = np.sqrt(np.maximum(curvatures, 1e-12))  # where the data say nothing, next to nothing
    design = sizes[:, None] * axes.T @ near.triangle
    pull = (prior_rows @ (near.mean - prior_mean)) @ prior @ axes / sizes
    return Factor.empty(len(design)).with_rows(design, design @ near.mean + pull)


def _triangularise(stack: np.ndarray) -> np.ndarray:
    """R of a stack of two triangles, accurate even if one is far larger than the other.

    Householder's method needs the larger row on the diagonal, so each pair of rows is ordered.
    """
    size = stack.shape[-1]
    upper, last, lower = np.split(stack, [size - 1, size], axis=-2)
    swap = (np.abs(np.linalg.diagonal(lower)) > np.abs(np.linalg.diagonal(upper)))[..., None]
    ordered = [np.where(swap, lower, upper), last, np.where(swap, upper, lower)]
    return np.linalg.qr(np.concatenate(ordered, axis=-2), mode="r")


def residual_norm(design: np.ndarray, y: np.ndarray, weights: np.ndarray) -> float:
    """The length of y − design @ weights, which keeps its digits however close the fit is.

    The factor's last entry has an error of the size of y's last bit. Here the products of the
    leading bits are exact, and what each subtraction rounds away is kept (Knuth's two-sum).
    """
    coarse, length = _leading_bits(weights), 0.0
    for start in range(0, len(y), _BLOCK_ROWS):
        block, left = design[start : start + _BLOCK_ROWS], y[start : start + _BLOCK_ROWS]
        high = _leading_bits(block)
        small = (block - high) @ weights + high @ (weights - coarse)
        for term in (high * coarse).T:
            before, left = left, left - term
            taken = before - left
            small += (term - taken) - (before - (left + taken))
        length = np.hypot(length, linalg.norm(left - small))
    return float(length)


def _leading_bits(x: np.ndarray) -> np.ndarray:
    """`x` cut to 26 significant bits, so that the product of two such numbers is exact."""
    return (np.asarray(x, np.float64).view(np.int64) & -(2**27)).view(np.float64)


def _unit_columns(block: np.ndarray, count: int) -> tuple[np.ndarray, float]:
    """`block` with columns of length 1, and the rounding error of its singular values."""
    norms = np.linalg.norm(block, axis=0)
    noise = 20 * np.finfo(float).eps * np.sqrt(max(count, len(norms)))
    return block / np.where(norms > 0, norms, 1), noise


def dependent_columns(data: Factor, columns: np.ndarray) -> np.ndarray:
    """Those of `columns` that take part in a linear dependence, to rounding error."""
    block = data.triangle[:, columns]
    if not block.size:
        return columns
    scaled, noise = _unit_columns(block, data.count)
    _, singular, directions = np.linalg.svd(scaled)
    return columns[np.linalg.norm(directions[singular <= noise], axis=0) > 1e-6]


def unexplained(data: Factor) -> tuple[int, bool]:
    """The residual degrees of freedom, and whether y is fitted to rounding error."""
    scaled, noise = _unit_columns(data.triangle, data.count)
    rank = int(np.linalg.matrix_rank(scaled[:, :-1], tol=noise))
    return data.count - rank, int(np.linalg.matrix_rank(scaled, tol=noise)) == rank


def rough_noise(data: Factor) -> float:
    """A positive number of the size of the noise, to start a search from."""
    left = data.count - (len(data.triangle) - 1)
    total = np.linalg.norm(data.triangle[:, -1])
    if left > 0 and abs(data.triangle[-1, -1]) > 1e-12 * total:
        return float(abs(data.triangle[-1, -1]) / np.sqrt(left))
    return float(total / np.sqrt(data.count)) if total else 1.0
