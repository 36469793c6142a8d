"""Counts and successes with no group effects. Newton's method finds their peak."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from bayesmodels._backend.priors import Prior
from bayesmodels._backend.types import Tensor, Values
from bayesmodels._core import fitting, inference
from bayesmodels._core.inference import Estimate, Search
from bayesmodels._core.information.charts import Chart, Entries, Linear
from bayesmodels._core.information.differences import by_differences
from bayesmodels._core.information.errors import ON_BOUND, StandardErrors
from bayesmodels._core.information.surface import Surface
from bayesmodels._core.target import Simulated
from bayesmodels.exact.domains import POSITIVE
from bayesmodels.exact.regression import glm, least_squares
from bayesmodels.models.regression.base import RegressionTarget, flat_prior
from bayesmodels.models.regression.contrast_weights import gaussian_approximation
from bayesmodels.models.regression.formula import separation
from bayesmodels.models.regression.formula.data import FormulaData
from bayesmodels.models.regression.formula.likelihood import FormulaLikelihood
from bayesmodels.models.regression.gaussian_weights import GaussianWeights
from bayesmodels.models.regression.whitened_weights import with_whitened_weights

if TYPE_CHECKING:
    from bayesmodels._backend.scope import Scope

DISPERSIONS = (0.05, 100.0)  # the range that a starting value is kept to


class ApproximatedTarget[L: FormulaLikelihood](RegressionTarget[FormulaData, L]):
    """A regression that knows a Gaussian near its weights' posterior, as `near`."""

    near: least_squares.Weights
    _may_warn = True  # False once it has, and for data that nobody sees

    @cached_property
    def gaussian(self) -> GaussianWeights:
        """The weights' prior, or one that resembles it. Weights that have none get a wide one."""
        if prior := self.priors.get("weights"):
            return GaussianWeights.of(prior) or gaussian_approximation(prior)
        return self.wide_prior()

    def wide_prior(self) -> GaussianWeights:
        size = len(self.data.design.terms)
        lengths = np.linalg.norm(self.data.factor.triangle[:, :-1], axis=0)
        rows = np.diag(np.where(lengths > 0, lengths, 1)) * 1e-4 / np.sqrt(len(self.data.y))
        return GaussianWeights(self.known.get("weights", 0) * np.ones(size), rows)

    def with_data(self, data: Simulated) -> Self:
        target = super().with_data(data)
        target._may_warn = False
        return target

    def check_proper(self) -> None:
        if prior := self.priors.get("weights"):
            separation.require_determined(self.likelihood, prior, "the posterior is improper")
            if self._may_warn:
                self._may_warn = False
                separation.warn_of_separation(self.likelihood)

    def coordinates(self, priors: Mapping[str, Prior]) -> fitting.Coordinates:
        plain = super().coordinates(priors)
        unbounded = "weights" not in priors or GaussianWeights.of(priors["weights"])
        if "weights" in self.unknown and unbounded:
            return with_whitened_weights(plain, self.near)
        return plain

    def register(self, scope: "Scope", name: str, prior: Prior, variables: Values) -> Tensor:
        if name != "weights":
            return super().register(scope, name, prior, variables)
        from bayesmodels.models.regression._pymc.whitening import add_weights

        rows = least_squares.implied_data(self.near, self.gaussian.mean, self.gaussian.rows)
        others = {key: x for key, x in variables.items() if key != "noise_sd"}
        return add_weights(scope, prior, self.gaussian, rows, 1.0, others)


class GeneralisedTarget(ApproximatedTarget[FormulaLikelihood]):
    def _climb(self, prior: GaussianWeights, rounds: int, iterations: int) -> Estimate:
        """Newton's method for the weights, in turns with the best dispersion at those weights.

        The two are orthogonal, so few turns are needed.
        """
        values: dict[str, np.ndarray] = {"dispersion": np.array(np.inf), **self.known}
        if "weights" in self.known:
            values["weights"] = self.known["weights"] * np.ones(prior.shape)
        trace, converged = list[float](), True
        for _ in range(rounds):
            rows, before = self.likelihood.rows(values), values["dispersion"]
            if "weights" in self.unknown:
                values["weights"], peak = rows.mode(prior.mean, prior.rows, iterations)
                trace, converged = [*trace, *peak.trace[-1 if trace else 0 :]], peak.converged
            if "dispersion" in self.unknown:
                values["dispersion"] = np.array(
                    glm.best_dispersion(rows.y, rows.eta(values["weights"]))
                )
            if np.isclose(values["dispersion"], before, rtol=1e-8, atol=0):
                break
        else:
            converged = False
        constant = prior.log_density(
            prior.mean[None], {"prior_mean": np.zeros(1), "prior_sd": np.ones(1)}
        )
        return values, fitting.Convergence("Newton", converged, np.array(trace) + constant)

    @cached_property
    def _peak(self) -> Values:
        values = dict(self._climb(self.gaussian, 3, 100)[0])
        if "dispersion" in self.unknown:
            values["dispersion"] = np.clip(values["dispersion"], *DISPERSIONS)
        return values

    @cached_property
    def near(self) -> least_squares.Weights:  # type: ignore[override]
        return self._curvature(self._peak, self.gaussian)

    def _curvature(self, values: Values, prior: GaussianWeights) -> least_squares.Weights:
        rows = self.likelihood.rows({**self.known, **values})
        factor = rows.as_gaussian(rows.eta(values["weights"]))
        return least_squares.condition(factor, 1.0, prior.mean, prior.rows)

    def guesses(self) -> dict[str, np.ndarray]:
        return {k: self._peak[k] for k in ("weights", "dispersion") if k in self.unknown}

    def maximum(self, search: Search) -> Estimate:
        prior: GaussianWeights | None = flat_prior(len(self.data.design.terms))
        if search.verb == "map":
            self.check_proper()
            only_weights = self.unknown == ["weights"]
            prior = GaussianWeights.of(self.prior("weights")) if only_weights else None
        elif "weights" in self.unknown:
            separation.require_determined(
                self.likelihood, flat_prior(len(self.data.design.terms)), "mle does not exist"
            )
        if prior is None:
            return inference.by_gradient(self, search._replace(starts=1))
        values, convergence = self._climb(prior, search.max_iterations, search.max_iterations)
        if not convergence.converged:
            fitting.warn_unconverged(search.verb, "Newton's method", convergence.trace)
        return {
            name: values[name] for name in ("weights", *self.likelihood.family.scales)
        }, convergence

    def surface(self, values: Values) -> Surface:
        charts: dict[str, Chart] = {}
        for name, x in values.items():
            flat = flat_prior(x.size)
            is_weights = name == "weights"
            charts[name] = (
                Linear(x, self._curvature(values, flat).root())
                if is_weights
                else Entries(POSITIVE, x)
            )
        return Surface(charts, self.log_likelihood)

    def standard_errors(self, values: Values, surface: Surface) -> StandardErrors:
        """The curvature in the weights is exact. That in a dispersion comes from differences."""
        if np.isfinite(values.get("dispersion", np.inf)):
            return by_differences(surface, values)
        errors = {name: np.full(x.shape, np.nan) for name, x in values.items()}
        if "weights" in values:
            root = self._curvature(values, flat_prior(len(values["weights"]))).root()
            errors["weights"] = np.linalg.norm(root, axis=1)
        return StandardErrors(errors, {name: ON_BOUND for name in values if name != "weights"})
