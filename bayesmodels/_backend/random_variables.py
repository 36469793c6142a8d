"""Bases for random variables whose draws are a graph, and whose density is a method.

A PyMC transform can read nothing but constants and the inputs of its own variable. So a variable
may have inputs that neither its draws nor its density use, and that only its transform reads.
"""

from collections.abc import Callable, Iterable, Sequence

import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.distributions.shape_utils import maybe_resize, rv_size_is_none
from pymc.pytensorf import normalize_rng_param
from pytensor.tensor.random.utils import normalize_size_param

from bayesmodels._backend.extension_points import register_logp, register_support_point
from bayesmodels._backend.scope import as_model_input
from bayesmodels._backend.types import Tensor

type Normals = Callable[..., Tensor]
"""Takes the lengths of one draw's axes, and gives new draws: standard normal, or `of=` another."""


def print_name(name: str) -> tuple[str, str]:
    """A distribution's name in plain text and in LaTeX, as PyMC's `_print_name` holds it."""
    return name, f"\\operatorname{{{name}}}"


class CustomRV(SymbolicRandomVariable):
    """A subclass defines `logp(value, *inputs)` and `support_point(rv, *inputs)`."""

    logp: Callable[..., Tensor]
    support_point: Callable[..., Tensor]


@register_logp(CustomRV)
def _logp(op: CustomRV, values: Sequence[Tensor], *inputs: Tensor, **_: object) -> Tensor:
    return op.logp(*values, *inputs)


@register_support_point(CustomRV)
def _support_point(op: CustomRV, rv: Tensor, *inputs: Tensor) -> Tensor:
    return op.support_point(rv, *inputs)


class NormalsRV(CustomRV):
    """A function of standard normal draws, which the static `draw(normals, *parameters)` defines.

    The inputs are (rng, size, *parameters), and the methods are given only the parameters. The
    first parameter has the shape of a draw, and by default is the support point.
    """

    draw: Callable[..., Tensor]

    def support_point(self, rv: Tensor, *parameters: Tensor) -> Tensor:
        return pt.full_like(rv, parameters[0])

    @classmethod
    def dist(cls, parameters: Iterable[ArrayLike | Tensor]) -> Tensor:
        """The unnamed distribution, with each array as an input of the compiled model."""
        return cls.rv_op(*map(as_model_input, parameters))

    @classmethod
    def rv_op(cls, *parameters: Tensor, size: Tensor = None, rng: Tensor = None) -> Tensor:
        parameters = tuple(map(pt.as_tensor, parameters))
        inner = [parameter.type() for parameter in parameters]
        rng, size = normalize_rng_param(rng), normalize_size_param(size)
        first, leading = inner[0], inner[0].ndim - cls.ndim_supp
        batch = tuple(first.shape)[:leading] if rv_size_is_none(size) else tuple(size)
        next_rng = rng

        def normals(*shape: int | Tensor, of: Normals = pt.random.normal) -> Tensor:
            nonlocal next_rng
            next_rng, z = of(size=(*batch, *shape), rng=next_rng, return_next_rng=True)
            return z

        draws = cls.draw(normals, *inner)
        draws = pt.specify_shape(draws, (None,) * len(batch) + first.type.shape[leading:])
        return cls(inputs=[rng, size, *inner], outputs=[next_rng, draws])(rng, size, *parameters)


@register_logp(NormalsRV)
def _sized_logp(op: NormalsRV, values: Sequence[Tensor], *inputs: Tensor, **_: object) -> Tensor:
    _rng, size, *parameters = inputs
    return maybe_resize(op.logp(*values, *parameters), size)


@register_support_point(NormalsRV)
def _sized_support_point(op: NormalsRV, rv: Tensor, *inputs: Tensor) -> Tensor:
    return op.support_point(rv, *inputs[2:])
