"""A user's own unknowns, given in `parameters=` and matched to functions by argument name."""

import inspect
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, Self

from bayesmodels._core.description import Argument, Description, parameter, setting
from bayesmodels._core.parameters import Slot, check_parameter, describe, shape_of

_RESERVED = (
    "y y_data state time component component_2 series series_2 sequence group obs chain draw "
    "sample timed parameters convergence"
)
# Users' unknowns had these names before the specs did, so an unknown comes first.
_YIELDING = {"aic", "bic", "reference", "residuals", "sample_update", "standard_errors", "states"}

OWN_UNKNOWNS = setting(lambda value, name: value, recorded=False)
"""The entry in `_ARGUMENTS` for `parameters`, which `Unknowns.of` has checked already."""


def _check_unknown(value: object, name: str) -> object:
    if value is None:
        raise ValueError(
            f"parameters[{name!r}] needs a number or a prior, since there is no default "
            "for your own unknown; got None"
        )
    return check_parameter(value, name, ndim=None)


class Unknowns(Description):
    """A part whose parameters have whatever names the user chose."""

    @cached_property
    def _ARGUMENTS(self) -> dict[str, Argument]:  # type: ignore[override]
        return dict.fromkeys(self._arguments, parameter(_check_unknown))

    @classmethod
    def of(cls, given: Mapping[str, object] | None, owner: type) -> Self:
        """The argument `parameters` of a spec of the class `owner`."""
        if given is not None and not isinstance(given, Mapping):
            raise TypeError(
                f"parameters must be a dict of numbers or priors by name; got {given!r}"
            )
        taken = {*_RESERVED.split(), *inspect.signature(owner).parameters, *dir(owner)} - _YIELDING
        for key in given or {}:
            if not (isinstance(key, str) and key.isidentifier()) or key in taken:
                raise ValueError(
                    "parameters needs names that are valid Python identifiers and that "
                    f"{owner.__name__} does not use itself; got {key!r}"
                )
        return cls(**given or {})

    @cached_property
    def _shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: shape_of(value) for name, value in self.parameters.items()}

    def _slots(self) -> dict[str, Slot]:
        return {
            name: Slot(shape, tuple(f"{name}_dim_{axis}" for axis in range(len(shape))))
            for name, shape in self._shapes.items()
        }

    def _taken_by(self, function: Callable[..., object], name: str, skip: int = 0) -> list[str]:
        """The unknowns that the argument `name`, a function, takes after its first `skip`."""
        arguments = list(inspect.signature(function).parameters.values())
        if len(arguments) < skip:
            raise TypeError(f"{name} must take at least {skip} arguments; got {len(arguments)}")
        wanted = []
        for argument in arguments[skip:]:
            if argument.kind is argument.VAR_KEYWORD:
                return list(self.parameters)
            if argument.name in self.parameters:
                wanted.append(argument.name)
            elif argument.default is argument.empty:
                raise ValueError(
                    f"{name} takes {argument.name!r}, which must then be in parameters; parameters "
                    f"has only {list(self.parameters)}"
                )
        return wanted

    def _require_used(self, used: set[str]) -> None:
        if idle := [name for name in self.parameters if name not in used]:
            raise ValueError(
                f"parameters has {idle[0]!r}, which no function takes as an argument; "
                "check its spelling, or remove it"
            )

    def __repr__(self) -> str:
        return describe(dict(self.parameters) or None)


class WithUnknowns(Description):
    """A spec whose argument `parameters` is an `Unknowns`."""

    @property
    def _own(self) -> Unknowns:
        return self._arguments["parameters"]

    def __getattribute__(self, name: str) -> Any:
        if name in _YIELDING and name in self._own.parameters:
            return self._own.parameters[name]
        return super().__getattribute__(name)

    def __setstate__(self, state: bytes | dict[str, object]) -> None:
        super().__setstate__(state)
        if not isinstance(given := self._arguments["parameters"], Unknowns):  # as in format 1
            self._arguments["parameters"] = Unknowns()._with(given or {})
