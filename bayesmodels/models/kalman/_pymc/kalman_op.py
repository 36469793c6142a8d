"""The Kalman filter's log-likelihood as a PyTensor Op, and its draws as a random variable."""

import numba
import numpy as np
from numba.core.dispatcher import Dispatcher
from pytensor.graph import Apply

from bayesmodels._backend.density_op import DensityOp
from bayesmodels._backend.extension_points import numba_njit, register_numba_draw
from bayesmodels._backend.native import linked
from bayesmodels._backend.random_variables import print_name
from bayesmodels._backend.series_rv import SeriesRV
from bayesmodels.exact.addresses import array_type
from bayesmodels.exact.kalman import likelihood, simulation
from bayesmodels.exact.kalman.system import NDIMS


class Kalman(DensityOp):
    """log p(y) of (y, *system, order, bounds). `sizes` is (states, series), where known."""

    float_ndims = (2, *NDIMS)
    integer_ndims = (1, 1)

    def kernel(self) -> Dispatcher:
        return likelihood.kernel_for(*self.sizes)


class LinearGaussianRV(SeriesRV):
    """Draws given (like, *system, order, bounds)."""

    name = "linear_gaussian"
    _print_name = print_name("LinearGaussian")

    def draw_one(
        self, rng: np.random.Generator, like: np.ndarray, *parameters: np.ndarray
    ) -> np.ndarray:
        return simulation.replicate(like if like.ndim == 2 else like[:, None], *parameters, rng)


@register_numba_draw(LinearGaussianRV)
def _compile_draw(op: LinearGaussianRV, node: Apply) -> tuple[Dispatcher, int]:
    kinds = [array_type(*x) for x in Kalman().layout]
    call, version = linked(simulation.replicate, (*kinds, numba.typeof(np.random.default_rng(0))))
    packed = np.ascontiguousarray

    @numba_njit
    def draw(rng: np.random.Generator, like: np.ndarray, *parameters: np.ndarray) -> np.ndarray:
        A, c, Q, B, d, R, a0, P0, order, bounds = parameters
        equations = packed(A), packed(c), packed(Q), packed(B), packed(d), packed(R)
        rest = packed(a0), packed(P0), packed(order), packed(bounds)
        y = packed(like).reshape((len(like), like.size // max(len(like), 1)))
        return call((y, *equations, *rest, rng)).reshape(like.shape)

    return draw, version
