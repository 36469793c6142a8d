"""Linear regression: y = features(x) · weights + noise, with the noise Normal(0, noise_sd²).

Under a Gaussian prior the weights' posterior is Gaussian given the scales, and is found by QR.
Unknown scales are then integrated by quadrature.
"""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import xarray as xr

from bayesmodels._input.arrays import require_room
from bayesmodels._input.predictors import pair_with, read_response
from bayesmodels.distributions.gaussian_weights import GaussianWeights
from bayesmodels.distributions.priors import Prior, Standard, Values
from bayesmodels.exact import least_squares
from bayesmodels.exact.domains import POSITIVE
from bayesmodels.models import fitting, results
from bayesmodels.models.parameters import Kind, Slot, check_parameter, data_scale, kind_of
from bayesmodels.models.regression import Regression, Rows
from bayesmodels.models.regression_posterior import Conjugate, RegressionPosterior, require_proper

if TYPE_CHECKING:
    from bayesmodels.distributions.scope import Scope


class LinearRegression(Regression):
    """A response `y` that is linear in the features of `x`, with Gaussian noise.

    Parameters
    ----------
    noise_sd : number, prior or variable, optional
        By default half-normal, on the scale of y's standard deviation.
    prior_mean, prior_sd : number, vector, prior or variable, optional
        The weights' Gaussian prior. By default it is centred and scaled from the data. A given
        `prior_sd` applies to every weight as it stands, the intercept too, around `prior_mean`
        or 0; `np.inf` is flat; a distribution makes it an unknown.
    intercept : bool
        Whether a constant is the first term.
    basis : callable, optional
        Turns `x` into features, as those of `bm.basis` do.
    weights : vector, prior or variable, optional
        Takes the place of the Gaussian prior.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> line = bm.LinearRegression(noise_sd=1, prior_sd=10)
    >>> exact = line.posterior([1.0, 3.1, 4.9], x=[0, 1, 2])
    >>> exact["weights"].mean().round(2).tolist()
    [1.05, 1.95]
    """

    _PARAMETERS = ("noise_sd", "weights")

    def __init__(
        self,
        noise_sd: Any = None,
        prior_mean: Any = None,
        prior_sd: Any = None,
        intercept: bool = True,
        basis: Callable[..., Any] | None = None,
        weights: Any = None,
    ) -> None:
        super().__init__(
            noise_sd=noise_sd, prior_mean=prior_mean, prior_sd=prior_sd, intercept=intercept,
            basis=basis, weights=weights,
        )  # fmt: skip
        self._require_one_prior()

    def _check(self, name: str, value: Any) -> Any:
        if name == "noise_sd":
            return check_parameter(value, name, POSITIVE, open_ends=True)
        return super()._check(name, value)

    def _read(self, y: Any, x: Any = None) -> Rows:
        response = read_response(y)
        predictors = pair_with(y, len(response), x, self._columns)
        return Rows(response, predictors, self._design(predictors))

    def _spread(self, data: Rows, name: str) -> float:
        """The spread of y about its mean or, with no intercept, about 0."""
        y = data.y[data.seen]
        if not len(y) or (self.intercept and y.min() == y.max()):
            return data_scale(0, name)
        return data_scale(y.std() if self.intercept else np.sqrt(np.mean(y**2)), name)

    def _predictor_scale(self, data: Rows) -> tuple[float, float]:
        spread = self._spread(data, "prior_sd")
        return float(data.y[data.seen].mean()), spread

    def _slots(self, data: Rows) -> dict[str, Slot]:
        noise = Slot(
            default=lambda: Standard("HalfNormal", sigma=self._spread(data, "noise_sd")),
            domain=POSITIVE,
            guess=lambda: np.array(least_squares.rough_noise(data.factor)),
        )
        return {**super()._slots(data), "noise_sd": noise}

    def _log_likelihoods(self, data: Rows, values: Values, count: int) -> np.ndarray:
        if kind_of(self.noise_sd) is Kind.KNOWN and self.noise_sd == 0:
            raise ValueError("noise_sd must be positive for y to have a density; this fit is exact")
        weights = values["weights"] * np.ones(len(data.design.terms))
        return np.broadcast_to(data.factor.log_likelihood(weights, values["noise_sd"]), count)

    def _require_posterior(self, data: Rows) -> None:
        priors = self._priors(data, self._names(Kind.DEFAULT, Kind.PRIOR))
        require_proper(data.factor, data.design.terms, priors)

    def _posterior(self, data: Rows) -> RegressionPosterior:
        spec = self._with_fixed_priors(data)
        return RegressionPosterior(spec, data, data.factor)

    def _maximize(self, data: Rows, verb: str, max_iterations: int) -> Self:
        priors = self._priors(data) if verb == "map" else {}
        terms, known = data.design.terms, self._known()
        if verb == "mle":
            values = {**known, **_least_squares(data, known)}
            return self._fitted(values, _columns=data.x.columns)
        require_proper(data.factor, terms, priors)
        prior = GaussianWeights.of(priors["weights"]) if "weights" in priors else None
        if prior is None:
            fit = super()._maximize(data, verb, max_iterations)
            return fit._fitted({}, fit.convergence, _columns=data.x.columns)
        conjugate, convergence, scales = Conjugate(data.factor, prior, known), None, {}
        del priors["weights"]
        if priors:
            scales, convergence = conjugate.mode(priors, self._guesses(data), max_iterations)
        values = {**scales, "weights": conjugate.at(scales).mean}
        return self._fitted(values, convergence, _columns=data.x.columns)

    def _guesses(self, data: Rows) -> dict[str, np.ndarray]:
        guesses = super()._guesses(data)
        if kind_of(self.weights) is Kind.PRIOR:
            prior = self._priors(data, ["weights"])["weights"]
            resembling = _resembling(prior)
            noise_sd = self._typical(data, "noise_sd")
            guesses["weights"] = least_squares.condition(
                data.factor, noise_sd, resembling.mean, resembling.rows
            ).mean
        return guesses

    def _typical(self, data: Rows, name: str) -> float:
        """A scale's known value, or else one of the right size."""
        if kind_of(self._arguments[name]) is Kind.KNOWN:
            return self._arguments[name]
        return least_squares.rough_noise(data.factor) if name == "noise_sd" else 1.0

    def _add_parameter(
        self, scope: "Scope", data: Rows, name: str, prior: Prior, variables: Values
    ) -> Any:
        if name != "weights":
            return super()._add_parameter(scope, data, name, prior, variables)
        from bayesmodels.distributions.whitening import add_weights

        gaussian = GaussianWeights.of(prior)
        noise_sd = self._typical(data, "noise_sd")
        return add_weights(
            scope, prior, gaussian or _resembling(prior), data.factor, noise_sd, variables
        )

    def _observe(self, scope: "Scope", data: Rows, variables: Values) -> None:
        import pymc as pm

        from bayesmodels.distributions.scope import swappable

        weights = variables["weights"]
        if kind_of(weights) is Kind.KNOWN:
            weights = weights * np.ones(len(data.design.terms))
        mean = self._linear_predictor(scope, data, weights)
        observed = scope.data("y_data", data.y[data.seen], ("obs",))
        pm.Normal(
            "y",
            mean,
            swappable(variables["noise_sd"]),
            observed=observed,
            dims=scope.dims(("obs",)),
        )

    def _observed(self, data: Rows, values: Values) -> xr.DataArray:
        return results.dataset({"y": ("obs", data.y[data.seen])}, self._coords(data))["y"]

    def _pointwise(
        self, data: Rows, values: Values, count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        mean, sd = _moments(data.design.matrix[data.seen], values, count)
        terms = -0.5 * ((data.y[data.seen] - mean) / sd) ** 2 - np.log(sd * np.sqrt(2 * np.pi))
        return terms, rng.normal(mean, sd)

    def _simulate(self, data: Rows, values: Values, rng: np.random.Generator) -> xr.Dataset:
        y = rng.normal(*_moments(data.design.matrix, values, 1))[0]
        if self._count_observed(data):
            y[np.isnan(data.y)] = np.nan
        return results.dataset({"y": ("obs", y)}, {"obs": data.x.labels}, portable=False)

    def _predict(
        self, data: Rows, values: Values, count: int, rng: np.random.Generator, *, x: Any = None
    ) -> xr.Dataset:
        design, labels = self._new_rows(x, data)
        require_room(count * len(labels), "the predictions", "thin idata, or pass fewer rows of x")
        y = rng.normal(*_moments(design.matrix, values, count))
        return results.dataset({"y": (("sample", "obs"), y)}, {"obs": labels})


def _moments(matrix: np.ndarray, values: Values, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The mean of y, (count, row), and its sd."""
    weights = np.broadcast_to(values["weights"], (count, matrix.shape[1]))
    return weights @ matrix.T, np.asarray(values["noise_sd"])[..., None]


def _least_squares(data: Rows, known: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """The maximum likelihood weights and noise, of those that are unknown."""
    factor, terms = data.factor, data.design.terms
    if "weights" in known:
        weights = known["weights"] * np.ones(len(terms))
        residual = np.linalg.norm(factor.triangle @ np.append(weights, -1))
    else:
        flat = GaussianWeights(np.zeros(len(terms)), np.zeros((len(terms), len(terms))))
        require_proper(factor, terms, {"weights": flat}, "mle has no single answer")
        weights = least_squares.condition(factor, 1.0, flat.mean, flat.rows).mean
        residual = abs(factor.triangle[-1, -1])
        if "noise_sd" not in known and factor.count == len(terms):
            raise ValueError(
                f"mle needs more rows of y than the {len(terms)} terms to estimate noise_sd; got "
                f"{factor.count}. Give noise_sd a value"
            )
    return {"weights": weights, "noise_sd": known.get("noise_sd", residual / np.sqrt(factor.count))}


def _resembling(prior: Prior) -> GaussianWeights:
    """A Gaussian of about the same place and spread, to guide searches and the sampler."""
    try:
        draws = fitting.draw_priors({"weights": prior}, 99, np.random.default_rng(0))["weights"]
    except ValueError:  # it is improper, or hangs on an enclosing model: any wide Gaussian will do
        return GaussianWeights(np.zeros(prior.shape), 1e-6 * np.eye(*prior.shape))
    low, middle, high = np.quantile(draws, [0.16, 0.5, 0.84], axis=0)
    return GaussianWeights(middle, np.diag(2 / (high - low)))
