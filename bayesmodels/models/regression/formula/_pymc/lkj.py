"""The LKJ prior as a PyMC distribution over a vector of pairs."""

from functools import cache, partial

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform

from bayesmodels._backend.extension_points import register_default_transform
from bayesmodels._backend.printing import Call, Writer
from bayesmodels._backend.random_variables import Normals, NormalsRV, print_name
from bayesmodels._backend.types import Tensor
from bayesmodels.exact.mixed import correlations


def _entries(vector: Tensor, sizes: tuple[int, ...]) -> list[Tensor]:
    return [vector[..., i] for i in range(len(correlations.jacobian_powers(sizes)))]


def _partials(value: Tensor, sizes: tuple[int, ...]) -> Tensor:
    if max(sizes) == 2:
        return value
    return pt.stack(correlations.cholesky(sizes, _entries(value, sizes))[1], axis=-1)


def _pairs(partials: Tensor, sizes: tuple[int, ...]) -> Tensor:
    if max(sizes) == 2:
        return partials
    return pt.stack(correlations.from_partials(sizes, _entries(partials, sizes)), axis=-1)


class Partials(Transform):
    """The inverse tanh of the partial correlations."""

    name = "partials"
    ndim_supp = 1

    def __init__(self, sizes: tuple[int, ...]) -> None:
        self.sizes = sizes

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return pt.arctanh(_partials(value, self.sizes))

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return _pairs(pt.tanh(value), self.sizes)

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        powers = correlations.jacobian_powers(self.sizes) + 1
        return -2 * pt.sum(powers * pt.log(pt.cosh(value)), axis=-1)


class _LKJ(NormalsRV):
    """The parameters are (zeros, eta, the log of the density's constant)."""

    name = "lkj"
    extended_signature = "[rng],[size],(p),(),()->[rng],(p)"
    _print_name = print_name("LKJ")
    sizes: tuple[int, ...]

    @classmethod
    def draw(cls, normals: Normals, zeros: Tensor, eta: Tensor, _: Tensor) -> Tensor:
        shapes = eta[..., None] + correlations.jacobian_powers(cls.sizes)
        shares = normals(zeros.shape[-1], of=partial(pt.random.beta, shapes, shapes))
        return _pairs(2 * shares - 1, cls.sizes)

    def logp(self, value: Tensor, _: Tensor, eta: Tensor, constant: Tensor) -> Tensor:
        left = 1 - _partials(value, self.sizes) ** 2
        return constant + pt.sum(
            pt.switch(left > 0, (eta[..., None] - 1) * pt.log(left), -np.inf), -1
        )

    def written(self, write: Writer, *inputs: Tensor) -> Call:
        return write.call("LKJ", eta=inputs[3])


@register_default_transform(_LKJ)
def _transform(op: _LKJ, rv: Tensor) -> Transform:
    return Partials(op.sizes)


@cache
def _with_sizes(sizes: tuple[int, ...]) -> type[_LKJ]:
    return type("LKJ", (_LKJ,), {"sizes": sizes})


def lkj_distribution(sizes: tuple[int, ...], eta: float, log_constant: float) -> Tensor:
    zeros = np.zeros(len(correlations.jacobian_powers(sizes)))
    return _with_sizes(sizes).dist([zeros, eta, log_constant])
