"""A PyMC model's density and variables, as functions of rows of numbers.

A row holds the continuous unknowns in unconstrained coordinates, then the discrete ones that are
summed out, then any that are drawn afterwards.
"""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor import config
from pytensor.graph import clone_replace
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import graph_inputs
from pytensor.tensor.random.type import RandomType

from bayesmodels._backend import extension_points
from bayesmodels._backend.graphs import (
    ArrayFunction,
    batched_function,
    numpy_function,
)
from bayesmodels._backend.joint.batches import RowFunction
from bayesmodels._backend.joint.variables import (
    covering_transform,
    fixed_range,
    is_built_in,
    is_discrete,
    is_flat,
    plain,
)
from bayesmodels._backend.structure import LOCK
from bayesmodels._backend.types import Stacks, Tensor
from bayesmodels.exact.domains import Interval


class ModelDensity:
    """The joint density of `unknowns` and `others`, the observed variables and Potentials."""

    def __init__(
        self, model: pm.Model, unknowns: Sequence[Tensor], others: Sequence[Tensor]
    ) -> None:
        self._model, self._unknowns, self._others = model, list(unknowns), list(others)
        self.continuous = [rv for rv in unknowns if not is_discrete(rv)]
        self.discrete = [rv for rv in unknowns if is_discrete(rv)]
        self.drawn = [rv for rv in model.free_RVs if rv not in unknowns]
        self._transforms = dict(model.rvs_to_transforms) | dict.fromkeys(self.drawn)
        self._transforms |= {rv: covering_transform(model, rv) for rv in unknowns}
        self._values = model.rvs_to_values | {rv: self._forward(rv).type() for rv in model.free_RVs}
        self.start = {name: x[0] for name, x in self._starting({}, 1).items()}
        self.ranges = [fixed_range(rv, self._transforms[rv]) for rv in self.continuous]
        parts = self._unconstrain(*(self.start[rv.name] for rv in model.free_RVs))
        self.shapes = {rv: self.start[rv.name].shape for rv in (*self.discrete, *self.drawn)}
        self.shapes |= {rv: x.shape for rv, x in zip(self.continuous, parts, strict=True)}
        # PyMC's coordinate falls as a value with only an upper bound rises. An `Interval`'s rises.
        self._signs = np.array([-1.0 if _has_only_upper(x) else 1.0 for x in self.intervals])

    @cached_property
    def intervals(self) -> list[Interval | None]:
        """For each coordinate, the range of the scalar that it alone decides, if it does."""
        found: list[Interval | None] = []
        for rv, interval in zip(self.continuous, self.ranges, strict=True):
            shape = self.shapes[rv]
            found += [None] * math.prod(shape) if interval is None else interval.entries(shape)
        return found

    @cached_property
    def log_density(self) -> RowFunction:
        """With the transforms' Jacobians. Its rows end before the drawn unknowns."""
        rvs = [*self._unknowns, *(x for x in self._others if x in self._model.observed_RVs)]
        terms = extension_points.transformed_conditional_logp(
            rvs,
            rvs_to_values={rv: self._values[rv] for rv in rvs},
            rvs_to_transforms={rv: self._transforms.get(rv) for rv in rvs},
        )
        terms += self._given_values([x for x in self._others if x not in rvs])
        _require_fixed(terms, "the model's density")
        total = pt.add(0.0, *(plain(term).sum(dtype="float64") for term in terms))
        return RowFunction(*self._of_row([total], drawn=False), 1)

    def shapes_of(self, variables: Sequence[Tensor]) -> list[tuple[int, ...]]:
        """At the starting point."""
        row, graphs = self._of_row([plain(x).shape for x in self._given_values(variables)])
        rest = [self.start[rv.name].ravel() for rv in (*self.discrete, *self.drawn)]
        first = np.nan_to_num(self.coordinates({k: x[None] for k, x in self.start.items()})[0])
        shapes = numpy_function([row], graphs)(np.concatenate([first, *rest]))
        return [tuple(map(int, shape)) for shape in shapes]

    def values(self, variables: Sequence[Tensor], size: int) -> RowFunction:
        """Free variables and Deterministics, on their own scales, end to end."""
        graphs = self._given_values(variables)
        for variable, graph in zip(variables, graphs, strict=True):
            _require_fixed([graph], variable.name)
        return RowFunction(*self._of_row(graphs), size)

    def with_draws(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Rows that end before the drawn unknowns, completed."""
        if not self.drawn:
            return rows
        draws = [rv.owner.clone().outputs[rv.index] for rv in self.drawn]
        row, graphs = self._of_row(self._given_values(draws), drawn=False)
        # A draw that depends on no unknown must be made for each row all the same.
        graphs = [_tied_to(row, draw) for draw in graphs]
        try:
            drawn = batched_function([row], graphs, seed=int(rng.integers(2**30)))(rows)
        except ValueError as error:
            raise ValueError(
                f"the parameters of {', '.join(rv.name for rv in self.drawn)} must be valid at "
                "every value that the other unknowns can take; drawing from them raised: "
                f"{str(error).splitlines()[0]}. Give those unknowns bounded priors, or use a link "
                "function such as exp"
            ) from None
        return np.hstack([rows, *(x.reshape(len(rows), -1) for x in drawn)])

    def prior_draws(self, count: int) -> Stacks:
        """Of the free variables. Any that cannot be drawn stays at its starting value."""
        proper = [rv for rv in self._model.free_RVs if not is_flat(rv)]
        for drawn in (proper, [rv for rv in proper if is_built_in(rv)]):
            try:
                return self._starting(dict.fromkeys(drawn, "prior"), count)
            except (NotImplementedError, ValueError):
                continue
        return {name: np.repeat(x[None], count, axis=0) for name, x in self.start.items()}

    def coordinates(self, stacks: Stacks) -> np.ndarray:
        """Of values of the free variables; NaN where a transform does not reach them."""
        columns = [stacks[rv.name].astype(rv.dtype) for rv in self._model.free_RVs]
        rows = (self._unconstrain(*values) for values in zip(*columns, strict=True))
        points = [np.concatenate([[], *(x.ravel() for x in parts)]) for parts in rows]
        return np.reshape(points, (len(columns[0]), len(self._signs))) * self._signs

    def _forward(self, rv: Tensor) -> Tensor:
        transform = self._transforms[rv]
        return rv if transform is None else transform.forward(rv, *rv.owner.inputs)

    @cached_property
    def _unconstrain(self) -> ArrayFunction:
        given = {rv: rv.type() for rv in self._model.free_RVs}
        graphs = extension_points.replace_rvs_by_values(
            [self._forward(rv) for rv in self.continuous],
            rvs_to_values=self._model.rvs_to_values | given,
            rvs_to_transforms={},
        )
        return numpy_function(list(given.values()), graphs)

    def _starting(self, strategies: dict[Tensor, str], count: int) -> Stacks:
        rvs = self._model.free_RVs
        graphs = extension_points.make_initial_point_expression(
            free_rvs=rvs,
            rvs_to_transforms={},
            initval_strategies=self._model.rvs_to_initial_values | strategies,
        )
        # A loop inside a distribution, such as LKJ's, would otherwise wait for a C compiler.
        with LOCK, config.change_flags(cxx=""):
            function = numpy_function([], graphs)
        columns = zip(*(function() for _ in range(count)), strict=True)
        return {rv.name: np.array(x) for rv, x in zip(rvs, columns, strict=True)}

    def _given_values(self, graphs: Sequence[Tensor]) -> list[Tensor]:
        return extension_points.replace_rvs_by_values(
            list(graphs), rvs_to_values=self._values, rvs_to_transforms=self._transforms
        )

    def _of_row(self, graphs: Sequence[Tensor], drawn: bool = True) -> tuple[Tensor, list[Tensor]]:
        """A new row variable, and `graphs` with its parts in place of the value variables."""
        rvs = [*self.continuous, *self.discrete, *(self.drawn if drawn else ())]
        edges = np.cumsum([0, *(math.prod(self.shapes[rv]) for rv in rvs)]).tolist()
        row = signed = pt.tensor(dtype="float64", shape=(edges[-1],))
        if (self._signs < 0).any():
            signed = row * np.r_[self._signs, np.ones(edges[-1] - len(self._signs))]
        parts = {}
        for rv, start, stop in zip(rvs, edges, edges[1:], strict=False):
            value, shape = self._values[rv], self.shapes[rv]
            part = (signed[start:stop].reshape(shape) if shape else signed[start]).astype(
                value.dtype
            )
            parts[value] = (
                part if isinstance(value, pt.TensorVariable) else value.type.filter_variable(part)
            )
        return row, clone_replace([plain(x) for x in graphs], parts, rebuild_strict=False)


def _has_only_upper(interval: Interval | None) -> bool:
    return interval is not None and bool(np.isinf(interval.lower) & np.isfinite(interval.upper))


def _tied_to(row: Tensor, draw: Tensor) -> Tensor:
    first = draw.owner.op.dist_params(draw.owner)[0]
    return graph_replace(draw, {first: first + pt.zeros_like(row.sum(), dtype=first.dtype)})


def _require_fixed(graphs: Sequence[Tensor], what: str) -> None:
    if any(isinstance(x.type, RandomType) for x in graph_inputs(graphs)):
        raise ValueError(
            f"{what} must be a fixed function of the unknowns; got one that makes random draws, as "
            "a minibatch, a simulator or an unnamed distribution does"
        )
