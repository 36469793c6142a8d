"""y = X weights + Σ Z effects + noise, summed up so that no step costs more with more rows.

Each group's effects are root @ u, with u standard normal. The weights are origin + basis @ g, where
the columns of X basis are orthonormal and y − X origin is the least-squares residual. Sums of
products in those terms lose no digits to the units or the offsets of X and y.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy import ndarray
from scipy import linalg, sparse

from bayesmodels._input.room import require_room
from bayesmodels.exact.mixed import kernels
from bayesmodels.exact.mixed.pattern import Grouping, Pattern, find_pattern
from bayesmodels.exact.regression.least_squares import Factor, Weights

_RIDGE = 1e-8  # keeps the basis finite where columns are collinear; it changes no result
_BLOCK = 2**21  # numbers that are worked on at a time


class Point(NamedTuple):
    """Stacks of all that the equations depend on. The weights are given, or else have a prior."""

    noise_sd: ndarray
    roots: Sequence[ndarray]  # for each factor, lower triangles (point, effect, effect)
    weights: ndarray | None = None
    prior: ndarray | None = None  # [rows, rows @ mean], where rows @ (weights − mean) is standard

    def part(self, chosen: slice | ndarray) -> "Point":
        rest = (None if x is None else x[chosen] for x in (self.weights, self.prior))
        return Point(self.noise_sd[chosen], [root[chosen] for root in self.roots], *rest)


class Unknowns(NamedTuple):
    """Something of the weights and of each factor's effects, for each point."""

    weights: ndarray
    effects: list[ndarray]


@dataclass(frozen=True, eq=False)
class Equations:
    """The sums of products of [Z, X, y], as the kernels take them."""

    pattern: Pattern
    shapes: list[tuple[int, int]]  # for each factor, its groups and their effects
    origin: ndarray
    basis: ndarray
    count: int  # of rows
    coefficients: ndarray
    terms: ndarray
    sources: ndarray  # for each term, the two columns of [Z, X, y] whose product it holds

    @classmethod
    def of(
        cls,
        design: ndarray,
        y: ndarray,
        groupings: Sequence[Grouping],
        pattern: Pattern | None = None,
    ) -> Self:
        """`pattern` may be that of other equations with the same groups."""
        p = design.shape[1]
        pattern = pattern or find_pattern(groupings, p + 1)
        triangle = Factor.empty(p).with_rows(design, y).triangle
        lengths = np.linalg.norm(triangle[:, :p], axis=0)
        ridge = np.eye(p, p + 1) * np.where(lengths > 0, _RIDGE * lengths, 1)[:, None]
        triangle = np.linalg.qr(np.vstack([triangle, ridge]), mode="r")
        basis = linalg.solve_triangular(triangle[:p, :p], np.eye(p))
        origin = basis @ triangle[:p, p]
        dense = np.column_stack([design @ basis, y - design @ origin])

        ordered = [groupings[f].matrix() for f in np.argsort(pattern.firsts)]
        z = sparse.hstack(ordered, format="csr") if ordered[1:] else ordered[0]
        nodes = _Nodes.of(pattern, [(x.count, x.width) for x in groupings])
        # y may be replaced later, so each of its products is kept, even if it is zero now.
        across = np.vstack([z.T @ dense, dense.T @ dense])
        left, right = np.indices(across.shape).reshape(2, -1)
        effects = (z.T @ z).tocoo()
        rows = np.concatenate([effects.row, right + z.shape[1]])
        columns = np.concatenate([effects.col, left])
        products = np.concatenate([effects.data, across.ravel()])
        which, terms = nodes.terms(rows, columns, pattern)
        sources = np.column_stack([rows, columns])[which]
        return cls(pattern, nodes.shapes, origin, basis, len(y), products[which], terms, sources)

    @property
    def arrays(self) -> tuple[ndarray, ndarray, ndarray, ndarray]:
        """The kernels' fixed arguments."""
        return self.coefficients, self.terms, self.pattern.starts, self.pattern.rows

    @property
    def to_coordinates(self) -> ndarray:
        """Takes [rows, rows @ mean] of a prior on the weights to the same for g."""
        p = len(self.origin)
        return np.block([[self.basis, -self.origin[:, None]], [np.zeros((1, p)), 1]])

    def constant(self, integrated: bool) -> float:
        """What the log density has beside the kernel's value, the noise, and the prior's height."""
        total = -self.count / 2 * np.log(2 * np.pi)
        if integrated:
            total += np.log(np.sqrt(2 * np.pi) * np.abs(np.diag(self.basis))).sum()
        return float(total)

    def log_density(self, at: Point) -> ndarray:
        """log p(y) with the effects integrated out, and the weights too unless they are given.

        A flat prior counts as 1. The result is NaN where rounding would leave too few digits.
        """
        parts = [self._solve(at.part(x), None)[0] for x in self._blocks(at, 0)]
        total = np.concatenate(parts) + self.constant(at.prior is not None)
        if at.prior is not None:
            heights = np.abs(np.linalg.diagonal(at.prior)) / np.sqrt(2 * np.pi)
            total += np.log(np.where(heights > 0, heights, 1)).sum(axis=1)
        return total - self.count * np.log(at.noise_sd)

    def draw(self, at: Point, rng: np.random.Generator | None) -> Unknowns:
        """One draw of the weights and the effects at each point. With no `rng`, their means."""
        count = len(at.noise_sd)
        require_room(count * self.pattern.size, "the draws of the group effects", "ask for fewer")
        out = Unknowns(
            np.empty((count, len(self.origin))), [np.empty((count, *x)) for x in self.shapes]
        )
        for part in self._blocks(at, self.pattern.size):
            shape = len(at.noise_sd[part]), self.free(at)
            drawn = self.at_normals(
                at.part(part), rng.standard_normal(shape) if rng else np.zeros(shape)
            )
            for whole, piece in zip(
                (out.weights, *out.effects), (drawn.weights, *drawn.effects), strict=True
            ):
                whole[part] = piece
        return out

    def at_normals(self, at: Point, z: ndarray) -> Unknowns:
        """The draws that the standard normals `z`, (point, `free`), stand for. It overwrites z."""
        _require_digits(self._solve(at, z)[0])
        p = len(self.origin)
        weights = self.origin + z[:, -p:] @ self.basis.T if at.weights is None else at.weights
        effects = [
            z[:, first : first + groups * width].reshape(-1, groups, width) @ root.mT
            for first, (groups, width), root in zip(
                self.pattern.firsts, self.shapes, at.roots, strict=True
            )
        ]
        return Unknowns(weights, effects)

    def covariances(self, at: Point) -> Unknowns:
        """At each point: that of g, the weights' coordinates, and that of each group's effects."""
        p, blocks = len(self.origin), []
        firsts = [*self.pattern.firsts, self.pattern.size - p - 1]
        for first, (groups, width) in zip(firsts, [*self.shapes, (1, p)], strict=True):
            columns = first + np.arange(groups * width).reshape(groups, 1, width)
            pair = np.maximum(columns, columns.mT), np.minimum(columns, columns.mT)
            blocks.append(self.pattern.places(*pair))
        places = np.concatenate([block.ravel() for block in blocks])
        require_room(3 * len(at.noise_sd) * len(places), "the effects' variances", "use sample")
        values, entries = self._solve(at, None, places)
        _require_digits(values)
        parts = np.split(entries, np.cumsum([block.size for block in blocks])[:-1], axis=1)
        *own, shared = (x.reshape(-1, *block.shape) for x, block in zip(parts, blocks, strict=True))
        effects = [
            root[:, None] @ x @ root[:, None].mT for root, x in zip(at.roots, own, strict=True)
        ]
        return Unknowns(shared[:, 0], effects)

    def near_weights(self, at: Point) -> Weights:
        """The weights' posterior at one point that has a prior. Its evidence is not worked out."""
        lower = np.linalg.cholesky(self.covariances(at).weights[0, ::-1, ::-1])
        triangle = linalg.solve_triangular(self.basis @ lower[::-1, ::-1], np.eye(len(lower)))
        return Weights(self.draw(at, None).weights[0], triangle, np.nan, np.nan)

    def free(self, at: Point) -> int:
        """How many numbers are integrated out."""
        return self.pattern.size - 1 - (0 if at.weights is None else len(self.origin))

    def _blocks(self, at: Point, width: int) -> list[slice]:
        step = max(1, _BLOCK // (width + (len(self.origin) + 1) ** 2))
        return [slice(start, start + step) for start in range(0, len(at.noise_sd), step)]

    def _solve(
        self, at: Point, z: ndarray | None, places: ndarray | None = None
    ) -> tuple[ndarray, ndarray]:
        count, p = len(at.noise_sd), len(self.origin)
        entries = [root[:, *np.tril_indices(root.shape[1])] for root in at.roots]
        scales = np.column_stack([np.ones(count), *entries]) / at.noise_sd[:, None]
        priors = np.empty((count, 0, p + 1)) if at.prior is None else at.prior @ self.to_coordinates
        given = np.full((count, 1), -1.0)
        if at.weights is not None:
            moved = linalg.solve_triangular(
                self.basis, (at.weights - self.origin).T, check_finite=False
            )
            given = np.column_stack([moved.T, given])
        inputs = map(np.ascontiguousarray, (scales, priors, given, *self.arrays))
        z = np.empty((count, 0)) if z is None else z
        return kernels.solve(*inputs, z, np.empty(0, np.int64) if places is None else places)


LOST_DIGITS = (
    "the sds of the group effects are so large compared with noise_sd that rounding would spoil "
    "the result. Subtract each group's mean from y, or make the factor a fixed term"
)


def _require_digits(values: ndarray) -> None:
    if np.isnan(values).any():
        raise ValueError(LOST_DIGITS)


class _Nodes(NamedTuple):
    """For each column: where it stands in its node, and where its factor's root is in `scales`."""

    shapes: list[tuple[int, int]]
    within: ndarray
    offsets: ndarray  # 0 for the weights and y, whose scale is 1 / noise_sd

    @classmethod
    def of(cls, pattern: Pattern, shapes: list[tuple[int, int]]) -> "_Nodes":
        within, offsets = np.zeros((2, pattern.size), np.int64)
        offset = 1
        for first, (groups, width) in zip(pattern.firsts, shapes, strict=True):
            own = slice(first, first + groups * width)
            within[own], offsets[own] = np.tile(np.arange(width), groups), offset
            offset += width * (width + 1) // 2
        return cls(shapes, within, offsets)

    def terms(self, rows: ndarray, columns: ndarray, pattern: Pattern) -> tuple[ndarray, ndarray]:
        """The kernels' terms, and which product each one holds.

        In rootᵀ G root, entry (r, c) of G adds to each entry whose row is r or an earlier one of
        r's node, and whose column is c or an earlier one of c's.
        """
        counts = (self.within[rows] + 1) * (self.within[columns] + 1)
        require_room(12 * counts.sum(), "the equations of the group effects", "use fewer terms")
        which = np.repeat(np.arange(len(rows)), counts)
        turn = np.arange(len(which)) - (np.cumsum(counts) - counts)[which]
        r, c = rows[which], columns[which]
        (row, i), (column, j) = (
            (
                x - self.within[x] + k,
                self.offsets[x] + self.within[x] * (self.within[x] + 1) // 2 + k,
            )
            for x, k in zip((r, c), np.divmod(turn, self.within[c] + 1), strict=True)
        )
        lower = np.flatnonzero(row >= column)
        lower = lower[np.lexsort((j[lower], i[lower]))]
        places = pattern.places(row[lower], column[lower])
        return which[lower], np.column_stack([places, i[lower], j[lower]])
