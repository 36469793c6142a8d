"""Reading what `forecast` and `sample_forecast` return: the coming rows, their draws and law."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from bayesmodels._core.series import laws
from bayesmodels._input.arrays import as_floats, as_labelled, as_number
from bayesmodels._input.label_order import are_positions, axis_labels
from bayesmodels._input.labels import decode, period_starts, plain
from bayesmodels._input.times import clock
from bayesmodels._input.trees import read_draws, read_group
from bayesmodels._input.types import DataLike
from bayesmodels._runs import reading
from bayesmodels.exact.mixtures import MixtureLaw

STALE = (
    "y, or its distribution, has been changed since the forecast was made, so the two no longer "
    "agree. To undo a logarithm, pass the untouched forecast to bm.back_transform"
)
_NO_LAW = (
    "this forecast does not include the distribution of y, and a mean and an sd may not be enough "
    "to describe it. For a nonlinear model, use sample_forecast to get draws. If you know y to be "
    'normal, use scipy.stats.norm(forecast["y_mean"], forecast["y_sd"])'
)
_CLASSES = (
    "this forecast is of categories that are not whole numbers. Their probabilities are in "
    "y_probability; pass that to a score for classes, such as bm.calibration.nll"
)


@dataclass(frozen=True, eq=False)
class Forecast:
    """The coming y. Its law and its draws are over the entries of `layout`, flattened."""

    layout: xr.DataArray  # zeros over time and any series, with decoded labels
    law: MixtureLaw | None
    draws: np.ndarray | None  # (sample, entry); there are some if there is no law
    stale: bool  # whether a law was left out because it is not that of the draws
    given_states: bool  # whether each draw's law is given its states too, and so may be narrow

    def quantiles(self, probs: np.ndarray) -> np.ndarray:
        """As (prob, entry)."""
        if self.law is not None and (self.draws is None or self.law.proper().all()):
            return self.law.ppf(probs[:, None])
        assert self.draws is not None
        if np.any(self.draws % 1):
            return np.quantile(self.draws, probs, axis=0)
        return np.quantile(self.draws, probs, axis=0, method="inverted_cdf")

    def beside(self, y: DataLike) -> xr.DataArray:
        """The values that came, laid out as the forecast is. NaN stands for those that have not."""
        values = reading.given_like(_by_label(y, self.layout), self.layout, "the forecast")
        return self.layout.copy(data=values)


def coming_rows(forecast: object, name: str | None = None) -> xr.Dataset:
    """The Dataset that holds a forecast, with no prefix on its names."""
    if isinstance(forecast, xr.DataTree):
        if not reading.has(forecast, "predictions"):
            raise ValueError(
                "forecast must have a group 'predictions', which sample_forecast adds; it has "
                f"{list(forecast.children)}"
            )
        forecast = read_group(forecast, "predictions", name)
        read_draws(forecast, "y")
    elif not isinstance(forecast, xr.Dataset):
        raise TypeError(
            "forecast must be what forecast or sample_forecast returns; got a "
            f"{type(forecast).__name__}"
        )
    key = "y" if "y" in forecast else "y_mean"
    if key not in forecast or (key == "y" and not set(laws.DRAW_DIMS) & set(forecast[key].dims)):
        raise ValueError(
            f"forecast must hold y_mean, or draws of y; it has {list(forecast.data_vars)}"
        )
    if "time" not in forecast[key].dims:
        raise ValueError(
            f"forecast must have the dimension time; got {forecast[key].dims}. Select with a "
            "list, as in .isel(time=[0]), to keep it"
        )
    return forecast


def read_forecast(forecast: object, name: str | None = None) -> Forecast:
    """What `forecast`, `sample_forecast` or `back_transform` returned, for the submodel `name`."""
    rows = coming_rows(forecast, name)
    law, drawn = laws.read_law(rows), "y" in rows
    if drawn and rows["y"].dtype.kind not in "biuf":
        raise ValueError(_CLASSES)
    stale = law is not None and not laws.is_current(rows, law)
    if not drawn and (law is None or stale):
        categorical = laws.family_of(rows) == laws.CATEGORICAL
        raise ValueError(STALE if stale else _CLASSES if categorical else _NO_LAW)
    draws = as_floats(laws.by_draw(rows, "y"), "the forecast's draws of y") if drawn else None
    dims = laws.entry_dims(rows)
    coords = {dim: plain(decode(rows[dim])).rename(dim) for dim in dims if dim in rows.coords}
    layout = xr.DataArray(np.zeros([rows.sizes[dim] for dim in dims]), coords, dims, "y")
    if "group" in rows.coords:
        layout = layout.assign_coords(group=rows["group"].variable)
    given_states = "y_mean" in rows and rows["y_mean"].attrs.get("given") == "state"
    law = None if law is None or stale else law.without_repeats()
    return Forecast(layout, law, draws, stale, given_states)


def forecast_quantiles(forecast: object, probs: DataLike, name: str | None = None) -> xr.DataArray:
    """The quantiles of the coming y, over `quantile`, `time` and any `series`.

    They come from the forecast's law if it has one, and otherwise from its draws. A Dataset with
    neither is a ValueError. A diffuse row has NaN.
    """
    levels = as_floats(probs, "probs").ravel()
    for level in levels:
        as_number(level, "probs", above=0, below=1)
    read = read_forecast(forecast, name)
    stacked = read.layout.expand_dims(quantile=levels)
    return stacked.copy(data=read.quantiles(levels).reshape(stacked.shape))


def _comparable(labels: pd.Index) -> pd.Index:
    """Labels as the times that they stand for, however those are spelt."""
    labels = plain(clock.read_index(labels))
    times = labels if (read := clock.interpret(labels)) is None else read
    if isinstance(times, pd.PeriodIndex):
        return period_starts(times)
    if times.dtype.kind == "f":  # as years with decimals, whose last digits depend on the sum
        return pd.Index([float(f"{time:.12g}") for time in times])
    return times


def _by_label(y: DataLike, layout: xr.DataArray) -> DataLike:
    """The rows of y that have the forecast's labels, if y has only those or has all of them."""
    if isinstance(y, xr.DataArray) and set(y.dims) == set(layout.dims):
        y = y.transpose(*layout.dims)
    given, wanted = axis_labels(y), axis_labels(layout)[0]
    if not given or given[0] is None or wanted is None or are_positions(given[0]):
        return y
    ours, theirs = _comparable(given[0]), _comparable(wanted)
    if not (ours.is_unique and theirs.is_unique):
        return y
    places = ours.get_indexer(theirs)
    if np.sum(places >= 0) < min(len(ours), len(theirs)):
        if len(ours) == len(theirs):
            return y  # which is refused, unless one side's labels only count the rows
        raise ValueError(
            f"y must be labelled with the forecast's times, {wanted[0]} to {wanted[-1]}. Its "
            f"labels may be a subset of those times, or include them all; got {given[0][0]} to "
            f"{given[0][-1]}"
        )
    values = as_floats(as_labelled(y), "y", gaps=True)[places]
    values[places < 0] = np.nan
    return pd.DataFrame(values, wanted, given[1]) if len(given) == 2 else values
