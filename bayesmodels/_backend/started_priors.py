"""Priors that tell a sampler where to start, and that may be kept in order.

A posterior over states has many modes, and chains that start at random end in different ones. So
each prior is wrapped in a variable with the same density, whose support point is a good fit and
whose transform measures distance from there in rough posterior sds. `pm.sample` then needs no
arguments. Neither changes the posterior.
"""

import math
from collections.abc import Iterable, Sequence

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.transforms import CholeskyCovTransform
from pymc.logprob.transforms import SimplexTransform, Transform
from pytensor.graph import Apply
from pytensor.tensor.random.basic import DirichletRV
from pytensor.tensor.special import LogSoftmax

from bayesmodels._backend.extension_points import (
    TransformedValue,
    default_transform,
    register_default_transform,
)
from bayesmodels._backend.printing import Call, Writer
from bayesmodels._backend.random_variables import CustomRV, print_name
from bayesmodels._backend.scope import as_model_input
from bayesmodels._backend.start_transforms import StartTransform
from bayesmodels._backend.types import Operand, Tensor


class StartedRV(CustomRV):
    """The draws of its first input, sorted by the column `entry` unless that is None.

    The other inputs are the transform's start and numbers.
    """

    entry: int | None
    transform: Transform | None

    def dist_params(self, node: Apply) -> Sequence[Tensor]:
        """What PyMC prints as the arguments: those of the prior inside."""
        base = node.inputs[0].owner
        return base.op.dist_params(base)

    def written(self, write: Writer, base: Tensor, *_: Tensor) -> Call:
        family, arguments = call = write.distribution(base)
        if self.entry is None:
            return call
        column = {"by_column": self.entry} if base.ndim > 1 else {}
        return write.call(f"Ordered{family}", *arguments, **column)

    def logp(self, value: Tensor, base: Tensor, start: Tensor, *_: Tensor) -> Tensor:
        logs = _log_shares(value) if self.entry is None else None
        if logs is not None and isinstance(base.owner.op, DirichletRV):
            return _dirichlet_density(logs, *base.owner.op.dist_params(base.owner))
        density = pm.logp(base, value, warn_rvs=False).sum()
        if self.entry is None:
            return density
        keys = _column(value, self.entry)
        log_orders = math.lgamma(start.type.shape[0] + 1)
        return pt.switch(pt.all(keys[1:] >= keys[:-1]), density + log_orders, -np.inf)

    def support_point(self, rv: Tensor, base: Tensor, start: Tensor, *_: Tensor) -> Tensor:
        return start


def _log_shares(value: Tensor) -> Tensor | None:
    """The logarithms of rows that a transform made by a softmax; None for any other value."""
    if value.owner is None or not isinstance(value.owner.op, TransformedValue):
        return None
    node = value.owner.inputs[0].owner
    if node is None or node.op != pt.exp:
        return None
    op = getattr(node.inputs[0].owner, "op", None)
    return node.inputs[0] if isinstance(op, LogSoftmax) and op.axis == (value.ndim - 1,) else None


def _dirichlet_density(logs: Tensor, alpha: Tensor) -> Tensor:
    """PyMC's, summed over the rows, without its checks that they are probabilities."""
    constant = pt.gammaln(alpha.sum(-1)) - pt.gammaln(alpha).sum(-1)
    density = ((alpha - 1) * logs).sum() + pt.broadcast_to(constant, logs.shape[:-1]).sum()
    return check_parameters(density, alpha > 0, msg="a > 0")


@register_default_transform(StartedRV)
def _start_transform(op: StartedRV, rv: Tensor) -> Transform | None:
    return op.transform


def with_start(base: Tensor, transform: StartTransform, entry: int | None = None) -> Tensor:
    """`base`, with the support point and the default transform that `transform` describes."""
    return starting_at(base, transform.start, transform, entry, transform.numbers.values())


def starting_at(
    base: Tensor,
    start: Operand,
    transform: Transform | None,
    entry: int | None = None,
    more: Iterable[np.ndarray] = (),
) -> Tensor:
    """`base`, with this support point and a default transform that may read `more` inputs."""
    numbers = [as_model_input(x) for x in (start, *more)]
    inner = base.type()
    out = inner.copy() if entry is None else inner[pt.argsort(_column(inner, entry))]
    op = StartedRV([inner, *(x.type() for x in numbers)], [out], ndim_supp=base.ndim)
    plain, latex = base.owner.op._print_name
    if entry is not None:
        plain, latex = f"Ordered{plain}", f"\\operatorname{{Ordered}}{latex}"
    op.entry, op.transform, op._print_name = entry, transform, (plain, latex)
    return op(base, *numbers)


def _column(x: Tensor, entry: int) -> Tensor:
    return x if x.ndim == 1 else x[:, entry]


class PartialDirichletRV(CustomRV):
    """Dirichlet rows with fixed entries, from (independent gammas, alpha, fixed)."""

    _print_name = print_name("PartialDirichlet")

    def dist_params(self, node: Apply) -> Sequence[Tensor]:
        return node.inputs[1:]

    def written(self, write: Writer, gammas: Tensor, alpha: Tensor, fixed: Tensor) -> Call:
        return write.call("Dirichlet", alpha, fixed=pt.switch(alpha > 0, np.nan, fixed))

    def logp(self, value: Tensor, gammas: Tensor, alpha: Tensor, fixed: Tensor) -> Tensor:
        free, total = alpha > 0, alpha.sum(-1)
        rest = pt.switch(total > 0, 1 - fixed.sum(-1), 1)
        alpha, total = pt.switch(free, alpha, 1), pt.switch(total > 0, total, 1)
        density = pt.sum(pt.gammaln(total) - (total - 1) * pt.log(rest)) - pt.gammaln(alpha).sum()
        density += pt.sum((alpha - 1) * pt.log(pt.switch(pt.neq(alpha, 1), value, 1)))
        inside = pt.all(pt.switch(free, value >= 0, pt.abs(value - fixed) < 1e-12))
        return pt.switch(inside & pt.all(pt.abs(value.sum(-1) - 1) < 1e-8), density, -np.inf)

    def support_point(self, rv: Tensor, gammas: Tensor, alpha: Tensor, fixed: Tensor) -> Tensor:
        return _filled(fixed, alpha)


def partial_dirichlet(alpha: np.ndarray, fixed: np.ndarray) -> Tensor:
    """Rows that hold `fixed`, and split the rest as Dirichlet(alpha) where alpha is above 0."""
    inputs = [pm.Gamma.dist(np.where(alpha > 0, alpha, 1), 1), *map(pt.constant, (alpha, fixed))]
    inner = [x.type() for x in inputs]
    out = _filled(inner[2], inner[0] * (inner[1] > 0))
    return PartialDirichletRV(inner, [out], ndim_supp=alpha.ndim)(*inputs)


def _filled(fixed: Tensor, weights: Tensor) -> Tensor:
    """Rows that sum to 1: `fixed`, plus the remainder in proportion to `weights`."""
    total = weights.sum(-1, keepdims=True)
    return fixed + (1 - fixed.sum(-1, keepdims=True)) * weights / pt.switch(total > 0, total, 1)


def is_simplex(distribution: Tensor) -> bool:
    """Whether a distribution is over rows of probabilities."""
    partial = isinstance(distribution.owner.op, PartialDirichletRV)
    return partial or isinstance(default_transform(distribution), SimplexTransform)


def is_covariance(distribution: Tensor) -> bool:
    """Whether a distribution is over covariance matrices."""
    return isinstance(default_transform(distribution), CholeskyCovTransform)
