"""Linear regression: y = features(x) · weights + noise, with the noise Normal(0, noise_sd²).

Under a Gaussian prior the weights' posterior is Gaussian given the scales, and is found by QR.
Unknown scales are then integrated by quadrature. A horseshoe is such a prior with a scale for each
slope. Student-t noise leaves nothing conjugate.
"""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayesmodels._backend.priors import Prior, Standard
from bayesmodels._backend.types import Stacks, Values
from bayesmodels._core import fitting, results
from bayesmodels._core.parameters import Kind, Slot, check_parameter, data_scale, describe, kind_of
from bayesmodels._input.arrays import as_number
from bayesmodels._input.predictors import read_response
from bayesmodels._input.room import require_room
from bayesmodels.exact.domains import POSITIVE
from bayesmodels.exact.regression import least_squares
from bayesmodels.models.regression import student_noise
from bayesmodels.models.regression.base import Regression, RegressionData
from bayesmodels.models.regression.contrast_weights import resembling
from bayesmodels.models.regression.design import per_term
from bayesmodels.models.regression.gaussian_weights import GaussianWeights
from bayesmodels.models.regression.horseshoe import SCALES, HalfCauchy, Horseshoe
from bayesmodels.models.regression.linear_posterior import (
    Conjugate,
    RegressionPosterior,
    require_proper,
)
from bayesmodels.models.regression.student_noise import StudentPosterior

if TYPE_CHECKING:
    from bayesmodels._backend.scope import Scope


class LinearRegression(Regression):
    """A response `y` that is linear in the features of `x`, with Gaussian or Student-t noise.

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
    noise_df : number, prior or variable
        The degrees of freedom of Student-t noise, whose scale is then `noise_sd`. Few, such as 4,
        let outliers be; `np.inf` is Gaussian.
    horseshoe : number, optional
        A guess at how many slopes are far from 0. It gives the slopes a regularised horseshoe
        prior within the Gaussian one, with the further unknowns `global_scale` and `local_scale`.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> line = bm.LinearRegression(noise_sd=1, prior_sd=10)
    >>> exact = line.posterior([1.0, 3.1, 4.9], x=[0, 1, 2])
    >>> exact["weights"].mean().round(2).tolist()
    [1.05, 1.95]
    """

    _PARAMETERS = ("noise_sd", "weights")
    _OPTIONAL = ("noise_df",)

    def __init__(
        self,
        noise_sd: Any = None,
        prior_mean: Any = None,
        prior_sd: Any = None,
        intercept: bool = True,
        basis: Callable[..., Any] | None = None,
        weights: Any = None,
        *,
        noise_df: Any = np.inf,
        horseshoe: float | None = None,
    ) -> None:
        super().__init__(
            noise_sd=noise_sd, prior_mean=prior_mean, prior_sd=prior_sd, intercept=intercept,
            basis=basis, weights=weights, noise_df=noise_df, horseshoe=horseshoe,
            global_scale=None, local_scale=None,
        )  # fmt: skip
        self._require_one_prior()
        if horseshoe is not None and weights is not None:
            raise ValueError("pass either weights or horseshoe, which is their prior; got both")

    @property
    def parameters(self) -> Mapping[str, Any]:
        """Each parameter with what it was given.

        `prior_mean`, `prior_sd` and `noise_df` count if unknown, and so do a horseshoe's scales.
        """
        *first, last = super().parameters
        names = (*first, *self._learned, *(SCALES if self._sparse else ()), last)
        return MappingProxyType({name: self._arguments[name] for name in names})

    @property
    def _sparse(self) -> bool:
        return self._arguments["horseshoe"] is not None and self._arguments["weights"] is None

    @property
    def _robust(self) -> bool:
        return kind_of(self.noise_df) is not Kind.KNOWN or self.noise_df < np.inf

    def _target_accept(self, data: Any) -> float:
        return 0.9 if self._sparse else 0.8

    def _check(self, name: str, value: Any) -> Any:
        if name == "horseshoe":
            if isinstance(value, bool | np.bool_):
                raise TypeError(f"horseshoe must be a guess at how many slopes matter; got {value}")
            return None if value is None else as_number(value, name, above=0)
        if name == "noise_df" and value is None:
            raise TypeError("noise_df must be a number, a prior, or np.inf for Gaussian; got None")
        if name in ("noise_sd", "noise_df", *SCALES):
            ndim, infinite = int(name == "local_scale"), name == "noise_df"
            return check_parameter(value, name, POSITIVE, ndim, open_ends=True, infinite=infinite)
        return super()._check(name, value)

    def _check_together(self) -> None:
        super()._check_together()
        for name in ("prior_mean", "prior_sd") if self._sparse else ():
            value = self._arguments[name]
            if value is not None and not (kind_of(value) is Kind.KNOWN and np.all(value < np.inf)):
                raise ValueError(
                    f"with horseshoe, {name} describes the slab, and must be finite numbers or "
                    f"None; got {describe(value)}"
                )

    def _read(self, y: Any, x: Any = None) -> RegressionData:
        response = read_response(y)
        return RegressionData(response, *self._read_rows(y, len(response), x))

    def _spread(self, data: RegressionData, name: str) -> float:
        """The spread of y about its mean or, with no intercept, about 0."""
        y = data.y[data.seen]
        if not len(y) or (self.intercept and y.min() == y.max()):
            return data_scale(0, name)
        return data_scale(y.std() if self.intercept else np.sqrt(np.mean(y**2)), name)

    def _predictor_scale(self, data: RegressionData) -> tuple[float, float]:
        spread = self._spread(data, "prior_sd")
        return float(data.y[data.seen].mean()), spread

    def _slots(self, data: RegressionData) -> dict[str, Slot]:
        noise = Slot(
            default=lambda: Standard("HalfNormal", sigma=self._spread(data, "noise_sd")),
            domain=POSITIVE,
            guess=lambda: np.array(least_squares.rough_noise(data.factor)),
        )
        slots = {**super()._slots(data), "noise_sd": noise, "noise_df": Slot()}
        if self._sparse:
            slopes = len(data.design.terms) - self.intercept
            if not self.horseshoe < slopes:
                raise ValueError(
                    f"horseshoe must be below the number of slopes, {slopes}; "
                    f"got {self.horseshoe:g}"
                )
            if kind_of(self.local_scale) is Kind.KNOWN:
                per_term(self.local_scale, "local_scale", data.design.terms[self.intercept :])
            odds, rows = self.horseshoe / (slopes - self.horseshoe), len(_informative(data))
            slots["global_scale"] = Slot(default=lambda: HalfCauchy(odds / np.sqrt(rows)))
            slots["local_scale"] = Slot((slopes,), ("slope",), lambda: HalfCauchy(1, (slopes,)))
        return slots

    def _coords(self, data: RegressionData) -> dict[str, pd.Index]:
        slopes = {"slope": data.design.terms[self.intercept :]} if self._sparse else {}
        return super()._coords(data) | slopes

    def _weights_prior(self, data: RegressionData) -> GaussianWeights:
        slab = super()._weights_prior(data)
        if not self._sparse:
            return slab
        names = [name for name in self._names(Kind.DEFAULT, Kind.PRIOR) if name in Horseshoe.NEEDS]
        scales = self._known() | self._priors(data, names)
        if isinstance(slab, Horseshoe):  # one that was fixed from earlier rows
            return Horseshoe(slab, slab.sizes, scales)
        return Horseshoe.within(slab, _informative(data), self.intercept, scales)

    def _log_likelihoods(self, data: RegressionData, values: Values, count: int) -> np.ndarray:
        if kind_of(self.noise_sd) is Kind.KNOWN and self.noise_sd == 0:
            raise ValueError("noise_sd must be positive for y to have a density; this fit is exact")
        if self._robust:
            return student_noise.log_likelihoods(data, self._with_df(values), count)
        weights = values["weights"] * np.ones(len(data.design.terms))
        return np.broadcast_to(data.factor.log_likelihood(weights, values["noise_sd"]), count)

    def _with_df(self, values: Values) -> Values:
        return {"noise_df": self.noise_df, **values}

    def _require_posterior(self, data: RegressionData) -> None:
        priors = self._priors(data, self._names(Kind.DEFAULT, Kind.PRIOR))
        require_proper(data.factor, data.design.terms, priors)

    def _posterior(self, data: RegressionData) -> RegressionPosterior | StudentPosterior:
        spec = self._with_fixed_priors(data)
        if self._robust:
            return StudentPosterior(spec, data)
        return RegressionPosterior(spec, data, data.factor)

    def _maximize(self, data: RegressionData, verb: str, max_iterations: int) -> Self:
        priors = self._priors(data) if verb == "map" else {}
        terms, known = data.design.terms, self._known()
        if loose := [name for name in SCALES if name in priors]:
            raise ValueError(
                f"map does not exist under a horseshoe: the density grows without bound as "
                f"{loose[0]} goes to 0. Use sample, and the posterior's mean or median"
            )
        if self._robust:
            return self._maximize_robustly(data, verb, max_iterations)
        if verb == "mle":
            values = {**known, **_least_squares(data, known)}
            return self._fitted(values, _columns=data.x.columns)
        require_proper(data.factor, terms, priors)
        prior = GaussianWeights.of(priors["weights"]) if "weights" in priors else None
        if prior is None:
            fit = super()._maximize(data, verb, max_iterations)
            return fit._fitted({}, fit.convergence, _columns=data.x.columns)
        conjugate, convergence = Conjugate(data.factor, prior, known), None
        scales: dict[str, np.ndarray] = {}
        del priors["weights"]
        if priors:
            scales, convergence = conjugate.mode(priors, self._guesses(data), max_iterations)
        values = {**scales, "weights": conjugate.at(scales).mean}
        return self._fitted(values, convergence, _columns=data.x.columns)

    def _maximize_robustly(self, data: RegressionData, verb: str, max_iterations: int) -> Self:
        if verb == "map":
            self._require_posterior(data)
            fit = super()._maximize(data, verb, max_iterations)
            return fit._fitted({}, fit.convergence, _columns=data.x.columns)
        gaussian = _least_squares(data, self._known())
        found = student_noise.maximum_likelihood(data, self, gaussian, max_iterations)
        return self._fitted(*found, _columns=data.x.columns)

    def _coordinates(
        self, data: RegressionData, priors: Mapping[str, Prior]
    ) -> fitting.Coordinates:
        coordinates = super()._coordinates(data, priors)
        if not (self._robust and "weights" in priors and GaussianWeights.of(priors["weights"])):
            return coordinates
        start = {name: x[0] for name, x in coordinates.stacks(coordinates.start[None]).items()}
        near = self._near(data, priors["weights"])[0]
        domains = {**coordinates.domains, "weights": student_noise.Whitened(near)}
        return fitting.Coordinates(domains, start)

    def _near(self, data: RegressionData, prior: Prior) -> tuple[least_squares.Weights, float]:
        """A Gaussian close to the weights' posterior, and the noise that goes with it."""
        gaussian = GaussianWeights.of(prior) or resembling(prior)
        factor, noise_sd = self._as_if_gaussian(data, gaussian)
        return least_squares.condition(factor, noise_sd, gaussian.mean, gaussian.rows), noise_sd

    def _as_if_gaussian(
        self, data: RegressionData, prior: GaussianWeights
    ) -> tuple[least_squares.Factor, float]:
        """Rows and a noise that say about the same of the weights, were that noise Gaussian."""
        if self._robust:
            return student_noise.reweighted(data, self, prior)
        return data.factor, self._typical(data, "noise_sd")

    def _guesses(self, data: RegressionData) -> dict[str, np.ndarray]:
        guesses = super()._guesses(data)
        if self._robust and "weights" in self._unknown():
            near, noise_sd = self._near(data, self._priors(data, ["weights"])["weights"])
            guesses |= {"weights": near.mean, "noise_sd": np.array(noise_sd)}
        elif kind_of(self.weights) is Kind.PRIOR:
            prior = self._priors(data, ["weights"])["weights"]
            guesses["weights"] = self._near(data, prior)[0].mean
        return guesses

    def _other_starts(self, data: RegressionData) -> Stacks:
        return student_noise.other_starts(data, self) if self._robust else {}

    def _typical(self, data: RegressionData, name: str) -> float:
        """A scale's known value, or else one of the right size."""
        if kind_of(self._arguments[name]) is Kind.KNOWN:
            return self._arguments[name]
        return least_squares.rough_noise(data.factor) if name == "noise_sd" else 1.0

    def _add_parameter(
        self, scope: "Scope", data: RegressionData, name: str, prior: Prior, variables: Values
    ) -> Any:
        if name != "weights":
            return super()._add_parameter(scope, data, name, prior, variables)
        from bayesmodels.models.regression._pymc.horseshoe_whitening import add_horseshoe
        from bayesmodels.models.regression._pymc.whitening import add_weights

        gaussian = GaussianWeights.of(prior) or resembling(prior)
        factor, noise_sd = self._as_if_gaussian(data, gaussian)
        if isinstance(prior, Horseshoe):
            return add_horseshoe(scope, prior, factor, variables)
        return add_weights(scope, prior, gaussian, factor, noise_sd, variables)

    def _observe(self, scope: "Scope", data: RegressionData, variables: Values) -> None:
        import pymc as pm

        from bayesmodels._backend.scope import as_model_input

        weights = variables["weights"]
        if kind_of(weights) is Kind.KNOWN:
            weights = weights * np.ones(len(data.design.terms))
        mean = self._linear_predictor(scope, data, weights)
        observed = scope.data("y_data", data.y[data.seen], ("obs",))
        noise = {"mu": mean, "sigma": as_model_input(variables["noise_sd"])}
        if self._robust:
            noise["nu"] = as_model_input(self._with_df(variables)["noise_df"])
        family = pm.StudentT if self._robust else pm.Normal
        family("y", **noise, observed=observed, dims=scope.dims(("obs",)))

    def _observed(self, data: RegressionData, values: Values) -> xr.DataArray:
        return results.dataset({"y": ("obs", data.y[data.seen])}, self._coords(data))["y"]

    def _pointwise(
        self, data: RegressionData, values: Values, count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        mean, sd = _moments(data.design.matrix[data.seen], values, count)
        z = (data.y[data.seen] - mean) / sd
        if self._robust:
            terms = student_noise.log_density(z, self._with_df(values)["noise_df"]) - np.log(sd)
        else:
            terms = -0.5 * z**2 - np.log(sd * np.sqrt(2 * np.pi))
        return terms, self._noisy(mean, sd, values, rng)

    def _noisy(
        self, mean: np.ndarray, sd: np.ndarray, values: Values, rng: np.random.Generator
    ) -> np.ndarray:
        if not self._robust:
            return rng.normal(mean, sd)
        df = np.asarray(self._with_df(values)["noise_df"])[..., None]
        return mean + sd * rng.standard_t(df, mean.shape)

    def _simulate(
        self, data: RegressionData, values: Values, rng: np.random.Generator
    ) -> xr.Dataset:
        y = self._noisy(*_moments(data.design.matrix, values, 1), values, rng)[0]
        if self._count_observed(data):
            y[np.isnan(data.y)] = np.nan
        return results.dataset({"y": ("obs", y)}, {"obs": data.x.labels}, portable=False)

    def _predict(
        self,
        data: RegressionData,
        values: Values,
        count: int,
        rng: np.random.Generator,
        *,
        x: Any = None,
    ) -> xr.Dataset:
        design, labels = self._new_rows(x, data)
        require_room(count * len(labels), "the predictions", "thin idata, or pass fewer rows of x")
        y = self._noisy(*_moments(design.matrix, values, count), values, rng)
        return results.dataset({"y": (("sample", "obs"), y)}, {"obs": labels})


def _informative(data: RegressionData) -> np.ndarray:
    """The design's observed rows or, when simulating with none, all of them."""
    seen = data.design.matrix[data.seen]
    return seen if len(seen) else data.design.matrix


def _moments(matrix: np.ndarray, values: Values, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The mean of y, (count, row), and its sd."""
    weights = np.broadcast_to(values["weights"], (count, matrix.shape[1]))
    return weights @ matrix.T, np.asarray(values["noise_sd"])[..., None]


def _least_squares(data: RegressionData, known: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """The maximum likelihood weights and noise, of those that are unknown."""
    factor, terms = data.factor, data.design.terms
    if "weights" in known:
        weights = known["weights"] * np.ones(len(terms))
    else:
        flat = GaussianWeights(np.zeros(len(terms)), np.zeros((len(terms), len(terms))))
        require_proper(factor, terms, {"weights": flat}, "mle has no single answer")
        weights = least_squares.condition(factor, 1.0, flat.mean, flat.rows).mean
        if "noise_sd" not in known and factor.count == len(terms):
            raise ValueError(
                f"mle needs more rows of y than the {len(terms)} terms to estimate noise_sd; got "
                f"{factor.count}. Give noise_sd a value"
            )
    if "noise_sd" in known:
        return {"weights": weights, "noise_sd": known["noise_sd"]}
    length = least_squares.residual_norm(data.design.matrix[data.seen], data.y[data.seen], weights)
    return {"weights": weights, "noise_sd": length / np.sqrt(factor.count)}
