"""Making `help` show each model's own data on the verbs that all models share."""

import inspect
import re
from functools import update_wrapper
from types import FunctionType

_ENTRY_FOR_Y = re.compile(r"^y : .*(\n    .*)*", re.MULTILINE)
_TAKE_DATA = ("data", "options")  # what such verbs call their further keywords


def show_data_arguments(cls: type) -> None:
    """Give `cls` a copy of each verb that takes data, with the arguments and text of its `_read`.

    The docstring of `_read` lists the data in NumPy's style, and replaces the verb's entry for `y`.
    """
    read = inspect.getattr_static(cls, "_read")
    if getattr(read, "__isabstractmethod__", False):
        return
    data = list(inspect.signature(read).parameters.values())[2:]
    for name, verb in inspect.getmembers_static(cls, inspect.isfunction):
        verb = inspect.unwrap(verb)
        *named, last = (signature := inspect.signature(verb)).parameters.values()
        if name[0] == "_" or last.kind is not last.VAR_KEYWORD or last.name not in _TAKE_DATA:
            continue
        copy = FunctionType(
            verb.__code__, verb.__globals__, name, verb.__defaults__, verb.__closure__
        )
        update_wrapper(copy, verb)
        copy.__kwdefaults__ = verb.__kwdefaults__
        keywords = [argument.replace(kind=last.KEYWORD_ONLY) for argument in data]
        in_order = sorted([*keywords, *named, last], key=lambda argument: argument.kind)
        vars(copy)["__signature__"] = signature.replace(parameters=in_order)
        if read.__doc__ and (text := inspect.getdoc(verb)):
            copy.__doc__ = _ENTRY_FOR_Y.sub(lambda _: inspect.cleandoc(read.__doc__), text, 1)
        setattr(cls, name, copy)
