"""The sets that parameters live in, each with a map from unconstrained coordinates."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import special

type Entries = float | np.ndarray  # one number for all entries, or one for each

_FARTHEST_LOG = 150.0  # squares and products of exp(±150) still fit in a float


class Domain(Protocol):
    def constrain(self, u: np.ndarray) -> np.ndarray:
        """Values, from coordinates. The first axis counts points."""

    def unconstrain(self, x: np.ndarray) -> np.ndarray:
        """Coordinates, from values. The first axis counts points."""

    def log_jacobian(self, u: np.ndarray) -> np.ndarray:
        """log |det dx/du| at each point."""


@dataclass(frozen=True)
class Interval:
    """Entries between bounds. On the whole line, `center` and `scale` remove the units."""

    lower: Entries = -np.inf
    upper: Entries = np.inf
    center: Entries = 0.0
    scale: Entries = 1.0

    def _choose(
        self, both: Entries, below: Entries, above: Entries, neither: Entries
    ) -> np.ndarray:
        """For each entry, the argument that names its finite bounds."""
        low, high = np.isfinite(self.lower), np.isfinite(self.upper)
        return np.where(low, np.where(high, both, below), np.where(high, above, neither))

    def constrain(self, u: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore", invalid="ignore"):
            width = self.upper - self.lower
            inside = np.where(
                u < 0, self.lower + width * special.expit(u), self.upper - width * special.expit(-u)
            )
            return self._choose(
                inside,
                self.lower + np.exp(u),
                self.upper - np.exp(-u),
                self.center + self.scale * u,
            )

    def unconstrain(self, x: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore", invalid="ignore"):
            below, above = np.log(x - self.lower), -np.log(self.upper - x)
            return self._choose(below + above, below, above, (x - self.center) / self.scale)

    def log_slope(self, u: np.ndarray) -> np.ndarray:
        """log dx/du, entry by entry."""
        inside = np.log(self.upper - self.lower) + special.log_expit(u) + special.log_expit(-u)
        return self._choose(inside, u, -u, np.log(self.scale))

    def log_jacobian(self, u: np.ndarray) -> np.ndarray:
        return self.log_slope(u).reshape(len(u), -1).sum(axis=1)

    def resolves(self, u: np.ndarray) -> np.ndarray:
        """Whether floating point still tells the value at u from the bounds."""
        x = self.constrain(u)
        near = np.abs(u) < _FARTHEST_LOG
        return (
            self._choose(near, near, near, np.abs(u) < 1e30) & (self.lower < x) & (x < self.upper)
        )

    def entries(self, shape: tuple[int, ...]) -> list["Interval"]:
        """One interval for each entry of an array of this shape."""
        parts = [np.broadcast_to(v, shape).ravel() for v in vars(self).values()]
        return [Interval(*map(float, entry)) for entry in zip(*parts, strict=True)]


REAL, POSITIVE, UNIT = Interval(), Interval(0.0), Interval(0.0, 1.0)


@dataclass(frozen=True)
class Covariances:
    """Positive definite matrices, by the Cholesky factor with the logarithm of its diagonal."""

    scale: np.ndarray  # a typical standard deviation for each row

    def constrain(self, u: np.ndarray) -> np.ndarray:
        n = len(self.scale)
        root = np.zeros((len(u), n, n))
        root[:, *np.tril_indices(n)] = u
        root[:, range(n), range(n)] = np.exp(root[:, range(n), range(n)])
        root *= self.scale[:, None]
        return root @ root.mT

    def unconstrain(self, x: np.ndarray) -> np.ndarray:
        n = len(self.scale)
        root = np.linalg.cholesky(x) / self.scale[:, None]
        root[:, range(n), range(n)] = np.log(root[:, range(n), range(n)])
        return root[:, *np.tril_indices(n)]

    def log_jacobian(self, u: np.ndarray) -> np.ndarray:
        """For a density of the entries on and below the diagonal."""
        n = len(self.scale)
        logs = u[:, np.equal(*np.tril_indices(n))]
        return n * np.log(2) + (n + 1) * np.log(self.scale).sum() + logs @ (n + 1 - np.arange(n))
