"""What a user gives as a parameter in PyMC's terms: a prior, or a variable of their own model."""

from collections.abc import Callable, Hashable
from functools import cached_property, lru_cache

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import support_point
from pymc.distributions.shape_utils import change_dist_size
from pymc.distributions.truncated import TruncatedRV
from pymc.logprob import transforms
from pymc.printing import str_for_dist
from pytensor.compile import SharedVariable
from pytensor.graph import rewrite_graph
from pytensor.graph.traversal import graph_inputs

from bayesmodels._backend.extension_points import default_transform
from bayesmodels._backend.graphs import (
    ArrayFunction,
    batched_function,
    is_random,
    numpy_function,
    random_ancestors,
)
from bayesmodels._backend.interpolated import without_splines
from bayesmodels._backend.priors import Prior
from bayesmodels._backend.scope import Scope
from bayesmodels._backend.start_transforms import Centered, interval_transform
from bayesmodels._backend.started_priors import starting_at, with_start
from bayesmodels._backend.support import component_quantiles, has_point_mass, is_derived, support
from bayesmodels._backend.types import Operand, Tensor, Values
from bayesmodels._warnings import warn
from bayesmodels.exact.domains import Domain, Interval


def interpret(variable: Tensor, name: str) -> Operand:
    """Check a PyTensor variable given as a parameter. One that is just a number becomes that."""
    if not isinstance(variable, pt.TensorVariable):
        raise TypeError(f"{name} must be a number, a prior or a tensor; got {variable.type}")
    if is_prior(variable):
        if not variable.dtype.startswith("float"):
            raise TypeError(f"{name} needs a continuous prior for NUTS; got {describe(variable)}")
        named, unnamed = random_ancestors([pm.logp(variable, variable.type(), warn_rvs=False)])
    else:
        named, unnamed = random_ancestors([variable])
    if unnamed:
        raise ValueError(
            f"{name} has an unnamed prior nested in it, {describe(unnamed[0])}, which would never "
            "be sampled. Make that a named variable of an enclosing pm.Model"
        )
    shared = any(isinstance(v, SharedVariable) for v in graph_inputs([variable]))
    if is_prior(variable) or named or shared:
        return variable
    return numpy_function([], [variable])()[0]


def is_prior(variable: Tensor) -> bool:
    """Whether this is an unnamed distribution, as `pm.Normal.dist()` makes."""
    return is_random(variable) and variable.name is None


def describe(variable: Tensor) -> str:
    """A distribution or expression, in a few words."""
    if is_prior(variable):
        return str_for_dist(variable).removeprefix("<unnamed> ~ ")
    return variable.name or "<expression>"


def shape_of(variable: Tensor, has_inputs: bool = False) -> tuple[int, ...]:
    """The shape of a variable, without drawing from it. If it `has_inputs`, they are set to 1."""
    if None not in variable.type.shape:
        return variable.type.shape
    shape = rewrite_graph(variable.shape, include=("ShapeOpt", "canonicalize"), clone=True)
    leaves = graph_inputs([shape]) if has_inputs else ()
    fixed = SharedVariable | pt.TensorConstant
    inputs = [v for v in leaves if not isinstance(v, fixed) and hasattr(v, "ndim")]
    ones = [np.ones(v.type.shape, v.dtype) for v in inputs]
    return tuple(int(n) for n in numpy_function(inputs, [shape])(*ones)[0])


def _transform(variable: Tensor) -> transforms.Transform | None:
    """The transform to sample a prior with: PyMC's own, unless that misstates the support."""
    if not is_derived(variable) or (ends := bounds(variable)) is None:
        return default_transform(variable)
    lower, upper = ends
    if isinstance(variable.owner.op, TruncatedRV):
        limits = numpy_function([], variable.owner.inputs[-2:])()
        if np.all(limits[0] == lower) and np.all(limits[1] == upper):
            return default_transform(variable)
    return interval_transform(lower, upper)


def is_unbounded(variable: Tensor) -> bool:
    """Whether a distribution's support is all of space."""
    return _transform(variable) is None


def bounds(variable: Tensor) -> tuple[np.ndarray, np.ndarray] | None:
    """The ends of a prior's support, or None if it is no fixed interval."""
    found = support(variable)
    return None if found is None else found.ends()


def user_prior(given: Tensor, name: str, shape: tuple[int, ...] | None) -> Prior:
    """The prior for an unnamed distribution. It is cached if its arguments are constants."""
    inputs = [v for v in graph_inputs([given]) if isinstance(v.type, pt.TensorType)]
    if random_ancestors([given])[0] or not all(isinstance(v, pt.TensorConstant) for v in inputs):
        return UserPrior(given, name, shape)
    # A constant shares its memory with the user's array, which may have changed since.
    return _cached(given, name, shape, tuple(v.data.tobytes() for v in inputs))


@lru_cache(maxsize=256)
def _cached(given: Tensor, name: str, shape: tuple[int, ...] | None, _values: Hashable) -> Prior:
    return UserPrior(given, name, shape)


class UserPrior(Prior):
    """An unnamed PyMC distribution, broadcast to its parameter's shape."""

    def __init__(self, given: Tensor, name: str, shape: tuple[int, ...] | None) -> None:
        own = shape_of(given)
        self._given, self._name, self.shape = given, name, own if shape is None else shape
        self._core = given.owner.op.ndim_supp
        fits = len(own) <= len(self.shape) and all(
            n == wanted or (n == 1 and axis >= self._core)
            for axis, (n, wanted) in enumerate(zip(own[::-1], self.shape[::-1], strict=False))
        )
        if not fits:
            raise ValueError(
                f"{name} needs a prior that broadcasts to {self.shape}; got shape {own}"
            )
        self.proper = not isinstance(given.owner.op, pm.Flat | pm.HalfFlat)
        self.stands_alone = not random_ancestors([given])[0]

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return type(self), (self._given, self._name, self.shape)  # without the cached functions

    def __repr__(self) -> str:
        return describe(self._given)

    def distribution(self) -> Tensor:
        size = self.shape[: len(self.shape) - self._core]
        # Always a copy: registering a variable renames it.
        return change_dist_size(without_splines(self._given), size)

    def register(self, scope: Scope, name: str, dims: tuple[str, ...], others: Values) -> Tensor:
        variable = self.distribution()
        if self._starts_outside:
            assert isinstance(self.domain, Interval)
            # The change in the value for a unit step of its unconstrained coordinate.
            spread = np.exp(self.domain.log_slope(self.domain.unconstrain(self._typical)))
            transform = Centered(self.domain, self._typical, spread, None)
            return scope.variable(name, with_start(variable, transform), dims)
        return scope.variable(name, variable, dims, default_transform=_transform(variable))

    def textbook(self, others: Values) -> Tensor:
        if not self._starts_outside:
            return self.distribution()
        assert isinstance(self.domain, Interval)
        transform = interval_transform(self.domain.lower, self.domain.upper)
        return starting_at(self.distribution(), self._typical, transform)

    def transform(self, textbook: Tensor) -> transforms.Transform | None:
        return _transform(textbook)

    @property
    def _starts_outside(self) -> bool:
        """Whether PyMC would start a chain outside the support."""
        return self.stands_alone and bool(np.any(self._typical != self._support_point))

    def require_density(self) -> None:
        if self._has_point_mass:
            raise ValueError(
                f"{self._name}'s prior, {self!r}, puts a point mass on single values, which a "
                "density cannot represent. Use pm.Truncated in place of censoring or clipping. Or "
                "fit two models: one with the parameter fixed at that value by given(), and one "
                "with the rest of the prior"
            )

    def warn_of_hole(self) -> None:
        self.require_density()  # point masses have gaps between them too, but matter more
        if hole := self._hole:
            warn(
                f"{self._name}'s prior, {self!r}, has no mass between {hole[0]:g} and {hole[1]:g}. "
                "NUTS and the search for a mode may not cross that gap, and so may miss one side. "
                "Use posterior(), or fit each side as its own model"
            )

    @cached_property
    def _has_point_mass(self) -> bool:
        return has_point_mass(self._given)

    @cached_property
    def _hole(self) -> tuple[float, float] | None:
        found = support(self._given) if is_derived(self._given) else None
        return None if found is None else found.hole()

    @cached_property
    def _standalone(self) -> Tensor:
        """The distribution, which exact verbs can use only if it depends on no model."""
        if named := random_ancestors([self._given])[0]:
            raise ValueError(
                f"{self._name}'s prior depends on {named[0].name!r}, a variable of an enclosing "
                "model, so only model() can use it"
            )
        return self.distribution()

    @cached_property
    def _log_density(self) -> ArrayFunction:
        self.require_density()
        value = pt.tensor(dtype="float64", shape=self.shape)
        return batched_function([value], [pm.logp(self._standalone, value).sum()])

    def log_density(self, x: np.ndarray, others: Values) -> np.ndarray:
        return np.broadcast_to(self._log_density(x)[0], len(x))

    def draw(self, count: int, rng: np.random.Generator, others: Values) -> np.ndarray:
        if not self.proper:
            raise ValueError(f"{self._name} needs a proper prior to be drawn from; got {self!r}")
        stack = change_dist_size(self._standalone, (count,), expand=True)
        return np.asarray(pm.draw(stack, random_seed=rng, mode="FAST_COMPILE"), dtype=float)

    def components(self) -> np.ndarray:
        return self._components

    @cached_property
    def _components(self) -> np.ndarray:
        return component_quantiles(self._given)

    def typical(self) -> np.ndarray:
        return self._typical.copy()

    @cached_property
    def _support_point(self) -> np.ndarray:
        return numpy_function([], [support_point(self._standalone)])()[0].astype(float)

    @cached_property
    def _typical(self) -> np.ndarray:
        """PyMC's support point, which for a derived distribution may lie outside the support."""
        point = self._support_point
        if not is_derived(self._standalone) or (ends := bounds(self._standalone)) is None:
            return point
        inside = (ends[0] < point) & (point < ends[1])
        return np.where(inside, point, Interval(*ends).constrain(np.zeros(self.shape)))

    @cached_property
    def domain(self) -> Domain:
        ends = bounds(self._standalone)
        if ends is None:
            return _Transformed(self._standalone, self.typical())
        if not self.proper or (np.isfinite(ends[0]) | np.isfinite(ends[1])).all():
            return Interval(*ends)
        low, middle, high = np.quantile(
            self.draw(99, np.random.default_rng(0), {}), [0.2, 0.5, 0.8], axis=0
        )
        return Interval(*ends, center=middle, scale=(high - low) / 2)

    def named_as(self, family: str) -> list[np.ndarray] | None:
        if not isinstance(self._given.owner.op, getattr(pm, family)) or not self.stands_alone:
            return None
        arguments = [x.copy() for x in self._arguments]
        if family in ("Exponential", "Gamma"):  # the Op holds a scale, and PyMC takes a rate
            arguments[-1] = 1 / arguments[-1]
        return arguments

    @cached_property
    def _arguments(self) -> list[np.ndarray]:
        node = self._given.owner
        return [x.astype(float) for x in numpy_function([], node.op.dist_params(node))()]


class _Transformed:
    """A support that is no interval, through the transform that PyMC samples it with."""

    def __init__(self, variable: Tensor, example: np.ndarray) -> None:
        transform = _transform(variable)
        assert transform is not None
        x = pt.tensor(dtype="float64", shape=example.shape)
        self.unconstrain = _row_by_row(x, transform.forward(x, *variable.owner.inputs))
        u = pt.tensor(dtype="float64", shape=self.unconstrain(example[None]).shape[1:])
        self.constrain = _row_by_row(u, transform.backward(u, *variable.owner.inputs))
        self.log_jacobian = _row_by_row(u, transform.log_jac_det(u, *variable.owner.inputs).sum())


def _row_by_row(argument: Tensor, result: Tensor) -> Callable[..., np.ndarray]:
    function = numpy_function([argument], [result])
    return lambda stack: np.array([function(row)[0] for row in stack])
