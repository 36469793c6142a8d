"""Evaluating small PyTensor graphs with NumPy, which spares the wait for a compiler."""

import threading
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.pytensorf import compile as compile_graph
from pytensor.graph import vectorize_graph
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.op import RandomVariable

from bayesmodels._backend.symbolic import has_tensor, is_symbolic
from bayesmodels._backend.types import Tensor

type Tensors = Sequence[Tensor]
type ArrayFunction = Callable[..., list[np.ndarray]]


def numpy_function(inputs: Tensors, outputs: Tensors, seed: int = 0) -> ArrayFunction:
    """A function from arrays to a list of arrays. A failed parameter check gives −inf."""
    function = compile_graph(
        list(inputs), list(outputs), mode="FAST_COMPILE", on_unused_input="ignore", random_seed=seed
    )
    lock = threading.Lock()  # PyTensor's functions are not re-entrant

    def evaluate(*arrays: ArrayLike) -> list[np.ndarray]:
        with lock, np.errstate(all="ignore"):  # NumPy evaluates both branches of every switch
            return [np.array(result) for result in function(*arrays)]

    return evaluate


def batched_function(
    inputs: Tensors, outputs: Tensors, fixed: Tensors = (), seed: int = 0
) -> ArrayFunction:
    """Like `numpy_function` of (*inputs, *fixed), with one more axis in front of each input.

    An output that depends on no input has no such axis.
    """
    stacks = [pt.tensor(dtype=x.dtype, shape=(None, *x.type.shape)) for x in inputs]
    stacked = vectorize_graph(list(outputs), dict(zip(inputs, stacks, strict=True)))
    return numpy_function([*stacks, *fixed], stacked, seed)


def is_random(variable: Tensor) -> bool:
    """Whether `variable` is the draw of a distribution."""
    op = getattr(variable.owner, "op", None)
    return isinstance(op, RandomVariable | SymbolicRandomVariable) and hasattr(variable, "ndim")


def random_ancestors(outputs: Iterable[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
    """The named and the unnamed random variables that `outputs` depend on, up to named ones."""
    outputs = list(outputs)
    named = [v for v in ancestors(outputs) if is_random(v) and v.name is not None]
    return named, [v for v in ancestors(outputs, named) if is_random(v) and v.name is None]


def as_tensor(value: object) -> Tensor:
    """A float tensor, from nested lists that may mix numbers and tensors."""
    if isinstance(value, list | tuple) and has_tensor(value):
        return pt.stack([as_tensor(entry) for entry in value])
    return pt.as_tensor(value if is_symbolic(value) else np.asarray(value, float)).astype("float64")
