"""The path of states and its observations, as two PyMC distributions with densities and draws.

Both take the user's unknowns first, then `steps`, each row's step within its sequence. The path
is (time, component). With `order`, the rows of one sequence need not be neighbours.
"""

from collections.abc import Callable
from typing import NamedTuple

import pytensor
import pytensor.tensor as pt
from pymc.pytensorf import collect_default_updates
from pytensor.graph import vectorize_graph

from bayesmodels._backend.graphs import Tensors
from bayesmodels._backend.random_variables import CustomRV, print_name
from bayesmodels._backend.scope import as_model_input
from bayesmodels._backend.types import Tensor
from bayesmodels.models.state_space._pymc.batched_draws import batched_draws
from bayesmodels.models.state_space._pymc.state_graphs import StateGraphs


class Path(NamedTuple):
    """The graphs of one step at some unknowns, applied to all rows, sequence by sequence."""

    graphs: StateGraphs
    unknowns: Tensors
    steps: Tensor  # each row's step in its sequence, in that order
    order: Tensor | None = None  # the row numbers in that order, if they differ

    def at(self, outputs: Tensor, **inputs: Tensor) -> Tensor:
        """`outputs` at the unknowns, and at batches of the inputs `state`, `t` or `y`."""
        swaps = dict(zip(self.graphs.unknowns.values(), self.unknowns, strict=True))
        swaps |= {getattr(self.graphs, name): batch for name, batch in inputs.items()}
        return vectorize_graph(outputs, swaps) if swaps else outputs

    def gathered(self, rows: Tensor) -> Tensor:
        """Rows in the user's order, put sequence by sequence. `scattered` is the inverse."""
        return rows if self.order is None else rows[self.order]

    def scattered(self, rows: Tensor) -> Tensor:
        return rows if self.order is None else pt.zeros_like(rows)[self.order].set(rows)

    def shocks(self, path: Tensor) -> Tensor:
        """What is added to the transition of the row before; at a first row, the state itself."""
        before = pt.concatenate([path[:1], path[:-1]])
        moved = self.at(self.graphs.moved, state=before, t=pt.maximum(self.steps - 1, 0))
        return path - self.by_row(0.0, moved, 1)

    def accumulate(self, shocks: Tensor) -> Tensor:
        """The inverse of `shocks`."""

        def step(shock: Tensor, t: Tensor, before: Tensor, *unknowns: Tensor) -> Tensor:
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

    def by_row(self, first: Tensor, later: Tensor, ndim: int = 0) -> Tensor:
        """`first` at each sequence's first row and `later` elsewhere, with `ndim` own axes."""
        return pt.switch(pt.shape_padright(self.steps > 0, ndim), later, first)

    def log_density(self, path: Tensor) -> Tensor:
        shocks, g = self.shocks(path), self.graphs
        # Each density is given its own center in the other's rows, to keep its gradient finite.
        center = self.at([g.initial.center, g.noise.center])
        first = self.at(g.initial.log_density, state=self.by_row(shocks, center[0], 1))
        later = self.at(g.noise.log_density, state=self.by_row(center[1], shocks, 1))
        return self.by_row(first, later).sum()


def _unpack(graphs: StateGraphs, grouped: bool, inputs: Tensors) -> tuple[Path, Tensors]:
    """The path that a variable's first inputs describe, and its other inputs."""
    k = len(graphs.unknowns)
    return Path(graphs, inputs[:k], *inputs[k : k + 1 + grouped]), inputs[k + 1 + grouped :]


class Parameterization:
    """The coordinates that a path is sampled in.

    Its `arrays` become inputs of the path's variable, from which the methods read them back.
    """

    ndim_supp = 2
    _USES = 0  # how many of the frame's arrays
    start: Callable[..., Tensor]  # from those inputs, the path to start from

    def __init__(self, graphs: StateGraphs, grouped: bool, frame: Tensors) -> None:
        self._graphs, self._grouped = graphs, grouped
        self.arrays = [as_model_input(array, dynamic_axes=1) for array in frame[: self._USES]]

    def _unpack(self, inputs: Tensors) -> tuple[Path, Tensors]:
        return _unpack(self._graphs, self._grouped, inputs)

    def _shaped(self, value: Tensor) -> Tensor:
        return pt.specify_shape(value, (None, self._graphs.m))


class _SequenceRV(CustomRV):
    """Inputs are the unknowns, `steps`, then others, then the generators that the draws use."""

    default_output = 0
    graphs: StateGraphs

    @classmethod
    def build(
        cls, inputs: Tensors, draw: Callable[[Tensors], Tensor], ndim_supp: int, **fields: object
    ) -> Tensor:
        inner = [x.type() for x in inputs]
        drawn = draw(inner)
        updates = collect_default_updates([drawn], inputs=inner)
        op = cls([*inner, *updates], [drawn, *updates.values()], ndim_supp=ndim_supp)
        op.__dict__.update(fields)
        return op(*inputs, *updates)


class _PathRV(_SequenceRV):
    name = "state_path"
    _print_name = print_name("StatePath")
    grouped: bool
    transform: Parameterization

    def logp(self, value: Tensor, *inputs: Tensor) -> Tensor:
        path, _ = _unpack(self.graphs, self.grouped, inputs)
        return path.log_density(path.gathered(pt.specify_shape(value, (None, self.graphs.m))))

    def support_point(self, rv: Tensor, *inputs: Tensor) -> Tensor:
        return self.transform.start(*inputs)


class _ObservationsRV(_SequenceRV):
    name = "observations"
    _print_name = print_name("Observations")

    def logp(self, value: Tensor, *inputs: Tensor) -> Tensor:
        g = self.graphs
        path, (states, *_) = _unpack(g, False, inputs)
        y = pt.specify_shape(value if value.ndim == 2 else value[:, None], (None, g.p))
        states = pt.specify_shape(states, (None, g.m))
        return path.at(g.log_observation, state=states, t=path.steps, y=y).sum(axis=-1)

    def support_point(self, rv: Tensor, *inputs: Tensor) -> Tensor:
        return pt.zeros_like(rv)


def path_distribution(path: Path, transform: Parameterization) -> Tensor:
    """The unnamed distribution of the states, to be sampled through `transform`."""
    g, grouped = path.graphs, path.order is not None

    def draw(inputs: Tensors) -> Tensor:
        inner, _ = _unpack(g, grouped, inputs)
        swaps = dict(zip(g.unknowns.values(), inner.unknowns, strict=True))
        laws = (g.initial.distribution, g.noise.distribution)
        first, later = (batched_draws(law, swaps, (inner.steps.shape[0],)) for law in laws)
        states = inner.scattered(inner.accumulate(inner.by_row(first, later, 1)))
        return pt.specify_shape(states, (None, g.m))

    inputs = [*path.unknowns, path.steps, *[path.order] * grouped, *transform.arrays]
    return _PathRV.build(inputs, draw, 2, graphs=g, grouped=grouped, transform=transform)


def observations(
    graphs: StateGraphs, unknowns: Tensors, steps: Tensor, states: Tensor, flat: bool
) -> Tensor:
    """The unnamed distribution of y given the states. Its density skips NaN."""

    def draw(inputs: Tensors) -> Tensor:
        inner, (states,) = _unpack(graphs, False, inputs)
        swaps = dict(zip(graphs.unknowns.values(), inner.unknowns, strict=True))
        swaps |= {graphs.state: states, graphs.t: inner.steps}
        drawn = batched_draws(graphs.observation, swaps, (states.shape[0],)).astype("float64")
        return drawn.ravel() if flat else drawn.reshape((states.shape[0], graphs.p))

    return _ObservationsRV.build([*unknowns, steps, states], draw, int(not flat), graphs=graphs)
