"""Coordinates in which a group's effects are about standard normal, whatever their sds.

Near its peak the likelihood of one group's effects b is exp(linear · b − b · information · b / 2).
With b = root @ e and a standard normal prior on e, the posterior of e has the precision
I + rootᵀ information root = K Kᵀ, and u = Kᵀ e − K⁻¹ rootᵀ linear is standard normal. That is the
centred form for a group with many rows, and the non-centred form for one with few.

Matrices are indexed by (i, j), and each entry holds all groups. As in `correlations`, entries may
be NumPy arrays or PyTensor variables.
"""

from collections.abc import Sequence
from typing import NamedTuple

from bayesmodels.exact.mixed.correlations import Entry, Root


class Whitening(NamedTuple):
    root: Root
    factor: Root  # K
    center: list[Entry]  # K⁻¹ rootᵀ linear

    @classmethod
    def of(cls, root: Root, information: Entry, linear: Sequence[Entry]) -> "Whitening":
        size = len(linear)
        factor: Root = {}

        def along(j: int, vector: Sequence[Entry]) -> Entry:
            return sum(x * vector[i] for (i, column), x in root.items() if column == j)

        for i in range(size):
            column = [along(i, [information[a, b] for b in range(size)]) for a in range(size)]
            for j in range(i + 1):
                rest = along(j, column) - sum(factor[i, k] * factor[j, k] for k in range(j))
                factor[i, j] = (1 + rest) ** 0.5 if i == j else rest / factor[j, j]
        return cls(root, factor, solve(factor, [along(j, linear) for j in range(size)]))

    def effects(self, u: Sequence[Entry]) -> list[Entry]:
        size, e = len(u), dict[int, Entry]()
        for i in reversed(range(size)):
            later = sum(self.factor[k, i] * e[k] for k in range(i + 1, size))
            e[i] = (self.center[i] + u[i] - later) / self.factor[i, i]
        return multiply(self.root, [e[i] for i in range(size)])

    def coordinates(self, effects: Sequence[Entry]) -> list[Entry]:
        e, size = solve(self.root, effects), len(effects)
        moved = [sum(self.factor[k, i] * e[k] for k in range(i, size)) for i in range(size)]
        return [x - center for x, center in zip(moved, self.center, strict=True)]

    def slopes(self) -> list[Entry]:
        """Their product is the Jacobian of `effects`."""
        return [self.root[i, i] / self.factor[i, i] for i in range(len(self.center))]


def multiply(lower: Root, vector: Sequence[Entry]) -> list[Entry]:
    rows = range(len(vector))
    return [sum(x * vector[j] for (row, j), x in lower.items() if row == i) for i in rows]


def solve(lower: Root, vector: Sequence[Entry]) -> list[Entry]:
    found: list[Entry] = []
    for i, x in enumerate(vector):
        earlier = sum(lower[i, j] * found[j] for j in range(i) if (i, j) in lower)
        found.append((x - earlier) / lower[i, i])
    return found
