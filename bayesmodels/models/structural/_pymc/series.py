"""A model of blocks as the observed variable of a PyMC model."""

from collections.abc import Callable

import numba
import numpy as np
import pytensor.tensor as pt
from numba.core.dispatcher import Dispatcher
from pytensor.graph import Apply

from bayesmodels._backend.density_op import DensityOp
from bayesmodels._backend.extension_points import numba_njit, register_numba_draw
from bayesmodels._backend.native import linked
from bayesmodels._backend.random_variables import print_name
from bayesmodels._backend.scope import Scope
from bayesmodels._backend.series_rv import ONE_SEQUENCE, SeriesDistribution, SeriesRV
from bayesmodels._backend.types import Operand, Tensor
from bayesmodels._core.series.covariates import CovariateData
from bayesmodels.exact.addresses import array_type
from bayesmodels.exact.kalman.augmented import simulation
from bayesmodels.exact.kalman.augmented.likelihood import density
from bayesmodels.exact.kalman.augmented.system import Layout
from bayesmodels.models.structural.blocks import Blocks

_AXES = "(t),(v),(),(c),(z,m),(m),(e),(e,f),(l),(o),(g)"


class Augmented(DensityOp):
    """log p(y) of (y, coefficients, *layout)."""

    float_ndims = (1, 1)
    fixed_ndims = (2, 1, 1)
    integer_ndims = (2, 1, 1, 1)

    def kernel(self) -> Dispatcher:
        return density


class BlockSeriesRV(SeriesRV):
    """Draws given (like, offset, constant, coefficients, *layout)."""

    name = "block_series"
    signature = f"{_AXES}->(t)"
    _print_name = print_name("BlockSeries")

    def draw_one(
        self, rng: np.random.Generator, like: np.ndarray, *parameters: np.ndarray
    ) -> np.ndarray:
        offset, _, *model = parameters
        return offset + simulation.draw(like - offset, *model, simulation.REPLICATE, rng)[1]


@register_numba_draw(BlockSeriesRV)
def _compile_draw(op: BlockSeriesRV, node: Apply) -> tuple[Dispatcher, int]:
    kinds = [array_type(*x) for x in Augmented().layout]
    generator = numba.typeof(np.random.default_rng(0))
    call, version = linked(simulation.draw, (*kinds, numba.int64, generator))
    packed, what = np.ascontiguousarray, simulation.REPLICATE

    @numba_njit
    def draw(rng: np.random.Generator, like: np.ndarray, *parameters: np.ndarray) -> np.ndarray:
        offset, _, own, loadings, units, weights, entries, lags, order, bounds = parameters
        floats = like - offset, packed(own), packed(loadings), packed(units), packed(weights)
        integers = packed(entries), packed(lags), packed(order), packed(bounds)
        return offset + call((*floats, *integers, np.int64(what), rng))[1]

    return draw, version


class BlockSeries(SeriesDistribution):
    """What tells PyMC the density of a `BlockSeriesRV`."""

    rv_op = BlockSeriesRV()

    def support_point(rv: Tensor, size: Tensor, *parameters: Tensor) -> Tensor:
        return pt.zeros_like(rv)

    def logp(value: Tensor, like: Tensor, *parameters: Tensor) -> Tensor:
        def one(y: Tensor, offset: Tensor, constant: Tensor, *model: Tensor) -> Tensor:
            return Augmented()(y - offset, *model)[0] + constant

        if value.ndim == like.ndim == 1:
            return one(value, *parameters)
        return pt.vectorize(one, signature=f"{_AXES}->()")(value, *parameters)


def add_series(
    scope: Scope,
    data: CovariateData,
    blocks: Blocks,
    coefficients: Operand,
    offset: Callable[[Tensor], Operand],
    constant: float,
) -> Tensor:
    """Add `y`. `offset` gives what is added to it, from the covariates."""
    observed, dims = data.add_to(scope)
    x = data.x_in(scope) if data.predictors.names else np.zeros((1, 0))
    layout = blocks.layout
    if data.groups is None:
        layout = layout._replace(order=ONE_SEQUENCE[0], bounds=ONE_SEQUENCE[1])
    inputs = Layout(*(scope.input(array, array.ndim) for array in layout))
    if blocks.of_x.any():
        loadings = scope.input(blocks.loading, 1) + x @ scope.input(blocks.of_x, 2)
        inputs = inputs._replace(loadings=loadings)
    parameters = [scope.input(value) for value in (offset(x), constant, coefficients)]
    rng = pt.random.shared_rng(seed=None)
    y = BlockSeries.rv_op(observed, *parameters, *inputs, rng=rng, return_next_rng=True)[1]
    return scope.variable("y", y, dims, observed=observed)
