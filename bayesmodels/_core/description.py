"""An immutable record of constructor arguments, which are read as attributes."""

import html
import inspect
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, ClassVar, Self

import numpy as np

from bayesmodels._core.parameters import Kind, describe, kind_of
from bayesmodels._input.axes import Axes, axes_of
from bayesmodels._stored import Stored


class Description(Stored):
    """The arguments of a spec, checked once. Some of them are its parameters."""

    _PARAMETERS: ClassVar[tuple[str, ...]] = ()
    _OPTIONAL: ClassVar[tuple[str, ...]] = ()  # settings that become parameters when unknown
    _arguments: dict[str, Any]
    _learned: list[str]
    _labels: Mapping[str, Axes] = MappingProxyType({})  # of the arguments that were given with some

    def __init__(self, **arguments: Any) -> None:
        checked = {name: self._check(name, value) for name, value in arguments.items()}
        self.__dict__.update(_arguments=checked, _labels=_labels_of(arguments))
        self._finish()

    def _finish(self) -> None:
        self.__dict__["_learned"] = [
            name for name in self._OPTIONAL if kind_of(self._arguments[name]) is not Kind.KNOWN
        ]
        self._check_together()

    def _check(self, name: str, value: Any) -> Any:
        """One argument, in the form to keep."""
        raise NotImplementedError

    def _check_together(self) -> None:
        """Refuse arguments that do not fit each other."""

    @property
    def parameters(self) -> Mapping[str, Any]:
        """Each parameter's name, with what it was given: a number, a prior, a variable or None."""
        return MappingProxyType(
            {name: self._arguments[name] for name in (*self._PARAMETERS, *self._learned)}
        )

    def given(self, **values: Any) -> Self:
        """The same spec with these parameters known, or given other priors."""
        if strangers := [
            name for name in values if name not in (*self.parameters, *self._OPTIONAL)
        ]:
            raise TypeError(
                f"given takes the parameters {list(self.parameters)}; got {strangers[0]!r}"
            )
        return self._given(values)

    def _given(self, values: Mapping[str, Any]) -> Self:
        spec = self._with({name: self._check(name, value) for name, value in values.items()})
        spec.__dict__["_labels"] = {**spec._labels, **_labels_of(values)}
        spec._finish()
        return spec

    def _with(self, values: Mapping[str, Any], **extras: Any) -> Self:
        """A copy with other values, unchecked, and with `extras` as further attributes."""
        spec = object.__new__(type(self))
        spec.__dict__.update(self.__dict__)
        spec.__dict__.pop("convergence", None)
        spec.__dict__.update(extras, _arguments={**self._arguments, **values})
        spec.__dict__["_labels"] = {k: x for k, x in self._labels.items() if k not in values}
        return spec

    def _all_labels(self) -> dict[str, Axes]:
        """The labels of its arguments, and of those of its parts."""
        parts = [value for value in self._arguments.values() if isinstance(value, Description)]
        return {name: axes for each in (self, *parts) for name, axes in each._labels.items()}

    def _names(self, *kinds: Kind) -> list[str]:
        return [name for name, value in self.parameters.items() if kind_of(value) in kinds]

    def _unknown(self) -> list[str]:
        return self._names(Kind.DEFAULT, Kind.PRIOR, Kind.BORROWED)

    def _known(self) -> dict[str, np.ndarray]:
        return {name: np.asarray(self.parameters[name]) for name in self._names(Kind.KNOWN)}

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and "_arguments" in self.__dict__:
            for source in (self._arguments, self.parameters):
                if name in source:
                    return source[name]
        raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *self._arguments, *self.parameters})

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"a spec does not change; use given({name}=...) to get another")

    def __delattr__(self, name: str) -> None:
        raise AttributeError("a spec does not change")

    def _shown(self) -> dict[str, str]:
        """The arguments that differ from their defaults."""
        signature = inspect.signature(type(self)).parameters
        shown = {
            name: describe(self._arguments[name]) for name in signature if name in self._arguments
        }
        return {
            name: text for name, text in shown.items() if text != describe(signature[name].default)
        }

    def __repr__(self) -> str:
        listed = ", ".join(f"{name}={text}" for name, text in self._shown().items())
        return f"{type(self).__name__}({listed})"

    def _repr_html_(self) -> str:
        words = {
            Kind.KNOWN: "known",
            Kind.PRIOR: "prior",
            Kind.BORROWED: "from the enclosing model",
        }
        rows = "".join(
            f"<tr><th>{html.escape(name)}</th><td>{words.get(kind_of(value), 'default prior')}</td>"
            f"<td><code>{'' if value is None else html.escape(describe(value))}</code></td></tr>"
            for name, value in self.parameters.items()
        )
        return f"<p><code>{html.escape(repr(self))}</code></p><table>{rows}</table>"


def _labels_of(arguments: Mapping[str, Any]) -> dict[str, Axes]:
    """The axes of the arguments that have labels. Those in `parameters` count as arguments."""
    flat = {**arguments, **(arguments.get("parameters") or {})}
    flat.pop("parameters", None)
    return {name: axes for name, value in flat.items() if (axes := axes_of(value))}
