"""A PyTensor graph of one vector, compiled and run over the rows of an array in one call."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numba.core import types
from pytensor.compile import SharedVariable
from pytensor.graph.traversal import graph_inputs

from bayesmodels._backend.structure import LOCK, remember, structure_of, with_inputs
from bayesmodels._backend.types import Tensor
from bayesmodels._warnings import warn
from bayesmodels.exact.addresses import caller
from bayesmodels.exact.cache import digest
from bayesmodels.exact.interrupts import raise_if_interrupted
from bayesmodels.exact.jit import Kernel, kernel

type _Loop = Callable[[np.ndarray, np.ndarray, np.ndarray, tuple[np.ndarray, ...]], None]
"""Fills `out` from `rows` and the data, from row `place[0]` on, and keeps its place there."""


class RowFunction:
    """From rows (n, inputs) to (n, size), for the model's data as they are now.

    A row at which the graph raises an error gives NaN, which is how samplers take it too.
    """

    error: Exception | None = None  # the last that was raised

    def __init__(self, row: Tensor, outputs: Sequence[Tensor], size: int) -> None:
        result = pt.concatenate([x.astype("float64").ravel() for x in outputs])
        structure, shared = structure_of([row], [result])
        self._size = size
        self._data = tuple(np.array(x.get_value(borrow=True), order="C") for x in shared)
        with LOCK:
            self._loop = remember(("rows", structure), lambda: _compile(row, result, shared))

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        rows, place = np.ascontiguousarray(rows, float), np.zeros(1, np.int64)
        out = np.full((len(rows), self._size), np.nan)
        with LOCK, np.errstate(all="ignore"):
            while place[0] < len(rows):
                try:
                    self._loop(rows, out, place, self._data)
                except Exception as error:
                    raise_if_interrupted(error)
                    self.error, place[0] = error, place[0] + 1
        return out


def _compile(row: Tensor, result: Tensor, shared: Sequence[SharedVariable]) -> _Loop:
    (result,), inputs = with_inputs([result], shared)
    if not any(isinstance(x, SharedVariable) for x in graph_inputs([result])):  # a sparse matrix
        try:
            from bayesmodels._backend.sampler.machine_code import machine_code

            code = machine_code([row, *inputs], [result])
        except (ImportError, AttributeError) as error:
            warn(
                "reference now evaluates the model one point at a time, because a library is not "
                f"what bayesmodels expects ({error}). Upgrade bayesmodels."
            )
        else:
            loop = _compiled_loop(code.result_type, code.argument_types)
            loop.compile(_loop_types(code.argument_types))
            return lambda *arguments: loop(code.address, *arguments)
    function = pm.compile([row, *inputs], result, on_unused_input="ignore")

    def one_by_one(
        rows: np.ndarray, out: np.ndarray, place: np.ndarray, data: tuple[np.ndarray, ...]
    ) -> None:
        while (i := place[0]) < len(rows):
            out[i] = function(rows[i], *data)
            place[0] += 1

    return one_by_one


def _loop_types(argument_types: tuple[types.Array, ...]) -> tuple[types.Type, ...]:
    matrix = types.float64[:, ::1]
    return types.int64, matrix, matrix, types.int64[::1], types.Tuple(argument_types[1:])


@cache
def _compiled_loop(result_type: types.Type, argument_types: tuple[types.Array, ...]) -> Kernel:
    """It calls the model by address, so it serves all models whose data have these types."""
    call = caller(result_type, [types.Tuple(argument_types)])

    def loop(
        address: int, rows: np.ndarray, out: np.ndarray, place: np.ndarray, data: tuple[np.ndarray]
    ) -> None:
        while place[0] < len(rows):
            (result,) = call(address, ((rows[place[0]],) + data,))  # noqa: RUF005 (for Numba)
            for j in range(min(len(result), out.shape[1])):
                out[place[0], j] = result[j]
            place[0] += 1

    return kernel(loop, digest(f"{result_type} {argument_types}"))
