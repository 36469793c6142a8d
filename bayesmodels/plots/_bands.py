"""Lines and bands against time, from plain arrays and the labels of their rows."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib import dates, ticker
from matplotlib.axes import Axes

from bayesmodels._input.labels import period_starts
from bayesmodels._input.times.clock import as_times
from bayesmodels._input.times.date_text import compact_dates
from bayesmodels.plots._style import BLUE, Style

type Bands = Mapping[float, tuple[np.ndarray, np.ndarray]]
"""The lower and upper ends of each band, by the probability that it holds."""

_MOST_MARKED = 60  # a longer series is drawn as a line alone
_UNITS = ("days", "hours", "minutes", "seconds")


def on_axis(labels: pd.Index, like: pd.Index | None = None) -> pd.Index:
    """The labels as dates or numbers, named for the axis. Those that are no times are counted.

    Durations get a unit that suits the longest, or that of `like`, an earlier result.
    """
    name = labels.name if isinstance(labels.name, str) else "time"
    if isinstance(labels, xr.CFTimeIndex):
        return pd.Index(xr.DataArray(np.asarray(labels)).dt.decimal_year.values, name="year")
    if (times := as_times(labels)) is None:
        return pd.RangeIndex(len(labels), name="step")
    if isinstance(times, pd.PeriodIndex):
        times = period_starts(times)
    elif isinstance(times, pd.TimedeltaIndex):
        name = next((x for x in _UNITS if abs(times).max() >= pd.Timedelta(3, x)), _UNITS[-1])
        name = like.name if like is not None and like.name in _UNITS else name
        times = times / pd.Timedelta(1, name)
    elif (spelt := compact_dates(times)) is not None:
        times = spelt
    return times.rename(name)


def mark_time(ax: Axes, time: pd.Index) -> None:
    """Ticks that suit `time`, from `on_axis`: short dates in their own zone, or whole numbers."""
    if isinstance(time, pd.DatetimeIndex):
        locator = dates.AutoDateLocator(time.tz, minticks=3, maxticks=9)
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, time.tz))
    elif time.dtype.kind in "iu":
        ax.xaxis.set_major_locator(ticker.MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    ax.set_xlabel(time.name, parse_math=False)


def line_with_bands(
    ax: Axes,
    time: pd.Index,
    middle: np.ndarray,
    bands: Bands,
    color: str = BLUE,
    label: str | None = None,
) -> None:
    """A line within bands, the narrower ones darker. With a `label`, all go in the legend."""
    time, alone = on_axis(time), len(time) == 1
    ax.plot(time, middle, color=color, label=label, marker="o" if alone else "", linewidth=1.4)
    for rank, prob in enumerate(sorted(bands)):
        style: Style = {"color": color, "alpha": 0.34 / (1 + rank), "zorder": 1}
        style["label"] = label and f"{100 * prob:g}%"
        if alone:  # an area over one time has no width
            ax.vlines(time, *bands[prob], linewidth=8, **style)
        else:
            ax.fill_between(time, *bands[prob], linewidth=0, **style)
    mark_time(ax, time)


def data_line(
    ax: Axes, time: pd.Index, values: np.ndarray, color: str = "black", label: str | None = None
) -> None:
    """Observed values, joined except at gaps. One with a gap on each side is a point."""
    seen = np.pad(~np.isnan(values), 1)
    marked = seen[1:-1] & ((len(values) <= _MOST_MARKED) | ~(seen[:-2] | seen[2:]))
    style: Style = {"marker": "." if marked.any() else "", "markersize": 4, "markevery": marked}
    ax.plot(time := on_axis(time), values, color=color, label=label, linewidth=0.9, **style)
    mark_time(ax, time)


def sequences_of(rows: xr.Dataset | xr.DataArray) -> dict[str, np.ndarray]:
    """The rows of each of a result's sequences, which a line must not join. One alone has ''."""
    if "group" not in rows.coords:
        return {"": np.arange(rows.sizes["time"])}
    codes, groups = pd.factorize(rows["group"].values)
    return {str(group): np.flatnonzero(codes == k) for k, group in enumerate(groups)}
