"""What the two hierarchies share. Both integrate theta out of their likelihood."""

from abc import abstractmethod
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import xarray as xr

from bayesmodels._backend.types import Stacks, Tensor, Values
from bayesmodels._core import fitting, results
from bayesmodels._core.contract import Keywords, Sampler
from bayesmodels._core.effects import ConjugateTarget
from bayesmodels._core.parameters import Slot
from bayesmodels._core.posterior import Answer, ExactPosterior, NoExactPosterior
from bayesmodels._core.rows import Table
from bayesmodels._core.spec import Spec
from bayesmodels._input.room import require_room
from bayesmodels._input.types import Coords
from bayesmodels.exact.marginals import Marginal
from bayesmodels.models.conjugate.hierarchies.groups import ConjugateGroups
from bayesmodels.models.conjugate.hierarchies.marginal import GroupMarginals, Nodes
from bayesmodels.models.conjugate.pairs import PredictingLikelihood

if TYPE_CHECKING:
    from bayesmodels._backend.scope import Scope


class HierarchyLikelihood(PredictingLikelihood):
    """Each row is a group. Its pointwise term is that of a new group, with theta integrated out."""

    kind: ClassVar[type[ConjugateGroups]]
    sampler = Sampler(target_accept=0.9)

    @abstractmethod
    def population(self, center: Tensor, spread: Tensor, count: int) -> Tensor:
        """The PyMC distribution of theta."""

    @property
    def groups(self) -> ConjugateGroups:
        return self.kind(self.data.y, self.data.inputs[:, 0], {})

    def coords(self) -> Coords:
        return super().coords() | {"group": self.data.labels}

    def stacked(self, values: Values, count: int) -> Values:
        return super().stacked({name: values[name] for name in self.kind.names}, count)

    def new_groups(self, precision: np.ndarray) -> ConjugateGroups:
        return self.kind(np.full(len(precision), np.nan), precision, {})

    def simulate(self, values: Values, rng: np.random.Generator) -> xr.Dataset:
        data, precision = self.data, self.groups.precision
        theta = (
            values["theta"]
            if "theta" in values
            else self.new_groups(precision).draw(values, 1, rng)["theta"][0]
        )
        y = self.kind.given_theta(theta, precision).draw(theta.shape, rng)
        variables = {
            "y": ("obs", data.as_given(y, np.isnan(data.y) & bool(data.n_observed))),
            "theta": ("group", theta),
        }
        return results.dataset(
            variables, dict.fromkeys(("obs", "group"), data.labels), portable=False
        )

    def predict(
        self, values: Values, count: int, rng: np.random.Generator, new: Keywords
    ) -> xr.Dataset:
        """`y` and `theta`: of the fitted groups again, or of new ones from the population."""
        (inputs, labels), is_new = self.new_rows(new), any(x is not None for x in new.values())
        require_room(
            2 * count * len(labels), "the predictions", "thin idata, or ask for fewer rows"
        )
        theta = values.get("theta", np.empty(0))
        if is_new or theta.shape != (count, len(labels)):
            groups = self.new_groups(inputs[:, 0]) if is_new else self.groups
            theta = groups.draw(values, count, rng)["theta"]
        drawn = {
            "y": self.kind.given_theta(theta, inputs[:, 0]).draw(theta.shape, rng),
            "theta": theta,
        }
        return results.dataset(
            {k: (("sample", "obs"), x) for k, x in drawn.items()}, {"obs": labels}
        )

    def add_to(self, scope: "Scope", variables: Values) -> None:
        if scope.reparameterize:
            return super().add_to(scope, variables)
        data, (center, spread) = self.data, (scope.input(variables[k]) for k in self.kind.names)
        plain = self.population(center, spread, len(data.y))
        theta = scope.variable("theta", plain, ("group",))
        scope.show(theta, lambda write: write.distribution(plain))
        precision = scope.data(data.columns.columns[0], data.inputs[data.seen, 0], ("obs",))
        seen = theta if data.n_observed == len(data.y) else theta[np.flatnonzero(~np.isnan(data.y))]
        return self.observe(scope, self.kind.given_theta(seen, precision))


class HierarchyTarget(ConjugateTarget[Table, HierarchyLikelihood]):
    @cached_property
    def effects(self) -> dict[str, Slot]:  # type: ignore[override]
        return {"theta": Slot(self.data.y.shape, ("group",))}

    @cached_property
    def conditional(self) -> ConjugateGroups:
        return replace(self.likelihood.groups, known=self.known)

    def from_population(self, values: Values, rng: np.random.Generator) -> Stacks:
        unseen = self.likelihood.new_groups(self.conditional.precision)
        return {"theta": unseen.draw(values, 1, rng)["theta"][0]}

    def population_mean(self, values: Values) -> float:
        return float(values[self.conditional.names[0]])

    def upper_log_likelihood(self, stacks: Stacks) -> np.ndarray:
        return self.log_likelihood(stacks) if stacks else self.likelihood.log_density(self.known, 1)

    def marginals(self, nodes: Stacks, masses: np.ndarray, upper: Answer) -> dict[str, Marginal]:
        groups, (center, spread) = self.conditional, self.conditional.names
        values = {spread: np.ones(()), **self.known}
        if center in values and not groups.population_sd(values[center], values[spread]) > 0:
            raise NoExactPosterior(
                f"with these values of {center} and {spread}, theta has one value and no density"
            )

        def log_posterior(stacks: Stacks) -> np.ndarray:
            return self.log_likelihood(stacks) + fitting.log_prior(self.priors, stacks)

        wild = spread == "tau" and spread in nodes and np.isinf(upper.marginals[spread].var())
        close = Nodes.of(groups, upper.marginals, log_posterior)
        return {"theta": GroupMarginals(groups, nodes, masses, bool(wild), close)}


class Hierarchy(Spec[HierarchyTarget]):
    _DATA = Table
    _effect_names = ("theta",)

    def _posterior(self, target: HierarchyTarget) -> ExactPosterior:
        return target.posterior()
