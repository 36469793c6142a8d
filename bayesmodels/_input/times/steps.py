"""The even step between times: an index's own frequency, or one that its values follow."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import pandas as pd
import xarray as xr
from pandas import offsets

from bayesmodels._input.times.clock import TIME_INDEXES

type Step = offsets.BaseOffset | pd.Timedelta | float
"""Between periods, it is the difference of their ordinals."""

_MONTHLY = (offsets.MonthBegin, offsets.MonthEnd, offsets.BMonthBegin, offsets.BMonthEnd)


def rows_of(times: pd.Index, rows: np.ndarray) -> pd.Index:
    """The times of one sequence. Taken as a slice where they are one, they keep their frequency."""
    strides = np.diff(rows)
    if not isinstance(times, TIME_INDEXES) or times.freq is None or (strides != strides[:1]).any():
        return times[rows]
    return times[rows[0] : rows[-1] + 1 : strides[0] if len(strides) else 1]


def gaps(times: pd.Index) -> np.ndarray:
    """The differences between neighbours, as plain numbers."""
    return np.diff(times.asi8 if isinstance(times, TIME_INDEXES) else times.to_numpy())


def even_step(times: pd.Index) -> Step | None:
    """The even step from each time to the next, or None. Unless it is a `freq`, it is positive."""
    if isinstance(times, pd.DatetimeIndex | pd.TimedeltaIndex) and times.freq is not None:
        return times.freq
    if isinstance(times, pd.PeriodIndex) and len(times) == 1:
        return times.freq.n
    if len(times) < 2 or times.hasnans or not times[1] > times[0]:
        return None
    if isinstance(times, pd.RangeIndex):
        return times.step
    if times.dtype.kind == "f":
        return _float_step(times.to_numpy(float))
    if isinstance(times, pd.DatetimeIndex):
        local = times.tz_localize(None)
        if step := next((step for step in _usual_steps(local) if has_step(local, step)), None):
            return step
    if ((between := gaps(times)) == between[0]).all():
        return times[1] - times[0] if times.dtype.kind in "mM" else int(between[0])
    if isinstance(times, pd.DatetimeIndex):
        return next((step for step in _rarer_steps(local) if has_step(local, step)), None)
    return None


def cftime_frequency(labels: xr.CFTimeIndex) -> str | None:
    """The even step of dates that run forwards, or None."""
    if len(labels) < 2 or not (labels.is_monotonic_increasing and labels.is_unique):
        return None
    if len(labels) == 2:  # too few for xarray, so the step is taken to be of fixed length
        return f"{(labels[1] - labels[0]) // pd.Timedelta(microseconds=1)}us"
    return xr.infer_freq(labels)


def shared_step(sequences: Sequence[pd.Index]) -> Step | None:
    """The even step that every sequence has, or None."""
    longer = [times for times in sequences if len(times) > 1] or sequences[:1]
    own = dict.fromkeys(even_step(times) for times in longer)
    if len(own) == 1:
        return next(iter(own))
    candidates = [step for step in own if step is not None]
    if isinstance(longer[0], pd.DatetimeIndex):
        candidates.append(offsets.BDay())
    return next((step for step in candidates if all(has_step(x, step) for x in longer)), None)


def has_step(times: pd.Index, step: Step) -> bool:
    """Whether each time is `step` after the one before."""
    if times.dtype.kind == "f":
        found = even_step(times)
        slack = 2 * _resolution(times.to_numpy(float), step) / (len(times) - 1)
        return found is not None and bool(np.isclose(found, step, rtol=1e-6, atol=slack))
    if times.dtype.kind not in "mM":
        return bool((gaps(times) == step).all())
    if is_by_calendar(step) and isinstance(times, pd.DatetimeIndex):
        times = times.tz_localize(None)
    if isinstance(step, offsets.BaseOffset) and not step.is_on_offset(times[0]):
        return False
    if not _adds_to_arrays(step):
        return all(earlier + step == later for earlier, later in pairwise(times))
    return times[0] + step == times[1] and bool((times[:-1] + step == times[1:]).all())


def is_by_calendar(step: Step) -> bool:
    """Whether a step goes by the local calendar and clock, rather than being of fixed length."""
    return isinstance(step, offsets.Day) or not isinstance(step, pd.Timedelta | offsets.Tick)


def _adds_to_arrays(step: Step) -> bool:
    if type(step) is pd.DateOffset:
        return set(getattr(step, "kwds", ())) <= {"months", "days"}
    fast = (pd.Timedelta, offsets.Tick, offsets.Day, *_MONTHLY)
    return isinstance(step, fast) or type(step) is offsets.BDay


def _float_step(times: np.ndarray) -> float | None:
    step = float(times[-1] - times[0]) / (len(times) - 1)
    if not 0 < step < np.inf:
        return None
    if np.allclose(np.diff(times), step, rtol=1e-6, atol=0):
        return step
    grid = times[0] + step * np.arange(len(times))
    return step if np.abs(times - grid).max() <= _resolution(times, step) else None


def _resolution(times: np.ndarray, step: float) -> float:
    """The unit that times were rounded to, as months are in 2001.08; 0 if it could hide a gap."""
    if (times % 1 == 0).all():
        return 0.0
    decimals = next((d for d in range(1, 10) if (times.round(d) == times).all()), None)
    largest = np.abs(times).max()
    units = [0.0 if decimals is None else 10.0**-decimals, 2 * np.spacing(largest)]
    if (times.astype(np.float32) == times).all():
        units.append(np.spacing(np.float32(largest)))
    return float(max((unit for unit in units if unit <= step / 8), default=0))


def _usual_steps(dates: pd.DatetimeIndex) -> Iterator[offsets.BaseOffset]:
    """Steps in months, days or working days that the first two dates suggest."""
    first, second = dates[0], dates[1]
    if (months := 12 * (second.year - first.year) + second.month - first.month) > 0:
        yield from (kind(months) for kind in _MONTHLY)
        if first.day >= 28 and (day := int(dates.day.max())) > 28:
            yield pd.DateOffset(months=months, day=day)  # returns to the 30th after February
        yield pd.DateOffset(months=months)
    if (days := (second - first).days) > 0:
        yield pd.DateOffset(days=days)
        yield offsets.BDay()


def _rarer_steps(dates: pd.DatetimeIndex) -> Iterator[offsets.BaseOffset]:
    """Steps that need more rows as evidence, since a few dates with a gap could fit by chance."""
    first = dates[0]
    if len(dates) >= 4:
        yield from (offsets.SemiMonthBegin(), offsets.SemiMonthEnd())
        yield offsets.SemiMonthBegin(day_of_month=16)
        yield offsets.LastWeekOfMonth(weekday=first.weekday())
        if first.day <= 28:
            yield offsets.WeekOfMonth(week=(first.day - 1) // 7, weekday=first.weekday())
    days = dates.normalize()
    opens, last = (dates - days).min(), (dates - days).max()
    if days.nunique() >= 3 and pd.Timedelta(0) < last - opens < pd.Timedelta(hours=23):
        start, end = (days[0] + opens).time(), (days[0] + last + pd.Timedelta(hours=1)).time()
        if not (start.second or start.microsecond or end.second or end.microsecond):
            yield offsets.BusinessHour(start=start, end=end)
