"""Compiling a PyMC model once for all data.

A model's shared variables, which hold its data and its default priors, become inputs of the
compiled functions. Those are filed under the structure of the model's graph: every operation and
every constant. Two models share machine code only if they are the same function of their inputs,
and the inputs are read afresh on each call, so no earlier data or prior can show through.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.transforms import LogOddsTransform, LogTransform
from pytensor.compile import SharedVariable
from pytensor.graph import clone_replace, rewrite_graph
from pytensor.graph.traversal import ancestors
from pytensor.scan.op import Scan

from bayesmodels._backend.extension_points import make_initial_point_expression
from bayesmodels._backend.graphs import ArrayFunction, batched_function, numpy_function
from bayesmodels._backend.once import hoisted
from bayesmodels._backend.sampler.machine_code import Graph, derived_code, machine_code
from bayesmodels._backend.sampler.types import MachineCode
from bayesmodels._backend.structure import LOCK, remember, structure_of, with_inputs
from bayesmodels._backend.types import PyMCModel, Tensor
from bayesmodels.exact import precompiled


class Compiled:
    """The functions that NUTS needs, bound to one model's present data."""

    def __init__(self, model: PyMCModel, initvals: Mapping[str, np.ndarray]) -> None:
        structure, shared = _structure(model)
        self._data = [np.array(variable.get_value(borrow=True), order="C") for variable in shared]
        self.names = [v.name for v in (*model.free_RVs, *model.deterministics)]
        self.dims = model.named_vars_to_dims
        with LOCK:
            given = {name: np.asarray(initvals[name], dtype=float) for name in sorted(initvals)}
            key = (structure, tuple((name, value.ndim) for name, value in given.items()))
            start = remember(key, lambda: _start_function(model, shared, given))
            parts = start(*given.values(), *self._data)
            shapes = tuple(part.shape for part in parts)
            self.start = np.concatenate([part.ravel() for part in parts]).astype(float)
            code_key = structure, shapes, precompiled.is_large()
            self._functions = remember(code_key, lambda: _Functions(model, shared, shapes))
            self.density = self._functions.density
            self.data = self._data + self._functions.of_data(self._data)

    def expand(self, points: np.ndarray) -> dict[str, np.ndarray]:
        """The free variables and deterministics at a stack of unconstrained points."""
        with LOCK:
            stacks = list(self._functions.expand(points, *self._data))
        return {
            name: x if x.ndim > variable.ndim else np.repeat(x[None], len(points), axis=0)
            for name, x, variable in zip(self.names, stacks, self._functions.named, strict=True)
        }


def _structure(model: PyMCModel) -> tuple[tuple[object, ...], list[SharedVariable]]:
    """Everything that the model's density depends on but its shared values; and those variables."""
    roles = {
        "free": model.free_RVs,
        "observed": model.observed_RVs,
        "values": [model.rvs_to_values[rv] for rv in model.basic_RVs],
        "potentials": model.potentials,
        "deterministics": model.deterministics,
        "transforms": [graph for rv in model.free_RVs for graph in _transform_graphs(model, rv)],
    }
    graphs, shared = structure_of(*roles.values())
    transforms = tuple(type(model.rvs_to_transforms[rv]) for rv in model.free_RVs)
    names = tuple(rv.name for rv in model.free_RVs)
    return (graphs, transforms, names), shared


def _transform_graphs(model: PyMCModel, rv: Tensor) -> list[Tensor]:
    transform, value = model.rvs_to_transforms[rv], model.rvs_to_values[rv]
    if transform is None or type(transform) in (LogTransform, LogOddsTransform):
        return []  # these hold no data
    inputs = rv.owner.inputs
    return [
        transform.forward(rv, *inputs),
        transform.backward(value, *inputs),
        transform.log_jac_det(value, *inputs),
    ]


def _start_function(
    model: PyMCModel, shared: Sequence[SharedVariable], given: Mapping[str, np.ndarray]
) -> ArrayFunction:
    chosen = {
        model[name]: pt.tensor(dtype="float64", shape=(None,) * v.ndim) for name, v in given.items()
    }
    unconstrained = make_initial_point_expression(
        free_rvs=model.free_RVs,
        rvs_to_transforms=model.rvs_to_transforms,
        initval_strategies=chosen,
        return_transformed=True,
    )
    parts, inputs = with_inputs(unconstrained, shared)
    return numpy_function([*chosen.values(), *inputs], parts)


class _Functions:
    """The density with its gradient, and the map to named variables, of one flat vector."""

    def __init__(
        self, model: PyMCModel, shared: Sequence[SharedVariable], shapes: Sequence[tuple[int, ...]]
    ) -> None:
        values = [model.rvs_to_values[rv] for rv in model.free_RVs]
        edges = np.cumsum([0, *(int(np.prod(shape)) for shape in shapes)]).tolist()
        self._point = point = pt.tensor(dtype="float64", shape=(edges[-1],))
        self._parts = {
            value: point[start:stop].reshape(shape) if shape else point[start]
            for value, shape, start, stop in zip(values, shapes, edges, edges[1:], strict=False)
        }
        (logp,), fixed = hoisted([model.logp()], values)
        self._of_data = numpy_function(*with_inputs(list(fixed), shared)[::-1]) if fixed else None
        (logp,), inputs = with_inputs([logp], shared)
        self.density = self._density(logp, [*inputs, *fixed.values()], shapes)
        named = model.replace_rvs_by_values([*model.free_RVs, *model.deterministics])
        self.named, self._inputs = with_inputs(self._of_point(named), shared)

    def _of_point(self, outputs: Sequence[Tensor]) -> list[Tensor]:
        return clone_replace(outputs, self._parts, rebuild_strict=False)

    def _density(self, logp: Tensor, data: Sequence[Tensor], shapes: object) -> MachineCode:
        values = list(self._parts)

        def with_gradient() -> Graph:
            stable = rewrite_graph(logp, include=("canonicalize", "stabilize"), clone=True)
            slopes = pt.grad(stable, values, disconnected_inputs="ignore")
            gradient = pt.concatenate([part.ravel() for part in slopes])
            return [self._point, *data], self._of_point([stable, gradient])

        return derived_code(([*values, *data], [logp]), f"gradient in {shapes}", with_gradient)

    def of_data(self, data: Sequence[np.ndarray]) -> list[np.ndarray]:
        """The density's further inputs, which are functions of the data alone."""
        return [np.array(x, order="C") for x in self._of_data(*data)] if self._of_data else []

    @cached_property
    def expand(self) -> Callable[..., Iterable[np.ndarray]]:
        if not any(isinstance(getattr(v.owner, "op", None), Scan) for v in ancestors(self.named)):
            return batched_function([self._point], self.named, self._inputs)
        # A loop in the graph is too slow in Python, and worth compiling.
        one = machine_code([self._point, *self._inputs], self.named).function
        return lambda points, *data: map(
            np.array, zip(*(one(x, *data) for x in np.array(points)), strict=True)
        )
