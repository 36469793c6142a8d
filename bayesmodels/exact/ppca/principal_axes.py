"""Principal axes: of a table, and of loadings, for which they single out one rotation."""

from typing import NamedTuple

import numpy as np


class Spectrum(NamedTuple):
    """The top of the eigendecomposition of a table's second moments, with divisor N."""

    center: np.ndarray  # (column,)
    axes: np.ndarray  # (column, k), orthonormal, each with its largest entry positive
    variances: np.ndarray  # (column,): every eigenvalue, decreasing


def column_means(y: np.ndarray) -> np.ndarray:
    """The mean of each column's observed values; where there are none, of all columns'."""
    counts, sums = np.count_nonzero(~np.isnan(y), axis=0), np.nansum(y, axis=0)
    return np.where(counts > 0, sums / np.maximum(counts, 1), sums.sum() / max(counts.sum(), 1))


def spectrum(y: np.ndarray, k: int, center: np.ndarray | None = None) -> Spectrum:
    """By a thin SVD about `center`, by default the mean. Gaps count as being at the center."""
    center = column_means(y) if center is None else center
    rows = np.nan_to_num(y - center) / np.sqrt(len(y))
    _, singular, axes = np.linalg.svd(np.pad(rows, ((0, max(k - len(y), 0)), (0, 0))), False)
    variances = np.pad(singular**2, (0, y.shape[1] - len(singular)))
    return Spectrum(center, signed(axes[:k].T), variances)


def signed(loadings: np.ndarray, reference: np.ndarray | None = None) -> np.ndarray:
    """Each column pointing along that of `reference`, or else with its largest entry positive."""
    return loadings * signs(loadings, reference)[..., None, :]


def signs(loadings: np.ndarray, reference: np.ndarray | None = None) -> np.ndarray:
    """What `signed` multiplies the columns by. Of entries that tie, the first counts."""
    if reference is not None:
        return np.where(np.sum(loadings * reference, axis=-2) < 0, -1.0, 1.0)
    sizes = np.abs(loadings)
    largest = np.argmax(sizes >= (1 - 1e-9) * sizes.max(axis=-2, keepdims=True), -2, keepdims=True)
    return np.where(np.take_along_axis(loadings, largest, -2)[..., 0, :] < 0, -1.0, 1.0)


def canonical(loadings: np.ndarray, reference: np.ndarray | None = None) -> np.ndarray:
    """The rotation of `loadings` whose columns are orthogonal, longest first, and `signed`."""
    axes, lengths, _ = np.linalg.svd(loadings, full_matrices=False)
    return signed(axes * lengths[..., None, :], reference)


class Frame(NamedTuple):
    """Coordinates that roughly whiten the posterior of mu, and of each column of loadings.

    The basis B = I − left @ rightᵀ is orthogonal, and begins with the data's axes, up to sign.
    """

    left: np.ndarray  # (column, k)
    right: np.ndarray  # (column, k)
    steps: np.ndarray  # (column,): about a posterior sd along each vector of the basis

    @classmethod
    def of(cls, data: Spectrum, rows: int, fallback: float) -> "Frame":
        """`fallback` stands in for the spread of data that have none."""
        k = data.axes.shape[1]
        reflectors, weights = np.linalg.qr(data.axes, mode="raw")
        right = np.tril(reflectors.T, -1) + np.eye(*data.axes.shape)
        left = np.zeros_like(right)
        for j, v in enumerate(right.T):  # B, times one more of Householder's reflections
            left[:, j] = weights[j] * (v - left @ (right.T @ v))
        noise = max(data.variances[k:].mean(), 1e-16 * data.variances[0])
        if rows <= k + 1:  # the axes pass through every row, and say nothing of the noise
            noise = data.variances.mean()
        variances = np.full(len(left), noise or fallback**2)
        variances[:k] = np.maximum(variances[:k], data.variances[:k])
        return cls(left, right, np.sqrt(variances / rows))

    def spread(self, u: np.ndarray) -> np.ndarray:
        """B @ diag(steps) @ u, for u of shape (column, any)."""
        scaled = self.steps[:, None] * u
        return scaled - self.left @ (self.right.T @ scaled)

    def gather(self, slope: np.ndarray) -> np.ndarray:
        """The transpose of `spread`, which carries gradients back."""
        return self.steps[:, None] * (slope - self.right @ (self.left.T @ slope))
