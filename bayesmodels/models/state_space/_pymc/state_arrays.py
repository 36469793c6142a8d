"""The graphs of a state-space model as NumPy functions, which is how the filters take them."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import pytensor.tensor as pt
from numpy.random import Generator
from numpy.typing import ArrayLike
from pymc.pytensorf import collect_default_updates, find_rng_nodes
from pytensor import function
from pytensor.graph import vectorize_graph

from bayesmodels._backend.graphs import ArrayFunction, Tensors
from bayesmodels._backend.types import Tensor, Values
from bayesmodels.exact.nonlinear.dynamics import Dynamics, Law, square_root
from bayesmodels.models.state_space._pymc.batched_draws import batched_draws
from bayesmodels.models.state_space._pymc.state_graphs import StateGraphs, StateLaw

type _Step = int | np.ndarray  # one for all the batches, or one for each


class StateArrays:
    """Functions of states (batch, point, m). Every other input has one value for each batch."""

    def __init__(self, graphs: StateGraphs) -> None:
        self.graphs = graphs
        self.batches = {
            x: pt.tensor(
                dtype=x.dtype, shape=(None, None if x is graphs.state else 1, *x.type.shape)
            )
            for x in (graphs.state, graphs.t, graphs.y, *graphs.unknowns.values())
        }
        self._functions: dict[str, Any] = {}
        self.lock = threading.RLock()  # PyTensor's functions are not re-entrant

    def __reduce__(self) -> tuple[type, tuple[StateGraphs]]:
        return type(self), (self.graphs,)  # without the functions and their lock

    def remember[T](self, name: str, make: Callable[[], T]) -> T:
        """What `make` returns, made once for this model's graphs."""
        with self.lock:
            if name not in self._functions:
                self._functions[name] = make()
            return self._functions[name]

    def bind(self, values: Values, count: int = 1) -> Dynamics:
        """The model at `count` values of the unknowns, which may be stacks."""
        at, g = _Bound(self, values, count), self.graphs
        laws = at.law("initial", g.initial), at.law("state_noise", g.noise)
        return Dynamics(*laws, at.transition, at.log_observation, at.draw_observation, at.moments)

    def entry_law(
        self, values: Values, count: int = 1
    ) -> Callable[[np.ndarray, _Step], dict[str, np.ndarray]]:
        """A function of states and t, for the parameters (batch, point, p) of y's `entry_law`."""
        at, graphs = _Bound(self, values, count), self.graphs.entry_law()[1]

        def parameters(states: np.ndarray, t: _Step) -> dict[str, np.ndarray]:
            found = at.evaluate("observation law", list(graphs.values()), states, t)
            return dict(zip(graphs, found, strict=True))

        return parameters

    def compile(self, outputs: Tensors) -> tuple[ArrayFunction, Tensors]:
        """A function of `batches`, and the generators that its draws use."""
        inputs = list(self.batches.values())
        updates = collect_default_updates(outputs, inputs=inputs)
        options = {"mode": "FAST_COMPILE", "on_unused_input": "ignore", "trust_input": True}
        return function(inputs, outputs, updates=updates, **options), find_rng_nodes(outputs)


class _Bound:
    """The functions of `Dynamics`, at stacks of the unknowns."""

    def __init__(self, arrays: StateArrays, values: Values, count: int) -> None:
        self._arrays, self._graphs, self._count = arrays, arrays.graphs, count
        self._stacks = [
            np.broadcast_to(values[name], (count, *x.type.shape))[:, None].astype(float)
            for name, x in arrays.graphs.unknowns.items()
        ]

    def transition(self, states: np.ndarray, t: _Step) -> np.ndarray:
        return self.evaluate("transition", [self._graphs.moved], states, t)[0]

    def log_observation(self, y: np.ndarray, states: np.ndarray, t: _Step) -> np.ndarray:
        return self.evaluate("observation", [self._graphs.log_observation], states, t, y)[0]

    def draw_observation(self, states: np.ndarray, t: _Step, rng: Generator) -> np.ndarray:
        drawn = self._draw("observation", self._graphs.observation, states, t, rng)
        return drawn.reshape(*states.shape[:2], self._graphs.p)

    def moments(self, states: np.ndarray, t: _Step) -> tuple[np.ndarray, np.ndarray]:
        assert self._graphs.moments is not None
        mean, cov = self.evaluate("observation moments", self._graphs.moments, states, t)
        return mean, cov

    def law(self, name: str, law: StateLaw) -> Law:
        m = self._graphs.m
        ends = [
            pt.as_tensor(default if end is None else end) + np.zeros(m)
            for end, default in zip(law.ends, (-np.inf, np.inf), strict=True)
        ]
        fixed, origin = [law.center, law.cov, pt.stack(ends)], np.zeros((self._count, 1, m))
        center, cov, limits = (x[:, 0] for x in self.evaluate(f"{name} shape", fixed, origin, 0))

        def log_density(x: np.ndarray) -> np.ndarray:
            return self.evaluate(name, [law.log_density], x, 0)[0]

        def draw(shape: tuple[int, int], rng: Generator) -> np.ndarray:
            if not law.gaussian:
                return self._draw(name, law.distribution, np.broadcast_to(0.0, (*shape, m)), 0, rng)
            z, root = rng.standard_normal((*shape, m)), square_root(cov)
            return center[:, None] + (z * root if m == 1 else z @ root.mT)

        return Law(center, cov, log_density, draw, limits)

    def evaluate(
        self, name: str, outputs: Tensors, states: np.ndarray, t: _Step, y: ArrayLike = np.nan
    ) -> list[np.ndarray]:
        def build() -> Tensors:
            return vectorize_graph(list(outputs), self._arrays.batches)

        return [
            np.broadcast_to(x, (*states.shape[:2], *x.shape[x.ndim - core.ndim :]))
            for x, core in zip(self._run(name, build, states, t, y), outputs, strict=True)
        ]

    def _draw(
        self, name: str, law: Tensor, states: np.ndarray, t: _Step, rng: Generator
    ) -> np.ndarray:
        def build() -> Tensors:
            shape = self._arrays.batches[self._graphs.state].shape
            return [batched_draws(law, self._arrays.batches, (shape[0], shape[1]))]

        return self._run(f"{name} draws", build, states, t, np.nan, rng)[0].astype(float)

    def _run(
        self,
        name: str,
        build: Callable[[], Tensors],
        states: np.ndarray,
        t: _Step,
        y: ArrayLike,
        rng: Generator | None = None,
    ) -> list[np.ndarray]:
        """Evaluate the graphs that `build` makes, which are compiled once for each `name`."""
        arrays, n, p = self._arrays, len(states), self._graphs.p
        rows = [np.broadcast_to(t, n)[:, None], np.broadcast_to(y, (n, p))[:, None]]
        rows += [x if len(x) == n else np.broadcast_to(x, (n, *x.shape[1:])) for x in self._stacks]
        with arrays.lock, np.errstate(all="ignore"):  # NumPy evaluates both sides of a switch
            evaluate, generators = arrays.remember(name, lambda: arrays.compile(build()))
            for generator in generators:
                assert rng is not None
                generator.set_value(np.random.default_rng(rng.integers(2**63)), borrow=True)
            try:
                return evaluate(states, *rows)
            except (IndexError, ValueError) as error:
                reason = str(error).partition("\n")[0]
                steps = f"step {np.max(t)}" if np.ndim(t) == 0 else f"steps up to {np.max(t)}"
                hint = (
                    "An array that is looked up by t must cover every step, forecasts included"
                    if isinstance(error, IndexError)
                    else "The state may have overflowed, or a parameter may be out of range"
                )
                raise ValueError(f"{name} failed at {steps}: {reason}. {hint}") from None
