"""Labels as coordinates that netCDF can hold, and back."""

import json
from datetime import time, timedelta

import numpy as np
import pandas as pd
import xarray as xr
from dateutil.relativedelta import weekday
from pandas.tseries.offsets import BaseOffset

from bayesmodels._input.zones import read_zone, zone_name

_KINDS = {
    kind.__name__: kind
    for kind in vars(pd.offsets).values()
    if isinstance(kind, type) and issubclass(kind, BaseOffset)
}


def plain(labels: pd.Index) -> pd.Index:
    """The same labels on one level, and out of categorical, nullable and Arrow storage."""
    if isinstance(labels, pd.MultiIndex):
        return labels.to_flat_index()
    if isinstance(labels, pd.CategoricalIndex):
        held = plain(labels.categories).array.take(labels.codes, allow_fill=True)
        return pd.Index(held, name=labels.name, tupleize_cols=False)
    if isinstance(labels.dtype, pd.ArrowDtype):
        column = labels.array.__arrow_array__().to_pandas(date_as_object=False)
        return plain(pd.Index(column).rename(labels.name))
    if isinstance(labels.dtype, pd.StringDtype) and labels.dtype.na_value is pd.NA:
        return pd.Index(labels.to_numpy(object, na_value=np.nan), name=labels.name)
    if not isinstance(labels.dtype, np.dtype) and labels.dtype.kind in "biuf":
        return pd.Index(np.asarray(labels), name=labels.name)
    return labels


def period_starts(periods: pd.PeriodIndex) -> pd.DatetimeIndex:
    """The first instant of each period, in any year."""
    if periods.freqstr.endswith("ns"):
        return periods.to_timestamp()
    starts = periods.asfreq("us", how="start").asi8.view("datetime64[us]")
    return pd.DatetimeIndex(starts, name=periods.name)


def appended(labels: pd.Index, *later: pd.Index) -> pd.Index:
    """`Index.append`, which by itself forgets that dates are of another calendar."""
    joined = labels.append(list(later))
    in_calendar = all(isinstance(part, xr.CFTimeIndex) for part in (labels, *later))
    return xr.CFTimeIndex(joined.to_numpy(), name=joined.name) if in_calendar else joined


def encode(labels: pd.Index, dim: str) -> xr.Variable:
    """A coordinate along `dim`. Time zones, frequencies and periods go into its attributes."""
    if isinstance(labels, xr.CFTimeIndex):
        return xr.Variable(dim, np.asarray(labels))
    attrs = {}
    if not isinstance(labels.dtype, pd.ArrowDtype):
        labels = plain(labels)
    if isinstance(labels, pd.PeriodIndex):
        attrs["period"] = labels.freqstr
        labels = period_starts(labels)
    elif isinstance(labels, pd.DatetimeIndex):
        if labels.freq is not None:
            if not labels.freqstr.startswith("<"):
                attrs["frequency"] = labels.freqstr
            if (in_full := _write_frequency(labels.freq)) is not None:
                attrs["frequency_rule"] = in_full
        if labels.tz is not None:
            year = 2000 if pd.isna(last := labels.max()) else last.year
            attrs["time_zone"] = zone_name(labels.tz, year)
            labels = labels.tz_convert(None)
    values = np.asarray(labels)
    if values.dtype.kind == "O":
        values = _as_text(labels)
    elif values.dtype.kind in "iuf" and values.itemsize < 8:
        values = values.astype(float if values.dtype.kind == "f" else np.int64)
    return xr.Variable(dim, values, attrs)


def decode(coordinate: xr.DataArray) -> pd.Index:
    """The labels that `encode` was given. Objects, such as tuples, have become text."""
    labels = coordinate.variable.to_index().rename(None)
    if isinstance(labels, xr.CFTimeIndex):
        if labels.calendar != "proleptic_gregorian":
            return labels
        # This is how xarray opens pandas' dates from before 1678 or after 2261.
        labels = pd.DatetimeIndex(np.array([x.isoformat() for x in labels], "datetime64[us]"))
    labels, attrs = labels.infer_objects(), coordinate.attrs
    if "period" in attrs:
        return labels.to_period(attrs["period"])
    if "time_zone" in attrs:
        labels = labels.tz_localize("UTC").tz_convert(read_zone(attrs["time_zone"]))
    rule = attrs.get("frequency_rule")
    frequency = attrs.get("frequency") if rule is None else _read_frequency(rule)
    if frequency is not None and len(labels):
        regular = regular_dates(labels[0], len(labels), frequency)
        if regular.equals(labels):  # a selection of rows keeps the attribute but not the step
            return regular
    return labels


def _as_text(labels: pd.Index) -> np.ndarray:
    """Text for each label. Labels that differ stay apart, as the number 1 and the text 1 must."""
    text = np.array([str(label) for label in labels], dtype=object)
    if labels.inferred_type.startswith("mixed") and len(set(text)) < labels.nunique():
        return np.array([repr(label) for label in labels], dtype=object)
    return text


def _write_frequency(frequency: BaseOffset) -> str | None:
    """JSON, with the holidays and hours that a short name omits. None unless it is pandas' own."""
    if type(frequency) not in _KINDS.values():
        return None
    arguments = dict(frequency.kwds)
    if (calendar := arguments.pop("calendar", None)) is not None:
        arguments["weekmask"] = "".join(str(int(day)) for day in calendar.weekmask)
        arguments["holidays"] = np.datetime_as_string(calendar.holidays).tolist()
    head = {"kind": type(frequency).__name__, "n": frequency.n, "normalize": frequency.normalize}
    return json.dumps(head | arguments, default=_as_json, separators=(",", ":"))


def _read_frequency(text: str) -> BaseOffset:
    """The frequency that `_write_frequency` was given."""
    arguments = json.loads(text)
    if "offset" in arguments:
        arguments["offset"] = timedelta(seconds=arguments["offset"])
    if isinstance(arguments.get("weekday"), list):
        arguments["weekday"] = weekday(*arguments["weekday"])
    return _KINDS[arguments.pop("kind")](**arguments)


def regular_dates(
    first: pd.Timestamp, count: int, step: BaseOffset | pd.Timedelta
) -> pd.DatetimeIndex:
    """`count` dates from `first` on, which have `step` as their frequency."""
    dates = pd.date_range(first, periods=count, freq=step, unit=first.unit)
    if len(dates) == count:
        return dates
    # pandas 3.1 gives too few for a step of months and days.
    longer = pd.date_range(first, periods=2 * count + 1, freq=step, unit=first.unit)
    return longer[:count]


def _as_json(value: object) -> object:
    if isinstance(value, time):
        return value.strftime("%H:%M")
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, weekday):
        return [value.weekday, value.n]
    return np.asarray(value).item()
