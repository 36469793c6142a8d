"""The forward algorithm as PyTensor Ops, and a chain's draws as a random variable."""

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import cast

import numba
import numpy as np
import pytensor.tensor as pt
from numba.extending import overload
from pytensor.gradient import grad_not_implemented
from pytensor.graph import Apply

from bayesmodels._backend.density_op import DensityOp
from bayesmodels._backend.extension_points import (
    numba_njit,
    register_logp,
    register_numba_draw,
    register_support_point,
)
from bayesmodels._backend.graphs import Tensors
from bayesmodels._backend.kernel_op import KernelOp
from bayesmodels._backend.native import linked
from bayesmodels._backend.random_variables import print_name
from bayesmodels._backend.series_rv import SeriesRV, is_one_column
from bayesmodels._backend.types import Operand, Tensor
from bayesmodels.exact.addresses import array_type
from bayesmodels.exact.hmm import density, simulation
from bayesmodels.exact.hmm.emissions import Arrays, Kernels

type Chain = Sequence[Operand]
"""(transition, initial, order, bounds), as the kernels of `exact.hmm.density` take them."""


def specialised(size: int, transition: Tensor, initial: Tensor) -> tuple[int, bool, bool]:
    """A density kernel's (size, varies, may_be_stationary), from what the types say of a chain."""
    varies = size >= 0 and transition.type.shape[-3] != 1
    return size, varies, size != density.INDEPENDENT and not initial.type.shape[-1]


class Forward(DensityOp):
    """log p(y) of (table, transition, initial, order, bounds). `sizes` is `specialised`'s."""

    float_ndims = (2, 3, 1)
    integer_ndims = (1, 1)

    def kernel(self) -> density.Density:
        return density.table_density(*self.sizes)


class LogisticForward(DensityOp):
    """log p(y) of (table, the transitions' weights, initial, x, order, bounds)."""

    float_ndims = (2, 2, 1)
    fixed_ndims = (2,)
    integer_ndims = (1, 1)

    def kernel(self) -> density.Density:
        return density.logistic_density(*self.sizes)


class FusedForward(DensityOp):
    """`Forward` with (y, *parameters) of a compiled emission in place of the table.

    `sizes` is (the name of the emission's module of kernels, its number of parameters), and then
    what `specialised` gives.
    """

    integer_ndims = (1, 1)

    def __init__(self, sizes: tuple[str, int, int, bool, bool], wanted: int | None = None) -> None:
        self.module, self.count = sizes[:2]
        self.float_ndims = (2, *[2] * self.count, 3, 1)  # type: ignore[misc]
        all_but_y = (1 << len(self.float_ndims)) - 2
        super().__init__(sizes, all_but_y if wanted is None else wanted)  # type: ignore[arg-type]

    def kernel(self) -> density.Density:
        return density.emission_density(_kernels(self.module), *self.sizes[1:])

    def pullback(self, inputs: Tensors, outputs: Tensors, cotangents: Tensors) -> list[Tensor]:
        why = "give HiddenMarkov a PyMC distribution as its emission to differentiate in y"
        others = super().pullback(inputs, outputs, cotangents)[1 - len(inputs) :]
        return [grad_not_implemented(self, 0, inputs[0], why), *others]


class Table(KernelOp):
    """The table, (row, state), of the compiled emission in `module`, from (y, *parameters)."""

    __props__ = ("module",)

    def __init__(self, module: str) -> None:
        self.module = module

    def kernel(self) -> density.Density:
        return density.table_by_row(_kernels(self.module))

    def make_node(self, *inputs: Tensor) -> Apply:
        states = inputs[1].type.shape[0]
        return Apply(self, list(inputs), [pt.tensor(dtype="float64", shape=(None, states))])

    def pullback(self, inputs: Tensors, outputs: Tensors, cotangents: Tensors) -> list[Tensor]:
        gradients = TablePullback(self.module)(
            inputs[0], *cotangents, *inputs[1:], return_list=True
        )
        return [grad_not_implemented(self, 0, inputs[0], "it is data"), *gradients]


class TablePullback(KernelOp):
    """The gradients of a `Table`, from (y, weights, *parameters)."""

    __props__ = ("module",)

    def __init__(self, module: str) -> None:
        self.module = module

    def kernel(self) -> density.Density:
        return density.pullback_by_row(_kernels(self.module))

    def make_node(self, *inputs: Tensor) -> Apply:
        return Apply(self, list(inputs), [x.type() for x in inputs[2:]])


def _kernels(module: str) -> Kernels:
    """An Op holds its kernels by name, since it is pickled and is a key in PyTensor's cache."""
    return cast(Kernels, import_module(module))


class EmittedRV(SeriesRV):
    """Draws given (like, *parameters, transition, initial, order, bounds)."""

    __props__ = (*SeriesRV.__props__, "module", "independent")
    name = "hidden_markov"

    def __init__(self, *, module: str, independent: bool, **options: object) -> None:
        self.module, self.independent = module, independent
        self._print_name = print_name("Mixture" if independent else "HiddenMarkov")
        super().__init__(**options)

    def draw_one(
        self, rng: np.random.Generator, like: np.ndarray, *inputs: np.ndarray
    ) -> np.ndarray:
        replicate = simulation.replicate_for(_kernels(self.module))
        return replicate(len(like), *inputs[-4:], rng, *inputs[:-4])


def compiled_series(
    kernels: Kernels,
    like: Tensor,
    parameters: Sequence[Operand],
    chain: Chain,
    independent: bool = False,
    size: int | Sequence[int] | None = None,
    rng: Tensor | None = None,
) -> Tensor:
    """A series from a compiled emission, whose `parameters` are (state, entry)."""
    y = "(t)" if like.ndim == 1 else "(t,n)"
    signature = f"{y},{_signature(len(parameters))}->{y}"
    op = EmittedRV(module=kernels.__name__, independent=independent, signature=signature)
    rng = pt.random.shared_rng(seed=None) if rng is None else rng
    return op(like, *parameters, *chain, size=size, rng=rng, return_next_rng=True)[1]


def _signature(count: int) -> str:
    """The axes of `count` parameters, and of the chain."""
    return "".join(f"(k,p{i})," for i in range(count)) + "(s,k,k),(i),(o),(g)"


@register_logp(EmittedRV)
def _logp(op: EmittedRV, values: Tensors, *arguments: Tensor, **_: object) -> Tensor:
    (value,), (_rng, _size, like, *inputs) = values, arguments
    count = len(inputs) - 4
    if op.ndim_supp == 1 and not is_one_column(value, like):
        value = value[..., None]
    states = density.unrolled(inputs[count].type.shape[-1])
    size = density.INDEPENDENT if op.independent else states
    forward = FusedForward((op.module, count, *specialised(size, *inputs[count : count + 2])))
    if value.ndim == inputs[0].ndim == 2:
        return forward(value, *inputs)[0]
    core = f"(t,n),{_signature(count)}->()"
    return pt.vectorize(lambda *each: forward(*each)[0], signature=core)(value, *inputs)


@register_support_point(EmittedRV)
def _support_point(op: EmittedRV, rv: Tensor, *inputs: Tensor) -> Tensor:
    return pt.zeros_like(rv)


def _contiguous(arrays: Arrays) -> Arrays:
    return tuple(np.ascontiguousarray(x) for x in arrays)


@overload(_contiguous)
def _compile_contiguous(arrays: Arrays) -> Callable[[Arrays], Arrays]:
    """Numba cannot build a tuple in a loop, but it can by recursion on the length."""

    def several(arrays: Arrays) -> Arrays:
        return *_contiguous(arrays[:-1]), np.ascontiguousarray(arrays[-1])

    def one(arrays: Arrays) -> Arrays:
        return (np.ascontiguousarray(arrays[0]),)

    return several if len(arrays) > 1 else one


@register_numba_draw(EmittedRV)
def _compile_draw(op: EmittedRV, node: Apply) -> tuple[Callable[..., np.ndarray], int]:
    count, contiguous = len(op.ndims_params) - 5, np.ascontiguousarray
    chain = [array_type("float64", 3), array_type("float64", 1), *[array_type("int64", 1)] * 2]
    generator, parameter = numba.typeof(np.random.default_rng(0)), array_type("float64", 2)
    kinds = (numba.int64, *chain, generator, *[parameter] * count)
    call, version = linked(simulation.replicate_for(_kernels(op.module)), kinds)

    @numba_njit
    def draw(rng: np.random.Generator, like: np.ndarray, *inputs: np.ndarray) -> np.ndarray:
        A, start, order, bounds = inputs[count:]
        chain = contiguous(A), contiguous(start), contiguous(order), contiguous(bounds)
        y = call((len(like), *chain, rng, *_contiguous(inputs[:count])))
        return y.reshape(like.shape)

    return draw, version
