"""Keeping a marginal's verbs within memory, however many values they are asked about."""

import math
from collections.abc import Callable
from functools import wraps
from typing import Protocol

import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike

from bayesmodels._input.room import require_room

type Size = int | tuple[int, ...] | None

BLOCK = 2**22
"""How many numbers one temporary array may hold."""


class Mixture(Protocol):
    @property
    def _terms_shape(self) -> tuple[int, ...]:
        """The shape of the array of distributions, then the number of components of each."""


def require_room_for_draws(size: Size) -> None:
    """Refuse a `size=` of SciPy's kind whose draws would pass the limit."""
    count = 1 if size is None else math.prod(int(n) for n in np.ravel(size))
    require_room(count, f"{count:,} draws", "lower size")


def in_blocks(
    verb: Callable[[ndarray], ndarray], x: ArrayLike, entries: tuple[int, ...], cost: int
) -> ndarray:
    """`verb(x)`, for distributions shaped `entries` that take `cost` numbers for each value."""
    x = np.asarray(x)
    shape = np.broadcast_shapes(x.shape, entries)
    count = math.prod(shape)
    if count * cost <= BLOCK:
        return verb(x)
    require_room(count, f"the values at {count:,} points", "pass them in parts")
    entries = shape[len(shape) - len(entries) :] if math.prod(entries) > 1 else ()
    rows, step = np.broadcast_to(x, shape).reshape(-1, *entries), BLOCK // cost
    step = max(1, step // math.prod(entries))
    first = np.asarray(verb(rows[:step]))
    out = np.empty(rows.shape, first.dtype)
    out[:step] = first
    for start in range(step, len(rows), step):
        out[start : start + step] = verb(rows[start : start + step])
    return out.reshape(shape)[()]


def blockwise[M: Mixture](verb: Callable[[M, ndarray], ndarray]) -> Callable[..., ndarray]:
    """Let a mixture's verb, which makes one term for each value and component, work in blocks."""
    argument = verb.__code__.co_varnames[1]

    @wraps(verb)
    def blocked(self: M, *given: ArrayLike, **named: ArrayLike) -> ndarray:
        if len(given) + len(named) != 1 or named.keys() - {argument}:
            raise TypeError(f"{verb.__name__} takes one argument, {argument}")
        *entries, components = self._terms_shape
        (x,) = (*given, *named.values())
        return in_blocks(lambda part: verb(self, part), x, tuple(entries), components)

    return blocked
