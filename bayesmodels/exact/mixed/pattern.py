"""Which entries of a mixed model's equations, and of their Cholesky factor, are not zero.

The unknowns come in *nodes*: one for each group, holding its effects, and a last one for the
weights and y. Factors with more groups come first. One factor, or nested ones, then add no entry
to the Cholesky factor, and crossed ones add entries only among the smaller factors' groups.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayesmodels._input.room import require_room

_MOST_OPERATIONS = 2e9  # in one factorisation


class Grouping(NamedTuple):
    """One factor, in the rows of the data."""

    codes: np.ndarray  # each row's group
    count: int  # type: ignore[assignment]
    design: np.ndarray  # (row, effect)

    @property
    def width(self) -> int:
        return self.design.shape[1]

    def matrix(self) -> sparse.csr_array:
        """(row, group × effect)"""
        rows, width = self.design.shape
        columns = self.codes[:, None] * width + np.arange(width)
        entries = self.design.ravel(), columns.ravel(), np.arange(rows + 1) * width
        return sparse.csr_array(entries, shape=(rows, self.count * width))


class Pattern(NamedTuple):
    """The lower triangle, column by column. Each column begins with its diagonal."""

    starts: np.ndarray
    rows: np.ndarray
    firsts: np.ndarray  # the first column of each factor, in the order that they were given

    @property
    def size(self) -> int:
        return len(self.starts) - 1

    def places(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Where these entries are held. Each must be on or below the diagonal."""
        owners = np.repeat(np.arange(self.size), np.diff(self.starts))
        return np.searchsorted(owners * self.size + self.rows, columns * self.size + rows)


def find_pattern(groupings: Sequence[Grouping], last: int) -> Pattern:
    """`last` is the number of weights, plus one for y."""
    order = sorted(range(len(groupings)), key=lambda f: -groupings[f].count)
    ordered = [groupings[f] for f in order]
    bases = np.cumsum([0, *(x.count for x in ordered)])
    widths = np.repeat([*(x.width for x in ordered), last], [*np.diff(bases), 1])
    edges = np.cumsum([0, *widths])
    below = _later_nodes(ordered, bases)

    owners = np.repeat(np.arange(len(widths)), np.diff(below.indptr))
    heights = np.bincount(owners, widths[below.indices]).astype(np.int64)
    if (work := float(widths @ heights.astype(float) ** 2)) > _MOST_OPERATIONS:
        raise _too_crossed(work)
    require_room(8 * widths @ heights, "the equations of the group effects", "use fewer terms")
    # A column has the rows of its node's list, from its own diagonal on.
    listed = _ranges(edges[below.indices], widths[below.indices])
    nodes = np.repeat(np.arange(len(widths)), widths)
    within = np.arange(edges[-1]) - edges[nodes]
    lengths = heights[nodes] - within
    rows = listed[_ranges((np.cumsum(heights) - heights)[nodes] + within, lengths)]
    return Pattern(np.cumsum([0, *lengths]), rows, edges[bases[:-1]][np.argsort(order)])


def _later_nodes(ordered: Sequence[Grouping], bases: np.ndarray) -> sparse.csr_array:
    """For each node: itself, and the later ones that it meets once the earlier are eliminated."""
    last = int(bases[-1])
    met = sparse.eye_array(last + 1, format="csr")
    if len(ordered) > 1:
        member = sparse.hstack(
            [x._replace(design=np.ones((len(x.codes), 1))).matrix() for x in ordered]
        )
        shared = sparse.triu(member.T @ member, 1, format="csr")
        later = list(map(set, np.split(shared.indices, shared.indptr[1:-1])))
        work = 0
        for nodes in later:
            if nodes:  # eliminating a node joins all that it meets, and the first passes that on
                later[min(nodes)] |= nodes - {min(nodes)}
                if (work := work + len(nodes) ** 2) > _MOST_OPERATIONS:
                    raise _too_crossed(work)
        ends = np.cumsum([0, *map(len, later), 0])
        joined = np.array([node for nodes in later for node in nodes], np.int64)
        met += sparse.csr_array((np.ones(len(joined)), joined, ends), met.shape)
    everyone = np.ones(last + 1), np.full(last + 1, last), np.arange(last + 2)
    return (met + sparse.csr_array(everyone)).sorted_indices()


def _too_crossed(work: float) -> ValueError:
    return ValueError(
        f"the group effects are too costly to integrate out: each step would take over {work:.1g} "
        f"operations, and the limit is {_MOST_OPERATIONS:.0g}. Crossed factors may have about "
        "1,500 effects in all, not counting the largest factor's. Use fewer groups or fewer terms"
    )


def _ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The ranges with these starts and lengths, end to end."""
    return np.repeat(starts - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum())
