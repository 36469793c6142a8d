"""An `ARIMA` bound to its data: a rough fit to start from, and coordinates about it."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import xarray as xr
from scipy import linalg

from bayesmodels._backend.priors import Prior
from bayesmodels._backend.types import Tensor, Values
from bayesmodels._core import fitting
from bayesmodels._core.contract import Keywords, Model
from bayesmodels._core.series.covariates import CovariateData
from bayesmodels._input.predictors import Columns
from bayesmodels.exact.domains import Domain, Interval
from bayesmodels.models.structural.arima_likelihood import Differenced
from bayesmodels.models.structural.target import BlockTarget

if TYPE_CHECKING:
    from bayesmodels._backend.scope import Scope


class RoughFit(NamedTuple):
    """Least squares on the differenced data, then Yule and Walker's autoregression."""

    y_mean: float
    y_sd: float  # about the mean if there is one, and about 0 if not
    x_mean: np.ndarray
    x_sd: np.ndarray
    mean: float
    weights: np.ndarray
    ar: np.ndarray
    noise_sd: float


def least_squares(likelihood: Differenced) -> RoughFit:
    """Gaps are bridged by straight lines, since this only sets scales and a start."""
    data, polynomial = likelihood.data, np.r_[1, -likelihood.spec._differences()]
    parts = [np.empty((0, 1 + data.x.shape[1]))]
    for rows in data.sequences():
        both, steps = np.c_[likelihood.y, data.x][rows], np.arange(len(rows))
        if (seen := np.flatnonzero(~np.isnan(both[:, 0]))).size:
            both = np.transpose([np.interp(steps, seen, column[seen]) for column in both.T])
            kept = seen[seen >= seen[0] + len(polynomial) - 1]
            parts.append(polynomial @ both[kept[:, None] - np.arange(len(polynomial))])
    both = np.vstack(parts) if sum(map(len, parts)) else np.zeros((1, parts[0].shape[1]))
    means = both.mean(axis=0) * likelihood.has_mean
    sds = np.sqrt(np.mean((both - means) ** 2, axis=0))
    y_sd = sds[0] * (sds[0] > 1e-13 * np.nanmax(np.abs(likelihood.y), initial=0))
    x_sd = np.where(sds[1:] > 0, sds[1:], 1)
    y, x = both[:, 0] - means[0], (both[:, 1:] - means[1:]) / x_sd
    weights = np.linalg.lstsq(x, y)[0]
    left, p = y - x @ weights, len(likelihood.lags["ar"])
    moments = np.array([left[lag:] @ left[: max(len(left) - lag, 0)] for lag in range(p + 1)])
    ar = linalg.solve_toeplitz(moments[:-1], moments[1:]) if p and moments[0] else np.zeros(p)
    noise_sd, weights = np.sqrt((moments[0] - ar @ moments[1:]) / len(left)), weights / x_sd
    mean = means[0] - means[1:] @ weights
    return RoughFit(means[0], y_sd, means[1:], x_sd, mean, weights, ar, noise_sd)


class ARIMATarget(BlockTarget[Differenced]):
    def __init__(self, spec: Model, data: CovariateData, keywords: Keywords | None = None) -> None:
        """`weights` becomes a parameter once there are covariates."""
        if data.predictors.names and spec._predictors is None:
            spec = spec._with({}, _predictors=data.predictors)
        super().__init__(spec, data, keywords)

    @cached_property
    def _rough(self) -> RoughFit:
        return least_squares(self.likelihood)

    @classmethod
    def values_in(cls, posterior: xr.Dataset, spec: Model) -> dict[str, np.ndarray]:
        if "weights" in posterior:
            spec = spec._with({}, _predictors=Columns((), False))
        return super().values_in(posterior, spec)

    def coordinates(self, priors: Mapping[str, Prior]) -> fitting.Coordinates:
        """The regression is measured from its rough fit, in the units of the data."""
        plain, rough = super().coordinates(priors), self._rough
        start = {name: x[0] for name, x in plain.stacks(plain.start[None]).items()}
        unit = rough.noise_sd or 1.0
        scales = {"mean": unit * np.hypot(1, np.linalg.norm(rough.x_mean / rough.x_sd))}
        scales["weights"], domains = unit / rough.x_sd, dict(plain.domains)
        for name in scales.keys() & domains.keys():
            if _is_real(domains[name]):
                domains[name] = Interval(center=start[name], scale=scales[name])
        return fitting.Coordinates(domains, start)

    def register(self, scope: "Scope", name: str, prior: Prior, variables: Values) -> Tensor:
        """The mean is measured in its sd given the autoregression.

        That sd grows without bound towards a unit root, which makes a funnel that NUTS diverges in.
        """
        from bayesmodels.models.structural._pymc.transforms import about

        names = [key for key in ("ar", "seasonal_ar") if key in variables]
        if name != "mean" or self.peak is None or not names or not _is_real(prior.domain):
            return super().register(scope, name, prior, variables)
        peak, rough = {**self.known, **self.peak.values}, self._rough

        pull = math.prod(1 - variables[key].sum() for key in names)
        rows, gain = float(self.data.n_observed), 1.0
        for key in (key for key in ("ma", "seasonal_ma") if key in peak):
            gain *= max(abs(1 + peak[key].sum()), 1 / np.sqrt(rows))
        least = scope.input(1 / (5 * rough.y_sd or 1.0) ** 2)
        unit = scope.input((gain * peak["noise_sd"]) ** -2)
        # The precision from the later rows, from the first, and from a wide prior.
        scale = (unit * (scope.input(rows) * pull**2 + 2 * abs(pull)) + least) ** -0.5
        center = scope.input(peak["mean"])
        if "weights" in self.unknown:
            moved = variables["weights"] - scope.input(peak["weights"])
            center = center - (scope.input(rough.x_mean) * moved).sum()
        return scope.variable(name, about(prior, peak["mean"], center, scale), ())


def _is_real(domain: Domain) -> bool:
    return isinstance(domain, Interval) and bool(
        np.all(np.isinf(domain.lower) & np.isinf(domain.upper))
    )
