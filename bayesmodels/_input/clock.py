"""Time stamps: reading them, checking their order and spacing, and continuing them."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels._input.arrays import as_floats, as_labelled, place

_CLOCKS = (pd.DatetimeIndex, pd.PeriodIndex, pd.TimedeltaIndex)


def as_dates_if_dates(index: pd.Index) -> pd.Index:
    """Turn an index of `datetime` objects, or of ISO dates as text, into a DatetimeIndex."""
    if index.inferred_type in ("date", "datetime"):
        return pd.DatetimeIndex(index)
    if index.inferred_type == "string" and index.str.match(r"\d{4}-\d\d(-\d\d|$)").all():
        try:
            return pd.to_datetime(index, format="ISO8601")
        except ValueError:
            return index
    return index


def read_times(times: Any, name: str) -> pd.Index:
    """Numbers, dates or durations, one for each row."""
    times = as_labelled(times)
    if np.ndim(times) != 1 or len(times) == 0:
        raise ValueError(f"{name} must be one column of time stamps; got shape {np.shape(times)}")
    index = as_dates_if_dates(pd.Index(times))
    if not isinstance(index, _CLOCKS):
        return pd.Index(as_floats(times, name))
    if index.hasnans:
        raise ValueError(f"{name} must have no missing values; got NaT{place(index.isna())}")
    return index.to_timestamp() if isinstance(index, pd.PeriodIndex) else index


def same_kind(a: pd.Index, b: pd.Index) -> bool:
    """Whether both hold numbers, or both the same sort of time stamp."""
    if isinstance(a, _CLOCKS) or isinstance(b, _CLOCKS):
        return type(a) is type(b)
    return _is_numeric(a) and _is_numeric(b)


def on_same_clock(future: pd.Index, past: pd.Index) -> pd.Index:
    """`future` in the time zone of `past`, which must be of the same kind."""
    zone = getattr(past, "tz", None)
    if not same_kind(future, past) or (zone is None) != (getattr(future, "tz", None) is None):
        raise TypeError(f"future_times must be like times ({past.dtype}); got {future.dtype}")
    return future if zone is None else future.tz_convert(zone)


def differences(stamps: pd.Index, unit: str) -> np.ndarray:
    """The time between neighbours; dates and durations are counted in `unit`s."""
    if isinstance(stamps, _CLOCKS):
        return np.asarray((stamps[1:] - stamps[:-1]) / pd.Timedelta(1, unit))
    return np.diff(stamps.to_numpy(dtype=float))


def require_order(stamps: pd.Index, name: str) -> None:
    """Refuse time stamps that go backwards."""
    if not stamps.is_monotonic_increasing:
        at = int(np.argmin(np.asarray(stamps[1:] >= stamps[:-1])))
        raise ValueError(
            f"{name} must run forwards in time; got {stamps[at + 1]} after {stamps[at]}. "
            "Sort the rows, or pass groups= if they hold several sequences"
        )


def note_holes(labels: pd.Index) -> None:
    """Warn of row numbers that run forwards with holes, as `dropna` leaves them."""
    unnamed = labels.name is None and pd.api.types.is_integer_dtype(labels)
    if unnamed and labels.is_monotonic_increasing and len(gaps := np.diff(labels)) and np.ptp(gaps):
        at = int(np.argmax(gaps))
        warnings.warn(
            f"y's index skips from {labels[at]} to {labels[at + 1]}, yet each row counts as one "
            "step. If rows were dropped, put them back as NaN; if not, pass y.to_numpy()",
            UserWarning,
            skip_file_prefixes=(str(Path(__file__).parents[1]),),
        )


def require_even(labels: pd.Index) -> None:
    """Refuse an index of times under which one row is not one step.

    Dates are times, and so are numbers in an index that has a name, such as "year". Numbers
    without a name are row numbers left over from a larger table, and say nothing about time.
    """
    if not (isinstance(labels, _CLOCKS) or (labels.name is not None and _is_numeric(labels))):
        return
    if labels.hasnans:
        raise ValueError(f"y's index must have no missing times; got one{place(labels.isna())}")
    require_order(labels, "y's index")
    if len(labels) < 2 or _step(labels) is not None:
        return
    gaps = np.diff(labels.asi8 if isinstance(labels, _CLOCKS) else labels.to_numpy(dtype=float))
    at = int(np.argmax(np.where(gaps == 0, np.inf, np.abs(gaps - np.median(gaps)))))
    raise ValueError(
        f"y's index must be evenly spaced, since each row is one step; got {labels[at + 1]} right "
        f"after {labels[at]}. Add the missing rows as NaN (y.asfreq or y.reindex), pass times= if "
        "the model takes it, or pass y.to_numpy() to count each row as one step"
    )


def following(labels: pd.Index, steps: int, timed: bool) -> pd.Index:
    """The next `steps` labels. Uneven time stamps go on by their median step.

    Other labels that have no even step give way to positions.
    """
    step = _step(labels)
    if step is None and timed:
        gaps = pd.Series(labels.unique()).diff().dropna()
        if gaps.empty:
            raise ValueError("future_times is needed: one time stamp gives no step to go on by")
        step = gaps.median()
    if step is None:
        if len(labels) == 1 and pd.api.types.is_integer_dtype(labels):
            return pd.Index(labels[-1] + np.arange(1, steps + 1))
        return pd.Index(np.arange(len(labels), len(labels) + steps), dtype=object)
    if isinstance(labels, pd.DatetimeIndex):
        return pd.date_range(labels[-1], periods=steps + 1, freq=step, unit=labels.unit)[1:]
    return pd.Index([labels[-1] + k * step for k in range(1, steps + 1)])


def _is_numeric(index: pd.Index) -> bool:
    return pd.api.types.is_any_real_numeric_dtype(index)


def _step(labels: pd.Index) -> Any:
    """The even, positive step between labels, or None."""
    if isinstance(labels, pd.DatetimeIndex):
        if labels.freq is not None:
            return labels.freq
        if len(labels) > 1 and (offset := _calendar_step(labels.tz_localize(None))) is not None:
            return offset
    if isinstance(labels, pd.PeriodIndex):
        return 1 if len(labels) == 1 else _step(pd.Index(labels.asi8 // labels.freq.n))
    if len(labels) < 2 or not (isinstance(labels, _CLOCKS) or _is_numeric(labels)):
        return None
    gaps = labels[1:] - labels[:-1]
    if pd.api.types.is_float_dtype(labels):
        step = (labels[-1] - labels[0]) / len(gaps)
        return step if step > 0 and np.allclose(gaps, step, rtol=1e-6, atol=0) else None
    return gaps[0] if labels[1] > labels[0] and (gaps == gaps[0]).all() else None


def _calendar_step(dates: pd.DatetimeIndex) -> Any:
    """An even step in months, days or working days, whose length in hours may vary; or None."""
    months = 12 * (dates[1].year - dates[0].year) + dates[1].month - dates[0].month
    days, offsets = (dates[1] - dates[0]).days, pd.offsets
    monthly = (offsets.MonthBegin, offsets.MonthEnd, offsets.BMonthBegin, offsets.BMonthEnd)
    candidates = [kind(months) for kind in monthly if months > 0]
    candidates += [pd.DateOffset(months=months)] * (months > 0)
    candidates += [pd.DateOffset(days=days), offsets.BDay()] * (days > 0)
    for offset in candidates:
        if offset.is_on_offset(dates[0]) and (dates[:-1] + offset == dates[1:]).all():
            return offset
    return None
