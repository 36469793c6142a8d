"""Where a scalar PyMC distribution has its mass, and whether all of that mass has a density.

PyMC's default transform gives the ends of the support for most families. It does not for a
distribution made from others, so those are taken apart here, or their density is probed.
"""

from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.censored import CensoredRV
from pymc.distributions.continuous import InterpolatedRV, WaldRV
from pymc.distributions.custom import CustomDistRV, CustomSymbolicDistRV
from pymc.distributions.distribution import DiracDeltaRV
from pymc.distributions.shape_utils import change_dist_size
from pymc.distributions.truncated import TruncatedRV
from pymc.logprob import transforms
from pytensor import scalar
from pytensor.graph import clone_replace
from pytensor.graph.traversal import ancestors

from bayesmodels._backend.extension_points import BaseMixtureRV, default_transform
from bayesmodels._backend.graphs import (
    ArrayFunction,
    batched_function,
    is_random,
    numpy_function,
    random_ancestors,
)
from bayesmodels._backend.symbolic import is_symbolic
from bayesmodels._backend.types import Tensor

type Ends = tuple[Tensor | float | None, Tensor | float | None]
"""The bounds of an interval, with None for no bound."""

_DERIVED = (
    CensoredRV | CustomDistRV | CustomSymbolicDistRV | InterpolatedRV | TruncatedRV | WaldRV
) | BaseMixtureRV
_SIMPLE_ENDS: dict[type, Ends] = {
    type(None): (None, None),
    transforms.LogTransform: (0.0, None),
    transforms.LogOddsTransform: (0.0, 1.0),
    transforms.CircularTransform: (-np.pi, np.pi),
}
_ROUNDING = scalar.Floor | scalar.Ceil | scalar.RoundHalfToEven | scalar.RoundHalfAwayFromZero
_MAGNITUDES = 10.0 ** (np.arange(-600, 601) / 20)
_PROBES = np.r_[-_MAGNITUDES, _MAGNITUDES, np.arange(-200, 201) / 100]
_DRAWS = 2000


class Support(NamedTuple):
    """A union of intervals for each entry. The last axis counts them; an empty one is NaN."""

    starts: np.ndarray
    stops: np.ndarray

    @classmethod
    def between(cls, lower: np.ndarray | float, upper: np.ndarray | float) -> "Support":
        starts, stops = np.broadcast_arrays(np.asarray(lower, float), np.asarray(upper, float))
        return cls(starts[..., None], stops[..., None])

    def ends(self) -> tuple[np.ndarray, np.ndarray]:
        return np.fmin.reduce(self.starts, axis=-1), np.fmax.reduce(self.stops, axis=-1)

    def where(self, kept: np.ndarray) -> "Support":
        return Support(np.where(kept, self.starts, np.nan), np.where(kept, self.stops, np.nan))

    def within(self, lower: np.ndarray, upper: np.ndarray) -> "Support":
        cut = Support(
            np.maximum(self.starts, lower[..., None]), np.minimum(self.stops, upper[..., None])
        )
        return cut.where(cut.starts <= cut.stops)

    def hole(self) -> tuple[float, float] | None:
        """The ends of a gap between two of the intervals, if there is one."""
        order = np.argsort(self.starts, axis=-1)
        starts, stops = (np.take_along_axis(x, order, -1) for x in self)
        reached, following = np.fmax.accumulate(stops, axis=-1)[..., :-1], starts[..., 1:]
        gaps = following - 1e-12 * np.abs(following.clip(-1e300, 1e300)) > reached
        return (reached[gaps][0], following[gaps][0]) if gaps.any() else None


def is_derived(variable: Tensor) -> bool:
    """Whether this is a scalar distribution whose default transform may misstate its support."""
    op = variable.owner.op
    return isinstance(op, _DERIVED) and op.ndim_supp == 0


def transform_ends(variable: Tensor) -> Ends | None:
    """The interval that PyMC's default transform maps onto, or None if that is another set."""
    transform = default_transform(variable)
    if isinstance(transform, transforms.IntervalTransform):
        return transform.args_fn(*variable.owner.inputs)
    return _SIMPLE_ENDS.get(type(transform))


def support(variable: Tensor) -> Support | None:
    """None if the support is not made of intervals, or depends on a variable of a model."""
    op, inputs = variable.owner.op, variable.owner.inputs
    if isinstance(op, DiracDeltaRV):
        value = _numbers(inputs[-1])
        return Support.between(value[0], value[0]) if value else None
    if not is_derived(variable):
        return _of_transform(variable)
    if isinstance(op, BaseMixtureRV):
        return _of_mixture(inputs[1], inputs[2:])
    if isinstance(op, TruncatedRV | CensoredRV):
        whole, limits = support(_base(variable)), _numbers(*inputs[-2:])
        return (whole or Support.between(-np.inf, np.inf)).within(*limits) if limits else None
    if isinstance(op, WaldRV):
        shift = _numbers(inputs[-1])
        return Support.between(shift[0] if shift else 0.0, np.inf)
    if isinstance(op, InterpolatedRV):
        x, density = map(np.ravel, numpy_function([], inputs[2:4])())
        return Support(x[:-1], x[1:]).where(density[:-1] + density[1:] > 0)
    return _of_transform(variable) if random_ancestors([variable])[0] else _probed(variable)


def has_point_mass(variable: Tensor) -> bool:
    """Whether some single value has a probability above 0."""
    op, inputs = variable.owner.op, variable.owner.inputs
    if isinstance(op, DiracDeltaRV) or not variable.dtype.startswith("float"):
        return True
    if isinstance(op, BaseMixtureRV):
        weights, components = _numbers(inputs[1]), inputs[2:]
        if weights and len(components) > 1:
            components = [c for i, c in enumerate(components) if weights[0][..., i].any()]
        return any(map(has_point_mass, components))
    if isinstance(op, CensoredRV):
        return has_point_mass(inputs[0]) or _cuts_into(inputs[0], *inputs[-2:])
    if isinstance(op, TruncatedRV):
        return has_point_mass(_base(variable)) and _draws_repeat(variable, unknown=True)
    if isinstance(op, CustomSymbolicDistRV):
        return _flattens(variable) or (_branches(variable) and _draws_repeat(variable))
    return isinstance(op, CustomDistRV) and _draws_repeat(variable)


def component_quantiles(variable: Tensor) -> np.ndarray:
    """A row of the 16%, 50% and 84% points of each component of a scalar mixture, roughly."""
    op, rows = variable.owner.op, [np.empty((0, 3))]
    if isinstance(op, BaseMixtureRV) and op.ndim_supp == 0:
        for component in variable.owner.inputs[2:]:
            rows.append(component_quantiles(component))
            if (draws := _draws(component)) is not None:
                rows.append(np.quantile(draws.reshape(_DRAWS, -1), [0.16, 0.5, 0.84], axis=0).T)
    return np.vstack(rows)


def _numbers(*expressions: Tensor) -> list[np.ndarray] | None:
    """The values of some expressions, or None if they are random."""
    if any(random_ancestors(expressions)):
        return None
    return [value.astype(float) for value in numpy_function([], expressions)()]


def _base(variable: Tensor) -> Tensor:
    """The distribution that was truncated or censored."""
    op, inputs = variable.owner.op, variable.owner.inputs
    if isinstance(op, CensoredRV):
        return inputs[0]
    return op.base_rv_op.make_node(*inputs[:-2]).default_output()


def _of_transform(variable: Tensor) -> Support | None:
    if (ends := transform_ends(variable)) is None:
        return None
    lower, upper = -np.inf if ends[0] is None else ends[0], np.inf if ends[1] is None else ends[1]
    if not is_symbolic(lower, upper):
        return Support.between(lower, upper)
    known = _numbers(pt.as_tensor(lower), pt.as_tensor(upper))
    return Support.between(*known) if known else None


def _of_mixture(weights: Tensor, components: list[Tensor]) -> Support | None:
    parts = [part for component in components if (part := support(component))]
    if len(parts) < len(components):
        return None
    known = _numbers(weights)
    used = known[0] > 0 if known else np.ones(len(parts), bool)
    if len(parts) == 1:  # the components lie along the last axis of one distribution
        starts, stops = parts[0].where(used[..., None])
        return Support(*(x.reshape(*x.shape[:-2], -1) for x in (starts, stops)))
    parts = [part.where(used[..., i, None]) for i, part in enumerate(parts)]
    shape = np.broadcast_shapes(*(part.starts.shape[:-1] for part in parts))
    return Support(
        *(
            np.concatenate([np.broadcast_to(x, (*shape, x.shape[-1])) for x in side], axis=-1)
            for side in zip(*parts, strict=True)
        )
    )


def _draws(variable: Tensor) -> np.ndarray | None:
    """A stack of draws, or None if the distribution has only a density or depends on a model."""
    if random_ancestors([variable])[0]:
        return None
    try:
        stack = change_dist_size(variable, (_DRAWS,), expand=True)
        return pm.draw(stack, random_seed=0, mode="FAST_COMPILE")
    except NotImplementedError:
        return None


def _draws_repeat(variable: Tensor, unknown: bool = False) -> bool:
    """Whether two draws are equal. `unknown` is the answer if there are no draws."""
    draws = _draws(variable)
    if draws is None:
        return unknown
    ordered = np.sort(draws.reshape(_DRAWS, -1), axis=0)
    repeats = ordered[1:] == ordered[:-1]
    # A density that piles up at a bound, such as Gamma(0.001, 1), rounds draws to it. It also
    # has draws ever closer to that bound, which a point mass does not.
    for column, repeated in zip(ordered.T, repeats.T, strict=True):
        for value in np.unique(column[1:][repeated]):
            distances = np.abs(column - value)
            near = 1e4 * np.finfo(column.dtype).eps * max(abs(value), 1e-30)
            if not np.any((distances > 0) & (distances < near)):
                return True
    return False


def _inner_graph(variable: Tensor) -> list[Tensor]:
    """The random steps by which a `CustomDist` makes its draw from those of other distributions."""
    op = variable.owner.op
    inner, given = op.fgraph.unfreeze(), variable.owner.inputs
    draw = clone_replace(inner.outputs[0], dict(zip(inner.inputs, given, strict=True)))
    return [v for v in ancestors([draw], given) if v not in given and random_ancestors([v])[1]]


def _flattens(variable: Tensor) -> bool:
    """Whether a `CustomDist` ends by mapping a range of values, however unlikely, to one."""
    if not (steps := _inner_graph(variable)):
        return True  # nothing in it is random
    step = steps[0]
    while not is_random(step):
        action, inputs = getattr(step.owner.op, "scalar_op", None), step.owner.inputs
        random = [x for x in inputs if random_ancestors([x])[1]]
        if isinstance(action, _ROUNDING):
            return True
        if len(random) != 1:
            return False
        fixed, infinity = [x for x in inputs if x is not random[0]], pt.constant(np.inf)
        limits = {
            scalar.Clip: fixed,
            scalar.Maximum: [*fixed, infinity],
            scalar.Minimum: [-infinity, *fixed],
        }.get(type(action))
        if limits and is_random(random[0]) and _cuts_into(random[0], *limits):
            return True
        step = random[0]
    return has_point_mass(step)


def _branches(variable: Tensor) -> bool:
    """Whether a `CustomDist` has a step that could make a point mass."""
    flat = scalar.Clip | scalar.Maximum | scalar.Minimum | scalar.Switch | scalar.Sign | _ROUNDING
    return any(
        isinstance(getattr(step.owner.op, "scalar_op", None), flat)
        or not step.dtype.startswith("float")
        or (is_random(step) and has_point_mass(step))
        for step in _inner_graph(variable)
        if isinstance(step, pt.TensorVariable)
    )


def _cuts_into(variable: Tensor, lower: Tensor, upper: Tensor) -> bool:
    """Whether some of a distribution's mass lies outside these limits."""
    whole, limits = support(variable), _numbers(lower, upper)
    if whole is None or limits is None:
        return True
    start, stop = whole.ends()
    return bool(np.any(limits[0] > start) or np.any(limits[1] < stop))


def _probed(variable: Tensor) -> Support:
    """Where the density is positive, on a grid over all magnitudes and at the draws' quantiles."""
    value = pt.dscalar()
    logp = pm.logp(variable, pt.full(variable.shape, value), warn_rvs=False)
    density = batched_function([value], [logp])
    grid, draws = _PROBES, _draws(variable)
    if draws is not None:
        grid = np.r_[grid, np.quantile(draws[np.isfinite(draws)], np.linspace(0, 1, 200))]
    grid = np.unique(grid)
    heights = density(grid)[0]
    shape, runs = heights.shape[1:], []
    for entry, height in enumerate(heights.reshape(len(grid), -1).T):
        column = height > -np.inf
        changes = np.flatnonzero(column[1:] != column[:-1])
        edges = _edges(density, entry, grid[changes], grid[changes + 1], column[changes])
        run = [-np.inf] * int(column[0]) + edges + [np.inf] * int(column[-1])
        runs.append(run and _without_overflow(run, grid[column], height[column]))
    most = max(2, *map(len, runs))
    padded = [((run or [-np.inf, np.inf]) + [np.nan] * most)[:most] for run in runs]
    ends = np.reshape(padded, (*shape, most))
    return Support(ends[..., ::2], ends[..., 1::2])


def _without_overflow(run: list[float], grid: np.ndarray, heights: np.ndarray) -> list[float]:
    """Remove an end that comes only from overflow, such as that of exp at 709.78.

    Such an end is no round number, and the density is negligible long before it.
    """
    bulk, run = grid[heights >= heights.max() - 100], list(run)
    for end, sign in ((0, -1), (-1, 1)):
        far = sign * (run[end] - bulk[end]) > np.ptp(bulk)
        if far and run[end] != float(f"{run[end]:.6g}"):
            run[end] = sign * np.inf
    return run


def _edges(
    density: ArrayFunction, entry: int, low: np.ndarray, high: np.ndarray, left: np.ndarray
) -> list[float]:
    """Where the density starts or stops in each bracket. It is positive on the `left` of some."""
    for _ in range(60 if len(low) else 0):
        middle = (low + high) / 2
        same = (density(middle)[0].reshape(len(middle), -1)[:, entry] > -np.inf) == left
        low, high = np.where(same, middle, low), np.where(same, high, middle)
    # The density's own arithmetic blurs the last digits of an end such as 0 or 1.
    return [float(f"{x:.14g}") if abs(x) > 1e-40 else 0.0 for x in low]
