"""Time stamps: reading them, checking their order and spacing, and continuing them."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels._input.arrays import as_column, as_floats, place

_CLOCKS = (pd.DatetimeIndex, pd.PeriodIndex, pd.TimedeltaIndex)

_YEAR_FIRST = r"\d{4}(?:-\d\d(?:-\d\d|$)|/\d\d?/\d\d?)"
_OFFSET = r"([T ]\d[\d:.]*) ?(?:Z|[-+]\d\d(?::?\d\d)?)$"
_QUARTER = r"\d{4}-?Q[1-4]"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_LIKE_A_DATE = (
    r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|\d\d?[-/.]\d{4}$|\d{4}[-/ ]?[mqw]\d\d?$|q[1-4][-/ ]\d{4}$"
    r"|\d{4}[-/](?:0\d|1[0-2])$|\d\d?:\d\d"
    rf"|(?:[a-z]+,? )?(?:\d{{1,4}}[-/. ]*{_MONTH}|{_MONTH}[-/., ]+\d)"
)
_ADD_ROWS = (
    "Add the missing rows as NaN (y.asfreq or y.reindex), pass times= if the model takes it, or "
    "pass y.to_numpy() to count each row as one step"
)


def read_index(index: pd.Index, name: str = "y's index") -> pd.Index:
    """An index whose dates, however they are held, are pandas' own. Other labels pass.

    Rows at one local time of day are whole days apart, whatever their offsets from UTC.
    """
    return _as_clock(index, name, by_calendar=True)


def _as_clock(index: pd.Index, name: str, by_calendar: bool) -> pd.Index:
    if isinstance(index, pd.CategoricalIndex):
        index = pd.Index(np.asarray(index), name=index.name)
    if isinstance(index.dtype, pd.ArrowDtype) and index.dtype.kind in "mM":
        stamps = pd.Index(index.array.__arrow_array__().to_pandas(date_as_object=False))
        index = stamps.rename(index.name)
    if isinstance(index, _CLOCKS):
        return index
    kind = pd.api.types.infer_dtype(index, skipna=True)
    if kind in ("date", "datetime"):
        try:
            return pd.DatetimeIndex(index)
        except ValueError:  # several offsets from UTC
            return _from_text(index.map(str, na_action="ignore"), name, by_calendar)
    if kind == "period":
        return pd.PeriodIndex(index)
    return _from_text(index, name, by_calendar) if kind == "string" else index


def _from_text(index: pd.Index, name: str, by_calendar: bool) -> pd.Index:
    """Dates that start with the year are read. Others are refused, as 01/02 could be either."""
    text = index.astype("string").str.strip()
    present = text.dropna()
    if not len(present) or _are_seasons(present):
        return index
    if present.str.fullmatch(_QUARTER).all():
        return pd.PeriodIndex(text.to_numpy(object, na_value=None), freq="Q", name=index.name)
    readable = np.asarray(present.str.match(_YEAR_FIRST), dtype=bool)
    if readable.any():
        instants = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce")
        if (readable := readable & instants[text.notna()].notna()).all():
            return _with_offsets(text, instants, by_calendar)
    if np.mean(present.str.match(_LIKE_A_DATE, case=False)) <= 0.5:
        return index
    raise ValueError(
        f"{name} must hold dates, or text in the form 2024-01-31; got the text "
        f"{present[np.argmin(readable)]!r}. Convert it with pd.to_datetime(..., format=...), so "
        "that the order and spacing of the rows can be checked"
    )


def _are_seasons(text: pd.Index) -> bool:
    """Whether these are labels such as 2010-11, 2011-12 and 2012-13, which are not months."""
    spans = text.str.fullmatch(r"\d{4}[-/]\d\d").all() and text.nunique() > 1
    return bool(spans) and all((int(label[:4]) + 1) % 100 == int(label[5:]) for label in text)


def _with_offsets(text: pd.Index, instants: pd.Index, by_calendar: bool) -> pd.Index:
    """ISO text in its one offset from UTC. A change of clocks leaves several, and no zone."""
    local = pd.to_datetime(text.str.replace(_OFFSET, r"\1", regex=True), format="ISO8601")
    if (local - instants.tz_localize(None)).nunique() > 1:
        return local if by_calendar and (local - local.normalize()).nunique() == 1 else instants
    zone = pd.Timestamp(text.dropna()[0]).tz
    return local if zone is None else instants.tz_convert(zone)


def read_times(times: Any, name: str) -> pd.Index:
    """Numbers, dates or durations, one for each row."""
    times = as_column(times)
    if np.ndim(times) != 1 or len(times) == 0:
        raise ValueError(f"{name} must be one column of time stamps; got shape {np.shape(times)}")
    index = _as_clock(pd.Index(times), name, by_calendar=False)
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


def require_order(stamps: pd.Index, name: str, advice: str | None = None) -> None:
    """Refuse time stamps that go backwards."""
    if not stamps.is_monotonic_increasing:
        at = int(np.argmin(np.asarray(stamps[1:] >= stamps[:-1])))
        raise ValueError(
            f"{name} must run forwards in time; got {stamps[at + 1]} after {stamps[at]}. "
            + (advice or "Sort the rows, or pass groups= if they hold several sequences")
        )


def note_holes(labels: pd.Index, sequence: np.ndarray) -> None:
    """Warn of row numbers that run forwards with holes in a sequence, as `dropna` leaves them."""
    if isinstance(labels, pd.RangeIndex):
        return
    unnamed = labels.name is None and pd.api.types.is_integer_dtype(labels)
    if not (unnamed and labels.is_monotonic_increasing and len(gaps := np.diff(labels))):
        return
    if (holes := (gaps - gaps.min()) * (np.diff(sequence) == 0)).any():
        at = int(np.argmax(holes))
        warnings.warn(
            f"y's index skips from {labels[at]} to {labels[at + 1]}, yet each row counts as one "
            "step. If rows were dropped, put them back as NaN; if not, pass y.to_numpy()",
            UserWarning,
            skip_file_prefixes=(str(Path(__file__).parents[1]),),
        )


def require_even(
    sequences: Sequence[pd.Index], name: str = "y's index", advice: str | None = None
) -> None:
    """Refuse indexes of times under which one row is not one step, the same in each sequence.

    Dates are times, and so are numbers in an index that has a name, such as "year". Numbers
    without a name are row numbers left over from a larger table, and say nothing about time.
    `advice` replaces the remedies that suit a model's `y`.
    """
    first = sequences[0]
    if not (isinstance(first, _CLOCKS) or (first.name is not None and _is_numeric(first))):
        return
    steps = {}
    for labels in sequences:
        if labels.hasnans:
            raise ValueError(f"{name} must have no missing times; got one{place(labels.isna())}")
        require_order(labels, name, advice)
        if len(labels) > 1:
            if (step := _step(labels)) is None:
                raise _uneven(labels, name, advice)
            steps[step] = labels
    longer = [labels for labels in sequences if len(labels) > 1]
    shared = [*steps, pd.offsets.BDay()] if isinstance(first, pd.DatetimeIndex) else steps
    if len(steps) > 1 and not any(all(_goes_by(x, step) for x in longer) for step in shared):
        spans = sorted(steps.values(), key=lambda labels: _gaps(labels)[0])
        a, b = spans[0], spans[-1]
        raise ValueError(
            f"{name} must have the same step in every group; got {a[0]} then {a[1]} in one, and "
            f"{b[0]} then {b[1]} in another. {advice or _ADD_ROWS}"
        )


def _gaps(labels: pd.Index) -> np.ndarray:
    return np.diff(labels.asi8 if isinstance(labels, _CLOCKS) else labels.to_numpy(dtype=float))


def _uneven(labels: pd.Index, name: str, advice: str | None) -> ValueError:
    gaps = _gaps(labels)
    if (gaps == 0).any():
        got = f"{labels[int(np.argmin(gaps))]} twice"
        advice = advice or "Keep one row for each time, or pass times= if the model takes it"
    else:
        if isinstance(labels, pd.DatetimeIndex) and labels.day_of_week.max() < 5:
            days = labels.tz_localize(None).to_numpy("datetime64[D]")
            if (working := np.busday_count(days[:-1], days[1:])).min() == 1 < working.max():
                gaps = working  # a weekend is no hole
        at = int(np.argmax(np.abs(gaps - np.median(gaps))))
        got = f"{labels[at + 1]} right after {labels[at]}"
    return ValueError(
        f"{name} must be evenly spaced, since each row is one step; got {got}. "
        f"{advice or _ADD_ROWS}"
    )


def _goes_by(labels: pd.Index, step: Any) -> bool:
    """Whether labels that are evenly spaced are so by this step."""
    if _is_numeric(labels):
        return bool(np.isclose(_step(labels), step, rtol=1e-6, atol=0))
    if _by_calendar(labels, step):
        labels = labels.tz_localize(None)
    return bool((labels[:-1] + step == labels[1:]).all())


def _by_calendar(labels: pd.Index, step: Any) -> bool:
    """Whether a step from these labels is in local days or months, rather than of fixed length."""
    fixed = isinstance(step, pd.Timedelta | pd.offsets.Tick)
    return getattr(labels, "tz", None) is not None and not fixed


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
    if _by_calendar(labels, step):  # a change of clocks may skip or repeat the time of day
        last = labels[-1].tz_localize(None)
        local = pd.date_range(last, periods=steps + 1, freq=step, unit=labels.unit)[1:]
        return local.tz_localize(labels.tz, np.ones(steps, bool), nonexistent="shift_forward")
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
