"""The arrays that describe a model and its data, in the layout that the kernels take."""

from collections.abc import Iterator
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from bayesmodels.exact.jit import part


class System(NamedTuple):
    """A model of m states and p series. A leading axis of length 1 means "constant in time".

    With k > 1 the model is repeated independently, side by side: y has k·p columns and the state
    k·m components, and only the start differs between the copies.
    """

    transition: Any  # A: (1 or T, m, m)
    transition_offset: Any  # c: (1 or T, m)
    transition_cov: Any  # Q: (1 or T, m, m)
    observation: Any  # B: (1 or T, p, m)
    observation_offset: Any  # d: (1 or T, p)
    observation_cov: Any  # R: (1 or T, p, p)
    initial_mean: Any  # a0: (k, m)
    initial_cov: Any  # P0: (k, m, m); inf on the diagonal makes that state diffuse

    def packed(self) -> "System":
        """The same pieces as C-ordered float arrays, so that each kernel is compiled once."""
        return System(*(np.require(piece, np.float64, ["C", "W"]) for piece in self))

    def after(self, first: int) -> "System":
        """The system of the rows from `first` on, with the same start."""
        pieces = [piece[first:] if len(piece) > 1 else piece for piece in self[:6]]
        return System._make([*pieces, *self[6:]])

    def unstacked(self, count: int) -> Iterator["System"]:
        """The `count` systems of a stack, in which any piece may have one more axis in front."""
        pieces = [
            repeat(piece, count) if piece.ndim == ndim else piece
            for piece, ndim in zip(self.packed(), NDIMS, strict=True)
        ]
        return map(System._make, zip(*pieces, strict=True))


NDIMS = System(3, 2, 3, 3, 2, 3, 2, 3)


class Sequences(NamedTuple):
    """Observations, and which rows make up each independent sequence."""

    y: np.ndarray  # (T, k·p); NaN is a gap
    order: np.ndarray  # row numbers, sequence by sequence
    bounds: np.ndarray  # sequence g is the rows order[bounds[g]:bounds[g + 1]]

    @classmethod
    def single(cls, y: np.ndarray) -> "Sequences":
        return cls(np.require(y, np.float64, ["C", "W"]), np.arange(len(y)), np.array([0, len(y)]))


@part
def checked_rows(y: np.ndarray, system: Any, order: np.ndarray, bounds: np.ndarray) -> Any:
    """Refuse shapes that do not fit, since kernels check no index. Returns (order, bounds).

    An empty `order` stands for one sequence of any length.
    """
    A, c, Q, B, d, R, a0, P0 = system
    (_, p, m), (n, columns), copies = B.shape, y.shape, len(a0)
    fits = n > 0 and P0.shape == (copies, m, m) and columns == copies * p and len(order) in (0, n)
    for length in (len(A), len(c), len(Q), len(B), len(d), len(R)):
        fits &= length in (1, n)
    for size in (A.shape[1], A.shape[2], c.shape[1], Q.shape[1], Q.shape[2], a0.shape[1]):
        fits &= size == m
    for size in (d.shape[1], R.shape[1], R.shape[2]):
        fits &= size == p
    if not fits:
        raise ValueError("the shapes of y and of the state-space model's pieces do not agree")
    if len(order):
        return order, bounds
    order, bounds = np.empty(n, np.int64), np.empty(2, np.int64)
    for t in range(n):
        order[t] = t
    bounds[0], bounds[1] = 0, n
    return order, bounds
