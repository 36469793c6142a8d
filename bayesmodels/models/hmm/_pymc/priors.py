"""The priors of weights and of directions as PyMC distributions, and coordinates for the first."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import IntervalTransform, Transform

from bayesmodels._backend.extension_points import register_default_transform
from bayesmodels._backend.printing import Call, Writer
from bayesmodels._backend.random_variables import CustomRV, Normals, NormalsRV, print_name
from bayesmodels._backend.scope import as_model_input
from bayesmodels._backend.start_transforms import StartTransform
from bayesmodels._backend.types import Tensor


def _times(rows: Tensor, matrix: Tensor) -> Tensor:
    """rows @ matrix, which is too small to be worth a call of BLAS."""
    return (rows[..., None] * matrix).sum(axis=-2)


class StandardizedRV(NormalsRV):
    """Rows that are `mean` + standard normals @ `factor`, which is triangular with an `inverse`."""

    extended_signature = "[rng],[size],(p),(p,p),(p,p)->[rng],(p)"
    _print_name = print_name("MvNormal")

    @staticmethod
    def draw(normals: Normals, mean: Tensor, factor: Tensor, inverse: Tensor) -> Tensor:
        return mean + _times(normals(mean.shape[-1]), factor)

    def logp(self, value: Tensor, mean: Tensor, factor: Tensor, inverse: Tensor) -> Tensor:
        z = _times(value - mean, inverse)
        return -((z**2 + np.log(2 * np.pi)) / 2 + pt.log(pt.diagonal(factor))).sum(axis=-1)

    def written(
        self, write: Writer, _rng: Tensor, _size: Tensor, mean: Tensor, factor: Tensor, _: Tensor
    ) -> Call:
        return write.call("MvNormal", mean, factor.T @ factor)


class Sheared(StartTransform):
    """Rows of weights about `start`, in steps of `spread` for the standardised covariates."""

    name = "standardized"

    def __init__(
        self, matrix: np.ndarray, inverse: np.ndarray, start: np.ndarray, spread: np.ndarray
    ) -> None:
        self.ndim_supp, self.start = start.ndim, start
        log_volume = np.log(spread / np.diag(matrix)).sum()
        self.numbers = {"center": start, "spread": spread, "log_volume": log_volume}
        self.numbers |= {"matrix": matrix, "inverse": inverse}

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        c = self._read(inputs)
        return c.center + _times(c.spread * value, c.inverse)

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        c = self._read(inputs)
        return _times(value - c.center, c.matrix) / c.spread

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return self._read(inputs).log_volume + pt.zeros_like(value).sum(self._axes)


class WindowedVonMisesRV(CustomRV):
    """Its first input, wrapped to within π of `center`: (draws, center, mu, kappa)."""

    _print_name = print_name("VonMises")

    def logp(
        self, value: Tensor, _draws: Tensor, center: Tensor, mu: Tensor, kappa: Tensor
    ) -> Tensor:
        logs = kappa * (pt.cos(value - mu) - 1) - pt.log(2 * np.pi * pt.ive(0, kappa))
        return pt.switch(pt.abs(value - center) <= np.pi + 1e-12, logs, -np.inf)

    def support_point(self, rv: Tensor, _draws: Tensor, center: Tensor, *_: Tensor) -> Tensor:
        return center

    def written(self, write: Writer, _draws: Tensor, _center: Tensor, *arguments: Tensor) -> Call:
        return write.call("VonMises", *arguments)


@register_default_transform(WindowedVonMisesRV)
def _window(op: WindowedVonMisesRV, rv: Tensor) -> Transform:
    return IntervalTransform(lambda _draws, center, *_: (center - np.pi, center + np.pi))


def on_circle(center: np.ndarray, mu: np.ndarray, kappa: np.ndarray) -> Tensor:
    """A von Mises distribution, whose values are written within π of `center`."""
    if not kappa.any():
        return pm.Uniform.dist(as_model_input(center - np.pi), as_model_input(center + np.pi))
    inputs = [as_model_input(x) for x in (center, mu, kappa)]
    inputs.insert(0, pm.VonMises.dist(*inputs[1:], shape=center.shape))
    draws, middle, *_ = inner = [x.type() for x in inputs]
    out = middle - np.pi + (draws - middle + np.pi) % (2 * np.pi)
    return WindowedVonMisesRV(inner, [out], ndim_supp=0)(*inputs)
