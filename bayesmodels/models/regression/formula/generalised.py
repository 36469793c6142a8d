"""Counts and successes with no group effects. Newton's method finds their peak."""

from functools import cached_property

import numpy as np

from bayesmodels._backend.types import Values
from bayesmodels._core import fitting, inference
from bayesmodels._core.inference import Estimate, Search
from bayesmodels._core.information.charts import Chart, Entries, Linear
from bayesmodels._core.information.differences import by_differences
from bayesmodels._core.information.errors import ON_BOUND, StandardErrors
from bayesmodels._core.information.surface import Surface
from bayesmodels.exact.domains import POSITIVE
from bayesmodels.exact.regression import glm, least_squares
from bayesmodels.models.regression.base import flat_prior
from bayesmodels.models.regression.formula import separation
from bayesmodels.models.regression.formula.approximated import DISPERSIONS, ApproximatedTarget
from bayesmodels.models.regression.formula.likelihood import FormulaLikelihood
from bayesmodels.models.regression.gaussian_weights import GaussianWeights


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
        flat = flat_prior(len(self.data.design.terms))
        prior: GaussianWeights | None = flat
        if search.verb == "map":
            self.check_proper()
            only_weights = self.unknown == ["weights"]
            prior = GaussianWeights.of(self.prior("weights")) if only_weights else None
        elif "weights" in self.unknown:
            separation.require_determined(self.likelihood, flat, "mle does not exist")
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
