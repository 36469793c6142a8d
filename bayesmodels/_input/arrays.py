"""Numbers, arrays and their labels, from lists, NumPy, pandas, polars and xarray."""

import numbers
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from decimal import Decimal
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import xarray as xr

_ARROW = (pa.Table, pa.RecordBatch, pa.Array, pa.ChunkedArray)

type Seed = int | np.random.Generator | np.random.SeedSequence | None


class RaggedError(ValueError):
    """The rows of a table have unequal lengths."""


def is_polars(value: object) -> bool:
    return type(value).__module__.partition(".")[0] == "polars"


def _from_polars(column: Any) -> pd.Series:
    """An Enum keeps its order. A Categorical is only ordered by appearance, so it becomes text."""
    series = column.to_pandas()
    return series.astype(object) if type(column.dtype).__name__ == "Categorical" else series


def as_labelled(value: object) -> Any:
    """Turn a table or column of any other library into pandas' own; leave the rest alone."""
    if is_polars(value) and hasattr(value, "to_numpy"):
        if hasattr(value, "get_columns"):
            return pd.DataFrame(
                {column.name: _from_polars(column) for column in value.get_columns()}
            )
        return _from_polars(value)
    if isinstance(value, _ARROW):
        return value.to_pandas()
    if isinstance(value, np.ndarray) and value.dtype.names and value.ndim == 1:
        return as_labelled({name: value[name] for name in value.dtype.names})
    if isinstance(value, xr.DataArray) and value.ndim in (1, 2):
        return value.to_pandas()
    if isinstance(value, xr.Dataset) and len(value.dims) == 1:
        return value.to_pandas()[list(value.data_vars)]
    if isinstance(value, dict) and value:
        indexed = [key for key, column in value.items() if _own_index(column) is not None]
        for key in indexed[1:]:
            require_same_index(value[key], value[indexed[0]], f"column {key!r}", repr(indexed[0]))
        columns = {name: _without_index(column) for name, column in value.items()}
        return pd.DataFrame(columns, _own_index(value[indexed[0]]) if indexed else None)
    return value


def _without_index(column: object) -> pd.Categorical | np.ndarray:
    """A column's values. A categorical keeps the order of its categories."""
    column = as_labelled(column)
    if isinstance(getattr(column, "dtype", None), pd.CategoricalDtype):
        return pd.Categorical(column)
    return np.atleast_1d(column)


def as_column(value: object) -> Any:
    """The only column of a table or of an (n, 1) array; anything else as `as_labelled` has it."""
    value = as_labelled(value)
    if isinstance(value, pd.DataFrame) and value.shape[1] == 1:
        return value.iloc[:, 0]
    return value[:, 0] if isinstance(value, np.ndarray) and value.shape[1:] == (1,) else value


def squeeze_column(array: np.ndarray) -> np.ndarray:
    """A single value or an (n, 1) array as a vector; any other array as it is."""
    return array[:, 0] if array.shape[1:] == (1,) else np.atleast_1d(array)


def row_labels(value: object) -> pd.Index | None:
    """The index of a labelled array, or None."""
    value = as_labelled(value)
    return value.index if isinstance(value, pd.Series | pd.DataFrame) else None


def _own_index(value: object) -> pd.Index | None:
    """`row_labels`, unless they are only the positions that a conversion to pandas adds."""
    if isinstance(value, dict):
        return next((i for i in map(_own_index, value.values()) if i is not None), None)
    if is_polars(value) or (isinstance(value, xr.DataArray | xr.Dataset) and not value.indexes):
        return None
    labels = row_labels(value)
    converted = isinstance(value, (*_ARROW, np.ndarray))
    return None if converted and isinstance(labels, pd.RangeIndex) else labels


def is_saved_index(column: object) -> bool:
    """Whether this is what pandas or polars calls a CSV file's first column that has no header."""
    return isinstance(column, str) and re.fullmatch(r"(Unnamed: 0(\.\d+)?)?", column) is not None


def column_labels(value: object, name: str) -> pd.Index | None:
    """The column names of a table, or None."""
    value = as_labelled(value)
    if not isinstance(value, pd.DataFrame):
        return None
    if value.columns.has_duplicates:
        twice = value.columns[value.columns.duplicated()][0]
        raise ValueError(f"{name} needs distinct column names; got {twice!r} more than once")
    if value.shape[1] > 1 and (saved := [key for key in value.columns if is_saved_index(key)]):
        raise ValueError(
            f"{name} has a column {saved[0]!r}, which looks like the row labels of a CSV file. "
            "Drop it, or read the file with index_col=0; if it is data, give it a name"
        )
    return value.columns


def require_column_order(
    value: object, name: str, expected: Iterable[object] | None, whose: str
) -> None:
    """Refuse a table that has the `expected` columns in another order."""
    value = as_labelled(value)
    if expected is None or not isinstance(value, pd.DataFrame):
        return
    found, wanted = list(map(str, value.columns)), list(map(str, expected))
    unnamed = value.columns.equals(pd.RangeIndex(len(found)))
    if not unnamed and found != wanted and sorted(found) == sorted(wanted):
        at = next(j for j, label in enumerate(found) if label != wanted[j])
        raise ValueError(
            f"{name} must have its columns in the order of {whose}, since they are paired by "
            f"position; got {found[at]!r} in place of {wanted[at]!r}"
        )


def as_array(value: object, name: str) -> np.ndarray:
    """A NumPy view or copy of `value`, of any dtype, with masked entries as None or NaN."""
    if isinstance(value, Iterator | Set) or (isinstance(value, Mapping) and not value):
        raise TypeError(f"{name} must be an array, list or table; got a {type(value).__name__}")
    if isinstance(value, xr.DataTree):
        raise TypeError(
            f"{name} must be an array, list or table; got a whole fit. Pass one variable"
        )
    if is_polars(value) and hasattr(value, "collect"):
        raise TypeError(f"{name} must be an array, list or table; got a LazyFrame. Collect it")
    value = as_labelled(value)
    if isinstance(value, np.ma.MaskedArray):
        kind = float if value.dtype.kind in "fiub" else object
        return np.where(np.ma.getmaskarray(value), np.nan, value.data.astype(kind))
    if isinstance(value, list | tuple) and _has_masks_or_labels(value):
        value = _plain_rows(value, name)
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise RaggedError(f"{name} must be rectangular; got rows of unequal lengths") from error
    if array.dtype.kind in "US" and not isinstance(value, np.ndarray):
        return np.asarray(value, dtype=object)  # NumPy would turn [1, "a"] into ["1", "a"]
    return array


def _has_masks_or_labels(rows: list | tuple) -> bool:
    """Whether nested lists hold anything that `np.asarray` would strip of its mask or labels."""
    while (kinds := set(map(type, rows))) and kinds <= {list, tuple}:
        rows = list(chain.from_iterable(rows))
    marked = (np.ma.MaskedArray, pd.Series, pd.DataFrame, xr.DataArray)
    nested = (row for row in rows if isinstance(row, list | tuple))
    return any(issubclass(kind, marked) for kind in kinds) or (
        bool(kinds & {list, tuple}) and any(map(_has_masks_or_labels, nested))
    )


def _plain_rows(rows: Sequence[object], name: str) -> list[object]:
    """Each row as plain numbers, with NaN where it is masked. Labelled rows must be alike."""
    labelled = [row for row in map(as_labelled, rows) if isinstance(row, pd.Series | pd.DataFrame)]
    for row in labelled[1:]:
        for ours, theirs in zip(row.axes, labelled[0].axes, strict=False):
            if len(ours) == len(theirs) and not ours.equals(theirs) and ours.isin(theirs).all():
                raise ValueError(
                    f"{name}'s rows must have their labels in one order, since entries are paired "
                    f"by position; got {list(ours[:6])} after {list(theirs[:6])}. Reorder them, as "
                    "pd.DataFrame(rows) does"
                )
    return [as_array(row, name).tolist() for row in rows]


def is_missing(entry: object) -> bool:
    """Whether one entry is None, NaN, `pd.NA` or masked."""
    return entry is None or entry is pd.NA or entry is np.ma.masked or entry != entry


def place(mask: np.ndarray) -> str:
    """Say where the first true entry of `mask` is, for an error message."""
    first = tuple(int(i) for i in np.argwhere(np.atleast_1d(mask))[0])
    if mask.ndim == 0:
        return ""
    if mask.ndim == 2:
        return f" at row {first[0]}, column {first[1]}"
    return f" at position {first[0] if mask.ndim == 1 else first}"


def as_floats(
    value: object, name: str, *, gaps: bool = False, infinite: bool = False
) -> np.ndarray:
    """A new C-ordered float64 array. With `gaps`, missing entries are allowed and become NaN."""
    array = as_array(value, name)
    if array.dtype.kind in "OUS":
        floats = np.empty(array.shape)
        for where, entry in np.ndenumerate(array):
            if isinstance(entry, numbers.Real | Decimal | np.bool_):
                floats[where] = entry
            elif np.ndim(entry) == 0 and is_missing(entry):
                floats[where] = np.nan
            elif (
                isinstance(entry, list | tuple | np.ndarray)
                and len(set(map(np.shape, array.flat))) > 1
            ):
                raise RaggedError(f"{name} must be rectangular; got rows of unequal lengths")
            else:
                mask = np.zeros(array.shape, dtype=bool)
                mask[where] = True
                got = f"the text {str(entry)!r}" if isinstance(entry, str) else repr(entry)
                got += place(mask)
                if isinstance(table := as_labelled(value), pd.DataFrame):
                    got += (
                        f" ({table.columns[where[1]]!r}). If that column labels the rows, as "
                        "dates do, make it the index or drop it"
                    )
                raise TypeError(f"{name} must hold numbers; got {got}")
    elif array.dtype.kind in "fiub":
        floats = np.array(array, dtype=np.float64, order="C")
    else:
        raise TypeError(f"{name} must hold real numbers; got values of type {array.dtype}")
    if not np.isfinite(floats).all():
        if not gaps and (mask := np.isnan(floats)).any():
            table, column = as_labelled(value), np.argwhere(np.atleast_1d(mask))[0, -1]
            which = f" ({table.columns[column]!r})" if isinstance(table, pd.DataFrame) else ""
            raise ValueError(f"{name} must have no missing values; got NaN{place(mask)}{which}")
        if not infinite and (mask := np.isinf(floats)).any():
            raise ValueError(f"{name} must be finite; got {floats[mask].flat[0]}{place(mask)}")
    return floats


def as_number(value: object, name: str, *, above: float = -np.inf, below: float = np.inf) -> float:
    """One finite number, strictly between `above` and `below`."""
    array = as_floats(value, name)
    if array.ndim:
        raise ValueError(f"{name} must be one number; got an array of shape {array.shape}")
    if not above < array < below:
        needs = [f"above {above:g}"] * (above > -np.inf) + [f"below {below:g}"] * (below < np.inf)
        raise ValueError(f"{name} must be {' and '.join(needs)}; got {array:g}")
    return float(array)


def as_count(value: object, name: str, *, least: int = 0) -> int:
    """A whole number, at least `least`."""
    if isinstance(value, np.ndarray | xr.DataArray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a whole number; got {value!r}")
    if not float(value).is_integer() or float(value) < least:
        raise ValueError(f"{name} must be a whole number, at least {least}; got {value}")
    return int(float(value)) if isinstance(value, float) else int(value)  # type: ignore[call-overload]


def as_flag(value: object, name: str) -> bool:
    """True or False, and nothing that merely converts to one."""
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False; got {value!r}")
    return bool(value)


def as_generator(random_seed: Seed) -> np.random.Generator:
    """The generator for a `random_seed=` argument."""
    try:
        return np.random.default_rng(random_seed)
    except (TypeError, ValueError) as error:
        raise type(error)(
            "random_seed must be a whole number from 0 up, a NumPy Generator or None; "
            f"got {random_seed!r}"
        ) from None


def require_same_rows(y: object, n_rows: int, other: object, n_other: int, name: str) -> None:
    """Refuse a companion of `y` that has another length, or another index."""
    if n_other != n_rows:
        raise ValueError(f"{name} must have one row for each of y's {n_rows} rows; got {n_other}")
    require_same_index(other, y, name, "y")


def require_same_index(value: object, other: object, name: str, other_name: str) -> None:
    """Refuse equally long arrays whose indexes disagree.

    Row numbers from 0 up say nothing against labels of another kind, such as dates or years.
    """
    ours, theirs = _own_index(value), _own_index(other)
    if ours is None or theirs is None or len(ours) != len(theirs):
        return
    ours, theirs = (pd.DatetimeIndex(i) if i.inferred_type == "date" else i for i in (ours, theirs))
    if ours.equals(theirs):
        return
    positions = pd.RangeIndex(len(ours))
    for plain, labels in ((ours, theirs), (theirs, ours)):
        numbered = labels.name is None and pd.api.types.is_integer_dtype(labels)
        if plain.equals(positions) and not numbered and not positions.isin(labels).any():
            return
    pairs = zip(ours.tolist(), theirs.tolist(), strict=True)
    differing = (
        f"{a!r} beside {b!r} at row {i}" for i, (a, b) in enumerate(pairs) if _differ(a, b)
    )
    got = next(differing, f"{ours.dtype} beside {theirs.dtype}")
    raise ValueError(
        f"{name} and {other_name} must have the same index, since rows are paired by position; "
        f"got {got}. Align them, or pass one with .to_numpy()"
    )


def _differ(a: object, b: object) -> bool:
    return is_missing(a) != is_missing(b) if is_missing(a) or is_missing(b) else bool(a != b)
