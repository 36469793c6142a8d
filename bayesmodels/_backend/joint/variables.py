"""What kind of unknown each free variable of a PyMC model is, and how it is labelled."""

import math
from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob import transforms
from pytensor.graph.basic import equal_computations
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.op import RandomVariable

from bayesmodels._backend.extension_points import default_transform
from bayesmodels._backend.graphs import numpy_function, random_ancestors
from bayesmodels._backend.scope import enclosing_model
from bayesmodels._backend.types import Tensor
from bayesmodels._backend.user_priors import shape_of
from bayesmodels._input.types import Coords
from bayesmodels.exact.domains import POSITIVE, REAL, UNIT, Interval

MOST_STATES = 4096
_FIXED_RANGES = {
    type(None): REAL,
    transforms.LogTransform: POSITIVE,
    transforms.LogOddsTransform: UNIT,
}


def the_model(model: object) -> pm.Model:
    """The model that was passed, or else that of the enclosing `with` block."""
    found = enclosing_model() if model is None else model
    if not isinstance(found, pm.Model):
        kind = f"a {type(found).__name__} from {type(found).__module__.partition('.')[0]}"
        raise TypeError(
            f"model must be a pm.Model; got {'none' if found is None else kind}. For a spec, call "
            "spec.reference(y). For bambi, make the model with center_predictors=False, call "
            "model.build() and pass model.backend.model"
        )
    return found


def plain(variable: Tensor) -> Tensor:
    """A variable of `pymc.dims` without its dimensions' names; any other as it is."""
    return pt.as_tensor(variable, allow_xtensor_conversion=True)


def axes_of(model: pm.Model, name: str, shape: tuple[int, ...] | None = None) -> Coords:
    """The labels along a variable's axes, under the names that `pm.sample` gives those."""
    dims = dict(enumerate(model.named_vars_to_dims.get(name) or ()))
    axes = {}
    for axis, n in enumerate(shape_of(model[name]) if shape is None else shape):
        dim, labels = dims.get(axis), model.coords.get(dims.get(axis))
        if dim is None or dim in axes:
            dim = f"{name}_dim_{axis}"
        axes[dim] = pd.Index(
            labels if labels and len(labels) == n else range(n), tupleize_cols=False
        )
    return axes


def is_discrete(rv: Tensor) -> bool:
    return not rv.dtype.startswith("float")


def is_flat(rv: Tensor) -> bool:
    return isinstance(rv.owner.op, pm.Flat | pm.HalfFlat)


def is_unnormalised(rv: Tensor) -> bool:
    """Whether PyMC's density of it is known not to integrate to 1."""
    return is_flat(rv) or isinstance(rv.owner.op, pm.ICAR | pm.CAR)


def with_other_transforms(model: pm.Model) -> list[Tensor]:
    """The unknowns with a transform other than their distribution's own."""
    return [
        rv
        for rv in model.free_RVs
        if (given := model.rvs_to_transforms[rv]) is not None
        and not (
            (own := default_transform(rv)) is not None
            and equal_computations(*([t.forward(rv, *rv.owner.inputs)] for t in (given, own)))
        )
    ]


def covering_transform(model: pm.Model, rv: Tensor) -> transforms.Transform | None:
    """One that maps the whole space onto the variable's support, and covers that once."""
    given = model.rvs_to_transforms[rv]
    if given is None and not is_discrete(rv) and isinstance(rv, pt.TensorVariable):
        given = default_transform(rv)
    if isinstance(given, transforms.CircularTransform):
        return pm.distributions.transforms.Interval(-np.pi, np.pi)
    return given


def fixed_range(rv: Tensor, transform: transforms.Transform | None) -> Interval | None:
    """The interval that a transform maps each entry to, if that is what it does."""
    if not isinstance(transform, transforms.IntervalTransform):
        return _FIXED_RANGES.get(type(transform))
    lower, upper = transform.args_fn(*rv.owner.inputs)
    ends = [
        pt.as_tensor(-np.inf if lower is None else lower),
        pt.as_tensor(np.inf if upper is None else upper),
    ]
    if any(random_ancestors(ends)):
        return None
    return Interval(*(end.astype(float) for end in numpy_function([], ends)()))


def drawable_leaves(model: pm.Model) -> list[Tensor]:
    """The unknowns on which no other density depends, and that can be drawn in batches.

    Each integrates to 1 whatever the others are, so it can be drawn from its prior afterwards.
    """
    inputs = [x for rv in model.basic_RVs for x in rv.owner.inputs]
    used = set(ancestors([*inputs, *model.potentials])) | set(with_other_transforms(model))
    return [
        rv
        for rv in model.free_RVs
        if rv not in used and isinstance(rv.owner.op, RandomVariable) and not is_flat(rv)
        if is_discrete(rv) or rv.name.endswith("_unobserved")
    ]


def joint_states(rvs: Sequence[Tensor], shapes: Sequence[tuple[int, ...]]) -> np.ndarray:
    """Every combination of the discrete unknowns' values, one in each row."""
    states: list[tuple[int, ...]] = [()]
    for k, (rv, shape) in enumerate(zip(rvs, shapes, strict=True)):
        earlier = {other: other.type() for other in rvs[:k]}
        ends = [pt.broadcast_to(end, shape).ravel() for end in _ends(rv)]
        ends = graph_replace(ends, earlier, strict=False) if earlier else ends
        if any(random_ancestors(ends)):
            raise ValueError(f"the range of {rv.name} depends on a continuous unknown")
        function, longer = numpy_function(list(earlier.values()), ends), list[tuple[int, ...]]()
        edges = np.cumsum([math.prod(s) for s in shapes[:k]], dtype=int)
        for state in states:
            parts = zip(np.split(np.array(state), edges), rvs, shapes[:k], strict=False)
            low, high = function(*(x.reshape(s).astype(v.dtype) for x, v, s in parts))
            if not np.isfinite(sizes := np.maximum(high - low + 1.0, 0)).all():
                raise ValueError(f"{rv.name} has no upper or no lower bound")
            if len(longer) + math.prod(map(int, sizes)) > MOST_STATES:
                names = ", ".join(v.name for v in rvs[: k + 1])
                raise ValueError(f"{names} can take more than {MOST_STATES:,} values together")
            ranges = map(range, low.astype(int), high.astype(int) + 1)
            longer += [(*state, *more) for more in product(*ranges)]
        states = longer
    return np.array(states, float).reshape(len(states), -1)


def _ends(rv: Tensor) -> tuple[Tensor | float, Tensor | float]:
    """The least and the greatest value of a discrete distribution, or bounds on those."""
    op = rv.owner.op
    if isinstance(op, pm.Bernoulli):
        return 0, 1
    if isinstance(op, pm.Truncated):
        lower, upper = rv.owner.inputs[-2:]
        if isinstance(op.base_rv_op, pm.Binomial | pm.BetaBinomial):
            return pt.maximum(lower, 0), pt.minimum(upper, op.base_rv_op.dist_params(rv.owner)[0])
        counts = isinstance(op.base_rv_op, pm.Poisson | pm.NegativeBinomial | pm.Geometric)
        return pt.maximum(lower, 0) if counts else lower, upper
    if isinstance(op, pm.Categorical):
        return 0, shape_of(op.dist_params(rv.owner)[0])[-1] - 1
    if isinstance(op, pm.DiscreteUniform):
        return tuple(op.dist_params(rv.owner))
    if isinstance(op, pm.Binomial | pm.BetaBinomial):
        return 0, op.dist_params(rv.owner)[0]
    if isinstance(op, pm.HyperGeometric):
        return 0, op.dist_params(rv.owner)[2]
    if isinstance(op, pm.Multinomial | pm.DirichletMultinomial):
        return 0, op.dist_params(rv.owner)[0][..., None]
    raise ValueError(f"{rv.name} has no finite range that is known")


def may_be_improper(rv: Tensor) -> bool:
    """A density that the user wrote need not integrate to 1."""
    return is_flat(rv) or not is_built_in(rv)


def is_built_in(rv: Tensor) -> bool:
    """Whether it is one of PyMC's proper distributions, all of which can be drawn from."""
    op = rv.owner.op
    return not isinstance(op, pm.ICAR | pm.CAR) and not type(op).__name__.startswith("Custom")


def _parts(transform: transforms.Transform) -> list[transforms.Transform]:
    chained = isinstance(transform, transforms.ChainedTransform)
    return [x for t in transform.transform_list for x in _parts(t)] if chained else [transform]


def orders(transform: transforms.Transform) -> bool:
    return any(isinstance(part, pm.distributions.transforms.Ordered) for part in _parts(transform))


def may_restrict(transform: transforms.Transform) -> bool:
    """Whether it may reach only part of a prior's support. This package's own never do."""
    return any(not type(part).__module__.startswith("bayesmodels.") for part in _parts(transform))
