"""The correlations among one group's effects, held as a vector with an entry for each pair.

The effects come in blocks of the given `sizes`, and only pairs within a block are correlated. A
block's pairs are in the order (1, 0), (2, 0), (2, 1), … Every function here works entry by entry
with arithmetic alone, so it takes NumPy arrays and PyTensor variables alike.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

type Entry = Any
"""A number, an array or a tensor."""

type Root = dict[tuple[int, int], Entry]
"""The entries of a lower triangular matrix that are not always zero."""

_LEAST_DIVISOR = 1e-16  # the square of a pivot that rounding alone could have left


def pairs(sizes: Sequence[int]) -> Iterator[tuple[int, int, int]]:
    """Each pair (i, j), after the first effect of its block."""
    for first, size in zip(np.cumsum([0, *sizes]).tolist(), sizes, strict=False):
        yield from ((first, first + i, first + j) for i in range(size) for j in range(i))


def cholesky(sizes: Sequence[int], correlations: Sequence[Entry]) -> tuple[Root, list[Entry]]:
    """The Cholesky factor, and each pair's partial correlation given the effects before both."""
    root: Root = {}
    left: list[Entry] = [1.0] * sum(sizes)  # the variance that the columns so far leave
    partials = []
    for (first, i, j), correlation in zip(pairs(sizes), correlations, strict=True):
        root[i, j] = correlation
        if j > first:
            shared = sum(root[i, k] * root[j, k] for k in range(first, j))
            root[i, j] = (correlation - shared) / (abs(left[j]) + _LEAST_DIVISOR) ** 0.5
        partials.append(root[i, j] / (abs(left[i]) + _LEAST_DIVISOR) ** 0.5)
        left[i] = left[i] - root[i, j] ** 2
    return root | {(i, i): abs(x) ** 0.5 for i, x in enumerate(left)}, partials


def from_partials(sizes: Sequence[int], partials: Sequence[Entry]) -> list[Entry]:
    """The correlations that have these partial ones. Any between −1 and 1 will do."""
    root: Root = {}
    left: list[Entry] = [1.0] * sum(sizes)
    correlations = []
    for (first, i, j), partial in zip(pairs(sizes), partials, strict=True):
        root[i, j] = partial * left[i] ** 0.5
        shared = sum(root[i, k] * root[j, k] for k in range(first, j))
        correlations.append(shared + root[i, j] * left[j] ** 0.5)
        left[i] = left[i] * (1 - partial**2)
    return correlations


def jacobian_powers(sizes: Sequence[int]) -> np.ndarray:
    """The Jacobian of `from_partials` is the product of each 1 − partial², to these powers.

    Under LKJ(eta), (1 + partial) / 2 is Beta, with both shapes eta plus its power.
    """
    widths = np.repeat(sizes, sizes)
    return np.array([(widths[i] - (j - first) - 2) / 2 for first, i, j in pairs(sizes)])


def scaled_root(sizes: Sequence[int], sds: Sequence[Entry], correlations: Sequence[Entry]) -> Root:
    """The Cholesky factor of the covariance."""
    return {(i, j): sds[i] * x for (i, j), x in cholesky(sizes, correlations)[0].items()}


def as_matrices(root: Root, count: int) -> np.ndarray:
    """(count, effect, effect)"""
    size = max(root)[0] + 1
    matrices = np.zeros((count, size, size))
    for (i, j), entry in root.items():
        matrices[:, i, j] = entry
    return matrices


@dataclass(frozen=True)
class Correlations:
    """Those of positive definite matrices, by the inverse tanh of their partial correlations."""

    sizes: tuple[int, ...]

    def constrain(self, u: np.ndarray) -> np.ndarray:
        return np.transpose(from_partials(self.sizes, list(np.tanh(u).T)))

    def unconstrain(self, x: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.arctanh(np.transpose(cholesky(self.sizes, list(x.T))[1]))

    def log_jacobian(self, u: np.ndarray) -> np.ndarray:
        return -2 * (np.logaddexp(u, -u) - np.log(2)) @ (jacobian_powers(self.sizes) + 1)
