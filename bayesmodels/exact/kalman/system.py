"""The arrays that describe a model and its data, in the layout that the kernels take."""

from collections.abc import Iterator
from itertools import repeat
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from bayesmodels.exact.jit import part

LOG_2PI = float(np.log(2 * np.pi))

type Arrays = tuple[ndarray, ...]
"""How kernels pass several arrays at once, such as those of a `System`."""


class System[T](NamedTuple):
    """A model of m states and p series. A leading axis of length 1 means "constant in time".

    With k > 1 the model is repeated independently, side by side: y has k·p columns and the state
    k·m components, and only the start differs between the copies. The fields hold arrays, or
    tensors while a PyMC model is being built.
    """

    transition: T  # A: (1 or T, m, m)
    transition_offset: T  # c: (1 or T, m)
    transition_cov: T  # Q: (1 or T, m, m)
    observation: T  # B: (1 or T, p, m)
    observation_offset: T  # d: (1 or T, p)
    observation_cov: T  # R: (1 or T, p, p)
    initial_mean: T  # a0: (k, m)
    initial_cov: T  # P0: (k, m, m); inf on the diagonal makes that state diffuse

    def packed(self: "System") -> "System[ndarray]":
        """The same system as C-ordered float arrays, so that each kernel is compiled once."""
        return System(*(np.require(piece, np.float64, ["C", "W"]) for piece in self))

    def after(self: "System", first: int) -> "System[ndarray]":
        """The system of the rows from `first` on, with the same start."""
        pieces = [piece[first:] if len(piece) > 1 else piece for piece in self[:6]]
        return System._make([*pieces, *self[6:]])

    def unstacked(self: "System", count: int) -> Iterator["System[ndarray]"]:
        """The `count` systems of a stack, in which any array may have one more axis in front."""
        pieces = [
            repeat(piece, count) if piece.ndim == ndim else piece
            for piece, ndim in zip(self.packed(), NDIMS, strict=True)
        ]
        return map(System._make, zip(*pieces, strict=True))


NDIMS = System(3, 2, 3, 3, 2, 3, 2, 3)  # the number of axes of each array


class Sequences(NamedTuple):
    """Observations, and which rows make up each independent sequence."""

    y: ndarray  # (T, k·p); NaN is a gap
    order: ndarray  # row numbers, sequence by sequence
    bounds: ndarray  # sequence g is the rows order[bounds[g]:bounds[g + 1]]

    @classmethod
    def single(cls, y: ndarray) -> "Sequences":
        return cls(np.require(y, np.float64, ["C", "W"]), np.arange(len(y)), np.array([0, len(y)]))


@part
def checked_rows(y: ndarray, system: Arrays, order: ndarray, bounds: ndarray) -> Arrays:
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
        raise ValueError("the shapes of y and of the state-space model's matrices do not agree")
    if len(order):
        return order, bounds
    order, bounds = np.empty(n, np.int64), np.empty(2, np.int64)
    for t in range(n):
        order[t] = t
    bounds[0], bounds[1] = 0, n
    return order, bounds
