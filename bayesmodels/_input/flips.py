"""Coin flips, as a sequence or as counts."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesmodels._input.arrays import (
    as_array,
    as_count,
    as_floats,
    place,
    row_labels,
    squeeze_column,
)

_SIDES = {"h": 1, "head": 1, "heads": 1, "1": 1, "t": 0, "tail": 0, "tails": 0, "0": 0}
_MOST_FLIPS = 2**53  # past this, a float no longer tells one count from the next


class Flips(NamedTuple):
    heads: int
    tails: int
    values: np.ndarray | None = None  # 1, 0 or NaN for each flip; None when only counts are known
    labels: pd.Index | None = None


def read_flips(y: object, heads: object = None, tails: object = None) -> Flips:
    """Read 0/1, booleans, text such as "HTH", or a pair of counts."""
    if heads is not None or tails is not None:
        if y is not None:
            raise TypeError("pass either y or heads= and tails=; got both")
        if heads is None or tails is None:
            raise TypeError(f"{'heads' if heads is None else 'tails'} is needed too; got one count")
        counts = Flips(as_count(heads, "heads"), as_count(tails, "tails"))
        if counts.heads + counts.tails > _MOST_FLIPS:
            raise ValueError(f"heads and tails must add up to at most 2**53; got {heads}, {tails}")
        return counts
    if y is None:
        raise TypeError('y is needed: flips as 0/1, booleans or "HTH", or heads= and tails=')

    if isinstance(y, str):
        y = [y] if y.lower() in _SIDES else [side for side in y if side not in " ,\n\t"]
    array = squeeze_column(as_array(y, "y"))
    if array.ndim != 1:
        raise ValueError(f"y must be one column of flips; got shape {array.shape}")
    if array.dtype.kind in "OU":
        array = np.array([_side(entry, at) for at, entry in enumerate(array)], dtype=object)
    values = as_floats(array, "y", gaps=True)
    if (wrong := (values != 0) & (values != 1) & ~np.isnan(values)).any():
        raise ValueError(
            f"y must hold only 0 (tails) and 1 (heads); got {values[wrong][0]:g}{place(wrong)}"
        )
    labels = row_labels(y)
    labels = pd.RangeIndex(len(values)) if labels is None else labels
    return Flips(int((values == 1).sum()), int((values == 0).sum()), values, labels)


def _side(entry: object, position: int) -> object:
    if not isinstance(entry, str):
        return entry
    if (side := _SIDES.get(entry.strip().lower())) is None:
        raise ValueError(
            f'y as text must hold only "H" and "T"; got {str(entry)!r} at position {position}'
        )
    return side
