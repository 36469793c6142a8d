"""Numbers, arrays and their labels, from lists, NumPy, pandas, polars and xarray."""

import numbers
from collections.abc import Iterator, Mapping, Set
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

type Seed = int | np.random.Generator | np.random.SeedSequence | None

MAX_BYTES = 2 * 2**30
"""The most memory that one requested result may take."""


def _is_polars(value: Any) -> bool:
    return type(value).__module__.partition(".")[0] == "polars"


def as_labelled(value: Any) -> Any:
    """Turn a polars, xarray or dict table into its pandas twin; leave anything else alone."""
    if _is_polars(value) and hasattr(value, "to_numpy"):
        if hasattr(value, "columns"):
            return pd.DataFrame({name: value[name].to_numpy() for name in value.columns})
        return value.to_pandas()
    if isinstance(value, xr.DataArray) and value.ndim in (1, 2):
        return value.to_pandas()
    if isinstance(value, xr.Dataset) and len(value.dims) == 1:
        return value.to_pandas()[list(value.data_vars)]
    if isinstance(value, dict) and value:
        return pd.DataFrame({name: np.atleast_1d(column) for name, column in value.items()})
    return value


def row_labels(value: Any) -> pd.Index | None:
    """The index of a labelled array, or None."""
    value = as_labelled(value)
    return value.index if isinstance(value, pd.Series | pd.DataFrame) else None


def column_labels(value: Any, name: str) -> pd.Index | None:
    """The column names of a table, or None."""
    value = as_labelled(value)
    if not isinstance(value, pd.DataFrame):
        return None
    if value.columns.has_duplicates:
        twice = value.columns[value.columns.duplicated()][0]
        raise ValueError(f"{name} needs distinct column names; got {twice!r} more than once")
    return value.columns


def as_array(value: Any, name: str) -> np.ndarray:
    """A NumPy view or copy of `value`, of any dtype, with masked entries as None or NaN."""
    if isinstance(value, Iterator | Set) or (isinstance(value, Mapping) and not value):
        raise TypeError(f"{name} must be an array, list or table; got a {type(value).__name__}")
    value = as_labelled(value)
    if isinstance(value, np.ma.MaskedArray):
        kind = float if value.dtype.kind in "fiub" else object
        return np.where(np.ma.getmaskarray(value), np.nan, value.data.astype(kind))
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} must be rectangular; got rows of unequal lengths") from error
    if array.dtype.kind in "US" and not isinstance(value, np.ndarray):
        return np.asarray(value, dtype=object)  # NumPy would turn [1, "a"] into ["1", "a"]
    return array


def is_missing(entry: Any) -> bool:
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


def as_floats(value: Any, name: str, *, gaps: bool = False, infinite: bool = False) -> np.ndarray:
    """A new C-ordered float64 array. With `gaps`, missing entries are allowed and become NaN."""
    array = as_array(value, name)
    if array.dtype.kind in "OUS":
        floats = np.empty(array.shape)
        for where, entry in np.ndenumerate(array):
            if isinstance(entry, numbers.Real | Decimal | np.bool_):
                floats[where] = entry
            elif np.ndim(entry) == 0 and is_missing(entry):
                floats[where] = np.nan
            else:
                mask = np.zeros(array.shape, dtype=bool)
                mask[where] = True
                got = f"the text {str(entry)!r}" if isinstance(entry, str) else repr(entry)
                raise TypeError(f"{name} must hold numbers; got {got}{place(mask)}")
    elif array.dtype.kind in "fiub":
        floats = np.array(array, dtype=np.float64, order="C")
    else:
        raise TypeError(f"{name} must hold real numbers; got values of type {array.dtype}")
    if not np.isfinite(floats).all():
        if not gaps and (mask := np.isnan(floats)).any():
            raise ValueError(f"{name} must have no missing values; got NaN{place(mask)}")
        if not infinite and (mask := np.isinf(floats)).any():
            raise ValueError(f"{name} must be finite; got {floats[mask].flat[0]}{place(mask)}")
    return floats


def as_number(value: Any, name: str, *, above: float = -np.inf, below: float = np.inf) -> float:
    """One finite number, strictly between `above` and `below`."""
    array = as_floats(value, name)
    if array.ndim:
        raise ValueError(f"{name} must be one number; got an array of shape {array.shape}")
    if not above < array < below:
        needs = [f"above {above:g}"] * (above > -np.inf) + [f"below {below:g}"] * (below < np.inf)
        raise ValueError(f"{name} must be {' and '.join(needs)}; got {array:g}")
    return float(array)


def as_count(value: Any, name: str, *, least: int = 0) -> int:
    """A whole number, at least `least`."""
    if isinstance(value, np.ndarray | xr.DataArray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a whole number; got {value!r}")
    if not float(value).is_integer() or float(value) < least:
        raise ValueError(f"{name} must be a whole number, at least {least}; got {value}")
    return int(float(value)) if isinstance(value, float) else int(value)  # type: ignore[call-overload]


def as_flag(value: Any, name: str) -> bool:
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


def require_same_rows(y: Any, n_rows: int, other: Any, n_other: int, name: str) -> None:
    """Refuse a companion of `y` that has another length, or the same labels in another order."""
    if n_other != n_rows:
        raise ValueError(f"{name} must have one row for each of y's {n_rows}; got {n_other}")
    ours, theirs = row_labels(y), row_labels(other)
    if ours is None or theirs is None or ours.equals(theirs):
        return
    positions = pd.RangeIndex(n_rows)
    unlabelled = ours.equals(positions) or theirs.equals(positions)
    if not unlabelled or ours.isin(theirs).all():
        raise ValueError(
            f"{name} and y must have the same index, since rows are paired by position; "
            f"align them, or pass {name}.to_numpy()"
        )


def require_room(n_floats: float, what: str, advice: str) -> None:
    """Refuse at once a result of more than `MAX_BYTES`."""
    if 8 * n_floats > MAX_BYTES:
        raise ValueError(
            f"{what} would take {8 * n_floats / 2**30:,.1f} GiB, "
            f"over the limit of {MAX_BYTES / 2**30:g} GiB; {advice}"
        )
