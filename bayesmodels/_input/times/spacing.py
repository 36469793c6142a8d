"""Checks that the rows of a series are in order, one step apart, and agree with `times=`."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from bayesmodels._input.arrays import place
from bayesmodels._input.labels import period_starts
from bayesmodels._input.times.clock import TIME_INDEXES, as_times, is_numeric, same_kind
from bayesmodels._input.times.date_text import compact_dates
from bayesmodels._input.times.steps import cftime_frequency, even_step, gaps, rows_of, shared_step
from bayesmodels._warnings import warn

_SORT = "Sort the rows, or pass groups= if they hold several sequences"
_SORT_AND_FILL = "Sort the rows and add the missing ones as NaN, or pass y.to_numpy()"
_ONE_ROW = "Keep one row for each time, or pass times= if the model takes it"
_ADD_ROWS = (
    "Add the missing rows as NaN (y.asfreq or y.reindex), pass times= if the model takes it, or "
    "pass y.to_numpy() to count each row as one step"
)


def require_order(stamps: pd.Index, name: str, advice: str | None = None) -> None:
    """Refuse time stamps that go backwards."""
    if not stamps.is_monotonic_increasing:
        raise ValueError(
            f"{name} must run forwards in time; got {_reversal(stamps)}. {advice or _SORT}"
        )


def check_spacing(
    labels: pd.Index,
    sequences: Sequence[np.ndarray] | None = None,
    name: str = "y's index",
    advice: str | None = None,
) -> None:
    """Refuse times under which one row is not one step, the same in each of the `sequences`.

    Dates are times, and so are numbers in an index that has a name, such as "year". Other labels
    that read as times may be row numbers or names instead, so they get a warning. `advice`
    replaces the remedies that suit a model's `y`.
    """
    counts_rows = isinstance(labels, pd.RangeIndex) and labels.step > 0
    if counts_rows and (labels.name is None or sequences is None):
        return
    if isinstance(labels, xr.CFTimeIndex):
        for part in _parts(labels, sequences):
            if len(part) > 1 and cftime_frequency(part) is None:
                warn(
                    f"{name} does not run forwards by an even step, yet each row counts as one "
                    f"step after the row above. {advice or _SORT_AND_FILL}"
                )
                return
    if isinstance(labels, pd.MultiIndex) or (times := as_times(labels)) is None:
        return
    parts = _parts(times, sequences)
    if (dates := compact_dates(times)) is not None and shared_step(_parts(dates, sequences)):
        return
    if isinstance(labels, TIME_INDEXES) or (labels.name is not None and is_numeric(labels)):
        _require_even(parts, name, advice)
    elif fault := _fault_if_times(times, parts):
        found, remedy = fault
        warn(
            f"{name} {found}, yet each row counts as one step after the row above. "
            + (advice or f"{remedy}; if not, pass y.to_numpy()")
        )


def check_against_index(
    times: pd.Index, labels: pd.Index | None, sequences: Sequence[np.ndarray] | None
) -> None:
    """Refuse `times=` that are y's own dates in another order, and warn of other disagreements."""
    if labels is None or isinstance(labels, pd.MultiIndex):
        return
    if (own := as_times(labels, by_calendar=False)) is None or _agree(times, own):
        return
    if isinstance(own, pd.PeriodIndex):
        own = period_starts(own)
    remedy = "Sort y and pass times=y.index or, if its index is not the time, pass y.to_numpy()"
    parts = _parts(own, sequences)
    if isinstance(own, TIME_INDEXES):
        if same_kind(times, own):
            ours, theirs = _comparable(times, own)
            at = int(np.argmax((ours != theirs) & own.notna()))
            got = f"got {times[at]} beside {labels[at]} at row {at}"
            if (ours.sort_values() == theirs.sort_values()).all():
                raise ValueError(
                    f"times must be in the order of y's own dates, since rows are paired by "
                    f"position; {got}. {remedy}"
                )
            warn(f"times differs from y's own dates, and is used in their place; {got}. {remedy}")
            return
        backwards = [part for part in parts if not part.dropna().is_monotonic_increasing]
    elif labels.name is not None or not is_numeric(labels) or 1000 <= own.min() <= own.max() < 3000:
        # Numbers may be identifiers, whose order means nothing unless it is exactly the reverse.
        backwards = [x for x in parts if x.is_monotonic_decreasing and x[0] != x[-1]]
        if not backwards and is_numeric(times) and _same_numbers_paired_otherwise(times, own):
            at = int(np.argmax(times != own))
            warn(
                f"times differs from y's index, and is used in its place; got {times[at]:g} beside "
                f"{labels[at]} at row {at}. {remedy}"
            )
    else:
        return
    if backwards:
        found = _reversal(backwards[0].dropna())
        warn(f"times runs forwards where y's index has {found}. {remedy}")


def _parts(times: pd.Index, sequences: Sequence[np.ndarray] | None) -> list[pd.Index]:
    return [times] if sequences is None else [rows_of(times, rows) for rows in sequences]


def _agree(times: pd.Index, own: pd.Index) -> bool:
    """Whether each time is the row's own, or lies within the row's own day or period."""
    present = own.notna()
    times, own = times[present], own[present]
    if isinstance(own, pd.PeriodIndex) and isinstance(times, pd.DatetimeIndex):
        return bool((times.tz_localize(None).to_period(own.freq) == own).all())
    if not same_kind(times, own):
        return False
    ours, theirs = _comparable(times, own)
    if (ours == theirs).all():
        return True
    if not isinstance(times, pd.DatetimeIndex):
        return False
    in_utc = [x if x.tz is None else x.tz_convert(None) for x in (times, own)]
    return bool((in_utc[0] == in_utc[1]).all() or (ours.normalize() == theirs).all())


def _comparable(a: pd.Index, b: pd.Index) -> tuple[pd.Index, pd.Index]:
    """Both in one time zone or, if either has none, in local time."""
    if not isinstance(a, pd.DatetimeIndex):
        return a, b
    if a.tz is None or b.tz is None:
        return a.tz_localize(None), b.tz_localize(None)
    return a.tz_convert(b.tz), b


def _same_numbers_paired_otherwise(times: pd.Index, own: pd.Index) -> bool:
    """Whether most times are among the labels, without being the labels from another origin."""
    return bool(times.isin(own).mean() > 0.5) and not np.allclose(gaps(times), gaps(own))


def _require_even(parts: Sequence[pd.Index], name: str, advice: str | None) -> None:
    for times in parts:
        if times.hasnans:
            raise ValueError(f"{name} must have no missing times; got one{place(times.isna())}")
        require_order(times, name, advice)
    longer = [times for times in parts if len(times) > 1]
    if not longer or shared_step(longer) is not None:
        return
    if (uneven := _first_uneven(longer)) is None:
        raise ValueError(
            f"{name} must have the same step in every group; got {_two_steps(longer)}. "
            f"{advice or _ADD_ROWS}"
        )
    earlier, later = _irregular_pair(uneven)
    got = f"{later} twice" if earlier == later else f"{later} right after {earlier}"
    raise ValueError(
        f"{name} must be evenly spaced, since each row is one step; got {got}. "
        f"{advice or (_ONE_ROW if earlier == later else _ADD_ROWS)}"
    )


def _fault_if_times(times: pd.Index, parts: Sequence[pd.Index]) -> tuple[str, str] | None:
    """What is wrong with labels if they are times, and the remedy in that case."""
    longer = [part for part in parts if len(part) > 1]
    if not longer or times.min() == times.max():  # a constant label is not a time
        return None
    if times.hasnans:
        return f"has no label{place(times.isna())}", "If the labels are times, fill it in"
    for part in longer:
        if not part.is_monotonic_increasing:
            return f"has {_reversal(part)}", "If the labels are times, sort the rows by them"
    every_row = times.dtype.kind == "i" and times.max() - times.min() + 1 == len(times)
    if (every_row and times.is_unique) or shared_step(longer) is not None:
        return None
    put_back = "If rows were dropped, put them back as NaN"
    if (uneven := _first_uneven(longer)) is None:
        return f"has groups of different steps, {_two_steps(longer)}", put_back
    earlier, later = _irregular_pair(uneven)
    if earlier == later:
        return f"has {later} twice", "If the labels are times, keep one row for each"
    return f"skips from {earlier} to {later}", put_back


def _first_uneven(parts: Sequence[pd.Index]) -> pd.Index | None:
    return next((times for times in parts if even_step(times) is None), None)


def _reversal(times: pd.Index) -> str:
    at = int(np.argmin(np.asarray(times[1:] >= times[:-1])))
    return f"{times[at + 1]} after {times[at]}"


def _two_steps(parts: Sequence[pd.Index]) -> str:
    by_step = sorted(parts, key=lambda times: gaps(times)[0])
    a, b = by_step[0], by_step[-1]
    return f"{a[0]} then {a[1]} in one, and {b[0]} then {b[1]} in another"


def _irregular_pair(times: pd.Index) -> tuple[object, object]:
    """The neighbours that are equal or, failing that, whose gap is the least usual."""
    between = gaps(times)
    if (between == 0).any():
        at = int(np.argmin(between))
    else:
        if isinstance(times, pd.DatetimeIndex) and times.day_of_week.max() < 5:
            days = times.tz_localize(None).to_numpy("datetime64[D]")
            if (working := np.busday_count(days[:-1], days[1:])).min() == 1 < working.max():
                between = working  # a weekend is not a missing row
        usual = np.quantile(between, 0.5, method="lower")
        at = int(np.argmax(np.abs(between - usual)))
    return times[at], times[at + 1]
