"""The forward algorithm as PyTensor Ops, and a chain's draws as a random variable."""

from typing import Any

import numba
import numpy as np
from pymc.distributions.distribution import _support_point
from pymc.logprob.abstract import _logprob
from pytensor import tensor as pt
from pytensor.gradient import grad_not_implemented
from pytensor.link.numba.dispatch.basic import numba_njit
from pytensor.link.numba.dispatch.random import numba_core_rv_funcify

from bayesmodels._backend.density_op import DensityOp
from bayesmodels._backend.native import linked
from bayesmodels._backend.series_rv import SeriesRV, is_one_column
from bayesmodels.exact.addresses import array_type
from bayesmodels.exact.hmm import density, simulation


class Forward(DensityOp):
    """log p(y) of (table, transition, initial, order, bounds). `sizes` is (states,)."""

    float_ndims = (2, 3, 1)
    integer_ndims = (1, 1)

    def kernel(self) -> Any:
        return density.table_density(*self.sizes)


class FusedForward(DensityOp):
    """`Forward` with a built-in emission's (y, a, b) for the table. `sizes` is (family, states)."""

    float_ndims = (2, 2, 2, 3, 1)
    integer_ndims = (1, 1)

    def __init__(self, sizes: tuple[int | None, ...] = (), wanted: int | None = None) -> None:
        super().__init__(sizes, 0b11110 if wanted is None else wanted)

    def kernel(self) -> Any:
        return density.family_density(*self.sizes)

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        why = "give HiddenMarkov a PyMC distribution as its emission to differentiate in y"
        others = super().pullback(inputs, outputs, cotangents)[1 - len(inputs) :]
        return [grad_not_implemented(self, 0, inputs[0], why), *others]


class EmittedRV(SeriesRV):
    """Draws given (like, a, b, transition, initial, order, bounds)."""

    __props__ = (*SeriesRV.__props__, "family", "independent")
    name = "hidden_markov"

    def __init__(self, *, family: int, independent: bool, **options: Any) -> None:
        self.family, self.independent = family, independent
        title = "Mixture" if independent else "HiddenMarkov"
        self._print_name = (title, f"\\operatorname{{{title}}}")
        super().__init__(**options)

    def draw_one(self, rng: np.random.Generator, like: np.ndarray, *parameters: Any) -> np.ndarray:
        return simulation.replicate(self.family, len(like), *parameters, rng)


def emitted(
    family: int, independent: bool, like: Any, *parameters: Any, size: Any = None, rng: Any = None
) -> Any:
    """A series from a built-in emission, with the arguments of `density.family_density`."""
    y = "(t)" if like.ndim == 1 else "(t,n)"
    signature = f"{y},(k,p),(k,q),(s,k,k),(i),(o),(g)->{y}"
    op = EmittedRV(family=family, independent=independent, signature=signature)
    rng = pt.random.shared_rng(seed=None) if rng is None else rng
    return op(like, *parameters, size=size, rng=rng, return_next_rng=True)[1]


@_logprob.register(EmittedRV)
def _emitted_density(
    op: EmittedRV, values: Any, rng: Any, size: Any, *inputs: Any, **_: Any
) -> Any:
    (value,), (like, *parameters) = values, inputs
    if op.ndim_supp == 1 and not is_one_column(value, like):
        value = value[..., None]
    states = density.unrolled(parameters[2].type.shape[-1])
    forward = FusedForward((op.family, density.INDEPENDENT if op.independent else states))
    if value.ndim == parameters[0].ndim == 2:
        return forward(value, *parameters)[0]
    core = "(t,n),(k,p),(k,q),(s,k,k),(i),(o),(g)->()"
    return pt.vectorize(lambda *inputs: forward(*inputs)[0], signature=core)(value, *parameters)


@_support_point.register(EmittedRV)
def _emitted_point(op: EmittedRV, rv: Any, *inputs: Any) -> Any:
    return pt.zeros_like(rv)


@numba_core_rv_funcify.register(EmittedRV)
def _compile_draw(op: EmittedRV, node: Any) -> tuple[Any, int]:
    arrays = [array_type(*x) for x in FusedForward().layout[1:]]
    kinds = (numba.int64, numba.int64, *arrays, numba.typeof(np.random.default_rng(0)))
    call, version = linked(simulation.replicate, kinds)
    family, packed = op.family, np.ascontiguousarray

    @numba_njit
    def draw(
        rng: Any, like: Any, a: Any, b: Any, A: Any, start: Any, order: Any, bounds: Any
    ) -> Any:
        floats = packed(a), packed(b), packed(A), packed(start)
        y = call((np.int64(family), len(like), *floats, packed(order), packed(bounds), rng))
        return y.reshape(like.shape)

    return draw, version
