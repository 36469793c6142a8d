"""The observed series that a plot shows beside a result, and which of its rows came later."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayesmodels._core.results import stored_data
from bayesmodels._input.arrays import as_floats, as_labelled, column_labels, row_labels
from bayesmodels._input.label_order import are_positions
from bayesmodels._input.labels import decode
from bayesmodels._input.series import read_series
from bayesmodels._input.types import DataLike
from bayesmodels._runs import reading
from bayesmodels._warnings import warn
from bayesmodels.plots._bands import on_axis


class Observed(NamedTuple):
    """Values of y. Columns and groups are named by text; a y with one axis has the column ''."""

    values: np.ndarray  # (time, series)
    labels: pd.Index
    columns: list[str]
    groups: np.ndarray | None
    title: str = ""  # what one series alone is called


class Line(NamedTuple):
    """One column of one sequence, at its places on the axis."""

    time: pd.Index
    values: np.ndarray

    def rows(self, chosen: np.ndarray | slice) -> Self:
        return self._replace(time=self.time[chosen], values=self.values[chosen])


def column_names(y: xr.DataArray | xr.Dataset) -> list[str]:
    return [str(label) for label in y["series"].values] if "series" in y.dims else [""]


def fitted_series(idata: xr.DataTree, name: str | None) -> Observed | None:
    """The series that a tree was fitted to, if it has kept that."""
    key = "y" if name is None else f"{name}::y"
    group = "constant_data" if "bayesmodels_format" in idata.attrs else "observed_data"
    if not reading.has(idata, group, key):
        return None
    stored = stored_data(idata, name)
    y, groups = stored["y"].transpose("time", ...), None
    values = np.array(y.values, float).reshape(len(y), -1)
    if "category_code" in stored:  # y holds the place of each value among the categories
        seen = ~np.isnan(values)
        values[seen] = stored["category"].values[values[seen].astype(int)]
    if "sequence_of_row" in stored:
        groups = stored["sequence"].values.astype(str)[stored["sequence_of_row"].values.astype(int)]
    calendar = stored["calendar"].values.tolist() if "calendar" in stored.coords else []
    time = stored["time"].assign_attrs(dict(entry.split("=", 1) for entry in calendar))
    return Observed(values, decode(time), column_names(y), groups)


def given_series(y: DataLike, groups: DataLike | None = None) -> Observed:
    """The user's y. Its rows need not be evenly spaced, since they are only drawn."""
    if isinstance(y, xr.DataArray) and groups is None and "group" in y.coords:
        groups = y["group"].values
    table = as_labelled(y)
    series = read_series(as_floats(table, "y", gaps=True), groups=groups)
    labels, columns = row_labels(table), column_labels(table, "y")
    columns = series.columns if columns is None else columns
    name = getattr(y, "name", None) if columns is None else columns[0]
    return Observed(
        series.values,
        series.labels if labels is None else labels,
        [""] if columns is None else [str(column) for column in columns],
        None if series.groups is None else np.array([str(group) for group in series.groups]),
        "" if name is None else str(name),
    )


def past_and_later(
    coming: pd.Index, fitted: Observed | None, given: Observed | None, group: str, column: str
) -> tuple[Line, Line]:
    """The history before the `coming` times, from `on_axis`, and the values that came at them."""
    nothing, past = Line(coming[:0], np.empty(0)), None
    if fitted is not None:
        past = _line(fitted, coming, group, column)
        if _counts_on(coming, len(past.time)):
            past = past._replace(time=pd.RangeIndex(len(past.time)))
        past = past if _comparable(past.time, coming) else None
    if given is None or not len((line := _line(given, coming, group, column)).time):
        return past or nothing, nothing
    line = _placed(line, coming, past, _is_counted(on_axis(given.labels, coming)), bool(group))
    if not (line.time <= coming[-1]).any():
        raise ValueError(
            f"y must have a row before the forecast ends, at {coming[-1]}; its first is at "
            f"{line.time[0]}"
        )
    earlier = line.rows(line.time < coming[0])
    if past is not None:
        _warn_if_different(earlier, past)
    return past or earlier, line.rows((line.time >= coming[0]) & (line.time <= coming[-1]))


def _line(data: Observed, coming: pd.Index, group: str, column: str) -> Line:
    time = on_axis(data.labels, coming)
    if _comparable(time, coming) and getattr(coming, "tz", None) is not None:
        time = time.tz_convert(coming.tz)
    line = Line(time, data.values[:, data.columns.index(column)])
    return line if data.groups is None else line.rows(data.groups == group)


def _placed(line: Line, coming: pd.Index, past: Line | None, counted: bool, grouped: bool) -> Line:
    """The rows of y at their own times if those are of the forecast's kind, else by position."""
    rows, comparable = len(line.time), _comparable(line.time, coming)
    is_history = _counts_on(coming, rows) and not (comparable and line.time[0] == coming[0])
    if comparable and not counted and not is_history:
        return line
    if counted or coming.dtype.kind == "i":
        if rows == len(coming) and not (is_history and past is None):
            return line._replace(time=coming)
        if past is not None and rows >= len(past.time):
            time = past.time.append(coming)[:rows]
            return Line(time, line.values[: len(time)])
        if is_history or (not grouped and coming.dtype.kind == "i" and 0 < coming[0] < rows):
            return line._replace(time=pd.RangeIndex(rows))
        if grouped and comparable and line.time[-1] < coming[0]:
            return line  # each sequence's forecast goes on from the numbers of its own rows
    found = f"{rows} rows with no such index" if counted else f"labels such as {line.time[0]}"
    raise ValueError(
        f"y must have an index like the forecast's, which starts at {coming[0]}, or have one row "
        f"for each of its {len(coming)} steps; got {found}"
    )


def _is_counted(time: pd.Index) -> bool:
    return time.dtype.kind == "i" and are_positions(time)


def _counts_on(coming: pd.Index, rows: int) -> bool:
    """Whether a forecast is labelled by position, after that many rows."""
    return coming.dtype.kind == "i" and coming[0] == rows


def _comparable(first: pd.Index, second: pd.Index) -> bool:
    """Whether both hold numbers, or dates with a zone, or dates without."""
    kinds = [
        (isinstance(x, pd.DatetimeIndex), getattr(x, "tz", None) is None) for x in (first, second)
    ]
    return kinds[0] == kinds[1]


def _warn_if_different(given: Line, fitted: Line) -> None:
    if not fitted.time.is_unique:
        return
    theirs = pd.Series(fitted.values, fitted.time).reindex(given.time).to_numpy()
    if (differs := np.abs(given.values - theirs) > 1e-6 * np.abs(theirs)).any():
        row = int(np.argmax(differs))
        warn(
            f"y is {given.values[row]:g} at {given.time[row]}, where the fitted series is "
            f"{theirs[row]:g}. If the model is of np.log(y), plot bm.back_transform(ahead)"
        )
