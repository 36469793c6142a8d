"""The one rule for two labelled axes whose entries are paired by position.

Labels that say otherwise are refused, and labels that only may say otherwise get a warning.
"""

import contextlib
from collections.abc import Iterable

import pandas as pd
import xarray as xr

from bayesmodels._input.arrays import as_labelled
from bayesmodels._input.classes import brief
from bayesmodels._input.labels import decode, period_starts
from bayesmodels._input.times.clock import read_index
from bayesmodels._warnings import warn


def axis_labels(value: object) -> list[pd.Index | None]:
    """The labels along each axis of a Series, table or DataArray; none for a bare array."""
    if isinstance(value, xr.DataArray):
        return [decode(value[dim]) if dim in value.indexes else None for dim in value.dims]
    value = as_labelled(value)
    return list(value.axes) if isinstance(value, pd.Series | pd.DataFrame) else []


def require_label_order(
    labels: Iterable[object] | None,
    wanted: Iterable[object] | None,
    name: str,
    meaning: str,
    *,
    same: bool = False,
    shiftable: bool = False,
) -> None:
    """Refuse `labels` that put some of the `wanted` ones in other places.

    Labels that only count the entries may be there by default, so they get at most a warning.
    With `same`, the two should be alike, and so any other label gets a warning. `shiftable` labels
    may be moved along on purpose, as for a lag.
    """
    if labels is None or wanted is None:
        return
    given, expected = (x if isinstance(x, pd.Index) else pd.Index(x) for x in (labels, wanted))
    if len(given) != len(expected) or len(given) < 2:
        return
    if given.dtype == expected.dtype and given.equals(expected):
        return
    ours, theirs = _as_text(given), _as_text(expected)
    if ours == theirs:
        return
    at = next(i for i, (a, b) in enumerate(zip(ours, theirs, strict=True)) if a != b)
    message = (
        f"{name} is paired with {meaning} by position, but has {ours[at]!r} in place of "
        f"{theirs[at]!r}. Put it in the order {brief(theirs)}, or pass it with .to_numpy() if the "
        "positions are right"
    )
    shuffled, known = sorted(ours) == sorted(theirs), set(theirs)
    if _counts_from(0, ours) or _counts_from(0, theirs):
        if shuffled:
            warn(message)
        return
    misplaced = any(a != b and a in known for a, b in zip(ours, theirs, strict=True))
    counted = _counts_from(1, ours) or _counts_from(1, theirs)
    if shuffled or (misplaced and not shiftable and not counted):
        raise ValueError(message)
    if same or (misplaced and not counted):
        warn(message)


def require_row_order(value: object, rows: xr.DataArray, name: str) -> None:
    """Refuse an array whose rows are labelled in another order than a result's coordinate."""
    for labels in axis_labels(value)[:1]:
        require_label_order(labels, axis_labels(rows)[0], name, "the result's rows", shiftable=True)


def are_positions(labels: pd.Index) -> bool:
    return pd.RangeIndex(len(labels)).equals(labels)


def _counts_from(first: int, labels: list[str]) -> bool:
    return all(label == str(number) for number, label in enumerate(labels, first))


def _as_text(labels: pd.Index) -> list[str]:
    """Labels in a form that does not depend on their type, or on how a date is spelt."""
    with contextlib.suppress(ValueError):  # text that only resembles dates is compared as text
        labels = read_index(labels)
    if isinstance(labels, pd.PeriodIndex):
        labels = period_starts(labels)
    if getattr(labels, "tz", None) is not None:
        labels = labels.tz_convert("UTC")
    return [str(label).removesuffix(".0") for label in labels]
