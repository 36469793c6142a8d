"""The effect of an event: what happened after it, less what the earlier data forecast."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from bayesmodels._core import fits
from bayesmodels._core.contract import data_keywords
from bayesmodels._core.series.spec import SequenceSpec
from bayesmodels._forecasting.fitted import Whole, count_of, needs_sampling, require_series_model
from bayesmodels._input.arrays import Seed, as_flag, as_generator, as_number
from bayesmodels._input.labels import plain
from bayesmodels._input.times.lookup import first_row_from
from bayesmodels._input.types import DataLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from bayesmodels.plots._style import AxesLike


@dataclass(frozen=True, repr=False, eq=False)
class Impact:
    """The result of `bm.impact`: the data after an event, and the forecast made without it.

    Attributes
    ----------
    effects : xr.Dataset
        Draws over (draw, time): the `counterfactual`, which is the forecast; the `effect`, which is
        y minus the forecast; and the `cumulative` effect. A gap in y has no effect, and adds
        nothing.
    y : Series
        All of the data.
    idata : xr.DataTree or None
        The fit to the earlier rows, if the spec had anything to sample.
    prob : float
        The probability of the intervals.
    """

    effects: xr.Dataset
    y: pd.Series
    idata: xr.DataTree | None
    prob: float

    def summary(self, *, by_step: bool = False) -> pd.DataFrame:
        """The effect on average and summed over the observed rows, with central intervals.

        Parameters
        ----------
        by_step : bool
            Give a row for each step instead.

        Returns
        -------
        DataFrame
            The `actual` value, and the medians of the `counterfactual` and of the `effect`, which
            lies between `lower` and `upper`. `relative` is the effect as a share of the
            counterfactual, and NaN if that may be zero. `prob_positive` is the probability that
            the effect is above zero.
        """
        drawn = self.effects["counterfactual"]
        actual, forecast = self.y.to_numpy()[-drawn.sizes["time"] :], drawn.values
        index = drawn.indexes["time"]
        if not as_flag(by_step, "by_step"):
            seen, index = ~np.isnan(actual), pd.Index(["average", "cumulative"])
            shares = np.array([1 / seen.sum(), 1])
            actual, forecast = (
                actual[seen].sum() * shares,
                forecast[:, seen].sum(1)[:, None] * shares,
            )
        levels, effect = [0.5, (1 - self.prob) / 2, (1 + self.prob) / 2], actual - forecast
        median, lower, upper = np.quantile(forecast, levels, axis=0)
        with np.errstate(divide="ignore", invalid="ignore"):
            shares = np.quantile(effect / np.abs(forecast), levels, axis=0)
        positive = np.where(np.isnan(actual), np.nan, np.mean(effect > 0, axis=0))
        columns = actual, median, actual - median, actual - upper, actual - lower
        relative = np.where(np.sign(lower) * np.sign(upper) > 0, shares, np.nan)
        names = "actual counterfactual effect lower upper relative relative_lower relative_upper"
        table = np.transpose([*columns, *relative, positive])
        return pd.DataFrame(table, index, [*names.split(), "prob_positive"])

    def plot(self, *, ax: "AxesLike | None" = None) -> "list[Axes]":
        """Draw the data with the counterfactual, the effect at each step, and its running sum.

        Parameters
        ----------
        ax : list of Axes, optional
            Three. By default a new figure is made.

        Returns
        -------
        list of Axes
        """
        from bayesmodels.plots._reports.backtest import impact_panels

        return impact_panels(self.y, self.effects, self.prob, ax)

    def __repr__(self) -> str:
        return f"{self._heading()}\n{self.summary().to_string(float_format='{:.4g}'.format)}"

    def _repr_html_(self) -> str:
        return f"<p>{self._heading()}</p>{self.summary().to_html(float_format='{:.4g}'.format)}"

    def _heading(self) -> str:
        seen = self.y.iloc[-self.effects.sizes["time"] :].count()
        return (
            f"The median effect over {seen:,} observed row(s), with {100 * self.prob:g}% intervals."
        )


def impact(
    spec: SequenceSpec,
    y: DataLike,
    start: object,
    *,
    x: DataLike | None = None,
    log: bool = False,
    prob: float = 0.9,
    random_seed: Seed = None,
    **options: object,
) -> Impact:
    """Estimate an event's effect: y from `start` on, minus its forecast from the earlier rows.

    That is the event's effect only if the model would have gone on holding without it, and if the
    event did not change the covariates.

    Parameters
    ----------
    spec : spec
        A model of one series.
    y : array-like
        The series before and after the event, with NaN for gaps.
    start : label
        The first row that the event may have changed: a label of y's index or, if it has none, a
        position. A time between two rows means the later row.
    x : table, optional
        Covariates for all the rows, such as similar series that the event did not reach.
    log : bool
        Fit the logarithm of `y`. The results are on y's own scale.
    prob : float
        The probability of the intervals.
    random_seed : int or Generator, optional
    **options
        `times=`, and options of `sample`.

    Returns
    -------
    Impact
        With `effects`, `summary()` and `plot()`.

    References
    ----------
    Brodersen, Gallusser, Koehler, Remy and Scott (2015), Inferring causal impact using Bayesian
    structural time-series models, Annals of Applied Statistics 9, 247–274.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> result = bm.impact(bm.LocalLevel(0, 130), bm.datasets.nile(), start=1899, random_seed=1)
    >>> print(result.summary()["relative"].round(1).tolist())
    [-0.2, -0.2]
    """
    from bayesmodels._backend.sampler.sampler_options import check_options

    spec, rng = require_series_model(spec, "spec"), as_generator(random_seed)
    prob = as_number(prob, "prob", above=0, below=1)
    data = {key: options.pop(key) for key in {"groups", *data_keywords(spec)} & set(options)}
    data |= {} if x is None else {"x": x}
    whole = Whole.read(spec, y, data, as_flag(log, "log"), "impact")
    labels = plain(whole.target.data.labels)
    rows = first_row_from(labels, start, "start")
    if not rows or np.isnan(whole.y[rows:]).all():
        raise ValueError(
            f"start must have observed rows both before it and at or after it; got {start!r}, and "
            f"y runs from {labels[0]} to {labels[-1]}"
        )
    fitted, idata = whole.first(rows, f"with start={start!r}"), None
    whole.warn_if_it_has_seen(rows, "spec")
    values, count = fitted.known, count_of(check_options(options, data_keywords(spec)))
    if needs_sampling(fitted):
        idata = fits.sample(fitted, rng, options)
        values = fitted.values_in(idata["posterior"].to_dataset(), fitted.spec)
        count = idata["posterior"].sizes["chain"] * idata["posterior"].sizes["draw"]
    ahead = whole.forecast(fitted, values, count, len(labels) - rows, rng)
    forecast = ahead["predictions"].dataset["y"].values.reshape(count, -1)
    effect = whole.y[rows:] - forecast
    draws = {"counterfactual": forecast, "effect": effect, "cumulative": np.nancumsum(effect, 1)}
    variables = {name: (("draw", "time"), stack) for name, stack in draws.items()}
    effects = xr.Dataset(variables, {"time": labels[rows:].rename("time")})
    return Impact(effects, pd.Series(whole.y, labels, name="y"), idata, prob)
