"""Rows of predictors, matched to earlier ones by column name."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesmodels._input.arrays import (
    as_floats,
    as_labelled,
    column_labels,
    is_saved_index,
    require_same_rows,
    row_labels,
)


class Columns(NamedTuple):
    names: tuple[str, ...]
    named: bool  # False where the user gave no names and these are x0, x1, ...


class Predictors(NamedTuple):
    values: np.ndarray  # (row, predictor)
    columns: Columns
    labels: pd.Index


def read_predictors(x: Any, like: Columns | None = None, n_rows: int | None = None) -> Predictors:
    """Read `x`, in the column order of `like` if given. None stands for `n_rows` empty rows."""
    if x is None:
        if like is not None and like.names:
            raise TypeError(f"x is needed, with the columns {list(like.names)}")
        n_rows = 1 if n_rows is None else n_rows
        return Predictors(np.empty((n_rows, 0)), Columns((), False), pd.RangeIndex(n_rows))

    x = as_labelled(x)
    if isinstance(x, pd.Series):
        known = like is not None and like.named
        if like and known and set(like.names) <= set(map(str, x.index)):
            x = x.to_frame().T  # one row of a table
        elif isinstance(x.name, str) or isinstance(x.dtype, pd.CategoricalDtype):
            x = x.to_frame()
    if like is not None and like.named and isinstance(x, pd.DataFrame):
        x = x.loc[:, [str(key) in like.names or not is_saved_index(key) for key in x.columns]]
    found = column_labels(x, "x")
    named = found is not None and not found.equals(pd.RangeIndex(len(found)))
    names = tuple(map(str, found)) if found is not None and named else ()
    if like is not None and named and (like.named or set(like.names) <= set(names)):
        if absent := [name for name in like.names if name not in names]:
            raise ValueError(f"x lacks the column(s) {absent}; got {list(names)}")
        x = x.iloc[:, [names.index(name) for name in like.names]]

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
    return Predictors(values, like or Columns(names, named), labels)


def pair_with(y: Any, n_rows: int, x: Any, like: Columns | None) -> Predictors:
    """Read the predictors that go with the `n_rows` rows of `y`, whose labels they take."""
    predictors = read_predictors(x, like, n_rows)
    require_same_rows(y, n_rows, x if n_rows > 1 else None, len(predictors.values), "x")
    labels = row_labels(y)
    return predictors if labels is None else predictors._replace(labels=labels)


def read_response(y: Any) -> np.ndarray:
    """One number for each row, NaN where it was not observed."""
    if y is None:
        raise TypeError("y is needed: one number for each row; got None")
    values = np.atleast_1d(as_floats(y, "y", gaps=True))
    if values.ndim == 2 and values.shape[1] == 1:
        return values[:, 0]
    if values.ndim != 1:
        raise ValueError(f"y must be one column; got shape {values.shape}")
    return values
