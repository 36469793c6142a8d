"""Corrections to what Griffe reads from the source, for the API reference."""

from typing import Any

import griffe


class DistributionSignatures(griffe.Extension):
    """A PyMC distribution takes a name, and then the arguments of its `dist`."""

    def on_class_members(self, *, cls: griffe.Class, **_: Any) -> None:
        if "dist" not in cls.members:
            return
        arguments = list(cls.members["dist"].parameters)[1:]
        named = [p for p in arguments if p.kind is not griffe.ParameterKind.var_keyword]
        parameters = griffe.Parameters(
            griffe.Parameter("self", kind=griffe.ParameterKind.positional_or_keyword),
            griffe.Parameter("name", kind=griffe.ParameterKind.positional_or_keyword),
            *named,
            griffe.Parameter("observed", kind=griffe.ParameterKind.keyword_only, default="None"),
            griffe.Parameter("kwargs", kind=griffe.ParameterKind.var_keyword),
        )
        cls.set_member("__init__", griffe.Function("__init__", parameters=parameters))


class OwnDefaults(griffe.Extension):
    """Where parameters share a line of a docstring, Griffe gives them all the first's default.

    If the line names no type, they get the first's type too.
    """

    def on_object(self, *, obj: griffe.Object, **_: Any) -> None:
        if not (obj.docstring and isinstance(obj, griffe.Class | griffe.Function)):
            return
        for section in obj.docstring.parsed:
            if section.kind is griffe.DocstringSectionKind.parameters:
                for described in section.value:
                    if described.name in obj.parameters:
                        own = obj.parameters[described.name]
                        described.default = own.default
                        if any(described.annotation is x.annotation for x in obj.parameters):
                            described.annotation = own.annotation
