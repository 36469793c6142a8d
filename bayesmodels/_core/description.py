"""An immutable record of checked arguments, which are read as attributes.

An argument may itself be such a record, or a tuple or dict of them. Those are its *parts*, as an
emission is of an HMM. A part's parameters are its owner's too, and a dict puts its key before them.
"""

import html
import inspect
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from types import MappingProxyType
from typing import Any, NamedTuple, Self

import numpy as np

from bayesmodels._backend.types import Parameter
from bayesmodels._core.parameters import Kind, check_parameter, describe, kind_of
from bayesmodels._input.axes import Axes, axes_of
from bayesmodels._stored import Stored

type Check = Callable[..., object]
"""Takes a value and its name, and returns the value in the form to keep."""

FIT_RECORDS = ("convergence", "_assessment", "_effects")
"""What `mle` and `map` say of the values that they found. A copy with other values drops them."""

type Condition = Callable[[Description, str], bool]


class Argument(NamedTuple):
    """One entry of `_ARGUMENTS`. `parameter`, `optional` and `setting` make them."""

    check: Check
    is_parameter: Condition
    settable: bool = False  # whether `given` takes it even while it is no parameter
    recorded: bool | str = False  # whether a fit records it then; text is the name to use


def parameter(
    check: Check = check_parameter, *, when: Condition = lambda *_: True, **limits: object
) -> Argument:
    """An argument that may be known or unknown. `limits` go to `check`."""
    return Argument(partial(check, **limits), when)


def optional(
    check: Check = check_parameter,
    *,
    when: Condition = lambda spec, name: name in spec._learned,
    **limits: object,
) -> Argument:
    """A setting that becomes a parameter if it is given as unknown."""
    return Argument(partial(check, **limits), when, settable=True, recorded=True)


def setting(check: Check, *, recorded: bool | str, **limits: object) -> Argument:
    """An argument that is never learned.

    If the likelihood depends on it, it must be `recorded`, or else be in `Likelihood.record`. The
    verbs can then refuse a fit that was made with another value.
    """
    return Argument(partial(check, **limits), lambda *_: False, recorded=recorded)


def declare(**arguments: Argument) -> Mapping[str, Argument]:
    """A class's `_ARGUMENTS`. Its parameters are drawn in this order."""
    return MappingProxyType(arguments)


class Description(Stored):
    """The arguments of a spec or of a part, each checked as its entry in `_ARGUMENTS` says."""

    _ARGUMENTS: Mapping[str, Argument]
    _arguments: dict[str, Any]
    _learned: list[str]  # the optional arguments that were given as unknown
    _prefix = ""  # as a part, what it puts before the names of its parameters
    _labels: Mapping[str, Axes] = MappingProxyType({})  # of the arguments that were given with some

    def __init__(self, /, **arguments: object) -> None:
        self.__dict__.update(_arguments=arguments, _learned=[])
        self._accept(arguments)

    def _accept(self, values: Mapping[str, object]) -> None:
        """Check and keep `values`, on an object that nobody else has yet."""
        checked = {name: self._ARGUMENTS[name].check(x, name) for name, x in values.items()}
        arrays = {name: x for name, x in values.items() if not isinstance(checked[name], dict)}
        labels = {name: axes for name, x in arrays.items() if (axes := axes_of(x))}
        arguments = {**self._arguments, **checked}
        learned = [
            name
            for name, argument in self._ARGUMENTS.items()
            if argument.settable and kind_of(arguments[name]) is not Kind.KNOWN
        ]
        self.__dict__.update(
            _arguments=arguments, _learned=learned, _labels={**self._labels, **labels}
        )
        self._check_together()
        names_of(self)  # which refuses two parameters of one name

    def _check_together(self) -> None:
        """Refuse arguments that do not fit each other."""

    @property
    def parameters(self) -> Mapping[str, Any]:
        """Each parameter's name, with what it was given: a number, a prior, a variable or None.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> dict(bm.LocalLevel(noise_sd=2).parameters)
        {'level_sd': None, 'noise_sd': 2.0}
        """
        return MappingProxyType(self._parameters)

    @cached_property
    def _parameters(self) -> dict[str, object]:
        found: dict[str, object] = {}
        for name, argument in self._ARGUMENTS.items():
            value = self._arguments[name]
            if parts := parts_in(value):
                more = [(f"{key}{k}", x) for key, part in parts for k, x in part.parameters.items()]
            else:
                more = [(name, value)] if argument.is_parameter(self, name) else []
            for key, given in more:
                if key in found:
                    raise ValueError(
                        f"{name} has a parameter {key!r}, but the model already has a parameter of "
                        "that name"
                    )
                found[key] = given
        return found

    def given(self, **values: Parameter) -> Self:
        """The same spec with these parameters known, or given other priors.

        Parameters
        ----------
        **values : number, array, prior, variable or None
            By the names in `parameters`.

        Returns
        -------
        spec
            A new one; this one does not change.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> bm.LocalLevel().given(noise_sd=2)
        LocalLevel(noise_sd=2)
        """
        settable = [name for name, argument in self._ARGUMENTS.items() if argument.settable]
        names = list(dict.fromkeys([*self.parameters, *settable]))
        if strangers := [name for name in values if name not in names]:
            raise TypeError(f"given takes the parameters {names}; got {strangers[0]!r}")
        own, parts = self._shared_out(values, lambda part, theirs: part.given(**theirs))
        spec = self._copy({**own, **parts}, values)
        spec._accept(own)
        return spec

    def _with(self, values: Mapping[str, object], **extras: object) -> Self:
        """A copy with other values, unchecked, and with `extras` as further attributes."""
        own, parts = self._shared_out(values, lambda part, theirs: part._with(theirs))
        spec = self._copy({**own, **parts}, values)
        spec.__dict__.update(extras)
        return spec

    def _shared_out(
        self,
        values: Mapping[str, object],
        change: Callable[["Description", dict[str, Any]], "Description"],
    ) -> tuple[dict[str, object], dict[str, object]]:
        """The values that are not a part's, and the arguments whose parts have taken theirs."""
        own = dict(values)

        def taking(prefix: str, part: Description) -> Description:
            theirs = {k: own.pop(prefix + k) for k in part.parameters if prefix + k in own}
            return change(part, theirs) if theirs else part

        arguments = {name: values.get(name, x) for name, x in self._arguments.items()}
        return own, {name: _map_parts(taking, x) for name, x in arguments.items() if parts_in(x)}

    def _copy(self, arguments: Mapping[str, object], replaced: Mapping[str, object]) -> Self:
        spec = object.__new__(type(self))
        spec.__dict__.update(
            self.__getstate__(),
            _arguments={**self._arguments, **arguments},
            _labels={name: axes for name, axes in self._labels.items() if name not in replaced},
        )
        for name in FIT_RECORDS:
            spec.__dict__.pop(name, None)
        return spec

    def __getstate__(self) -> dict[str, object]:
        """The arguments and what a fit has added, without anything that was only cached."""
        return {
            name: value
            for name, value in self.__dict__.items()
            if not isinstance(getattr(type(self), name, None), cached_property)
        }

    def _all_labels(self) -> dict[str, Axes]:
        """The labels of its arguments, and of those of its parts."""
        return dict(self._labels) | {
            key + name: axes
            for value in self._arguments.values()
            for key, part in parts_in(value)
            for name, axes in part._all_labels().items()
        }

    def __getattr__(self, name: str) -> Any:
        if isinstance(found := getattr(type(self), name, None), property):
            return found.__get__(self)  # it has raised an AttributeError, which says why
        if not name.startswith("_") and "_arguments" in self.__dict__:
            if name in self._arguments:
                return self._arguments[name]
            if name in self.parameters:
                return self.parameters[name]
            if name in (effects := self.__dict__.get("_effects", ())):
                return effects[name].copy()
        raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *self._arguments, *self.parameters})

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(
            f"a spec does not change; use given({name}=...) to get a copy with the new value"
        )

    def __delattr__(self, name: str) -> None:
        raise AttributeError("a spec does not change, so its attributes cannot be deleted")

    def __repr__(self) -> str:
        """The class with the arguments that differ from their defaults."""
        listed = [
            f"{name}={text}"
            for name, declared in inspect.signature(type(self)).parameters.items()
            if name in self._arguments
            and (text := describe(self._arguments[name])) != describe(declared.default)
        ]
        return f"{type(self).__name__}({', '.join(listed)})"

    def _repr_html_(self) -> str:
        rows = "".join(
            f"<tr><th>{html.escape(name)}</th><td>{kind_of(value).value}</td>"
            f"<td><code>{'' if value is None else html.escape(describe(value))}</code></td></tr>"
            for name, value in self.parameters.items()
        )
        return f"<p><code>{html.escape(repr(self))}</code></p><table>{rows}</table>"


def _map_parts(
    change: Callable[[str, Description], object], value: object, key: str = ""
) -> object:
    """An argument with each part changed. `change` also gets the prefix of its parameters."""
    if isinstance(value, Description):
        return change(key + value._prefix, value)
    if isinstance(value, dict):
        return {name: _map_parts(change, x, f"{key}{name}_") for name, x in value.items()}
    return tuple(_map_parts(change, x, key) for x in value) if type(value) is tuple else value


def parts_in(value: object) -> list[tuple[str, Description]]:
    """The parts in an argument, each with the prefix of its parameters."""
    found: list[tuple[str, Description]] = []
    _map_parts(lambda prefix, part: found.append((prefix, part)), value)
    return found


def names_of(spec: Description, *kinds: Kind) -> list[str]:
    """The parameters that were given in one of these ways."""
    return [name for name, value in spec.parameters.items() if kind_of(value) in kinds]


def unknown_names(spec: Description) -> list[str]:
    return names_of(spec, Kind.DEFAULT, Kind.PRIOR, Kind.BORROWED)


def known_values(spec: Description) -> dict[str, np.ndarray]:
    return {name: np.asarray(spec.parameters[name]) for name in names_of(spec, Kind.KNOWN)}


def require_own(spec: Description, verb: str) -> None:
    """Refuse a parameter that belongs to an enclosing PyMC model."""
    if borrowed := names_of(spec, Kind.BORROWED):
        raise ValueError(
            f"{verb} cannot use {borrowed[0]}, a variable of an enclosing model. Call model() "
            "inside that model and sample it with pm.sample, or give an unnamed prior (.dist)"
        )


def require_unknowns(spec: Description, verb: str) -> None:
    require_own(spec, verb)
    if not unknown_names(spec):
        raise ValueError(
            f"{verb} needs an unknown parameter; all of {list(spec.parameters)} are known"
        )


def require_known(spec: Description, verb: str) -> dict[str, np.ndarray]:
    """The parameters' values, if every one has one."""
    if unknown := unknown_names(spec):
        raise ValueError(
            f"{verb} needs every parameter known; got no value for {', '.join(unknown)}. "
            "Use given(), mle() or map() first"
        )
    return known_values(spec)
