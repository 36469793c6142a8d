"""The normal family's weights and group effects given its scales, where they are Gaussian."""

from dataclasses import dataclass, replace

import numpy as np

from bayesmodels._backend.types import Stacks, Values
from bayesmodels.exact.mixed.equations import Equations, Point, Unknowns
from bayesmodels.exact.mixed.pattern import Grouping
from bayesmodels.models.regression.formula import scales
from bayesmodels.models.regression.formula.data import GroupEffects
from bayesmodels.models.regression.gaussian_weights import GaussianWeights

_BLOCK = 2**21  # numbers that are worked on at a time


@dataclass(frozen=True, eq=False)
class Integrated:
    """The effects are integrated out. So are the weights, if there is a `prior` and no value."""

    equations: Equations
    groups: list[GroupEffects]
    known: Values
    prior: GaussianWeights | None = None

    def point(self, stacks: Values, count: int) -> Point:
        values = {**self.known, **stacks}
        roots = [scales.stacked_roots(own, values, count) for own in self.groups]
        at = Point(np.broadcast_to(values["noise_sd"], count), roots)
        if "weights" in values or self.prior is None:
            shape = count, len(self.equations.origin)
            return at._replace(weights=np.broadcast_to(values["weights"], shape))
        return at._replace(prior=prior_rows(self.prior, values, count))

    def under(self, prior: GaussianWeights) -> "Integrated":
        return replace(self, prior=prior)

    def log_density(self, stacks: Values, count: int) -> np.ndarray:
        return self.equations.log_density(self.point(stacks, count))

    def draw(self, stacks: Stacks, count: int, rng: np.random.Generator | None) -> Stacks:
        at = self.point(stacks, count)
        return self._named(self.equations.draw(at, rng), at)

    def means(self, stacks: Stacks, count: int) -> Stacks:
        return self.draw(stacks, count, None)

    def sds(self, stacks: Stacks, count: int) -> Stacks:
        at, basis = self.point(stacks, count), self.equations.basis
        weights, effects = self.equations.covariances(at)
        variances = np.sum(basis @ weights * basis, axis=-1), list(map(np.linalg.diagonal, effects))
        return {name: np.sqrt(x) for name, x in self._named(Unknowns(*variances), at).items()}

    def covariance(self, stacks: Stacks, masses: np.ndarray) -> np.ndarray:
        """A draw is linear in its normals, so unit vectors in their place give a square root."""
        at = self.point(stacks, len(masses))
        size = self.equations.free(at)
        total, step = np.zeros((size, size)), max(1, _BLOCK // size**2)
        for start in range(0, len(masses), step):
            nodes = np.arange(len(masses))[start : start + step]
            z = np.tile(np.eye(size + 1, size), (len(nodes), 1))  # the last row gives the mean
            drawn = self._named(self.equations.at_normals(at.part(nodes.repeat(size + 1)), z), at)
            flat = np.concatenate([x.reshape(len(nodes), size + 1, -1) for x in drawn.values()], -1)
            root = ((flat[:, :-1] - flat[:, -1:]) * np.sqrt(masses[nodes, None, None])).reshape(
                -1, size
            )
            total += root.T @ root
        return total

    def _named(self, found: Unknowns, at: Point) -> Stacks:
        effects = {
            own.named("effects"): x.reshape(len(x), *own.shape)
            for own, x in zip(self.groups, found.effects, strict=True)
        }
        return ({"weights": found.weights} if at.weights is None else {}) | effects


def prior_rows(prior: GaussianWeights, values: Values, count: int) -> np.ndarray:
    """A stack of `Point.prior`. The prior's own unknowns are 0 and 1 if `values` lacks them."""
    mean, scale = prior.at({"prior_mean": np.zeros(()), "prior_sd": np.ones(()), **values})
    targets = (mean @ prior.rows.T)[..., None]
    rows = np.concatenate(
        [np.broadcast_to(prior.rows, (*mean.shape, len(prior.rows))), targets], -1
    )
    rows = rows / np.asarray(scale)[..., None, None]
    return np.broadcast_to(rows, (count, *rows.shape[-2:]))


def fitted_effects(groupings: list[Grouping], effects: list[np.ndarray]) -> np.ndarray:
    """What one draw of the effects adds to each row."""
    pairs = zip(groupings, effects, strict=True)
    return np.sum([np.sum(b[0, own.codes] * own.design, axis=1) for own, b in pairs], axis=0)
