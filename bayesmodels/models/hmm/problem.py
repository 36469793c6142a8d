"""The kernels' verbs for one chain and its data, on plain arrays by parameter name."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from bayesmodels._backend.types import Values
from bayesmodels.exact.hmm import density, forward_backward, logspace
from bayesmodels.exact.hmm.forward_backward import Expectation
from bayesmodels.exact.hmm.stationary import stationary
from bayesmodels.models.hmm.data import Observations, Point
from bayesmodels.models.hmm.emissions.base import Emission


@dataclass(frozen=True, eq=False)
class Problem:
    data: Observations
    emission: Emission
    states: int
    shapes: Mapping[str, tuple[int, ...]]  # each parameter's own
    known: Values  # with `initial` if it is uniform, and without if it is stationary

    @property
    def unknown(self) -> list[str]:
        return [name for name in self.shapes if name not in self.known]

    @property
    def emission_unknown(self) -> list[str]:
        return [name for name in self.emission._names if name not in self.known]

    @property
    def independent(self) -> bool:
        """Whether it is a mixture."""
        return "transition" not in self.shapes

    @property
    def start_name(self) -> str:
        """The parameter that holds the first state's probabilities."""
        return "weights" if self.independent else "initial"

    def excerpt(self, most: int) -> "Problem":
        """The same on some of the data, where cutting it into stretches does little harm."""
        tied_to_rows = len(self.shapes.get("transition", ())) > 2
        return self if tied_to_rows else replace(self, data=self.data.excerpt(most))

    def _flat(self, name: str) -> tuple[int, ...]:
        shape = self.shapes[name]
        return (self.states, int(np.prod(shape[1:]))) if name in self.emission.parameters else shape

    def point(self, values: Values) -> Point:
        """The known values and these, as the kernels take them."""
        values = {**self.known, **values}
        return {
            name: np.array(np.broadcast_to(values[name], shape), float, order="C").reshape(
                self._flat(name)
            )
            for name, shape in self.shapes.items()
            if name in values
        }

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
            stacks[name] = np.array(stack, float, order="C").reshape(count, *self._flat(name))
        return stacks

    def points(self, values: Values, count: int) -> Iterator[Point]:
        known, stacks = self.point({}), self.stacks(values, count)
        for i in range(count):
            yield known | {name: stack[i] for name, stack in stacks.items()}

    def values(self, point: Point) -> dict[str, np.ndarray]:
        """A point's unknowns in their own shapes."""
        return {name: point[name].reshape(self.shapes[name]) for name in self.unknown}

    def chain(self, point: Point) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The kernels' `transition`, `initial` and `bounds`."""
        if self.independent:
            return np.empty((0, self.states, self.states)), point["weights"], self.data.bounds
        A = point["transition"]
        start = point["initial"] if "initial" in point else stationary(A)
        return A[None] if A.ndim == 2 else self.data.by_step(A), start, self.data.bounds

    def table(self, point: Point) -> np.ndarray:
        return self.emission._table(self.data, point)

    def draw(self, point: Point, path: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Observations for a path of states, as (step, series)."""
        return self.emission._draw(self.data, point, path, rng)

    def errors(self, point: Point, counts: np.ndarray) -> Point:
        """Rough standard errors of the emission's parameters, given each state's count of steps."""
        return self.emission._errors(self.data, point, counts[:, None] + 1)

    def expect(self, point: Point) -> Expectation:
        """The E-step, which is all that tells a mixture from a hidden Markov model."""
        step = forward_backward.expect_independent if self.independent else forward_backward.expect
        return step(self.table(point), *self.chain(point))

    def forward(self, point: Point) -> tuple[float, np.ndarray, np.ndarray]:
        return logspace.forward(self.table(point), *self.chain(point))

    def gradient(self, point: Point) -> tuple[float, Point]:
        """log p(y), and its gradient in each unknown."""
        value, weights, moves, first = self.expect(point)
        A, start, _ = self.chain(point)
        is_stationary = not self.independent and "initial" not in point
        d_A, d_start = density.chain_gradients(
            A, start, moves, first, density.NO_ORDER, is_stationary
        )
        gradients = {"transition": d_A, self.start_name: d_start}
        if free := self.emission_unknown:
            gradients |= self.emission._pullback(self.data, weights, point, free)
        return value, gradients
