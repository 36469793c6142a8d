"""The work of a backtest: the fit, the forecast and the scores at each origin."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import xarray as xr

from bayesmodels import _progress, calibration
from bayesmodels._backend.sampler.types import Options
from bayesmodels._backend.types import Stacks, Values
from bayesmodels._core.series import updating
from bayesmodels._core.series.target import SeriesTarget
from bayesmodels._forecasting.fitted import Whole, count_of, needs_sampling
from bayesmodels._runs.forecasts import read_forecast

SCORES = "crps", "log_score", "covered", "error"
QUANTILES = "lower", "median", "upper"
DIAGNOSTICS = "refitted", "r_hat", "divergences", "mixed"
BLOCK = 16
"""How many origins may share one run of NUTS. It is fixed, so an executor changes no result."""


class _Sampled(NamedTuple):
    """A run of NUTS, which later origins reweight."""

    target: SeriesTarget
    values: Values
    stacks: Stacks
    log_density: np.ndarray | None  # None if it cannot be reweighted
    diagnostics: tuple[float, float, float]


@dataclass(frozen=True)
class Blocks:
    """A task for `repeat`, whose numbers count blocks of origins, model by model."""

    models: list[Whole]
    origins: np.ndarray  # how many rows each fit has
    steps: int
    prob: float
    options: Options

    @property
    def per_model(self) -> int:
        return -(-len(self.origins) // BLOCK)

    @property
    def width(self) -> int:
        """How many numbers one origin gives."""
        return (len(SCORES) + len(QUANTILES)) * self.steps + len(DIAGNOSTICS)

    def __call__(self, number: int, rng: np.random.Generator) -> np.ndarray:
        model, block = divmod(number, self.per_model)
        whole, out, sampled = self.models[model], np.full((BLOCK, self.width), np.nan), None
        with _progress.hidden(True):
            for i, rows in enumerate(self.origins[block * BLOCK : (block + 1) * BLOCK]):
                fitted, own = whole.first(rows, "at one origin"), rng.spawn(1)[0]
                values: Values = fitted.known
                diagnostics: tuple[float, ...] = False, np.nan, 0, True
                if needs_sampling(fitted):
                    reused = None if sampled is None else self._reused(sampled, fitted, own)
                    if sampled is None or reused is None:
                        sampled = self._sample(fitted, own)
                    values = reused or sampled.values
                    diagnostics = (reused is None, *sampled.diagnostics)
                ahead = whole.forecast(fitted, values, count_of(self.options), self.steps, own)
                scores = _scored(ahead, whole.y[rows : rows + self.steps], self.prob)
                out[i] = np.r_[scores.ravel(), diagnostics]
        return out.ravel()

    def _sample(self, target: SeriesTarget, rng: np.random.Generator) -> _Sampled:
        from bayesmodels._backend.sampler import diagnostics

        groups = target.sample(rng, self.options)
        values = target.values_in(groups["posterior"], target.spec)
        stacks = {name: values[name] for name in target.unknown}
        density = None if target.with_states() else updating.log_posterior(target, stacks)
        found = diagnostics.mixing(groups["posterior"], groups["sample_stats"])
        return _Sampled(target, values, stacks, density, (found.r_hat, found.diverged, found.mixed))

    def _reused(
        self, sampled: _Sampled, longer: SeriesTarget, rng: np.random.Generator
    ) -> Values | None:
        """Draws for the longer series, under its own default priors, if the weights allow."""
        if sampled.log_density is None or not longer.can_reweight(sampled.target):
            return None
        ratios = updating.log_posterior(longer, sampled.stacks) - sampled.log_density
        chosen = updating.reweighted(sampled.stacks, ratios, self.options["chains"], rng).chosen
        return None if chosen is None else {name: x[chosen] for name, x in sampled.stacks.items()}


def _scored(ahead: xr.DataTree, y: np.ndarray, prob: float) -> np.ndarray:
    """`SCORES` and then `QUANTILES`, by horizon. The scores are NaN where y is."""
    forecast, scores = read_forecast(ahead), np.full((3, len(y)), np.nan)
    lower, median, upper = forecast.quantiles(np.array([(1 - prob) / 2, 0.5, (1 + prob) / 2]))
    if not np.isnan(y).all():
        came = y.reshape(forecast.layout.shape)
        scores[0] = np.ravel(calibration.crps(ahead, came, pointwise=True))
        if forecast.law is not None:
            scores[1] = np.ravel(calibration.log_score(ahead, came, pointwise=True))
        scores[2] = np.ravel(calibration.coverage(ahead, came, prob=prob, pointwise=True))
    return np.array([*scores, y - median, lower, median, upper])
