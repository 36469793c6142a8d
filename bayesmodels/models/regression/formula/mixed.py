"""The linear mixed model: the normal family, with its group effects integrated out."""

from collections.abc import Mapping
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING

import numpy as np
from scipy import linalg

from bayesmodels._backend.priors import Prior
from bayesmodels._backend.types import PyMCModel, Stacks, Values
from bayesmodels._core import fitting, inference
from bayesmodels._core.contract import Sampler
from bayesmodels._core.effects import ConjugateTarget
from bayesmodels._core.inference import Estimate, Search
from bayesmodels._core.information.charts import Linear, chart_of
from bayesmodels._core.information.surface import Surface
from bayesmodels._core.posterior import Answer
from bayesmodels._input.types import Coords
from bayesmodels._warnings import warn
from bayesmodels.exact.marginals import GridMixture, Marginal
from bayesmodels.exact.mixed.equations import LOST_DIGITS, Equations, Point
from bayesmodels.exact.optimize.maximize import slopes
from bayesmodels.exact.regression import least_squares
from bayesmodels.models.regression.base import RegressionSpec, flat_prior
from bayesmodels.models.regression.conjugate_weights import require_proper
from bayesmodels.models.regression.formula import scales
from bayesmodels.models.regression.formula.data import FormulaData
from bayesmodels.models.regression.formula.grouped import GroupedTarget
from bayesmodels.models.regression.formula.integrated import Integrated, fitted_effects
from bayesmodels.models.regression.formula.likelihood import FormulaLikelihood
from bayesmodels.models.regression.gaussian_weights import GaussianWeights

if TYPE_CHECKING:
    from bayesmodels._backend.scope import Scope

_WIDEST = 1e9  # the most that a group's rows may outweigh its prior, with digits to spare
_LADDER = (0.003, 0.1, 0.3, 1, 2)  # sds of the effects, as shares of that of the residuals
_TINY = 1e-150  # stands for an sd of 0, which no density has


class MixedLikelihood(FormulaLikelihood):
    """Its total has the effects integrated out. Its pointwise terms are given them."""

    def __init__(self, spec: RegressionSpec, data: FormulaData) -> None:
        super().__init__(spec, data)
        self.sampler = Sampler()

    @cached_property
    def integrated(self) -> Integrated:
        data = self.data
        return Integrated(Equations.of(*data.observed, data.groupings()), data.groups, {})

    def log_density(self, values: Values, count: int) -> np.ndarray:
        if np.isnan(total := self.integrated.log_density(values, count)).any():
            raise ValueError(LOST_DIGITS)
        return total

    def fitted_effects(self, values: Values, count: int, rng: np.random.Generator) -> Values:
        """A fit from `pm.sample` has none, so they are drawn given its parameters."""
        if any(own.named("effects") not in values for own in self.data.groups):
            return {**values, **self.integrated.draw(dict(values), count, rng)}
        return super().fitted_effects(values, count, rng)


class MixedTarget(GroupedTarget[MixedLikelihood], ConjugateTarget[FormulaData, MixedLikelihood]):
    @cached_property
    def _given_weights(self) -> Integrated:
        return Integrated(self.likelihood.integrated.equations, self.data.groups, self.known)

    @cached_property
    def conditional(self) -> Integrated:
        """With the weights integrated out too, if their prior is Gaussian or flat."""
        prior = self.priors.get("weights")
        gaussian = GaussianWeights.of(prior) if prior else None
        return self._given_weights.under(gaussian) if gaussian else self._given_weights

    @property
    def upper_priors(self) -> dict[str, Prior]:
        integrated = self.conditional.prior is not None
        return {
            name: x for name, x in self.priors.items() if not (integrated and name == "weights")
        }

    def log_likelihood(self, stacks: Stacks) -> np.ndarray:
        return self._given_weights.log_density(stacks, _count(stacks))

    def upper_log_likelihood(self, stacks: Stacks) -> np.ndarray:
        return self.conditional.log_density(stacks, _count(stacks))

    def value_and_gradient(self, around: Stacks) -> tuple[float, np.ndarray]:
        heights = self.log_likelihood(around)
        return heights[0], slopes(heights)

    def effects_at(self, values: Values) -> Values:
        means = self._given_weights.means({k: np.asarray(x)[None] for k, x in values.items()}, 1)
        return {name: x[0] for name, x in means.items()}

    def marginals(self, nodes: Stacks, masses: np.ndarray, upper: Answer) -> dict[str, Marginal]:
        for own in (own for own in self.data.groups if own.named("sd") in nodes):
            marginal = upper.marginals[own.named("sd")]
            entries = getattr(marginal, "_entries", [marginal])
            for entry, power in zip(entries, self.tail_powers(own), strict=True):
                entry.falls_as(power)
        means, sds = (f(nodes, len(masses)) for f in (self.conditional.means, self.conditional.sds))
        # What widens with a scale of infinite variance has none either. Under a flat prior on the
        # weights, rounding ends the grid before that scale has grown a millionfold.
        wild = any(np.isinf(marginal.var()).any() for marginal in upper.marginals.values())
        growth = np.inf if not wild else 1e6 if self.gaussian.proper else 100
        return {
            k: GridMixture.of(masses, means[k], np.maximum(sds[k], _TINY), growth) for k in means
        }

    # Where the posterior lies, and whether there is one.

    @cached_property
    def _unpooled(self) -> tuple[float, list[np.ndarray]]:
        """The noise and the effects, when nearly nothing holds the effects back."""
        data, equations = self.data, self._given_weights.equations
        groupings = data.groupings()
        largest = [
            (x.matrix() ** 2).sum(axis=0).reshape(x.count, -1).max(axis=0) for x in groupings
        ]
        roots = [np.diag(np.sqrt(_WIDEST / np.where(x > 0, x, 1)))[None] for x in largest]
        rows = linalg.solve_triangular(equations.basis, np.eye(len(equations.basis))) * 1e-4
        wide = np.column_stack([rows, rows @ equations.origin])
        weights, effects = equations.draw(Point(np.ones(1), roots, prior=wide[None]), None)
        design, y = data.observed
        errors = y - design @ weights[0] - fitted_effects(groupings, effects)
        left = len(y) - equations.pattern.size + 1
        return (float(np.linalg.norm(errors) / np.sqrt(left)) if left > 0 else np.nan), effects

    def guesses(self) -> dict[str, np.ndarray]:
        guesses = self._scale_guesses
        return guesses | ({"weights": self.near.mean} if "weights" in self.unknown else {})

    @cached_property
    def _scale_guesses(self) -> dict[str, np.ndarray]:
        """For every scale that is not known, including those of an enclosing model."""
        (within, effects), total = self._unpooled, least_squares.rough_noise(self.data.factor)
        guesses = super().guesses() | {"noise_sd": np.array(within if within > 0 else total / 2)}
        for own, found in zip(self.data.groups, effects, strict=True):
            ceiling = total / scales.column_sizes(own, self.data)
            sds = np.clip(np.median(np.abs(found[0]), axis=0), ceiling / 10, ceiling)
            guesses[own.named("sd")] = sds.reshape(own.shape[1:])
        return {name: x for name, x in guesses.items() if name in self.unknown}

    def other_starts(self) -> Stacks:
        """Groups of unequal size can give peaks both at and away from an sd of 0."""
        guesses, total = self._scale_guesses, least_squares.rough_noise(self.data.factor)
        starts = []
        for own in (own for own in self.data.groups if own.named("sd") in guesses):
            name, ceilings = own.named("sd"), total / scales.column_sizes(own, self.data)
            for k, share, is_pooled in product(range(len(ceilings)), _LADDER, (False, True)):
                sds = np.where(np.arange(len(ceilings)) == k, share * ceilings, guesses[name])
                noise = {"noise_sd": np.array(total)} if is_pooled else {}
                starts.append(guesses | noise | {name: sds.reshape(own.shape[1:])})
        return {name: np.array([x[name] for x in starts]) for name in guesses if starts}

    @cached_property
    def near(self) -> least_squares.Weights:  # type: ignore[override]
        return self._near(self._scale_guesses, self.gaussian)

    def wide_prior(self) -> GaussianWeights:
        unit = super().wide_prior()
        return GaussianWeights(
            unit.mean, unit.rows / np.abs(self.data.observed[1]).max(initial=_TINY)
        )

    def _near(self, values: Values, prior: GaussianWeights) -> least_squares.Weights:
        others = {name: x for name, x in values.items() if name != "weights"}
        integrated = self._given_weights.under(prior)
        return integrated.equations.near_weights(integrated.point(others, 1))

    def require_groups(self, verb: str) -> None:
        super().require_groups(verb)
        if "noise_sd" not in self.unknown:
            return
        data, total = self.data, least_squares.rough_noise(self.data.factor)
        rows = data.n_observed / min(len(own.labels) for own in data.groups)
        if _WIDEST * self._unpooled[0] ** 2 < rows * total**2:
            raise ValueError(
                f"{verb} cannot be computed: the terms and the groups fit y with almost no error, "
                "so noise_sd would be 0 or lost in rounding. If y is the same within each group, "
                "keep one row of each and drop the group term. Otherwise subtract each group's "
                "mean from y"
            )
        for own in data.groups:
            alone = len(own.labels) == data.n_observed and "intercept" in own.terms
            if alone and own.named("sd") in self.unknown and self._may_warn:
                warn(
                    f"each group of {own.name} has one row, so the data cannot tell "
                    f"{own.named('sd')} from noise_sd. Drop the term, or give one of them a value"
                )

    def check_proper(self) -> None:
        require_proper(self.data.factor, self.data.design.terms, self.priors)
        self.require_groups("the posterior")
        self._may_warn = False
        super().check_proper()

    # Point estimates.

    def maximum(self, search: Search) -> Estimate:
        """Gaussian weights are at their mean given the scales, so only those are searched for."""
        terms, verb = self.data.design.terms, search.verb
        priors: Mapping[str, Prior] = {}
        integrated = self._given_weights
        if verb == "map":
            self.check_proper()
            priors, integrated = self.upper_priors, self.conditional
            if "weights" in priors:
                return inference.by_gradient(self, search)
        else:
            if "weights" in self.unknown:
                integrated = integrated.under(flat := flat_prior(len(terms)))
                require_proper(
                    self.data.factor, terms, {"weights": flat}, "mle has no single answer"
                )
            self.require_groups("mle")
        searched = list(priors or self._scale_guesses)

        def height(stacks: Stacks) -> np.ndarray:
            out = integrated.log_density(stacks, _count(stacks))
            if integrated.prior is not None and (fine := np.isfinite(out)).any():
                some = {name: x[fine] for name, x in stacks.items()}
                some["weights"] = integrated.means(some, fine.sum())["weights"]
                out[fine] = self.log_likelihood(some) + integrated.prior.log_density(
                    some["weights"], some
                )
            return out

        def score(stacks: Stacks) -> tuple[float, np.ndarray]:
            return (heights := height(stacks))[0], slopes(heights)

        values, convergence = inference.closed_form({})
        if searched:
            coordinates = self.coordinates_of(searched, priors)
            found = fitting.maximize_density(
                score, priors, coordinates, 3, search.max_iterations, self.other_starts()
            )
            values, convergence = fitting.snap_to_bounds(
                found,
                lambda x: height(x) + fitting.log_prior(priors, x),
                coordinates,
                verb,
                "gradient",
            )
        means = integrated.means({name: x[None] for name, x in values.items()}, 1)
        return {**values, **{k: x[0] for k, x in means.items() if k == "weights"}}, convergence

    def surface(self, values: Values) -> Surface:
        charts = {}
        for name, x in values.items():
            if domain := self.slots[name].domain:
                charts[name] = chart_of(domain, x, x)
            else:
                charts[name] = Linear(x, self._near(values, flat_prior(len(x))).root())
        return Surface(charts, self.log_likelihood)

    # PyMC.

    def add_data(self, scope: "Scope", variables: Values) -> None:
        if not scope.reparameterize:
            return super().add_data(scope, self.add_textbook_effects(scope, variables))
        from bayesmodels.models.regression.formula._pymc.marginal import observe

        self.likelihood.add_columns(scope)
        weights = self.likelihood.weights_in(scope, variables)
        return observe(
            scope, self.data, self._given_weights.equations, {**variables, "weights": weights}
        )

    def sampled_model(self) -> PyMCModel:
        self.check_proper()
        return _ForSampling(self).model(self.upper_priors or self.priors)


class _ForSampling(MixedTarget):
    """Its model has no rows: only the sums that the density needs."""

    def __init__(self, whole: MixedTarget) -> None:
        vars(self).update(vars(whole))
        dims = {dim for slot in self.slots.values() for dim in slot.dims}
        coords: Coords = {dim: labels for dim, labels in whole.coords.items() if dim in dims}
        vars(self)["coords"] = coords

    def check_proper(self) -> None:
        """The whole target has."""

    def add_data(self, scope: "Scope", variables: Values) -> None:
        from bayesmodels.models.regression.formula._pymc.marginal import add_density

        if "weights" in variables:
            variables = {**variables, "weights": self.likelihood.weights_in(scope, variables)}
        add_density(scope, self.conditional, variables)


def _count(stacks: Stacks) -> int:
    return len(next(iter(stacks.values()))) if stacks else 1
