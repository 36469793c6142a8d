"""Making `help` show each model's own data on the verbs that all models share."""

import inspect
import re
from types import FunctionType

_ENTRY_FOR_Y = re.compile(r"^y : .*(\n    .*)*", re.MULTILINE)
_TAKE_DATA = ("data", "options")  # what such verbs call their further keywords


def show_data_arguments(cls: type) -> None:
    """Give `cls` a copy of each verb that takes data, with the arguments and text of its `_read`.

    The docstring of `_read` lists the data in NumPy's style, and replaces the verb's entry for `y`.
    """
    if (read := vars(cls).get("_read")) is None:
        return
    data = list(inspect.signature(read).parameters.values())[2:]
    for name, found in inspect.getmembers_static(cls, inspect.isfunction):
        # A method of a user's own subclass is theirs, and stays as they wrote it.
        if name[0] == "_" or not found.__globals__.get("__name__", "").startswith("bayesmodels."):
            continue
        verb = getattr(found, "original", found)
        *named, last = (signature := inspect.signature(verb)).parameters.values()
        if last.kind is not last.VAR_KEYWORD or last.name not in _TAKE_DATA:
            continue
        copy = FunctionType(
            verb.__code__, verb.__globals__, name, verb.__defaults__, verb.__closure__
        )
        copy.__kwdefaults__, copy.__annotations__ = verb.__kwdefaults__, verb.__annotations__
        copy.__module__, copy.__qualname__ = cls.__module__, f"{cls.__qualname__}.{name}"
        more = [x.replace(kind=x.KEYWORD_ONLY) for x in data if x.name not in signature.parameters]
        in_order = sorted([*more, *named, last], key=lambda argument: argument.kind)
        vars(copy).update(original=verb, __signature__=signature.replace(parameters=in_order))
        if read.__doc__ and (text := inspect.getdoc(verb)):
            copy.__doc__ = _ENTRY_FOR_Y.sub(lambda _: inspect.cleandoc(read.__doc__), text, 1)
        setattr(cls, name, copy)
