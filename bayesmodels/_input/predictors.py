"""Rows of predictors, matched to earlier ones by column name."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesmodels._input.arrays import (
    as_floats,
    as_labelled,
    column_labels,
    is_saved_index,
    require_same_rows,
    row_labels,
    squeeze_column,
)
from bayesmodels._warnings import warn


class Columns(NamedTuple):
    names: tuple[str, ...]
    named: bool  # False where the user gave no names and these are x0, x1, ...
    numbered: bool = False  # whether unnamed columns were those of a table, labelled 0, 1, ...
    basis_rows: str | None = None  # a digest of the fitted rows, if the basis depends on them


class Predictors(NamedTuple):
    values: np.ndarray  # (row, predictor)
    columns: Columns
    labels: pd.Index


def read_predictors(
    x: object, like: Columns | None = None, n_rows: int | None = None
) -> Predictors:
    """Read `x`, in the column order of `like` if given. None stands for `n_rows` empty rows."""
    if x is None:
        if like is not None and like.names:
            raise TypeError(f"x is needed, with the columns {list(like.names)}")
        n_rows = 1 if n_rows is None else n_rows
        return Predictors(np.empty((n_rows, 0)), Columns((), False), pd.RangeIndex(n_rows))

    x = _as_table(x, like)
    if like is not None and like.named and isinstance(x, pd.DataFrame):
        x = x.loc[:, [str(key) in like.names or not is_saved_index(key) for key in x.columns]]
    found = column_labels(x, "x")
    named = found is not None and not found.equals(pd.RangeIndex(len(found)))
    names = tuple(map(str, found)) if found is not None and named else ()
    if like is not None and isinstance(x, pd.DataFrame):
        present = tuple(map(str, x.columns))
        if like.named and set(like.names) <= set(map(str, x.index)) - set(present):
            raise ValueError(
                f"x must have the predictors {list(like.names)} as its columns; got them as its "
                "rows. Transpose it"
            )
        x = x.iloc[:, _places(present, named, like)]

    for column, kind in x.dtypes.items() if isinstance(x, pd.DataFrame) else ():
        if isinstance(kind, pd.CategoricalDtype | pd.StringDtype):
            raise TypeError(
                f"x must hold numbers; got categories or text in column {column!r}. Turn them into "
                "indicators with pd.get_dummies(x, drop_first=True) or, if they label the rows, as "
                "dates do, make them the index"
            )
    values = as_floats(x, "x")
    labels = row_labels(x)
    if values.ndim > 2:
        raise ValueError(f"x must have rows and columns; got shape {values.shape}")
    if values.ndim < 2:
        width = len(like.names) if like else 1
        if values.size == width or (n_rows == 1 and like is None):
            values = values.reshape(1, -1)
        else:
            values = values.reshape(-1, 1) if values.size else values.reshape(0, width)
    if like is not None and values.shape[1] != len(like.names):
        raise ValueError(
            f"x must have {len(like.names)} column(s), {list(like.names)}; got {values.shape[1]}"
        )
    if not named:
        names = ("x",) if values.shape[1] == 1 else tuple(f"x{j}" for j in range(values.shape[1]))
    if labels is None or len(labels) != len(values):
        labels = pd.RangeIndex(len(values))
    numbered = found is not None and not named
    return Predictors(values, like or Columns(names, named, numbered), labels)


def _as_table(x: object, like: Columns | None) -> object:
    """`x` as a DataFrame, if it has labels that name its columns."""
    if like is not None and _is_named_tuple(x):
        x = [x]
    rows = x if like is not None and isinstance(x, list | tuple) else []
    if rows and all(isinstance(row, pd.Series | dict) or _is_named_tuple(row) for row in rows):
        return pd.DataFrame(list(rows))
    x = as_labelled(x)
    if not isinstance(x, pd.Series):
        return x
    if like is not None and like.names:
        labelled = x.index.inferred_type == "string" or like.numbered or _are_numbers(like.names)
        if (len(like.names) > 1 and labelled) or (
            like.named and set(like.names) <= set(map(str, x.index))
        ):
            return x.to_frame().T  # one row of a table
    is_column = isinstance(x.name, str) or isinstance(x.dtype, pd.CategoricalDtype)
    return x.to_frame() if is_column else x


def _is_named_tuple(row: object) -> bool:
    return isinstance(row, tuple) and hasattr(row, "_fields")


def _are_numbers(names: tuple[str, ...]) -> bool:
    return all(name.isdecimal() for name in names)


def _places(found: tuple[str, ...], named: bool, like: Columns) -> list[int] | slice:
    """Where the columns `like` are among those `found`: by label if both have labels."""
    wanted, numbers = like.names, tuple(map(str, range(len(like.names))))
    if like.numbered and _are_numbers(found):
        wanted = numbers
    elif not (set(wanted) <= set(found) or (named and like.named)):
        if found != numbers and sorted(found) == sorted(numbers):
            warn(
                f"x's columns are numbered {list(found)}, but are taken by position, since the "
                "fitted ones had no labels. Reorder them, or pass x.to_numpy() if that is right"
            )
        return slice(None)
    if absent := [name for name in wanted if name not in found]:
        raise ValueError(f"x lacks the column(s) {absent}; got {list(found)}")
    return [found.index(name) for name in wanted]


def pair_with(y: object, n_rows: int, x: object, like: Columns | None) -> Predictors:
    """Read the predictors that go with the `n_rows` rows of `y`, whose labels they take."""
    predictors = read_predictors(x, like, n_rows)
    require_same_rows(y, n_rows, x if n_rows > 1 else None, len(predictors.values), "x")
    count = predictors.values.size
    if n_rows == 1 and like is None and np.ndim(as_labelled(x)) == 1 and count > 1:
        warn(
            f"y has one row, so x's {count} values are taken as one row of {count} predictors. "
            "To confirm that, pass x=[x]"
        )
    labels = row_labels(y)
    return predictors if labels is None else predictors._replace(labels=labels)


def read_response(y: object) -> np.ndarray:
    """One number for each row, NaN where it was not observed."""
    if y is None:
        raise TypeError("y is needed: one number for each row; got None")
    values = squeeze_column(as_floats(y, "y", gaps=True))
    if values.ndim != 1:
        raise ValueError(f"y must be one column; got shape {values.shape}")
    return values
