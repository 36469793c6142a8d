"""The path of states and its observations, as two PyMC distributions with densities and draws.

Both take the user's unknowns first, then `steps`, each row's step within its sequence. The path
is (time, component). With `order`, the rows of one sequence need not be neighbours.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import pytensor
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable, _support_point
from pymc.logprob.abstract import _logprob
from pymc.pytensorf import collect_default_updates
from pytensor.graph import vectorize_graph

from bayesmodels.models.state_space._pymc.batched_draws import batched_draws
from bayesmodels.models.state_space._pymc.state_graphs import StateGraphs

__all__ = ["Path", "observations", "path_distribution", "unpack"]


class Path(NamedTuple):
    """The graphs of one step, at some unknowns, laid over all the rows sequence by sequence."""

    graphs: StateGraphs
    unknowns: Sequence[Any]
    steps: Any  # each row's step in its sequence, in that order
    order: Any = None  # the row numbers in that order, if they differ

    def at(self, outputs: Any, **inputs: Any) -> Any:
        """`outputs` at the unknowns, and at batches of the inputs `state`, `t` or `y`."""
        swaps = dict(zip(self.graphs.unknowns.values(), self.unknowns, strict=True))
        swaps |= {getattr(self.graphs, name): batch for name, batch in inputs.items()}
        return vectorize_graph(outputs, swaps) if swaps else outputs

    def gathered(self, rows: Any) -> Any:
        return rows if self.order is None else rows[self.order]

    def scattered(self, rows: Any) -> Any:
        return rows if self.order is None else pt.zeros_like(rows)[self.order].set(rows)

    def shocks(self, path: Any) -> Any:
        """What is added to the transition of the row before; at a first row, the state itself."""
        before = pt.concatenate([path[:1], path[:-1]])
        moved = self.at(self.graphs.moved, state=before, t=pt.maximum(self.steps - 1, 0))
        return path - self.by_row(0.0, moved, 1)

    def accumulate(self, shocks: Any) -> Any:
        """The inverse of `shocks`."""

        def step(shock: Any, t: Any, before: Any, *unknowns: Any) -> Any:
            inner = self._replace(unknowns=unknowns)
            moved = inner.at(self.graphs.moved, state=before, t=pt.maximum(t - 1, 0))
            return pt.specify_shape(shock + pt.switch(t > 0, moved, 0), (self.graphs.m,))

        return pytensor.scan(
            step,
            sequences=[shocks, self.steps],
            outputs_info=[pt.specify_shape(shocks[0], (self.graphs.m,))],
            non_sequences=list(self.unknowns),
            return_updates=False,
        )

    def by_row(self, first: Any, later: Any, ndim: int = 0) -> Any:
        """`first` at each sequence's first row and `later` elsewhere, with `ndim` own axes."""
        return pt.switch(pt.shape_padright(self.steps > 0, ndim), later, first)

    def log_density(self, path: Any) -> Any:
        shocks, g = self.shocks(path), self.graphs
        center = self.at([g.initial.center, g.noise.center])  # stand-ins, to keep gradients finite
        first = self.at(g.initial.log_density, state=self.by_row(shocks, center[0], 1))
        later = self.at(g.noise.log_density, state=self.by_row(center[1], shocks, 1))
        return self.by_row(first, later).sum()


class _SequenceRV(SymbolicRandomVariable):
    """Inputs are the unknowns, `steps`, then others, then the generators that the draws use."""

    default_output = 0
    graphs: StateGraphs
    grouped = False

    @classmethod
    def build(cls, graphs: StateGraphs, inputs: Sequence[Any], draw: Any, **fields: Any) -> Any:
        inner = [x.type() for x in inputs]
        drawn = draw(inner)
        updates = collect_default_updates([drawn], inputs=inner)
        op = cls([*inner, *updates], [drawn, *updates.values()], ndim_supp=fields.pop("ndim_supp"))
        op.__dict__.update(fields, graphs=graphs)
        return op(*inputs, *updates)


def unpack(graphs: StateGraphs, grouped: bool, inputs: Sequence[Any]) -> tuple[Path, Sequence[Any]]:
    k = len(graphs.unknowns)
    return Path(graphs, inputs[:k], *inputs[k : k + 1 + grouped]), inputs[k + 1 + grouped :]


class _PathRV(_SequenceRV):
    name = "state_path"
    _print_name = ("StatePath", "\\operatorname{StatePath}")
    transform: Any


class _ObservationsRV(_SequenceRV):
    name = "observations"
    _print_name = ("Observations", "\\operatorname{Observations}")


def path_distribution(path: Path, transform: Any) -> Any:
    """The unnamed distribution of the states, to be sampled through `transform`.

    The transform's arrays ride along as inputs, since in PyMC it can read nothing else.
    """
    g, grouped = path.graphs, path.order is not None

    def draw(inputs: Sequence[Any]) -> Any:
        inner, _ = unpack(g, grouped, inputs)
        swaps = dict(zip(g.unknowns.values(), inner.unknowns, strict=True))
        laws = (g.initial.distribution, g.noise.distribution)
        first, later = (batched_draws(law, swaps, (inner.steps.shape[0],)) for law in laws)
        states = inner.scattered(inner.accumulate(inner.by_row(first, later, 1)))
        return pt.specify_shape(states, (None, g.m))

    inputs = [*path.unknowns, path.steps, *[path.order] * grouped, *transform.arrays]
    return _PathRV.build(g, inputs, draw, ndim_supp=2, grouped=grouped, transform=transform)


def observations(
    graphs: StateGraphs, unknowns: Sequence[Any], steps: Any, states: Any, flat: bool
) -> Any:
    """The unnamed distribution of y given the states. Its density passes over NaN."""

    def draw(inputs: Sequence[Any]) -> Any:
        inner, (states,) = unpack(graphs, False, inputs)
        swaps = dict(zip(graphs.unknowns.values(), inner.unknowns, strict=True))
        swaps |= {graphs.state: states, graphs.t: inner.steps}
        drawn = batched_draws(graphs.observation, swaps, (states.shape[0],)).astype("float64")
        return drawn.ravel() if flat else drawn.reshape((states.shape[0], graphs.p))

    return _ObservationsRV.build(graphs, [*unknowns, steps, states], draw, ndim_supp=int(not flat))


@_logprob.register(_PathRV)
def _path_density(op: _PathRV, values: Sequence[Any], *inputs: Any, **_: Any) -> Any:
    path, _rest = unpack(op.graphs, op.grouped, inputs)
    return path.log_density(path.gathered(pt.specify_shape(values[0], (None, op.graphs.m))))


@_support_point.register(_PathRV)
def _path_start(op: _PathRV, rv: Any, *inputs: Any) -> Any:
    return op.transform.start(*inputs)


@_logprob.register(_ObservationsRV)
def _observations_density(
    op: _ObservationsRV, values: Sequence[Any], *inputs: Any, **_: Any
) -> Any:
    path, (states, *_rest) = unpack(op.graphs, False, inputs)
    y = values[0] if values[0].ndim == 2 else values[0][:, None]
    y, states = (
        pt.specify_shape(y, (None, op.graphs.p)),
        pt.specify_shape(states, (None, op.graphs.m)),
    )
    return path.at(op.graphs.log_observation, state=states, t=path.steps, y=y).sum(axis=-1)


@_support_point.register(_ObservationsRV)
def _observations_start(op: _ObservationsRV, rv: Any, *inputs: Any) -> Any:
    return pt.zeros_like(rv)
