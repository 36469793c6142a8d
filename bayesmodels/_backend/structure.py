"""Filing compiled functions under the structure of their graphs, with shared values as inputs."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from typing import cast

import pytensor.tensor as pt
from pytensor.compile import SharedVariable
from pytensor.graph import Constant, Variable, clone_replace
from pytensor.graph.traversal import graph_inputs, toposort

from bayesmodels._backend.types import Tensor

LOCK = threading.RLock()  # PyTensor's functions are not re-entrant
_KEPT_MODELS = 64
_KNOWN: OrderedDict[Hashable, object] = OrderedDict()


def remember[T](key: Hashable, make: Callable[[], T]) -> T:
    """What `make` returns, or returned for this key before. Hold `LOCK` to call it."""
    if key not in _KNOWN:
        _KNOWN[key] = make()
        if len(_KNOWN) > 2 * _KEPT_MODELS:
            _KNOWN.popitem(last=False)
    _KNOWN.move_to_end(key)
    return cast(T, _KNOWN[key])


def structure_of(*roles: Sequence[Tensor]) -> tuple[Hashable, list[SharedVariable]]:
    """Everything that some graphs depend on but their shared values; and those variables."""
    numbers: dict[Variable, int] = {}
    steps: list[Hashable] = []
    shared = []

    def number(variable: Variable) -> int:
        if variable not in numbers:
            numbers[variable] = len(numbers)
            if isinstance(variable, pt.TensorConstant):
                steps.append((variable.type, variable.data.tobytes()))
            elif isinstance(variable, Constant):
                steps.append(variable.signature())
            else:
                steps.append(variable.type)
            if _is_shared_array(variable):
                shared.append(variable)
                steps.append("shared")
        return numbers[variable]

    for node in toposort([variable for role in roles for variable in role]):
        steps.append((node.op, tuple(map(number, node.inputs))))
        numbers.update({output: len(numbers) + i for i, output in enumerate(node.outputs)})
    outputs = tuple(tuple(map(number, role)) for role in roles)
    return (tuple(steps), outputs), shared


def with_inputs(
    outputs: Sequence[Tensor], shared: Sequence[SharedVariable]
) -> tuple[list[Tensor], list[Tensor]]:
    """`outputs` with a new input in place of each shared variable; and those inputs."""
    inputs = [variable.type() for variable in shared]
    by_storage = dict(zip(map(_storage_id, shared), inputs, strict=True))
    found = filter(_is_shared_array, graph_inputs(outputs))
    swaps = {variable: by_storage[_storage_id(variable)] for variable in found}
    return list(clone_replace(list(outputs), swaps)), inputs


def _is_shared_array(variable: Variable) -> bool:
    return isinstance(variable, SharedVariable) and isinstance(variable.type, pt.TensorType)


def _storage_id(variable: SharedVariable) -> int:
    """The same for a shared variable and for the clones that PyMC makes of it."""
    return id(variable.container)
