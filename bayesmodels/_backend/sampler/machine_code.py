"""PyTensor graphs as machine code, kept on disk. This uses undocumented parts of PyTensor.

PyTensor's own cache is reached only after a graph has been differentiated and rewritten, which
takes seconds in every process. This one is looked up before, and can be shipped in a wheel.
"""

import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import cloudpickle
import pymc as pm
import pytensor
import scipy
from numba import types
from pytensor.compile import get_mode
from pytensor.graph import Apply, Op, Type
from pytensor.link.numba.dispatch import basic
from pytensor.tensor import TensorType

from bayesmodels._backend import native
from bayesmodels._backend.sampler import rewrites
from bayesmodels._backend.sampler.graph_digest import graph_digest
from bayesmodels._backend.sampler.pytensor_cache import despite_damaged_cache
from bayesmodels._backend.sampler.types import MachineCode
from bayesmodels._backend.types import Tensor
from bayesmodels.exact import numba_internals, precompiled
from bayesmodels.exact.addresses import array_type
from bayesmodels.exact.cache import package_digest
from bayesmodels.exact.numba_internals import CompileResult, changes, disk

type Graph = tuple[Sequence[Tensor], Sequence[Tensor]]
"""Inputs and outputs."""

_BEFORE_FUSION = 48  # a place in the order of PyTensor's rewrites
_SETTINGS = ("floatX", "numba__fastmath", "optimizer_including", "optimizer_excluding")
_OPERATIONS: dict[tuple[object, ...], object] = {}


def machine_code(inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> MachineCode:
    """Compile a function of C-ordered arrays now, or load it."""
    return derived_code((inputs, outputs), "as it is", lambda: (inputs, outputs))


def derived_code(origin: Graph, how: str, derive: Callable[[], Graph]) -> MachineCode:
    """The code of `derive()`, a graph that `origin` and the description `how` determine."""
    entry = None
    if not changes.seen and (key := graph_digest(*origin)):
        settings = [getattr(pytensor.config, name) for name in _SETTINGS]
        versions = [library.__version__ for library in (pm, pytensor, scipy)]
        entry = disk.Entry("graph", f"{key} {how} {settings}", f"{versions} {package_digest()}")
    with numba_internals.locked():
        compiled = _load(entry) if entry else None
        if compiled is None:
            with numba_internals.compiling(), native.recording() as kernels:
                graph = derive()
                compiled = despite_damaged_cache(lambda: _compile(*graph))
            if entry:
                _save(entry, compiled, kernels)
    (packed,) = compiled.signature.args
    address, result_type = numba_internals.address_of(compiled)
    return MachineCode(lambda *x: compiled.entry_point(x), address, result_type, tuple(packed))


def _compile(inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> CompileResult:
    mode = get_mode("NUMBA").register((rewrites.QUICKER, _BEFORE_FUSION))
    # An enclosing model may have turned the checks of bounds off.
    with pm.Model(model=None), _sharing_operations():
        function = pm.compile(list(inputs), list(outputs), mode=mode, on_unused_input="ignore")
    inner = basic.numba_njit(function.vm.jit_fn.py_func)

    def graph(*arrays: object) -> object:
        return inner(*arrays)

    packed = types.Tuple([array_type(x.dtype, x.ndim) for x in inputs])
    return numba_internals.self_contained(graph, [packed])


@contextmanager
def _sharing_operations() -> Iterator[None]:
    """Compile each distinct operation once in this process, and none of them by itself.

    PyTensor would make machine code of each, for its cache, and that is most of its time.
    """

    def shared(op: Op, node: Apply | None = None, **options: object) -> tuple[object, str | None]:
        function, key = basic.numba_funcify_and_cache_key(op, node=node, **options)
        if node is None or key is None:
            return function, None
        # As in PyTensor's cache, a key identifies the code only together with the types.
        kinds = [_kind(x.type) for x in (*node.inputs, *node.outputs)]
        whole = key, tuple(kinds), pytensor.config.numba__fastmath
        return _OPERATIONS.setdefault(whole, function), key

    usual, basic.numba_funcify_ensure_cache = basic.numba_funcify_ensure_cache, shared
    try:
        yield
    finally:
        basic.numba_funcify_ensure_cache = usual


def _kind(kind: Type) -> object:
    return (kind.dtype, kind.ndim) if isinstance(kind, TensorType) else kind


def _load(entry: disk.Entry) -> CompileResult | None:
    content = None if precompiled.is_large() else entry.read_precompiled()
    if not (content := content or entry.read(disk.folder_for(_load))):
        return None
    kernels, code = pickle.loads(content)
    if any(native.linked(op.kernel(), kinds)[1] != version for op, kinds, version in kernels):
        return None  # it would call a kernel that is not there
    return disk.from_bytes(code)


def _save(entry: disk.Entry, compiled: CompileResult, kernels: native.Calls) -> None:
    try:
        code = disk.to_bytes(compiled)
    except Exception as error:
        return changes.note(error)
    if code:
        entry.write(disk.folder_for(_load), cloudpickle.dumps((kernels, code)))
