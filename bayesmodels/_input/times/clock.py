"""Reading time: the index of a series, and `times=`, however their labels are held."""

import numpy as np
import pandas as pd
import xarray as xr

from bayesmodels._input.arrays import as_column, as_floats, place
from bayesmodels._input.labels import period_starts, plain
from bayesmodels._input.times import date_text
from bayesmodels._warnings import warn

TIME_INDEXES = (pd.DatetimeIndex, pd.PeriodIndex, pd.TimedeltaIndex)

_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal", "integer-na")


def read_index(index: pd.Index, name: str = "y's index") -> pd.Index:
    """An index whose dates, however they are held, are pandas' own. Other labels pass.

    Labels that may be times or may be names, such as the text 2001, pass too: see `interpret`.
    Rows at one local time of day are whole days apart, whatever their offsets from UTC.
    """
    return _with_dates(index, name, by_calendar=True)


def interpret(labels: pd.Index, by_calendar: bool = True) -> pd.Index | None:
    """The dates, periods, durations, numbers or intervals that labels stand for, or None."""
    if isinstance(labels, (*TIME_INDEXES, pd.RangeIndex, pd.IntervalIndex)):
        return labels
    if isinstance(labels, xr.CFTimeIndex):  # another calendar's dates are not pandas' dates
        return None
    labels = plain(labels)
    if isinstance(labels, (*TIME_INDEXES, pd.IntervalIndex)) or labels.dtype.kind == "f":
        return labels
    if labels.dtype.kind in "iu":
        return labels.astype(np.int64, copy=False)
    kind = pd.api.types.infer_dtype(labels, skipna=True)
    if kind == "time":  # a time of day starts again at midnight
        return None
    if kind in _NUMBERS:
        numbers = pd.Index(as_floats(labels, "labels", gaps=True, infinite=True), name=labels.name)
        return numbers.astype(np.int64) if (numbers % 1 == 0).all() else numbers
    if (objects := _from_objects(labels, kind)) is not None:
        return objects
    if not len(text := _text(labels)) or (parsed := date_text.parse(text, by_calendar)) is None:
        return None
    if len(text) < len(labels):
        rows = np.where(labels.isna(), -1, np.cumsum(labels.notna()) - 1)
        parsed = pd.Index(pd.Series(parsed).reindex(rows))
    return parsed.rename(labels.name)


def as_times(labels: pd.Index, by_calendar: bool = True) -> pd.Index | None:
    """`interpret`, with each interval as one time: its right end if only that is closed."""
    times = interpret(labels, by_calendar)
    if isinstance(times, pd.IntervalIndex):
        return times.right if times.closed == "right" else times.left
    return times


def read_times(given: object, name: str) -> pd.Index:
    """Numbers, dates or durations, one for each row."""
    times = as_column(given)
    if len(shape := np.shape(times)) != 1 or not shape[0]:
        raise ValueError(f"{name} must be one column of time stamps; got shape {shape}")
    dtype = times.dtype if isinstance(times, pd.Series | pd.Index) else None
    labels = _with_dates(pd.Index(times, dtype), name, by_calendar=False)
    index = None if is_numeric(labels) else as_times(labels, by_calendar=False)
    if not isinstance(index, TIME_INDEXES):
        numbers = pd.Index(as_floats(times if index is None else index, name))
        if date_text.compact_dates(numbers) is not None and (numbers // 100).nunique() > 1:
            warn(
                f"{name} are taken as plain numbers, but look like dates, such as "
                f"{numbers[0]:.0f}. If they are, pass pd.to_datetime({name}, format="
                f'"{date_text.compact_form(numbers)}"); if not, subtract the first from them all'
            )
        return numbers
    if index.hasnans:
        raise ValueError(f"{name} must have no missing values; got NaT{place(index.isna())}")
    return period_starts(index) if isinstance(index, pd.PeriodIndex) else index


def is_numeric(index: pd.Index) -> bool:
    return pd.api.types.is_any_real_numeric_dtype(index)


def same_kind(a: pd.Index, b: pd.Index) -> bool:
    """Whether both hold numbers, or both the same sort of time stamp."""
    if isinstance(a, TIME_INDEXES) or isinstance(b, TIME_INDEXES):
        return type(a) is type(b)
    return is_numeric(a) and is_numeric(b)


def in_same_zone(future: pd.Index, past: pd.Index) -> pd.Index:
    """`future` in the time zone of `past`, which must be of the same kind."""
    zone = getattr(past, "tz", None)
    if not same_kind(future, past) or (zone is None) != (getattr(future, "tz", None) is None):
        raise TypeError(
            f"future_times must be of the same kind as times ({past.dtype}); got {future.dtype}"
        )
    return future if zone is None else future.tz_convert(zone)


def differences(stamps: pd.Index, unit: str) -> np.ndarray:
    """The time between neighbours; dates and durations are counted in `unit`s."""
    if isinstance(stamps, TIME_INDEXES):
        return (stamps[1:] - stamps[:-1]).to_numpy() / np.array(1, f"timedelta64[{unit}]")
    return np.diff(stamps.to_numpy(dtype=float))


def _with_dates(index: pd.Index, name: str, by_calendar: bool) -> pd.Index:
    if isinstance(index, (*TIME_INDEXES, pd.RangeIndex, pd.MultiIndex)):
        return index
    index = plain(index)
    kind = pd.api.types.infer_dtype(index, skipna=True)
    if kind == "string":
        if not len(text := _text(index)) or not date_text.claims_dates(text):
            return index
    elif kind not in ("date", "datetime", "datetime64", "period", "timedelta", "timedelta64"):
        return index
    if (dates := interpret(index, by_calendar)) is None:
        raise ValueError(
            f"{name} must hold dates that can be read in one way only; got "
            f"{date_text.why_unreadable(_text(index))}. Convert it with "
            "pd.to_datetime(..., format=...), so that the order and spacing of the rows can be "
            "checked"
        )
    return dates


def _from_objects(labels: pd.Index, kind: str) -> pd.Index | None:
    """pandas' own index for objects of one kind. Others are read from their text."""
    if kind in ("timedelta", "timedelta64"):
        return pd.TimedeltaIndex(labels)
    if kind in ("period", "interval", "datetime"):
        inferred = labels.infer_objects()  # still objects, if their zones or frequencies differ
        return None if inferred.dtype == object else inferred
    if kind in ("date", "datetime64"):
        return pd.DatetimeIndex(labels, dtype="datetime64[us]")
    return None


def _text(labels: pd.Index) -> pd.Index:
    """The labels that are not missing, as text."""
    present = labels.dropna()
    if present.inferred_type != "string":
        written = (x.decode("latin-1") if isinstance(x, bytes) else str(x) for x in present)
        present = pd.Index(written, dtype=object)
    return present.astype("string").str.strip()
