"""The labels of the rows that a forecast adds to each sequence."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from bayesmodels._input.labels import regular_dates
from bayesmodels._input.times.clock import as_times, interpret
from bayesmodels._input.times.date_text import compact_dates, compact_form
from bayesmodels._input.times.steps import (
    Step,
    cftime_frequency,
    even_step,
    is_by_calendar,
    rows_of,
    shared_step,
)


def following(
    labels: pd.Index, sequences: Sequence[np.ndarray], count: int, timed: bool
) -> tuple[pd.Index, list[pd.Index]]:
    """The labels as times, and the next `count` times of each sequence.

    Uneven time stamps continue by their median step. Other labels that have no even step are
    replaced by positions.
    """
    if isinstance(labels, xr.CFTimeIndex):
        parts = [labels[rows] for rows in sequences]
        frequencies = [cftime_frequency(part) for part in parts]
        if None not in frequencies:
            options = {"periods": count + 1, "calendar": labels.calendar, "use_cftime": True}
            pairs = zip(parts, frequencies, strict=True)
            return labels, [xr.date_range(x[-1], freq=step, **options)[1:] for x, step in pairs]
    past = interpret(labels)
    if past is not None and not timed and (dates := compact_dates(past)) is not None:
        read, coming = following(dates, sequences, count, timed)
        if isinstance(read, pd.DatetimeIndex):
            form = compact_form(past)
            return past, [pd.DatetimeIndex(x).strftime(form).astype(past.dtype) for x in coming]
    if past is not None and not past.hasnans:
        times = as_times(past)
        assert times is not None
        parts = [rows_of(times, rows) for rows in sequences]
        shared = shared_step(parts)
        steps = [_own_step(part, timed) if shared is None else shared for part in parts]
        if all(step is not None for step in steps):
            ends = (past[rows[-1:]] for rows in sequences)
            return past, [_after(end, step, count) for end, step in zip(ends, steps, strict=True)]
    ahead = [pd.RangeIndex(len(rows), len(rows) + count) for rows in sequences]
    return pd.RangeIndex(len(labels)), ahead


def _own_step(times: pd.Index, timed: bool) -> Step | None:
    if (step := even_step(times)) is not None:
        return step
    if timed:
        between = pd.Series(times.unique()).diff().dropna()
        if between.empty:
            raise ValueError(
                "future_times is needed: the series has only one time stamp, so its time step is "
                "unknown"
            )
        return between.median()
    return 1 if len(times) == 1 and times.dtype.kind == "i" else None


def _after(last: pd.Index, step: Step, count: int) -> pd.Index:
    """The `count` labels after the one label in `last`."""
    ahead = np.arange(1, count + 1)
    if isinstance(last, pd.IntervalIndex):
        left, right = (_after(end, step, count) for end in (last.left, last.right))
        return pd.IntervalIndex.from_arrays(left, right, last.closed)
    if isinstance(last, pd.PeriodIndex):
        return pd.PeriodIndex.from_ordinals(last.asi8[0] + step * ahead, freq=last.freq)
    if isinstance(last, pd.TimedeltaIndex):
        return pd.TimedeltaIndex([last[0] + k * step for k in range(1, count + 1)])
    if not isinstance(last, pd.DatetimeIndex):
        return pd.Index(last[0] + step * ahead)
    # A change of clocks keeps a calendar's time of day, which it may also skip or repeat.
    local = is_by_calendar(step) or last.tz is None
    first = (last.tz_localize(None) if local else last.tz_convert(None))[0] + step
    dates = regular_dates(first, count, step)
    if last.tz is None:
        return dates
    if local:
        return dates.tz_localize(last.tz, np.ones(count, bool), nonexistent="shift_forward")
    return dates.tz_localize("UTC").tz_convert(last.tz)
