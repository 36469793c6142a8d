"""The arrays and tables that are resampled together, each kept in its own type."""

import copy
from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd
import xarray as xr

from bayesmodels._input.arrays import (
    as_array,
    as_labelled,
    is_polars,
    require_same_index,
    row_labels,
)
from bayesmodels._input.times import clock, spacing
from bayesmodels._input.types import DataLike

type Table = np.ndarray | pd.Series | pd.DataFrame | xr.DataArray
"""One array or table of the data. Those of Polars pass for arrays: both are indexed by row."""

_PANDAS = (pd.Series, pd.DataFrame)


class ResampledTables:
    """A private copy of the data, whose rows can be taken by number."""

    def __init__(self, data: Sequence[DataLike]) -> None:
        if not data:
            raise TypeError("data are needed: one or more arrays or tables, after the statistic")
        names = ["data"] if len(data) == 1 else [f"data[{i}]" for i in range(len(data))]
        self.parts = [_copy(part, name) for part, name in zip(data, names, strict=True)]
        self.count = len(self.parts[0])
        for part, name in zip(self.parts[1:], names[1:], strict=True):
            if len(part) != self.count:
                raise ValueError(
                    f"{name} must have the length of data[0], {self.count} rows, since rows stay "
                    f"paired; got {len(part)}. For independent samples, stack them and pass "
                    "strata= to nonparametric or bayesian"
                )
        for (first, first_name), (part, name) in combinations(zip(data, names, strict=True), 2):
            require_same_index(part, first, name, first_name)
        self.names = names
        if self.count < 2:
            raise ValueError(
                f"data must have at least 2 rows, along the first axis; got {self.count}. "
                "Pass several arrays as separate arguments, not in a tuple"
            )

    @property
    def indexes(self) -> list[pd.Index]:
        """The row labels of the parts that have any."""
        return [index for index in map(index_of, self.parts) if index is not None]

    @property
    def numbered(self) -> bool:
        """Whether there are row labels, and they only count the rows from 0."""
        numbers = pd.RangeIndex(self.count)
        return bool(self.indexes) and all(index.equals(numbers) for index in self.indexes)

    def take(self, rows: np.ndarray, first_number: int | None = None) -> list[Table]:
        """Copies of those rows: with their own labels, or numbered from `first_number` on."""
        taken = [
            part.take(rows) if isinstance(part, _PANDAS) else part[rows] for part in self.parts
        ]
        return renumbered(taken, first_number)

    def take_as_series(self, rows: np.ndarray) -> list[Table]:
        """Copies of those rows, with the labels of the first rows."""
        return [
            part if (index := index_of(whole)) is None else with_index(part, index[: len(rows)])
            for part, whole in zip(self.take(rows), self.parts, strict=True)
        ]

    def require_series(self) -> None:
        """Refuse an index of times under which neighbouring rows are not one step apart."""
        advice = (
            "Sort the rows onto an even grid, or drop the index with reset_index(drop=True) or "
            "to_numpy(), to count each row as one step"
        )
        for part, name in zip(self.parts, self.names, strict=True):
            if (labels := row_labels(part)) is not None:
                where = f"the index of {name}"
                spacing.check_spacing(clock.read_index(labels, where), None, where, advice)

    def describe(self) -> str:
        """The type and shape of each part."""
        return ", ".join(
            f"{type(part).__module__.partition('.')[0]} {type(part).__name__} {part.shape}"
            for part in self.parts
        )

    def whole(self) -> list[Table]:
        """Copies of all the rows, which a statistic is free to change."""
        return self.take(np.arange(self.count))

    def columns(self) -> list[pd.Series]:
        """Every column of every part."""
        columns = []
        for part in map(as_labelled, self.parts):
            if not isinstance(part, _PANDAS):
                part = as_array(part, "data").reshape(self.count, -1)
            columns += [column.infer_objects() for _, column in pd.DataFrame(part).items()]
        return columns


def renumbered(parts: list[Table], first_number: int | None) -> list[Table]:
    """A resample with its rows numbered from `first_number` on, unless that is None."""
    if first_number is None:
        return parts
    numbers = pd.RangeIndex(first_number, first_number + len(parts[0]))
    return [
        part if (old := index_of(part)) is None else with_index(part, numbers.rename(old.name))
        for part in parts
    ]


def index_of(part: Table) -> pd.Index | None:
    if isinstance(part, xr.DataArray):
        return part.indexes.get(part.dims[0])
    return part.index if isinstance(part, _PANDAS) else None


def with_index(part: pd.Series | pd.DataFrame | xr.DataArray, index: pd.Index) -> Table:
    """A resample under another index. A DataArray's other coordinates stay with their rows."""
    if not isinstance(part, xr.DataArray):
        part.index = index
        return part
    dim = part.dims[0]
    bare = part.drop_vars(part.xindexes.get_all_coords(dim))
    if isinstance(index, pd.MultiIndex):
        return bare.assign_coords(xr.Coordinates.from_pandas_multiindex(index, dim))
    return bare.assign_coords({dim: (dim, index, part[dim].attrs)})


def _copy(value: DataLike, name: str) -> Table:
    """A copy in the same type. A list becomes an array, and a dict of columns a DataFrame."""
    if isinstance(value, dict | xr.Dataset):
        value = as_labelled(value)
    if isinstance(value, xr.Dataset | xr.DataTree):
        raise TypeError(f"{name} must be an array or a table; got a {type(value).__name__}")
    if is_polars(value) and hasattr(value, "shape"):
        return copy.copy(value)
    if not isinstance(value, (*_PANDAS, xr.DataArray, np.ma.MaskedArray)):
        value = as_array(value, name)
    if value.ndim == 0:
        raise TypeError(f"{name} must be an array or a table, with rows; got {value.item()!r}")
    return value.copy()
