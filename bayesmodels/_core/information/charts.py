"""Coordinates around one estimate, with as many as the parameter has free numbers.

A search's own coordinates fail at a bound, where they are infinite. These start from the estimate,
so a bound is one coordinate that can be held still while the others move.
"""

from abc import ABC, abstractmethod

import numpy as np

from bayesmodels._core.information.errors import ON_BOUND, SINGULAR
from bayesmodels.exact.domains import Domain, Interval
from bayesmodels.exact.hmm.simplex import Simplex


class Chart(ABC):
    """A parameter as a function of a displacement from its estimate."""

    logs: np.ndarray  # which coordinates are logarithms or logits, and so can head for a bound
    saturated: np.ndarray  # which are on one already, as far as floating point can tell
    sizes: np.ndarray | float = 1.0  # a rough magnitude of each of the others
    why_held = ON_BOUND

    @abstractmethod
    def values(self, moves: np.ndarray) -> np.ndarray:
        """A stack of values, from displacements (point, coordinate)."""

    def reported(self, moves: np.ndarray) -> np.ndarray:
        """`values` in the form that `mle` gives, if several forms have the same likelihood."""
        return self.values(moves)

    def on_bound(self, held: np.ndarray) -> np.ndarray:
        """Which entries have no standard error, when these coordinates are on a bound."""
        return np.asarray(held.any())


class Linear(Chart):
    """An array with no bounds, which moves along the columns of `basis`."""

    def __init__(self, value: np.ndarray, basis: np.ndarray) -> None:
        self.value, self.basis = value, basis
        self.logs = self.saturated = np.zeros(basis.shape[1], bool)

    def values(self, moves: np.ndarray) -> np.ndarray:
        return self.value + (moves @ self.basis.T).reshape(len(moves), *self.value.shape)


class Unconstrained(Chart):
    """In a domain's own coordinates. If one is on a bound, no entry has a standard error."""

    def __init__(self, domain: Domain, value: np.ndarray) -> None:
        self.domain, self.value, self.origin = domain, value, domain.unconstrain(value[None])
        self.logs = np.ones(self.origin.size, bool)
        self.saturated = self.logs & ~np.isfinite(self.origin).all()

    def values(self, moves: np.ndarray) -> np.ndarray:
        if not np.isfinite(self.origin).all():
            return np.repeat(self.value[None], len(moves), axis=0)
        return self.domain.constrain(self.origin + moves.reshape(-1, *self.origin.shape[1:]))


class Entries(Chart):
    """Numbers that each lie in an interval, and reach its ends one by one."""

    def __init__(self, domain: Interval, value: np.ndarray) -> None:
        self.domain, self.origin = domain, domain.unconstrain(value)
        bounded = np.isfinite(domain.lower) | np.isfinite(domain.upper)
        self.logs = np.broadcast_to(bounded, value.shape).ravel()
        self.saturated = self.logs & ~domain.resolves(self.origin).ravel()
        self.sizes = np.maximum(np.abs(self.origin).ravel(), 1)

    def values(self, moves: np.ndarray) -> np.ndarray:
        return self.domain.constrain(self.origin + moves.reshape(len(moves), *self.origin.shape))

    def on_bound(self, held: np.ndarray) -> np.ndarray:
        return held.reshape(self.origin.shape)


class Rows(Chart):
    """Rows of probabilities, by the log ratio of each free entry to the largest of its row."""

    def __init__(self, domain: Simplex, value: np.ndarray) -> None:
        self.domain, self.shape, rows = domain, value.shape, value.reshape(domain.free.shape)
        largest = np.argmax(np.where(domain.free, rows, -1), axis=-1, keepdims=True)
        self.moving = domain.free & (np.arange(domain.free.shape[-1]) != largest)
        self.origin = np.log(rows)
        self.logs = np.ones(np.count_nonzero(self.moving), bool)
        self.saturated = rows[self.moving] < np.finfo(float).eps

    def values(self, moves: np.ndarray) -> np.ndarray:
        logs = np.repeat(self.origin[None], len(moves), axis=0)
        logs[:, self.moving] += moves
        return self.domain.share_logs(logs).reshape(len(moves), *self.shape)

    def on_bound(self, held: np.ndarray) -> np.ndarray:
        """The entries at 0, and any that those leave with the whole of its row."""
        zero = np.zeros(self.moving.shape, bool)
        zero[self.moving] = held
        whole = zero.any(-1, keepdims=True) & (zero == self.moving).all(-1, keepdims=True)
        return (zero | (whole & self.domain.free)).reshape(self.shape)


class Triangular(Chart):
    """Lower triangular matrices, with the logarithms of their diagonals."""

    def __init__(self, root: np.ndarray) -> None:
        self.root = root
        self.lower = np.broadcast_to(np.tri(*root.shape[-2:]) == 1, root.shape)
        self.logs = np.broadcast_to(np.eye(*root.shape[-2:]) == 1, root.shape)[self.lower]
        self.saturated = self.logs & (root[self.lower] == 0)

    def values(self, moves: np.ndarray) -> np.ndarray:
        origin = self.root[self.lower]
        entries = np.zeros((len(moves), len(origin) + 1))  # the last fills the upper triangle
        entries[:, :-1] = origin + moves
        entries[:, np.flatnonzero(self.logs)] = origin[self.logs] * np.exp(moves[:, self.logs])
        places = np.where(self.lower, np.cumsum(self.lower).reshape(self.lower.shape) - 1, -1)
        return entries.take(places, axis=1)


class Covariance(Triangular):
    """Covariance matrices, by a Cholesky factor whose pivots put any zeros last.

    Holding those zeros fixes a matrix's rank, and leaves the rest of it free.
    """

    why_held = SINGULAR

    def __init__(self, value: np.ndarray, typical: np.ndarray) -> None:
        self.frame, root = np.zeros((2, *value.shape))
        for which in np.ndindex(value.shape[:-2]):
            scale = np.sqrt(np.diag(typical[which]))
            order, root[which] = _pivoted_cholesky(value[which] / scale / scale[:, None])
            self.frame[which] = np.diag(scale)[:, order]
        super().__init__(root)

    def values(self, moves: np.ndarray) -> np.ndarray:
        roots = self.frame @ super().values(moves)
        return roots @ roots.mT

    def on_bound(self, held: np.ndarray) -> np.ndarray:
        return held.reshape(*self.root.shape[:-2], 1, 1, -1).any(axis=-1)


def _pivoted_cholesky(cov: np.ndarray) -> tuple[list[int], np.ndarray]:
    """An order of the rows, and the lower factor in that order. `cov` may be singular."""
    left, order, columns = cov.copy(), list[int](), np.zeros(cov.shape)
    for k in range(len(cov)):
        j = max((j for j in range(len(cov)) if j not in order), key=lambda j: left[j, j])
        if left[j, j] > 0:
            columns[:, k] = left[:, j] / np.sqrt(left[j, j])
            left -= np.outer(columns[:, k], columns[:, k])
        order.append(j)
    return order, np.tril(columns[order])


def chart_of(domain: Domain, value: np.ndarray, typical: np.ndarray) -> Chart:
    """The chart around `value`. `typical` is a value well inside the domain."""
    if isinstance(domain, Interval):
        return Entries(domain, value)
    if isinstance(domain, Simplex):
        return Rows(domain, value)
    # Each kind of prior over covariance matrices has its own class of domain.
    if value.ndim > 1 and (n := value.shape[-1]) == value.shape[-2]:
        whole = domain.unconstrain(typical[None]).size == value.size // n * (n + 1) // 2
        if whole and np.allclose(value, value.mT, rtol=1e-9, atol=0):
            return Covariance(value, typical)
    return Unconstrained(domain, value)
