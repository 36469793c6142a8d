"""A PyTensor graph as machine code, with the guarantees that `exact.cache` gives a kernel."""

import pickle
import pickletools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from numba import types
from pymc.pytensorf import compile as compile_graph
from pytensor.link.numba.cache import NUMBA_CACHE_PATH

from bayesmodels.exact.addresses import address, array_type
from bayesmodels.exact.cache import SelfContained
from bayesmodels.exact.interrupts import interruptible_compilation


class MachineCode(NamedTuple):
    function: Any  # PyTensor's, which keeps the code alive
    address: int
    result_type: Any
    argument_types: tuple[Any, ...]


def machine_code(inputs: Sequence[Any], outputs: Sequence[Any]) -> MachineCode:
    """Compile a function of C-ordered arrays now, or load it from PyTensor's cache."""
    function = compile_graph(list(inputs), list(outputs), mode="NUMBA", on_unused_input="ignore")
    dispatcher = function.vm.jit_fn
    dispatcher._compiler.pipeline_class = SelfContained
    argument_types = tuple(array_type(x.dtype, x.ndim) for x in inputs)
    packed = types.Tuple(argument_types)  # the function takes *args
    with interruptible_compilation():
        found = despite_damaged_cache(lambda: address(dispatcher, [packed]))
    return MachineCode(function, *found, argument_types)


def despite_damaged_cache[T](compile_and_run: Callable[[], T]) -> T:
    """If this meets a cut-off file in PyTensor's cache, remove all such files and call it again."""
    try:
        return compile_and_run()
    except (pickle.UnpicklingError, EOFError):
        if not (damaged := [path for path in NUMBA_CACHE_PATH.glob("*.nb[ci]") if _cut_off(path)]):
            raise
    for path in damaged:
        path.unlink(missing_ok=True)
    return compile_and_run()


def _cut_off(path: Path) -> bool:
    """An index is two pickles, and a data file is one."""
    try:
        with path.open("rb") as file:
            for _ in range(2 if path.suffix == ".nbi" else 1):
                list(pickletools.genops(file))
    except (ValueError, FileNotFoundError):
        return True
    return False
