"""Anyone's own PyMC model as a `Joint`."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pymc as pm
from pytensor.graph.traversal import ancestors

from bayesmodels._backend.graphs import numpy_function
from bayesmodels._backend.joint import variables
from bayesmodels._backend.joint.batches import RowFunction
from bayesmodels._backend.joint.density import ModelDensity
from bayesmodels._backend.support import has_point_mass
from bayesmodels._backend.types import Stacks, Tensor
from bayesmodels._core.fingerprint import Fingerprint
from bayesmodels._core.fitting import split
from bayesmodels._core.reference.joint import (
    STARTS,
    Joint,
    NoReference,
    scalar_count,
    symmetric_images,
)
from bayesmodels._warnings import warn
from bayesmodels.exact.integrate.quadrature import MOST_UNKNOWNS

_MOST_SCALARS = 2000  # with more, Deterministics are left out


class ModelJoint(Joint):
    """The density of `unknowns` and `others`. The model's other unknowns are drawn afterwards."""

    def __init__(
        self, model: pm.Model, unknowns: Sequence[Tensor], others: Sequence[Tensor]
    ) -> None:
        self.model, self.density = model, ModelDensity(model, unknowns, others)
        density = self.density
        self.names = [
            rv.name for rv in density.continuous for _ in range(math.prod(density.shapes[rv]))
        ]
        self.intervals, self.axes = density.intervals, {}
        self.may_be_improper = bool(model.potentials) or any(
            map(variables.may_be_improper, unknowns)
        )

    @classmethod
    def posterior_of(cls, model: pm.Model, var_names: Sequence[str] | None) -> "ModelJoint":
        """Imputed values are drawn afterwards, unless the answer can be exact with them inside."""
        if not model.free_RVs:
            raise ValueError("model must have an unknown variable; got none")
        for rv in model.free_RVs:
            if not variables.is_discrete(rv) and has_point_mass(rv):
                raise NoReference(
                    f"{rv.name}'s prior has a point mass, so no density. Write it with "
                    "a discrete unknown that chooses between the point and the rest"
                )
        others = [*model.observed_RVs, *model.potentials]
        joint = cls(model, model.free_RVs, others)
        if (leaves := variables.drawable_leaves(model)) and not joint._suits_quadrature():
            joint = cls(model, [rv for rv in model.free_RVs if rv not in leaves], others)
            joint.allows_quadrature = False
        joint.require_small()
        joint.states = len(joint._states)
        joint.summed = frozenset(rv.name for rv in joint.density.discrete)
        joint._report(var_names)
        return joint

    def restricted_prior(self) -> "ModelJoint | None":
        """The prior, if transforms such as `ordered` cut some of it off and do not rescale it."""
        changed = self._transformed
        if not any(variables.may_restrict(self.model.rvs_to_transforms[rv]) for rv in changed):
            return None
        needed = set(ancestors(changed))
        prior = ModelJoint(self.model, [rv for rv in self.model.free_RVs if rv in needed], [])
        prior.states = len(prior._states)
        return prior

    def fingerprint(self) -> Fingerprint:
        """A Potential may hold data too, so with one they are not known."""
        if self.model.potentials or not self.model.observed_RVs:
            return Fingerprint()
        observed = [variables.plain(self.model.rvs_to_values[rv]) for rv in self.model.observed_RVs]
        return Fingerprint.of_values(
            np.concatenate([*map(np.ravel, numpy_function([], observed)())])
        )

    def evaluate(self, u: np.ndarray) -> np.ndarray:
        rows = u
        if self.density.discrete:
            rows = np.hstack([u.repeat(self.states, axis=0), np.tile(self._states, (len(u), 1))])
        return self.density.log_density(rows).reshape(len(u), self.states)

    def evaluate_states(self, u: np.ndarray, states: np.ndarray) -> np.ndarray:
        return self.density.log_density(np.hstack([u, self._states[states]]))[:, 0]

    def values(self, u: np.ndarray, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self._values(self.density.with_draws(np.hstack([u, self._states[states]]), rng))

    def starts(self) -> np.ndarray:
        """The model's initial point, and draws from the prior or, where it has none, about that."""
        density, rng = self.density, np.random.default_rng(0)  # the draws only seed the search
        first = np.nan_to_num(
            self._coordinates({k: x[None] for k, x in density.start.items()}), posinf=0, neginf=0
        )
        drawn = self._coordinates(density.prior_draws(STARTS // 2))
        spread = np.geomspace(0.5, 8, STARTS)[rng.permutation(STARTS), None]
        points = first + spread * rng.standard_normal((STARTS, len(self.names)))
        from_prior = np.isfinite(drawn) & (drawn != drawn[::-1])
        points[::2] = np.where(from_prior, drawn, points[::2])
        return np.vstack([first, points])

    def images(self, point: np.ndarray) -> np.ndarray:
        if not self.axes:
            return super().images(point)
        rows = self.values(point[None], np.zeros(1, int), np.random.default_rng(0))
        values = split(rows, {k: tuple(map(len, axes.values())) for k, axes in self.axes.items()})
        images = symmetric_images({rv.name: values[rv.name][0] for rv in self.density.continuous})
        count = len(next(iter(images.values())))
        u = self.density.coordinates(
            {k: x.repeat(count, axis=0) for k, x in values.items()} | images
        )
        return np.where(np.isfinite(u), u, point)

    def impossible(self) -> NoReference:
        error = self.density.log_density.error
        raised = "" if error is None else f" Evaluating it raised {error!r}."
        return NoReference(
            f"{super().impossible()}; model.debug() shows where, and initval= says where to start."
            f"{raised}"
        )

    def _coordinates(self, stacks: Stacks) -> np.ndarray:
        """Values that an ordering transform does not reach are sorted first."""
        for rv in self._transformed:
            if variables.orders(self.model.rvs_to_transforms[rv]):
                stacks = stacks | {rv.name: np.sort(stacks[rv.name], axis=-1)}
        return self.density.coordinates(stacks)

    @cached_property
    def _transformed(self) -> list[Tensor]:
        return variables.with_other_transforms(self.model)

    @cached_property
    def _states(self) -> np.ndarray:
        discrete = self.density.discrete
        try:
            return variables.joint_states(discrete, [self.density.shapes[rv] for rv in discrete])
        except ValueError as error:
            raise NoReference(
                f"the discrete unknowns cannot be summed out: {error}. Give each a small range, "
                "as pm.Truncated and pm.DiscreteUniform do, or sum them out in the model, as "
                "pm.Mixture and bm.distributions.HiddenMarkov do"
            ) from None

    def _suits_quadrature(self) -> bool:
        try:
            return len(self.names) <= MOST_UNKNOWNS and len(self._states) > 0
        except NoReference:
            return False

    def _report(self, var_names: Sequence[str] | None) -> None:
        """Choose the Deterministics to report beside the unknowns."""
        model, known = (
            self.model,
            [v.name for v in (*self.model.free_RVs, *self.model.deterministics)],
        )
        if strangers := [name for name in var_names or () if name not in known]:
            raise ValueError(f"var_names must name some of {known}; got {strangers[0]!r}")
        chosen = [v for v in model.deterministics if var_names is None or v.name in var_names]
        shapes = [self.density.start[rv.name].shape for rv in model.free_RVs]
        shapes += self.density.shapes_of(chosen) if chosen else []
        pairs = zip((*model.free_RVs, *chosen), shapes, strict=True)
        self.axes = {v.name: variables.axes_of(model, v.name, shape) for v, shape in pairs}
        sizes = {name: scalar_count(axes) for name, axes in self.axes.items()}
        for v in sorted(chosen, key=lambda v: -sizes[v.name]):
            if var_names is None and sum(sizes[name] for name in self.axes) > _MOST_SCALARS:
                del self.axes[v.name]
                warn(
                    f"{v.name} is left out of the answer: with its {sizes[v.name]:,} entries there "
                    f"would be over {_MOST_SCALARS:,} scalars. List the Deterministics that you "
                    "want as var_names="
                )
        self.whole_numbers = frozenset(k for k in self.axes if variables.is_discrete(model[k]))

    @cached_property
    def _values(self) -> RowFunction:
        size = sum(map(scalar_count, self.axes.values()))
        return self.density.values([self.model[name] for name in self.axes], size)
