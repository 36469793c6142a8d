"""Finding the row that a user's label names."""

import pandas as pd

from bayesmodels._input.times import clock


def first_row_from(labels: pd.Index, label: object, name: str) -> int:
    """The row with this label or, among times, the first row that is not before it."""
    times, given = clock.as_times(labels), clock.read_index(pd.Index([label]), name)
    if times is None or not times.is_monotonic_increasing:
        rows = (labels == label).nonzero()[0]
        if len(rows) != 1:
            raise ValueError(f"{name} must be the label of one row of y; got {label!r}")
        return int(rows[0])
    if isinstance(times, pd.DatetimeIndex | pd.PeriodIndex) and isinstance(label, str):
        given = pd.Index([pd.Period(label)]) if label.strip().isdigit() else given
    read = clock.as_times(given)
    wanted = None if read is None else read[0]
    if isinstance(times, pd.DatetimeIndex) and isinstance(wanted, pd.Period):
        wanted = wanted.start_time
    if isinstance(times, pd.PeriodIndex) and isinstance(wanted, pd.Period | pd.Timestamp):
        date = wanted.start_time if isinstance(wanted, pd.Period) else wanted.tz_localize(None)
        wanted = date.to_period(times.freq)
    if isinstance(times, pd.DatetimeIndex) and isinstance(wanted, pd.Timestamp) and not wanted.tz:
        wanted = wanted.tz_localize(times.tz)
    try:
        if pd.isna(wanted) or isinstance(label, bool):
            raise TypeError
        return int((times < wanted).sum())
    except TypeError:
        raise TypeError(
            f"{name} must be a label like those of y, such as {labels[-1]!r}; got {label!r}"
        ) from None
