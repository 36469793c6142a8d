"""A user's own unknowns, given in `parameters=` and matched to functions by argument name."""

import inspect
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesmodels._backend.symbolic import is_symbolic
from bayesmodels._core.description import Description
from bayesmodels._core.parameters import Slot, check_parameter

_RESERVED = {
    "y", "y_data", "state", "time", "component", "component_2", "series", "series_2", "sequence",
    "group", "obs", "chain", "draw", "sample", "timed", "parameters", "convergence",
}  # fmt: skip


def shape_of(value: Any) -> tuple[int, ...]:
    """The shape of a parameter as it was given: an array, a prior or a variable."""
    if is_symbolic(value):
        from bayesmodels._backend import user_priors

        return user_priors.shape_of(value)
    return value.shape if hasattr(value, "shape") else np.shape(value)


class WithUnknowns(Description):
    """A spec with an argument `parameters`, whose entries every verb treats as its own.

    A subclass passes `parameters=` to `__init__` before its other arguments, defers to `_check`
    here for names that it does not know, and calls `_require_used` from `_check_together`.
    """

    @property
    def parameters(self) -> Mapping[str, Any]:
        """Each parameter's name with what it was given, your own unknowns first."""
        return MappingProxyType({**self._own, **super().parameters})

    @property
    def _own(self) -> dict[str, Any]:
        return self._arguments["parameters"] or {}

    def _check(self, name: str, value: Any) -> Any:
        if name != "parameters":
            if value is None:
                raise ValueError(
                    f"parameters[{name!r}] needs a number or a prior, since there is no default "
                    "for your own unknown; got None"
                )
            return check_parameter(value, name, ndim=None)
        if value is None:
            return None
        if not isinstance(value, Mapping):
            raise TypeError(
                f"parameters must be a dict of numbers or priors by name; got {value!r}"
            )
        taken = _RESERVED | set(inspect.signature(type(self)).parameters) | set(dir(type(self)))
        for key in value:
            if not (isinstance(key, str) and key.isidentifier()) or key in taken:
                raise ValueError(
                    f"parameters needs names that can be a function's arguments and that "
                    f"{type(self).__name__} does not use itself; got {key!r}"
                )
        return {key: WithUnknowns._check(self, key, given) for key, given in value.items()} or None

    def _with(self, values: Mapping[str, Any], **extras: Any) -> Self:
        own = {name: value for name, value in values.items() if name in self._own}
        rest = {name: value for name, value in values.items() if name not in own}
        spec = super()._with({**rest, "parameters": {**self._own, **own} or None}, **extras)
        spec.__dict__["_labels"] = {k: x for k, x in spec._labels.items() if k not in own}
        return spec

    def _wanted(self, function: Callable[..., Any], name: str, skip: int = 0) -> list[str]:
        """The unknowns that the argument `name`, a function, takes after its first `skip`."""
        arguments = list(inspect.signature(function).parameters.values())
        if len(arguments) < skip:
            raise TypeError(f"{name} must take at least {skip} arguments; got {len(arguments)}")
        wanted = []
        for argument in arguments[skip:]:
            if argument.kind is argument.VAR_KEYWORD:
                return list(self._own)
            if argument.name in self._own:
                wanted.append(argument.name)
            elif argument.default is argument.empty:
                raise ValueError(
                    f"{name} takes {argument.name!r}, which must then be in parameters; "
                    f"that has {list(self._own)}"
                )
        return wanted

    def _require_used(self, used: set[str]) -> None:
        if idle := [name for name in self._own if name not in used]:
            raise ValueError(
                f"parameters has {idle[0]!r}, which no function takes as an argument; "
                "check its spelling, or remove it"
            )

    def _own_slots(self) -> dict[str, Slot]:
        shapes = {name: shape_of(value) for name, value in self._own.items()}
        return {
            name: Slot(shape, tuple(f"{name}_dim_{axis}" for axis in range(len(shape))))
            for name, shape in shapes.items()
        }

    def _own_coords(self) -> dict[str, pd.Index]:
        return {
            dim: pd.RangeIndex(size)
            for slot in self._own_slots().values()
            for dim, size in zip(slot.dims, slot.shape, strict=True)
        }
