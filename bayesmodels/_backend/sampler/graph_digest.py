"""A digest of a PyTensor graph that is the same in every process, to file its machine code under.

It covers each operation, constant and type. A graph with anything whose meaning that would not
pin down, such as an Op of the user's own, has none.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.ops import ViewOp
from pytensor.graph import Constant, Op, Type, Variable
from pytensor.graph.op import HasInnerGraph
from pytensor.graph.traversal import toposort
from pytensor.scalar.basic import ScalarOp
from pytensor.scan.op import Scan

from bayesmodels.exact.cache import digest

_VERSIONED = {"builtins", "bayesmodels", "pymc", "pytensor"}


class _Opaque(Exception):
    pass


def graph_digest(inputs: Sequence[Variable], outputs: Sequence[Variable]) -> str | None:
    try:
        return _graph(inputs, outputs)
    except _Opaque:
        return None


def _graph(inputs: Sequence[Variable], outputs: Sequence[Variable]) -> str:
    numbers = {variable: i for i, variable in enumerate(inputs)}
    lines = [_text(variable.type) for variable in inputs]

    def name(variable: Variable) -> int | str:
        if variable in numbers:
            return numbers[variable]
        if isinstance(variable, Constant):
            return _text((variable.type, variable.data))
        raise _Opaque

    for node in toposort(outputs, blockers=inputs):
        kinds = [output.type for output in node.outputs]
        lines.append(f"{_text(node.op)} {list(map(name, node.inputs))} {_text(kinds)}")
        numbers.update({output: len(numbers) + i for i, output in enumerate(node.outputs)})
    return digest(str([*lines, list(map(name, outputs))]))


def _text(value: object) -> str:
    if value is None or isinstance(value, str | int | float | np.generic | np.dtype):
        return repr(value)
    if isinstance(value, np.ndarray) and value.dtype.kind in "biufc":
        return f"{value.dtype}{value.shape}{digest(value.tobytes())}"
    if isinstance(value, tuple | list):
        return f"({' '.join(map(_text, value))})"
    if isinstance(value, slice):
        return f"slice{_text((value.start, value.stop, value.step))}"
    if isinstance(value, Mapping):
        return _text(sorted(value.items()))
    if isinstance(value, type) and value.__module__.partition(".")[0] in _VERSIONED:
        return f"{value.__module__}.{value.__qualname__}"
    if isinstance(value, Op | Type):
        return _text((type(value), _properties(value)))
    raise _Opaque


def _properties(value: Op | Type) -> list[object]:
    """All that tells it from others of its class, as PyTensor's own test of equality has it."""
    names = [name for name in getattr(value, "__props__", ()) if name != "fgraph"]
    found = [getattr(value, name) for name in names]
    if isinstance(value, Scan):
        found += [repr(value.info), value.truncate_gradient]
    elif isinstance(value, OpFromGraph):
        found += [value.is_inline, value.pullback_overrides]
    elif isinstance(value, ViewOp):  # some hold a factor for the gradient, which equality ignores
        found.append(vars(value))
    elif isinstance(value, ScalarOp):
        found.append(getattr(value, "is_while", None))
    elif isinstance(value, HasInnerGraph) or (not hasattr(value, "__props__") and vars(value)):
        raise _Opaque
    if isinstance(value, HasInnerGraph):
        found.append(_graph(value.inner_inputs, value.inner_outputs))
    return found
