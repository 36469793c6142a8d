"""Stationary or invertible coefficients in a PyMC model."""

from types import SimpleNamespace

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numba.core.dispatcher import Dispatcher
from pytensor.gradient import disconnected_type
from pytensor.graph import Apply

from bayesmodels._backend.extension_points import register_default_transform
from bayesmodels._backend.graphs import Tensors
from bayesmodels._backend.kernel_op import KernelOp, Shapes
from bayesmodels._backend.printing import Call, Writer
from bayesmodels._backend.random_variables import CustomRV, print_name
from bayesmodels._backend.start_transforms import StartTransform
from bayesmodels._backend.types import Tensor
from bayesmodels.exact import autoregression, line_spectrum
from bayesmodels.exact.autoregression import StationaryRegion

HALVINGS = 54


class _FromLines(KernelOp):
    """Coefficients from their line spectrum, and their Jacobian."""

    __props__ = ()
    gufunc_signature = "(p)->(p),(p,p)"

    def kernel(self) -> Dispatcher:
        return line_spectrum.from_lines

    def make_node(self, lines: Tensor) -> Apply:
        x = pt.as_tensor(lines).astype("float64")
        return Apply(self, [x], [x.type(), pt.tensor(dtype="float64", shape=2 * x.type.shape)])

    def infer_shape(self, node: Apply, shapes: Shapes) -> Shapes:
        return [shapes[0], 2 * tuple(shapes[0])]

    def pullback(self, inputs: Tensors, outputs: Tensors, cotangents: Tensors) -> list[Tensor]:
        return [(cotangents[0][:, None] * outputs[1]).sum(0)]


class _ToLines(KernelOp):
    """The inverse. It only tests the region and places starting values, so it has no gradient."""

    __props__ = ("halvings",)
    gufunc_signature = "(p)->(p)"

    def __init__(self, halvings: int) -> None:
        self.halvings = halvings

    def kernel(self) -> Dispatcher:
        return line_spectrum.to_lines

    def options(self) -> tuple[int, ...]:
        return (self.halvings,)

    def make_node(self, ar: Tensor) -> Apply:
        x = pt.as_tensor(ar).astype("float64")
        return Apply(self, [x], [x.type()])

    def infer_shape(self, node: Apply, shapes: Shapes) -> Shapes:
        return shapes

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[False]]

    def pullback(self, inputs: Tensors, outputs: Tensors, cotangents: Tensors) -> list[Tensor]:
        return [disconnected_type()]


def _each(op: KernelOp, x: Tensor) -> Tensor:
    return (op if x.ndim == 1 else pt.blockwise.Blockwise(op))(x, return_list=True)[0]


class LineGaps(StartTransform):
    """The logarithms of the gaps between the lines, about `start` and in units of the posterior.

    `spread` times its transpose is the covariance of the region's own coordinates there.
    """

    name = "lines"
    ndim_supp = 1

    def __init__(self, region: StationaryRegion, start: np.ndarray, spread: np.ndarray) -> None:
        def log_gaps(logits: np.ndarray) -> np.ndarray:
            (lines,) = line_spectrum.to_lines(region.sign * region.constrain(logits), HALVINGS)
            return np.log(-np.diff(np.r_[1, lines, -1]))

        self._sign, self.start, order = region.sign, start, len(start)
        center = log_gaps(logits := region.unconstrain(start))
        steps = np.array([log_gaps(logits + 1e-4 * column) - center for column in spread.T]) / 1e-4
        axes, sds, _ = np.linalg.svd(steps.T, full_matrices=False)
        mixing = axes[:, :order] * sds[:order]
        square = np.c_[mixing, np.ones(order + 1)]
        volume = np.linalg.slogdet(square)[1] + (order + order**2 // 4) * np.log(2)
        unmixing = np.linalg.inv(square)[:-1]
        self.numbers = {"center": center, "mixing": mixing, "unmixing": unmixing, "volume": volume}

    def _log_shares(self, value: Tensor, inputs: tuple[Tensor, ...]) -> Tensor:
        c = self._read(inputs)
        return pt.special.log_softmax(c.center + (c.mixing * value[..., None, :]).sum(-1), axis=-1)

    def _lines(self, log_shares: Tensor) -> Tensor:
        order = len(self.start)
        return 1 - (2 * np.tri(order, order + 1) * pt.exp(log_shares)[..., None, :]).sum(-1)

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        lines = self._lines(self._log_shares(pt.as_tensor(value), inputs))
        return self._sign * _each(_FromLines(), lines)

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        c, lines = self._read(inputs), _each(_ToLines(HALVINGS), self._sign * pt.as_tensor(value))
        one = pt.ones_like(lines[..., :1])
        gaps = pt.concatenate([one, lines], -1) - pt.concatenate([lines, -one], -1)
        return (c.unmixing * (pt.log(gaps) - c.center)[..., None, :]).sum(-1)

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        logs = self._log_shares(pt.as_tensor(value), inputs)
        total = logs.sum(-1) + self._read(inputs).volume
        first, second = line_spectrum.same_polynomial(len(self.start))
        if not len(first):
            return total
        places = np.arange(len(self.start) + 1)
        between = 2.0 * ((first[:, None] < places) & (places <= second[:, None]))
        return total + pt.log((between * pt.exp(logs)[..., None, :]).sum(-1)).sum(-1)


class _PlainLineGaps(LineGaps):
    """The same, with numbers that do not depend on the data."""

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
        inside = ~pt.isnan(_each(_ToLines(0), self.region.sign * value)[..., 0])
        return pt.switch(inside, -autoregression.log_volume(self.order), -np.inf)

    def support_point(self, rv: Tensor, shares: Tensor) -> Tensor:
        return pt.zeros(self.order)


@register_default_transform(_UniformOverRegionRV)
def _plain_transform(op: _UniformOverRegionRV, rv: Tensor) -> LineGaps:
    return _PlainLineGaps(op.region, np.zeros(op.order), np.eye(op.order))


def uniform_over_region(sign: float, order: int) -> Tensor:
    shares = pm.Beta.dist(*autoregression.uniform_shapes(order))
    inner = shares.type()
    partials = 2 * inner - 1
    ar = partials[:1]
    for k in range(1, order):  # the Durbin-Levinson recursion
        ar = pt.concatenate([ar - partials[k] * ar[::-1], partials[k : k + 1]])
    op = _UniformOverRegionRV([inner], [sign * ar], ndim_supp=1)
    op.region, op.order = StationaryRegion(sign), order
    op._print_name = print_name("StationaryUniform" if sign > 0 else "InvertibleUniform")
    return op(shares)
