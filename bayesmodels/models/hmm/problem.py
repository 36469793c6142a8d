"""The kernels' verbs for one chain and its data, on plain arrays by parameter name."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesmodels._backend.types import Values
from bayesmodels.exact.hmm import density, forward_backward, logistic, logspace, memory
from bayesmodels.exact.hmm.forward_backward import Expectation
from bayesmodels.exact.hmm.stationary import stationary
from bayesmodels.models.hmm.data import Observations, Point
from bayesmodels.models.hmm.emissions.common.base import Emission
from bayesmodels.models.hmm.transitions import WEIGHTS, Logistic


@dataclass(frozen=True, eq=False)
class Problem:
    data: Observations
    emission: Emission
    states: int
    shapes: Mapping[str, tuple[int, ...]]  # each parameter's own
    known: Values  # with `initial` if it is uniform, and without if it is stationary
    logistic: Logistic | None = None

    @cached_property
    def unknown(self) -> list[str]:
        return [name for name in self.shapes if name not in self.known]

    @cached_property
    def emission_unknown(self) -> list[str]:
        return [name for name in self.emission._names if name not in self.known]

    @property
    def independent(self) -> bool:
        """Whether it is a mixture."""
        return "transition" not in self.shapes and self.logistic is None

    @property
    def start_name(self) -> str:
        """The parameter that holds the first state's probabilities."""
        return "weights" if self.independent else "initial"

    @property
    def has_closed_step(self) -> bool:
        """Whether each of EM's steps goes straight to its maximum."""
        free = self.emission_unknown
        return WEIGHTS not in self.unknown and (not free or self.emission._has_closed_step(free))

    def excerpt(self, most: int) -> "Problem":
        """The same on some of the data, where cutting it into stretches does little harm."""
        tied_to_rows = len(self.shapes.get("transition", ())) > 2
        whole = tied_to_rows or len(self.data) <= most
        return self if whole else replace(self, data=self.data.excerpt(most))

    # Between each parameter's own shape and that of a point.

    @cached_property
    def _layouts(self) -> dict[str, tuple[tuple[int, ...], bool]]:
        """Each parameter's shape in a point, and whether it is shared."""
        emission, layouts = self.emission, {}
        for name, shape in self.shapes.items():
            shared = name in emission._shared
            flat = self.states, math.prod(shape if shared else shape[1:])
            layouts[name] = flat if name in emission._names else shape, shared
        return layouts

    def _laid_out(self, name: str, x: np.ndarray, leading: tuple[int, ...] = ()) -> np.ndarray:
        (flat, shared), own = self._layouts[name], np.empty((*leading, *self.shapes[name]))
        own[...] = x
        if shared:
            return own.reshape(*leading, 1, -1).repeat(self.states, axis=-2)
        return own.reshape(*leading, *flat)

    def own(self, name: str, x: np.ndarray) -> np.ndarray:
        """One entry of a point, or a stack of those, in the parameter's own shape."""
        flat, shared = self._layouts[name]
        leading = x.shape[: x.ndim - len(flat)]
        return (x[..., 0, :] if shared else x).reshape((*leading, *self.shapes[name]))

    def point(self, values: Values) -> Point:
        """The known values and these, as the kernels take them."""
        values = {**self.known, **values}
        return {name: self._laid_out(name, values[name]) for name in self.shapes if name in values}

    def stacks(self, values: Values, count: int) -> Point:
        """`count` values of the unknowns, each shaped like a point's with one more axis."""
        stacks = {}
        for name in self.unknown:
            stack = np.asarray(values[name])
            if stack.shape not in (self.shapes[name], (count, *self.shapes[name])):
                raise ValueError(
                    f"idata's {name} must have shape {self.shapes[name]}, as in this spec; "
                    f"got {stack.shape[1:]}"
                )
            stacks[name] = self._laid_out(name, stack, (count,))
        return stacks

    def points(self, values: Values, count: int) -> Iterator[Point]:
        known, stacks = self.point({}), self.stacks(values, count)
        for i in range(count):
            yield known | {name: stack[i] for name, stack in stacks.items()}

    def values(self, point: Point) -> dict[str, np.ndarray]:
        """A point's unknowns in their own shapes."""
        return {name: self.own(name, point[name]) for name in self.unknown}

    # The kernels.

    def chain(self, point: Point) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The kernels' `transition`, `initial` and `bounds`."""
        K, bounds = self.states, self.data.bounds
        if self.logistic is not None:
            A = logistic.matrices(point[WEIGHTS], self.logistic._design(self.data))
            return A, point["initial"] if "initial" in point else logistic.starts(A, bounds), bounds
        if self.independent:  # whose histories form a chain all the same
            A = self.moves(point) if self.emission._memory else np.empty((0, K, K))
            return A, point["weights"], bounds
        A = point["transition"]
        start = point["initial"] if "initial" in point else stationary(A)
        return A[None] if A.ndim == 2 else self.data.by_step(A), start, bounds

    def moves(self, point: Point) -> np.ndarray:
        """The transitions, (1 or step, K, K), which a mixture has too."""
        if self.independent:
            return np.tile(point["weights"], (1, self.states, 1))
        return self.chain(point)[0]

    def table(self, point: Point) -> np.ndarray:
        return self.emission._table(self.data, point)

    def draw(self, point: Point, path: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Observations for a path of states, as (row, series)."""
        return self.emission._draw(self.data, point, path, rng)

    def errors(self, point: Point, counts: np.ndarray) -> Point:
        """Rough standard errors of the emission's parameters, given each state's count of steps."""
        errors = self.emission._errors(self.data, point, counts[:, None] + 1)
        for name in set(self.emission._shared) & set(self.emission_unknown):
            errors[name] = np.tile(np.sum(errors[name] ** -2.0, axis=0) ** -0.5, (self.states, 1))
        return errors

    def newest(self, weights: np.ndarray) -> np.ndarray:
        """The states' probabilities, (state, step), from those of the histories."""
        if len(weights) == self.states:
            return weights
        return weights.reshape(-1, self.states, weights.shape[1]).sum(axis=0)

    def counts(self, weights: np.ndarray) -> np.ndarray:
        """The expected number of observed steps in each state."""
        return self.newest(weights) @ self.data.seen

    def expect(self, point: Point) -> Expectation:
        """The E-step, which is all that tells a mixture from a hidden Markov model."""
        return self._expect(point, self.chain(point))

    def _expect(self, point: Point, chain: tuple[np.ndarray, ...]) -> Expectation:
        table, has_memory = self.table(point), self.emission._memory
        if self.independent and not has_memory:
            return forward_backward.expect_independent(table, *chain)
        found = (memory.rescaled if has_memory else forward_backward.rescaled_for(0))(table, *chain)
        if math.isnan(found[0]):
            found = logspace.expect(table, *chain)
        value, weights, moves, first = found
        return value, weights, moves, first + moves.sum(axis=(0, 1)) if self.independent else first

    def forward(self, point: Point) -> tuple[float, np.ndarray, np.ndarray]:
        return logspace.forward(self.table(point), *self.chain(point))

    def gradient(self, point: Point) -> tuple[float, Point]:
        """log p(y), and its gradient in each unknown, with as many entries as that has."""
        A, start, bounds = chain = self.chain(point)
        value, weights, moves, first = self._expect(point, chain)
        is_stationary = not self.independent and "initial" not in point
        if self.logistic is None:
            d_A, d_start = density.chain_gradients(A, start, moves, first, density.NO_ORDER)
            if is_stationary:
                d_A, d_start = density.through_stationary(A, start, d_A, d_start)
        else:
            design = self.logistic._design(self.data)
            d_A, d_start = logistic.pullback(design, A, start, bounds, moves, first, is_stationary)
        gradients = {
            "transition" if self.logistic is None else WEIGHTS: d_A,
            self.start_name: d_start,
        }
        if free := self.emission_unknown:
            found = self.emission._pullback(self.data, weights, point, free)
            gradients |= {k: found[k].sum(0) if self._layouts[k][1] else found[k] for k in free}
        return value, gradients
