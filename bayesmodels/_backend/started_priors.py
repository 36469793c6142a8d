"""Priors that tell a sampler where to start, and that may be kept in order.

A posterior over states has many modes, and chains that start at random part ways. So each prior
is wrapped in a variable with the same density, whose support point is a good fit and whose
transform measures distance from there in rough posterior sds. `pm.sample` then needs no arguments.
Neither changes the posterior.
"""

import math
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable, _support_point
from pymc.distributions.transforms import CholeskyCovTransform, _default_transform
from pymc.logprob.abstract import _logprob
from pymc.logprob.transforms import SimplexTransform

from bayesmodels._backend.scope import as_model_input
from bayesmodels._backend.start_transforms import StartTransform


class AnchoredRV(SymbolicRandomVariable):
    """Its first input, sorted by the column `entry` unless that is None."""

    inline_logprob = False
    entry: int | None
    transform: StartTransform

    def dist_params(self, node: Any) -> Any:
        """What PyMC prints as the arguments: those of the prior inside."""
        base = node.inputs[0].owner
        return base.op.dist_params(base)


def anchored(base: Any, transform: StartTransform, entry: int | None = None) -> Any:
    """`base`, with the support point and the default transform that `transform` describes."""
    numbers = [as_model_input(x) for x in (transform.start, *transform.numbers.values())]
    inner = base.type()
    out = inner.copy() if entry is None else inner[pt.argsort(_column(inner, entry))]
    op = AnchoredRV([inner, *(x.type() for x in numbers)], [out], ndim_supp=base.ndim)
    plain, latex = base.owner.op._print_name
    op.entry, op.transform = entry, transform
    op._print_name = (
        (plain, latex)
        if entry is None
        else (f"Ordered{plain}", f"\\operatorname{{Ordered}}{latex}")
    )
    return op(base, *numbers)


def _column(x: Any, entry: int) -> Any:
    return x if x.ndim == 1 else x[:, entry]


@_logprob.register(AnchoredRV)
def _anchored_density(
    op: AnchoredRV, values: Any, base: Any, start: Any, *_: Any, **__: Any
) -> Any:
    (value,) = values
    density = pm.logp(base, value, warn_rvs=False).sum()
    if op.entry is None:
        return density
    keys = _column(value, op.entry)
    orders = math.lgamma(start.type.shape[0] + 1)
    return pt.switch(pt.all(keys[1:] >= keys[:-1]), density + orders, -np.inf)


@_support_point.register(AnchoredRV)
def _anchor(op: AnchoredRV, rv: Any, base: Any, start: Any, *_: Any) -> Any:
    return start


@_default_transform.register(AnchoredRV)
def _anchored_transform(op: AnchoredRV, rv: Any) -> Any:
    return op.transform


class PartialDirichletRV(SymbolicRandomVariable):
    """Dirichlet rows with fixed entries, from (independent gammas, alpha, fixed)."""

    inline_logprob = False
    _print_name = ("PartialDirichlet", "\\operatorname{PartialDirichlet}")

    def dist_params(self, node: Any) -> Any:
        return node.inputs[1:]


def partial_dirichlet(alpha: np.ndarray, fixed: np.ndarray) -> Any:
    """The distribution of `array_priors.Rows`."""
    inputs = [pm.Gamma.dist(np.where(alpha > 0, alpha, 1), 1), *map(pt.constant, (alpha, fixed))]
    inner = [x.type() for x in inputs]
    out = _shared_out(inner[0] * (inner[1] > 0), inner[2])
    return PartialDirichletRV(inner, [out], ndim_supp=alpha.ndim)(*inputs)


def _shared_out(weights: Any, fixed: Any) -> Any:
    total = weights.sum(-1, keepdims=True)
    return fixed + (1 - fixed.sum(-1, keepdims=True)) * weights / pt.switch(total > 0, total, 1)


@_logprob.register(PartialDirichletRV)
def _partial_density(op: Any, values: Any, gammas: Any, alpha: Any, fixed: Any, **_: Any) -> Any:
    (value,) = values
    free, total = alpha > 0, alpha.sum(-1)
    rest = pt.switch(total > 0, 1 - fixed.sum(-1), 1)
    alpha, total = pt.switch(free, alpha, 1), pt.switch(total > 0, total, 1)
    density = pt.sum(pt.gammaln(total) - (total - 1) * pt.log(rest)) - pt.gammaln(alpha).sum()
    density += pt.sum((alpha - 1) * pt.log(pt.switch(pt.neq(alpha, 1), value, 1)))
    inside = pt.all(pt.switch(free, value >= 0, pt.abs(value - fixed) < 1e-12))
    return pt.switch(inside & pt.all(pt.abs(value.sum(-1) - 1) < 1e-8), density, -np.inf)


@_support_point.register(PartialDirichletRV)
def _partial_mean(op: Any, rv: Any, gammas: Any, alpha: Any, fixed: Any) -> Any:
    return _shared_out(alpha, fixed)


def is_simplex(distribution: Any) -> bool:
    op = distribution.owner.op
    transform = _default_transform(op, distribution)
    return isinstance(op, PartialDirichletRV) or isinstance(transform, SimplexTransform)


def is_covariance(distribution: Any) -> bool:
    return isinstance(_default_transform(distribution.owner.op, distribution), CholeskyCovTransform)
