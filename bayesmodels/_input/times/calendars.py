"""Dates that pandas does not hold as dates: climate models' calendars, and numbers like 202401."""

import numpy as np
import pandas as pd
import xarray as xr

from bayesmodels._input.times import date_text

_COMPACT = {6: "%Y%m", 8: "%Y%m%d"}  # by the number of digits


def cftime_frequency(labels: xr.CFTimeIndex) -> str | None:
    """The even step of dates that run forwards, or None."""
    if len(labels) < 2 or not (labels.is_monotonic_increasing and labels.is_unique):
        return None
    if len(labels) == 2:  # too few for xarray, so the step is taken to be of fixed length
        return f"{(labels[1] - labels[0]) // pd.Timedelta(microseconds=1)}us"
    return xr.infer_freq(labels)


def cftime_after(labels: xr.CFTimeIndex, count: int) -> xr.CFTimeIndex | None:
    """The next `count` dates of the same calendar, if there is an even step."""
    if (frequency := cftime_frequency(labels)) is None:
        return None
    options = {"freq": frequency, "calendar": labels.calendar, "use_cftime": True}
    return xr.date_range(labels[-1], periods=count + 1, **options)[1:]


def compact_dates(labels: pd.Index) -> pd.DatetimeIndex | None:
    """The dates, if every label is a whole number that spells one, as 202401 and 20240131 do."""
    if labels.dtype.kind not in "iuf" or labels.hasnans or not len(labels):
        return None
    numbers = labels.to_numpy()
    if not 150_001 <= numbers.min() <= numbers.max() <= 25_991_231 or (numbers % 1).any():
        return None
    if not np.isin(numbers % 100, np.arange(1, 32)).all():
        return None
    dates = date_text.parse(pd.Index(numbers.astype(np.int64).astype(str), dtype="string"), False)
    return dates if isinstance(dates, pd.DatetimeIndex) else None


def compact_form(labels: pd.Index) -> str:
    """The format, for `strftime`, of labels that `compact_dates` reads."""
    return _COMPACT[len(str(int(labels[0])))]
