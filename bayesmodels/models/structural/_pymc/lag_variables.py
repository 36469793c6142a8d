"""Stationary or invertible coefficients in a PyMC model."""

from types import SimpleNamespace

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numba.core.dispatcher import Dispatcher
from pytensor.gradient import disconnected_grad
from pytensor.graph import Apply

from bayesmodels._backend.extension_points import register_default_transform
from bayesmodels._backend.graphs import Tensors
from bayesmodels._backend.kernel_op import KernelOp, Shapes
from bayesmodels._backend.printing import Call, Writer
from bayesmodels._backend.random_variables import CustomRV, print_name
from bayesmodels._backend.start_transforms import StartTransform
from bayesmodels._backend.types import Tensor
from bayesmodels.exact import autoregression
from bayesmodels.exact.autoregression import StationaryRegion


class _StepUp(KernelOp):
    """Coefficients from partial autocorrelations, and their Jacobian."""

    __props__ = ()
    gufunc_signature = "(p)->(p),(p,p)"

    def kernel(self) -> Dispatcher:
        return autoregression.step_up

    def make_node(self, partials: Tensor) -> Apply:
        x = pt.as_tensor(partials).astype("float64")
        return Apply(self, [x], [x.type(), pt.tensor(dtype="float64", shape=2 * x.type.shape)])

    def infer_shape(self, node: Apply, shapes: Shapes) -> Shapes:
        return [shapes[0], 2 * tuple(shapes[0])]

    def pullback(self, inputs: Tensors, outputs: Tensors, cotangents: Tensors) -> list[Tensor]:
        return [(cotangents[0][:, None] * outputs[1]).sum(0)]


class _StepDown(KernelOp):
    """The inverse, without a gradient."""

    __props__ = ()
    gufunc_signature = "(p)->(p)"

    def kernel(self) -> Dispatcher:
        return autoregression.step_down

    def make_node(self, ar: Tensor) -> Apply:
        x = pt.as_tensor(ar).astype("float64")
        return Apply(self, [x], [x.type()])

    def infer_shape(self, node: Apply, shapes: Shapes) -> Shapes:
        return shapes


def _from_partials(partials: Tensor) -> Tensor:
    return (_StepUp() if partials.ndim == 1 else pt.blockwise.Blockwise(_StepUp()))(partials)[0]


def _to_partials(ar: Tensor) -> Tensor:
    op = _StepDown() if ar.ndim == 1 else pt.blockwise.Blockwise(_StepDown())
    return disconnected_grad(op(ar))


class Partials(StartTransform):
    """The logits of the partial autocorrelations, about `center` in steps of `scale`."""

    name = "partials"
    ndim_supp = 1

    def __init__(self, region: StationaryRegion, center: np.ndarray, scale: np.ndarray) -> None:
        self._sign, self.start = region.sign, region.constrain(center)
        self.numbers = {"center": center, "scale": scale}

    def _logits(self, value: Tensor, inputs: tuple[Tensor, ...]) -> Tensor:
        c = self._read(inputs)
        return c.center + c.scale * value

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return self._sign * _from_partials(pt.tanh(self._logits(value, inputs) / 2))

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        c = self._read(inputs)
        return (2 * pt.arctanh(_to_partials(self._sign * pt.as_tensor(value))) - c.center) / c.scale

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        u, (a, b) = self._logits(value, inputs), autoregression.uniform_shapes(len(self.start))
        logs = (a + b - 1) * np.log(2) - a * pt.softplus(-u) - b * pt.softplus(u)
        return (logs + pt.log(self._read(inputs).scale)).sum(-1)


class _PlainPartials(Partials):
    """The logits as they are."""

    def _read(self, inputs: tuple[Tensor, ...]) -> SimpleNamespace:
        return SimpleNamespace(**self.numbers)


class _UniformOverRegionRV(CustomRV):
    """Coefficients, from the Beta variables that give their partial autocorrelations."""

    region: StationaryRegion
    order: int

    def dist_params(self, node: Apply) -> list[Tensor]:
        return []

    def written(self, write: Writer, shares: Tensor) -> Call:
        return write.call(self._print_name[0], self.order)

    def logp(self, value: Tensor, shares: Tensor) -> Tensor:
        inside = pt.all(pt.abs(_to_partials(self.region.sign * value)) < 1, axis=-1)
        return pt.switch(inside, -autoregression.log_volume(self.order), -np.inf)

    def support_point(self, rv: Tensor, shares: Tensor) -> Tensor:
        return pt.zeros(self.order)


@register_default_transform(_UniformOverRegionRV)
def _plain_transform(op: _UniformOverRegionRV, rv: Tensor) -> Partials:
    return _PlainPartials(op.region, np.zeros(op.order), np.ones(op.order))


def uniform_over_region(sign: float, order: int) -> Tensor:
    shares = pm.Beta.dist(*autoregression.uniform_shapes(order))
    inner = shares.type()
    op = _UniformOverRegionRV([inner], [sign * _from_partials(2 * inner - 1)], ndim_supp=1)
    op.region, op.order = StationaryRegion(sign), order
    op._print_name = print_name("StationaryUniform" if sign > 0 else "InvertibleUniform")
    return op(shares)
