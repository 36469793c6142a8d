"""Telling apart the copies of a cluster that is drawn twice.

They share a label, so a statistic that groups by it would merge them. A resample holds as many
clusters as the data, so each can take the label of the cluster whose place it fills, which keeps
the labels' type. That breaks a statistic that looks the labels up. Trial calls tell the two apart.
"""

from collections.abc import Callable, Hashable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesmodels._input.arrays import as_array, is_polars
from bayesmodels._warnings import warn
from bayesmodels.bootstrap._index import agree
from bayesmodels.bootstrap._rows import Table, index_of, with_index
from bayesmodels.bootstrap._units import Units, plain_labels

type Writer = Callable[[Table, np.ndarray], Table]
"""Fills one column of a resample with the data's entries at the given rows."""

type Trial = Callable[[np.ndarray, np.ndarray], np.ndarray | None]
"""The statistic of some clusters under the labels of others, or None if it fails."""

_FIRST_ROWS = 8  # compared first, which rules out most columns at once
_TRIAL_SUBSETS = 2
_SEARCH_ERROR = 1e-5  # labels set the order of sums, which moves where an optimiser stops


def find_labels(part: Table, labels: np.ndarray) -> list[Writer]:
    """A writer for each column, index level or coordinate of `part` that equals `labels`."""
    return [
        partial(write, column)
        for column, write in _columns(part)
        if all(_equal(column, labels, rows) for rows in (slice(_FIRST_ROWS), slice(None)))
    ]


def is_safe(trial: Trial, units: Units) -> bool:
    """Whether the statistic is the same under other labels. It warns if not.

    Subsets are tried too, since a sum over the labels is the same for any order of all of them.
    """
    rng, others = np.random.default_rng(0), units.successors()
    size = 2 * units.count // 3
    subsets = [np.sort(rng.permutation(units.count)[:size]) for _ in range(_TRIAL_SUBSETS)]
    chosen = [np.arange(units.count), *subsets]
    own = [trial(clusters, clusters) for clusters in chosen]
    renamed = (trial(clusters, others[clusters]) for clusters in chosen)
    works = any(value is not None for value in own)
    if works and all(map(partial(agree, rtol=_SEARCH_ERROR), own, renamed)):
        return True
    warn(
        "statistic may depend on which label of groups a cluster has, so the labels are kept. A "
        "cluster that is drawn twice then repeats its label, and grouping by it merges the two. "
        "Pass relabel=True to label each drawn cluster differently, after moving what statistic "
        "looks up by label into a column; or pass relabel=False if the repeats do no harm"
    )
    return False


def _equal(column: Any, labels: np.ndarray, rows: slice) -> bool:
    array = as_array(column.iloc[rows] if isinstance(column, pd.Series) else column[rows], "data")
    if array.ndim != 1 or pd.isna(array).any():
        return False
    pairs = zip(plain_labels(array), labels[rows], strict=True)
    return all(not isinstance(ours, np.ndarray) and ours == theirs for ours, theirs in pairs)


def _columns(part: Any) -> Iterator[tuple[Any, Callable[..., Table]]]:
    """Everything in `part` that has one entry for each row, and how to write to it."""
    if (index := index_of(part)) is not None:
        for level in range(index.nlevels):
            yield index.get_level_values(level), partial(_write_level, level)
    if is_polars(part):
        for column in part.get_columns() if len(part.shape) == 2 else [part]:
            yield column, _write_polars
    elif isinstance(part, pd.DataFrame):
        for at in range(part.shape[1]):
            yield part.iloc[:, at], partial(_write_column, at)
    elif isinstance(part, pd.Series):
        yield part, _write_series
    else:
        array = part
        if isinstance(part, xr.DataArray):
            array = part.values
            for name, coord in part.coords.items():
                if coord.dims == part.dims[:1] and name not in part.xindexes:
                    yield coord.values, partial(_write_coord, name)
        if array.ndim <= 2:
            for key in [slice(None)] if array.ndim == 1 else range(array.shape[1]):
                yield array[..., key], partial(_write_array, key)


def _write_level(level: int, column: pd.Index, part: Any, rows: np.ndarray) -> Table:
    index = index_of(part)
    if not isinstance(index, pd.MultiIndex):
        return with_index(part, column[rows])
    levels = [index.get_level_values(at) for at in range(index.nlevels)]
    levels[level] = column[rows]
    return with_index(part, pd.MultiIndex.from_arrays(levels))


def _write_polars(column: Any, part: Any, rows: np.ndarray) -> Table:
    return part.with_columns(column[rows]) if len(part.shape) == 2 else column[rows]


def _write_column(at: int, column: pd.Series, part: pd.DataFrame, rows: np.ndarray) -> Table:
    part.isetitem(at, column.array.take(rows))
    return part


def _write_series(column: pd.Series, part: pd.Series, rows: np.ndarray) -> Table:
    return column.take(rows).set_axis(part.index)


def _write_coord(name: Hashable, column: np.ndarray, part: xr.DataArray, rows: np.ndarray) -> Table:
    return part.assign_coords({name: (part.dims[0], column[rows], part[name].attrs)})


def _write_array(key: int | slice, column: np.ndarray, part: Any, rows: np.ndarray) -> Table:
    if isinstance(part, xr.DataArray):  # whose values are read-only if they are an index
        return part.copy(data=_write_array(key, column, part.values.copy(), rows))
    part[..., key] = column[rows]
    return part
