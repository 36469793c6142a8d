"""The graphs of a state-space model as NumPy functions, which is how the filters take them."""

import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.pytensorf import collect_default_updates, find_rng_nodes
from pytensor import function
from pytensor.graph import vectorize_graph

from bayesmodels._backend.types import Values
from bayesmodels.exact.nonlinear.dynamics import Dynamics, Law, square_root
from bayesmodels.models.state_space._pymc.batched_draws import batched_draws
from bayesmodels.models.state_space._pymc.state_graphs import StateGraphs, StateLaw

__all__ = ["StateArrays"]


class StateArrays:
    """Functions of states (batch, point, m). Every other input has one value for each batch."""

    def __init__(self, graphs: StateGraphs) -> None:
        self.graphs = graphs
        self._batches = {
            x: pt.tensor(
                dtype=x.dtype, shape=(None, None if x is graphs.state else 1, *x.type.shape)
            )
            for x in (graphs.state, graphs.t, graphs.y, *graphs.unknowns.values())
        }
        self._functions: dict[str, Any] = {}
        self._lock = threading.RLock()  # PyTensor's functions are not re-entrant

    def __reduce__(self) -> Any:
        return type(self), (self.graphs,)  # without the functions and their lock

    def remember(self, name: str, make: Callable[[], Any]) -> Any:
        """What `make` returns, made once for this model's graphs."""
        with self._lock:
            if name not in self._functions:
                self._functions[name] = make()
            return self._functions[name]

    def bind(self, values: Values, count: int = 1) -> Dynamics:
        """The model at `count` values of the unknowns, which may be stacks."""
        g = self.graphs
        stacks = [
            np.broadcast_to(values[name], (count, *x.type.shape))[:, None].astype(float)
            for name, x in g.unknowns.items()
        ]
        run = partial(self._evaluate, stacks)

        def transition(states: np.ndarray, t: Any) -> np.ndarray:
            return run("transition", [g.moved], states, t)[0]

        def log_observation(y: np.ndarray, states: np.ndarray, t: Any) -> np.ndarray:
            return run("observation", [g.log_observation], states, t, y)[0]

        def draw_observation(states: np.ndarray, t: Any, rng: np.random.Generator) -> np.ndarray:
            drawn = self._draw(stacks, "observation", g.observation, states, t, rng)
            return drawn.reshape(*states.shape[:2], g.p)

        def moments(states: np.ndarray, t: Any) -> tuple[np.ndarray, np.ndarray]:
            assert g.moments is not None
            mean, cov = run("observation moments", g.moments, states, t)
            return mean, cov

        initial = self._law(stacks, count, "initial", g.initial)
        noise = self._law(stacks, count, "state_noise", g.noise)
        return Dynamics(initial, noise, transition, log_observation, draw_observation, moments)

    def _law(self, stacks: Sequence[np.ndarray], count: int, name: str, law: StateLaw) -> Law:
        m = self.graphs.m
        ends = [
            pt.as_tensor(default if end is None else end) + np.zeros(m)
            for end, default in zip(law.ends, (-np.inf, np.inf), strict=True)
        ]
        fixed = [law.center, law.cov, pt.stack(ends)]
        center, cov, limits = (
            x[:, 0]
            for x in self._evaluate(stacks, f"{name} shape", fixed, np.zeros((count, 1, m)), 0)
        )

        def log_density(x: np.ndarray) -> np.ndarray:
            return self._evaluate(stacks, name, [law.log_density], x, 0)[0]

        def draw(shape: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
            if not law.gaussian:
                blank = np.broadcast_to(0.0, (*shape, m))
                return self._draw(stacks, name, law.distribution, blank, 0, rng)
            z, root = rng.standard_normal((*shape, m)), square_root(cov)
            return center[:, None] + (z * root if m == 1 else z @ root.mT)

        return Law(center, cov, log_density, draw, limits)

    def _evaluate(
        self, stacks: Sequence[np.ndarray], name: str, outputs: Sequence[Any], states: np.ndarray,
        t: Any, y: Any = np.nan,
    ) -> list[np.ndarray]:  # fmt: skip
        def build() -> list[Any]:
            return vectorize_graph(list(outputs), self._batches)

        results = self._run(name, build, stacks, states, t, y)
        return [
            np.broadcast_to(x, (*states.shape[:2], *x.shape[x.ndim - core.ndim :]))
            for x, core in zip(results, outputs, strict=True)
        ]

    def _draw(
        self, stacks: Sequence[np.ndarray], name: str, law: Any, states: np.ndarray, t: Any,
        rng: np.random.Generator,
    ) -> np.ndarray:  # fmt: skip
        def build() -> list[Any]:
            shape = self._batches[self.graphs.state].shape
            return [batched_draws(law, self._batches, (shape[0], shape[1]))]

        return self._run(f"{name} draws", build, stacks, states, t, np.nan, rng)[0].astype(float)

    def _run(
        self, name: str, build: Callable[[], list[Any]], stacks: Sequence[np.ndarray],
        states: np.ndarray, t: Any, y: Any, rng: np.random.Generator | None = None,
    ) -> list[np.ndarray]:  # fmt: skip
        n, p = len(states), self.graphs.p
        rows = [np.broadcast_to(t, n)[:, None], np.broadcast_to(y, (n, p))[:, None]]
        rows += [x if len(x) == n else np.broadcast_to(x, (n, *x.shape[1:])) for x in stacks]
        with self._lock, np.errstate(all="ignore"):  # NumPy evaluates both sides of a switch
            evaluate, generators = self.remember(name, lambda: self._compile(build()))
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
                    else "The state may have run away, or a parameter be out of range"
                )
                raise ValueError(f"{name} failed at {steps}: {reason}. {hint}") from None

    def _compile(self, outputs: list[Any]) -> tuple[Any, list[Any]]:
        inputs = list(self._batches.values())
        evaluate = function(
            inputs,
            outputs,
            updates=collect_default_updates(outputs, inputs=inputs),
            mode="FAST_COMPILE",
            on_unused_input="ignore",
        )
        evaluate.trust_input = True
        return evaluate, find_rng_nodes(outputs)
