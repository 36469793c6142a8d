"""The labels of rows that a user adds to a series, held against those that should come next."""

import numpy as np
import pandas as pd

from bayesmodels._input.labels import appended
from bayesmodels._input.times import clock, horizon


def continued(
    labels: pd.Index,
    sequences: list[np.ndarray],
    owners: np.ndarray,
    given: pd.Index | None,
    name: str,
) -> pd.Index:
    """`labels`, followed by those of new rows. `owners` has the sequence of each new row.

    The `given` labels must be those that come next. If the series has no even step to tell those
    by, they must only come later. Row numbers from 0 up are taken as no labels.
    """
    places = pd.Series(owners).groupby(owners).cumcount().to_numpy()
    count = int(places.max()) + 1
    past, parts = horizon.following(labels, sequences, count, False)
    expected = appended(*parts)[owners * count + places]
    if given is None or (given.name is None and given.equals(pd.RangeIndex(len(given)))):
        return appended(past, expected)
    if isinstance(given, pd.MultiIndex):
        raise ValueError(f"{name} must have a plain index; got a MultiIndex")
    given = clock.read_index(given, f"{name}'s index")
    ours, theirs = (x if (read := clock.interpret(x)) is None else read for x in (labels, given))
    if not past.equals(ours):
        return _later(ours, theirs, sequences, owners, name)
    if past.equals(pd.RangeIndex(len(past))) and not pd.api.types.is_numeric_dtype(theirs):
        return appended(past, expected)  # y had no labels to hold these against
    for row, (found, wanted) in enumerate(zip(theirs, expected, strict=True)):
        if not _same(found, wanted):
            raise ValueError(
                f"{name} must be labelled with the rows that follow the fitted ones; got {found!r} "
                f"at row {row}, where {wanted!r} comes next. Pass those rows or, to pair by "
                f"position, pass {name} with .reset_index(drop=True)"
            )
    return appended(past, expected)


def _same(found: object, wanted: object) -> bool:
    """Whether two labels name one time. A period is named by its first or last day too."""
    for period, date in ((found, wanted), (wanted, found)):
        if isinstance(period, pd.Period) and isinstance(date, pd.Timestamp):
            return date in (period.start_time, period.end_time.normalize())
    if isinstance(found, float) and isinstance(wanted, float):
        return abs(found - wanted) <= 1e-7 * abs(wanted)  # as years with decimals, or float32
    return bool(found == wanted)


def _later(
    ours: pd.Index, theirs: pd.Index, sequences: list[np.ndarray], owners: np.ndarray, name: str
) -> pd.Index:
    joined = appended(ours, theirs)
    for i, rows in enumerate(sequences):
        own = joined[np.r_[rows, len(ours) + np.flatnonzero(owners == i)]]
        onward = own[len(rows) - 1 :]
        is_time = clock.as_times(own[: len(rows)]) is not None
        if onward[1:].isin(own[: len(rows)]).any() or (
            is_time and not (onward.is_monotonic_increasing and onward.is_unique)
        ):
            raise ValueError(
                f"{name} must be labelled with rows that come after the fitted ones, in order; got "
                f"{list(onward[1:4])} after {onward[0]!r}"
            )
    return joined
