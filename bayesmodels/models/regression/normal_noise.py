"""Linear regression with Gaussian noise: its likelihood, and what QR makes exact or quick."""

from typing import TYPE_CHECKING

import numpy as np

from bayesmodels._backend.priors import Prior
from bayesmodels._backend.types import Operand, Tensor, Values
from bayesmodels._core import inference
from bayesmodels._core.contract import Sampler
from bayesmodels._core.inference import Estimate, Search
from bayesmodels._core.information.charts import Chart, Entries
from bayesmodels._core.information.errors import ON_BOUND, StandardErrors
from bayesmodels._core.information.surface import Surface
from bayesmodels._core.parameters import Kind, kind_of
from bayesmodels._input.types import Coords
from bayesmodels.exact.domains import POSITIVE, REAL
from bayesmodels.exact.observations import Distribution, Normal
from bayesmodels.exact.regression import least_squares
from bayesmodels.models.regression.base import (
    RegressionData,
    RegressionLikelihood,
    RegressionSpec,
    RegressionTarget,
    flat_prior,
)
from bayesmodels.models.regression.conjugate_weights import Conjugate, require_proper
from bayesmodels.models.regression.contrast_weights import gaussian_approximation
from bayesmodels.models.regression.gaussian_weights import GaussianWeights
from bayesmodels.models.regression.horseshoe import Horseshoe
from bayesmodels.models.regression.sparsity import is_sparse

if TYPE_CHECKING:
    from bayesmodels._backend.scope import Scope


class AdditiveNoise(RegressionLikelihood[RegressionData]):
    """y ~ family(design · weights, *scales)."""

    family: type[Distribution]
    scales: tuple[str, ...]

    def __init__(self, spec: RegressionSpec, data: RegressionData) -> None:
        super().__init__(spec, data)
        self.sampler = Sampler(target_accept=0.9 if is_sparse(spec) else 0.8)

    def coords(self) -> Coords:
        slopes = self.data.design.terms[self.spec.intercept :]
        return super().coords() | ({"slope": slopes} if is_sparse(self.spec) else {})

    def require_noise(self) -> None:
        if kind_of(self.spec.noise_sd) is Kind.KNOWN and self.spec.noise_sd == 0:
            raise ValueError(
                "noise_sd must be positive for y to have a density; got 0, as when the model fits "
                "y exactly"
            )

    def _scale(self, values: Values, name: str) -> Operand:
        return values[name] if name in values else getattr(self.spec, name)

    def stacked(self, values: Values, count: int) -> Values:
        weights = np.broadcast_to(values["weights"], (count, len(self.data.design.terms)))
        scales = {name: np.broadcast_to(self._scale(values, name), count) for name in self.scales}
        return {"weights": weights, **scales}

    def distribution(self, values: Values, inputs: np.ndarray) -> Distribution:
        scales = [values[name][:, None] for name in self.scales]
        return self.family(*(values["weights"] @ inputs.T, *scales))

    def add_to(self, scope: "Scope", variables: Values) -> None:
        weights = variables["weights"]
        if kind_of(weights) is Kind.KNOWN:
            weights = weights * np.ones(len(self.data.design.terms))
        scales = [scope.input(self._scale(variables, name)) for name in self.scales]
        self.observe(scope, self.family(*(self.linear_predictor(scope, weights), *scales)))


class NormalNoise(AdditiveNoise):
    family, scales = Normal, ("noise_sd",)

    def log_density(self, values: Values, count: int) -> np.ndarray:
        """From the QR factor of the data, whatever their number of rows."""
        self.require_noise()
        weights = values["weights"] * np.ones(len(self.data.design.terms))
        return np.broadcast_to(self.data.factor.log_likelihood(weights, values["noise_sd"]), count)


class NormalTarget(RegressionTarget[RegressionData, AdditiveNoise]):
    def check_proper(self) -> None:
        require_proper(self.data.factor, self.data.design.terms, self.priors)

    def as_if_gaussian(self, prior: GaussianWeights) -> tuple[least_squares.Factor, float]:
        """Rows and a noise that say about the same of the weights, were that noise Gaussian."""
        known, factor = "noise_sd" in self.known, self.data.factor
        return factor, self.spec.noise_sd if known else least_squares.rough_noise(factor)

    def near_posterior(self) -> tuple[least_squares.Weights, float]:
        """A Gaussian close to the weights' posterior, and the noise that goes with it."""
        gaussian = _gaussian(self.prior("weights"))
        factor, noise_sd = self.as_if_gaussian(gaussian)
        return least_squares.condition(factor, noise_sd, gaussian.mean, gaussian.rows), noise_sd

    def guesses(self) -> dict[str, np.ndarray]:
        guesses = super().guesses()
        if kind_of(self.spec.weights) is Kind.PRIOR:
            guesses["weights"] = self.near_posterior()[0].mean
        return guesses

    def register(self, scope: "Scope", name: str, prior: Prior, variables: Values) -> Tensor:
        if name != "weights":
            return super().register(scope, name, prior, variables)
        from bayesmodels.models.regression._pymc import horseshoe_whitening, whitening

        factor, noise_sd = self.as_if_gaussian(gaussian := _gaussian(prior))
        if isinstance(prior, Horseshoe):
            return horseshoe_whitening.add_horseshoe(scope, prior, factor, variables)
        return whitening.add_weights(scope, prior, gaussian, factor, noise_sd, variables)

    def mode(self, search: Search) -> Estimate:
        """Gaussian weights are at their mean given the scales, so only those are searched for."""
        self.check_proper()
        priors = self.priors
        if (
            prior := GaussianWeights.of(priors.pop("weights")) if "weights" in priors else None
        ) is None:
            return inference.by_gradient(self, search)
        conjugate = Conjugate(self.data.factor, prior, self.known)
        scales, convergence = (
            conjugate.mode(priors, self.guesses(), search.max_iterations)
            if priors
            else inference.closed_form({})
        )
        return {**scales, "weights": conjugate.at(scales).mean}, convergence

    def maximum_likelihood(self, search: Search) -> Estimate:
        """By least squares."""
        data, known = self.data, self.known
        factor, terms = data.factor, data.design.terms
        if "weights" in known:
            weights = known["weights"] * np.ones(len(terms))
        else:
            flat = flat_prior(len(terms))
            require_proper(factor, terms, {"weights": flat}, "mle has no single answer")
            weights = least_squares.condition(factor, 1.0, flat.mean, flat.rows).mean
            if "noise_sd" not in known and factor.count == len(terms):
                raise ValueError(
                    f"mle needs more rows of y than the {len(terms)} terms to estimate noise_sd; "
                    f"got {factor.count}. Give noise_sd a value"
                )
        if "noise_sd" in known:
            return inference.closed_form({"weights": weights, "noise_sd": known["noise_sd"]})
        length = least_squares.residual_norm(*data.observed, weights)
        return inference.closed_form(
            {"weights": weights, "noise_sd": length / np.sqrt(factor.count)}
        )

    def surface(self, values: Values) -> Surface:
        charts: dict[str, Chart] = {
            name: Entries(REAL if name == "weights" else POSITIVE, x) for name, x in values.items()
        }
        return Surface(charts, self.log_likelihood)

    def log_likelihood_at(self, values: Values, surface: Surface) -> float:
        exact = values.get("noise_sd") == 0
        return np.inf if exact else super().log_likelihood_at(values, surface)

    def standard_errors(self, values: Values, surface: Surface) -> StandardErrors:
        """The weights' covariance is noise_sd² (XᵀX)⁻¹, and they are independent of noise_sd."""
        factor, noise_sd = self.data.factor, {**self.known, **values}["noise_sd"]
        errors = {"noise_sd": noise_sd / np.sqrt(2 * factor.count)}
        if "weights" in values:
            root = np.linalg.inv(factor.triangle[:-1, :-1])
            errors["weights"] = noise_sd * np.linalg.norm(root, axis=1)
        held = [name for name, x in values.items() if name != "weights" and not 0 < x < np.inf]
        errors = {name: np.nan if name in held else errors[name] for name in values}
        return StandardErrors(errors, dict.fromkeys(held, ON_BOUND))


def _gaussian(prior: Prior) -> GaussianWeights:
    return GaussianWeights.of(prior) or gaussian_approximation(prior)
