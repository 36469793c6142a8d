"""Series in time: values with gaps, their labels, time stamps and groups."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from bayesmodels._input.arrays import (
    as_array,
    as_column,
    as_count,
    as_floats,
    as_labelled,
    column_labels,
    place,
    require_same_rows,
    row_labels,
)
from bayesmodels._input.labels import appended
from bayesmodels._input.room import require_room
from bayesmodels._input.times import clock, horizon, spacing


@dataclass(frozen=True, eq=False)
class Series:
    """One or several sequences, with rows in the order the user gave them."""

    values: np.ndarray  # (time, series); NaN is a gap
    labels: pd.Index  # one for each row; the time stamps if `timed`
    columns: pd.Index | None = None  # None where y had one axis
    groups: pd.Index | None = None  # one label for each row
    timed: bool = False  # whether the user passed times=

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def codes(self) -> np.ndarray:
        """The sequence of each row, numbered in order of first appearance."""
        if self.groups is None:
            return np.zeros(len(self), dtype=np.int64)
        return pd.factorize(self.groups)[0].astype(np.int64)

    @cached_property
    def order(self) -> np.ndarray:
        """Row numbers, sequence by sequence."""
        return np.argsort(self.codes, kind="stable")

    @cached_property
    def bounds(self) -> np.ndarray:
        """Sequence g is the rows `order[bounds[g]:bounds[g + 1]]`."""
        return np.concatenate([[0], np.cumsum(np.bincount(self.codes))])

    def sequences(self) -> Iterator[np.ndarray]:
        """The row numbers of each sequence."""
        yield from np.split(self.order, self.bounds[1:-1])

    def elapsed(self, unit: str) -> np.ndarray:
        """The time from each row to the next of its sequence, 0 at the last; dates in `unit`s."""
        steps = np.zeros(len(self))
        steps[self.order[:-1]] = clock.differences(self.labels[self.order], unit)
        steps[self.order[self.bounds[1:] - 1]] = 0
        return steps

    def before_first_value(self) -> np.ndarray:
        """Which entries come before the first observed one of their column and sequence."""
        seen = np.cumsum(~np.isnan(self.values[self.order]), axis=0)
        earlier = np.vstack([np.zeros_like(seen[:1]), seen])[self.bounds[:-1]]
        early = np.empty(self.values.shape, bool)
        early[self.order] = seen == np.repeat(earlier, np.diff(self.bounds), axis=0)
        return early

    def typical_changes(self) -> np.ndarray:
        """Each column's root mean square change from one observed value to the next; 0 if none."""
        sizes = []
        for column in self.values.T:
            rows = self.order[~np.isnan(column[self.order])]
            changes = np.diff(column[rows])[np.diff(self.codes[rows]) == 0]
            sizes.append(np.sqrt(np.mean(changes**2)) if len(changes) else 0.0)
        return np.array(sizes)

    def extended(self, steps: object, times: object = None) -> Self:
        """This series with unobserved rows appended, the same number to each sequence."""
        if times is not None:
            if not self.timed:
                raise TypeError(
                    "future_times can be used only if the series has time stamps: pass times= with "
                    "y"
                )
            future = clock.read_times(times, "future_times")
            if steps is not None and as_count(steps, "steps", least=1) != len(future):
                raise ValueError(f"steps must match the {len(future)} future_times; got {steps}")
            future = clock.in_same_zone(future, self.labels)
            labels, parts = self.labels, [future for _ in self.sequences()]
        elif steps is None:
            raise TypeError("steps is needed: how many steps ahead to forecast")
        else:
            steps = as_count(steps, "steps", least=1)
            size = 8 * steps * (len(self.bounds) - 1) * self.values.shape[1]
            require_room(size, f"a forecast of {steps:,} steps", "ask for fewer")
            labels, parts = horizon.following(self.labels, [*self.sequences()], steps, self.timed)
        groups = self.groups
        if groups is not None:
            groups = groups.append(groups.unique().repeat(len(parts[0])))
        gaps = np.full((len(parts) * len(parts[0]), self.values.shape[1]), np.nan)
        values, labels = np.vstack([self.values, gaps]), appended(labels, *parts)
        longer = replace(self, values=values, labels=labels, groups=groups)
        if times is not None:
            for rows in longer.sequences():
                spacing.require_order(longer.labels[rows], "times followed by future_times")
        return longer


def read_series(y: object, times: object = None, groups: object = None) -> Series:
    """Read `y` with its optional time stamps and sequence labels."""
    if y is None:
        raise TypeError("y is needed: a series, with time along the first axis; got None")
    given, y = y, as_labelled(y)
    values = as_floats(y, "y", gaps=True)
    if values.ndim not in (1, 2):
        raise ValueError(f"y must have shape (time,) or (time, series); got {values.shape}")
    if values.size == 0:
        raise ValueError(f"y must have at least one row and column; got shape {values.shape}")
    columns = column_labels(y, "y")
    if columns is None and values.ndim == 2:
        columns = pd.RangeIndex(values.shape[1])

    labels = row_labels(y)
    if times is not None:
        labels = clock.read_times(times, "times")
        require_same_rows(given, len(values), times, len(labels), "times")
    elif labels is None:
        labels = pd.RangeIndex(len(values))
    elif isinstance(labels, pd.MultiIndex):
        raise ValueError(
            "y must have a plain index; got a MultiIndex. Pass the level that tells sequences "
            "apart as groups=, and drop it from the index"
        )
    else:
        labels = clock.read_index(labels)

    series = Series(
        values.reshape(len(values), -1),
        labels,
        columns,
        None if groups is None else _read_groups(groups, given, len(values)),
        timed=times is not None,
    )
    sequences = None if groups is None else list(series.sequences())
    if series.timed:
        for stamps in [labels] if sequences is None else [labels[rows] for rows in sequences]:
            spacing.require_order(stamps, "times")
        spacing.check_against_index(labels, row_labels(y), sequences)
    else:
        spacing.check_spacing(labels, sequences)
    return series


def _read_groups(groups: object, y: object, n_rows: int) -> pd.Index:
    array = as_array(as_column(groups), "groups")
    if array.ndim != 1:
        raise ValueError(f"groups must be one label for each row of y; got shape {array.shape}")
    require_same_rows(y, n_rows, groups, len(array), "groups")
    if (missing := pd.isna(array)).any():
        raise ValueError(f"groups must label every row; got a missing label{place(missing)}")
    return pd.Index(array).infer_objects()
