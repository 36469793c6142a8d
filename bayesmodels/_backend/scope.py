"""The part of a PyMC model that one spec adds, with its names and dimensions prefixed."""

import types
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pymc import printing

from bayesmodels._backend.printing import Call, Writer, show_as
from bayesmodels._backend.types import Tensor
from bayesmodels._input.labels import encode

_AS_CONSTANTS = ContextVar("built_in", default=False)


def as_model_input(value: ArrayLike | Tensor, dynamic_axes: int = 0) -> Tensor:
    """A number or array that is an input of the compiled model, rather than built into it.

    Models that differ only in such values share their machine code. The first `dynamic_axes` may
    differ in length too.
    """
    if isinstance(value, pt.TensorVariable):
        return value
    if _AS_CONSTANTS.get():
        return pt.as_tensor(np.array(value, order="C"))
    return _shared(value, dynamic_axes)


@contextmanager
def as_constants() -> Iterator[None]:
    """Make `as_model_input` give constants, for what goes to the user.

    PyMC's predictive sampling takes any shared variable that is not `pm.Data` for changed data.
    """
    token = _AS_CONSTANTS.set(True)
    try:
        yield
    finally:
        _AS_CONSTANTS.reset(token)


def _shared(value: ArrayLike, dynamic_axes: int) -> Tensor:
    value = np.array(value, order="C")
    return pytensor.shared(value, shape=(None,) * dynamic_axes + value.shape[dynamic_axes:])


class Scope:
    """Adds variables, data and dimensions to a model, under that model's prefix."""

    def __init__(self, model: pm.Model, reparameterize: bool = True) -> None:
        self.model, self.reparameterize = model, reparameterize

    def dims(self, dims: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(self.model.name_for(dim) for dim in dims)

    def add_coords(self, coords: Mapping[str, pd.Index]) -> None:
        """Add dimensions, encoded as for netCDF: nutpie takes no time zone or period either."""
        for dim, labels in coords.items():
            self.model.add_coord(self.model.name_for(dim), encode(labels, dim).values)

    def data(self, name: str, values: np.ndarray, dims: tuple[str, ...]) -> Tensor:
        """A `pm.Data`, but one that may hold NaN and keeps its dtype. Its rows may be resized."""
        container = _shared(values, dynamic_axes=min(1, values.ndim))
        container.name = self.model.name_for(name)
        self.model.register_data_var(container, dims=self.dims(dims) or None)
        return _with_plain_name(container)

    def input(self, value: ArrayLike | Tensor, dynamic_axes: int = 0) -> Tensor:
        """See `as_model_input`."""
        return as_model_input(value, dynamic_axes)

    def observe(
        self, family: str, arguments: Mapping[str, Tensor], y: np.ndarray, dims: tuple[str, ...]
    ) -> None:
        """Add the observed variable `y`, from the PyMC distribution called `family`."""
        observed = self.data("y_data", y, dims)
        y = getattr(pm, family)("y", **arguments, observed=observed, dims=self.dims(dims) or None)
        self.show(y, lambda write: write.distribution(y))

    def variable(
        self, name: str, distribution: Tensor, dims: tuple[str, ...], **options: object
    ) -> Tensor:
        """Name an unnamed distribution."""
        variable = self.model.register_rv(distribution, name, dims=self.dims(dims), **options)
        _print_with(variable, printing.str_for_dist)
        return variable

    def show(self, variable: Tensor, written: Callable[[Writer], Call]) -> None:
        """Say how a variable is printed, if the model goes to the user."""
        if _AS_CONSTANTS.get():
            show_as(variable, written(Writer()))
            _print_with(variable, printing.str_for_dist)

    def borrowed(
        self, name: str, variable: Tensor, shape: tuple[int, ...], dims: tuple[str, ...]
    ) -> Tensor:
        """Use the enclosing model's variable, and record it under the parameter's name."""
        if self.model.named_vars.get(self.model.name_for(name)) is variable:
            return variable
        if variable.type.shape != shape:
            variable = pt.broadcast_to(variable, shape)
        recorded = _with_plain_name(pm.Deterministic(name, variable, dims=self.dims(dims) or None))
        _print_with(recorded, printing.str_for_potential_or_deterministic)
        return recorded


def _with_plain_name(variable: Tensor) -> Tensor:
    if _AS_CONSTANTS.get():
        show_as(variable)
    return variable


def _print_with(variable: Tensor, printer: Callable[..., str]) -> None:
    variable.str_repr = types.MethodType(printer, variable)
    variable._repr_latex_ = types.MethodType(partial(printer, formatting="latex"), variable)


def enclosing_model() -> pm.Model | None:
    return pm.Model.get_context(error_if_none=False)


@contextmanager
def open_scope(
    parent: pm.Model | None, name: str | None, reparameterize: bool = True
) -> Iterator[Scope]:
    """A scope inside `parent`, or in a new model if that is None."""
    if name is not None and not (isinstance(name, str) and name):
        raise TypeError(f"name must be text that is not empty; got {name!r}")
    model = parent if parent is not None and name is None else pm.Model(name or "", model=parent)
    if model.named_vars.tree_contains(model.name_for("y")):
        raise ValueError(
            f"the enclosing model already has a variable {model.name_for('y')!r}; pass a different "
            "name= to each call of model()"
        )
    with model:
        yield Scope(model, reparameterize)
