"""Rows of probabilities, some of whose entries may be fixed."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special


@dataclass(frozen=True, eq=False)
class Simplex:
    """In each row, the `free` entries share what the `fixed` ones leave of 1.

    The coordinates are the log ratios of a row's free entries to its first.
    """

    free: np.ndarray
    fixed: np.ndarray  # 0 where free

    @classmethod
    def whole(cls, shape: tuple[int, ...]) -> "Simplex":
        return cls(np.ones(shape, bool), np.zeros(shape))

    @cached_property
    def rest(self) -> np.ndarray:
        """What each row's free entries share."""
        return np.where(self.free.any(-1, keepdims=True), 1 - self.fixed.sum(-1, keepdims=True), 0)

    @cached_property
    def moving(self) -> np.ndarray:
        """The entries that have a coordinate."""
        return self.free & (np.cumsum(self.free, axis=-1) > 1)

    @property
    def known_factors(self) -> np.ndarray:
        """Each fixed entry; and for a free one, the sum that it is a share of."""
        return np.where(self.free, self.rest, self.fixed)

    def share(self, weights: np.ndarray) -> np.ndarray:
        """Rows whose free entries are in proportion to `weights`, or equal if those are all 0."""
        weights = weights * self.free
        weights = np.where(weights.any(-1, keepdims=True), weights, self.free)
        total = weights.sum(-1, keepdims=True)
        return self.fixed + self.rest * (weights / np.where(total > 0, total, 1))

    def share_logs(self, logs: np.ndarray) -> np.ndarray:
        """`share` of exp(logs)."""
        counted = self.free | ~self.free.any(-1, keepdims=True)
        return self.fixed + self.rest * special.softmax(np.where(counted, logs, -np.inf), axis=-1)

    def constrain(self, u: np.ndarray) -> np.ndarray:
        logs = np.zeros((len(u), *self.free.shape))
        logs[:, self.moving] = u
        return self.share_logs(logs)

    def unconstrain(self, x: np.ndarray) -> np.ndarray:
        first = np.argmax(self.free, axis=-1)[None, ..., None]
        with np.errstate(divide="ignore", invalid="ignore"):
            logs = np.log(x)
            return (logs - np.take_along_axis(logs, first, axis=-1))[:, self.moving]

    def log_jacobian(self, u: np.ndarray) -> np.ndarray:
        """For a density of all but one of each row's free entries."""
        rests = self.rest[self.free.any(-1, keepdims=True)]
        return np.log(self.constrain(u)[:, self.free]).sum(axis=1) - np.log(rests).sum()
