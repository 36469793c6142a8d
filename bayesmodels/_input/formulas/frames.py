"""The columns that a formula names, each as floats or as a categorical."""

import datetime as dt
import difflib
import numbers
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from bayesmodels._input.arrays import as_floats, as_labelled
from bayesmodels._input.classes import brief
from bayesmodels._input.labels import plain
from bayesmodels._warnings import warn

_NUMERIC = ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty")


def read_frame(value: object, name: str) -> pd.DataFrame:
    """A table of any library, or a dict of columns, as a DataFrame with text as its names."""
    if isinstance(value, pd.Series) and value.index.inferred_type == "string":
        value = [value]  # one row of a table
    if isinstance(value, list) and value and all(isinstance(x, dict | pd.Series) for x in value):
        value = pd.DataFrame(value)
    if not isinstance(frame := as_labelled(value), pd.DataFrame):
        raise TypeError(
            f"{name} must be a data frame with the columns that the formula names; got "
            + ("None" if value is None else f"a {type(value).__name__}")
        )
    if not len(frame):
        raise ValueError(f"{name} must have at least one row; got none")
    return frame.rename(columns=str)


def column(frame: pd.DataFrame, key: str, name: str) -> pd.Series:
    """One column, or a level of the index. `name` is the frame's, for messages."""
    if key not in frame.columns and key in frame.index.names:
        return pd.Series(frame.index.get_level_values(key), frame.index)
    if key not in frame.columns:
        folded = {_folded(label): label for label in frame.columns}
        near = difflib.get_close_matches(_folded(key), folded, 1)
        hint = f". Did you mean {folded[near[0]]!r}?" if near else ""
        raise ValueError(f"{name} has no column {key!r}; it has {brief(frame.columns)}{hint}")
    if isinstance(found := frame[key], pd.DataFrame):
        raise ValueError(f"{name} needs distinct column names; got {key!r} more than once")
    return found.rename(key)


def require_complete(values: pd.Series, key: str, name: str) -> None:
    if (gaps := values.isna().to_numpy()).any():
        raise ValueError(
            f"{name}'s column {key!r} is missing in {gaps.sum():,} row(s), first in row "
            f"{values.index[gaps][0]!r}. Only the response may be missing: fill them in, or drop "
            "those rows"
        )


def is_numeric(values: pd.Series) -> bool:
    return pd.api.types.infer_dtype(values) in _NUMERIC


def as_numbers(values: pd.Series, key: str, name: str) -> np.ndarray:
    """Floats, with NaN for gaps."""
    if is_numeric(values):
        values = values.to_numpy(float, na_value=np.nan)
    return as_floats(values, f"{name}'s column {key!r}", gaps=True)


def require_text(values: pd.Series, key: str, name: str) -> None:
    """Refuse a column that is not numbers, but was hardly meant as labels."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        return
    distinct = pd.Series(values.dropna().unique())
    times = (dt.date, dt.timedelta, np.datetime64, np.timedelta64, pd.Period)
    if any(isinstance(label, times) for label in distinct[:5]):
        raise TypeError(
            f"{name}'s column {key!r} holds dates or durations. Turn them into numbers, such as "
            f"days since a start, or write C({key}) to take each as a label"
        )
    parsed = pd.to_numeric(distinct.astype(str).str.replace(",", "."), errors="coerce").notna()
    if parsed.mean() > 0.5:
        odd = f", beside {distinct[~parsed].iloc[0]!r}" if not parsed.all() else ""
        raise TypeError(
            f"{name}'s column {key!r} holds numbers as text, such as {distinct[parsed].iloc[0]!r}"
            f"{odd}. Convert it with pd.to_numeric, or write C({key}) to take them as labels"
        )


def as_labels(values: pd.Series) -> pd.Categorical:
    """With the labels that occur: in the order of a categorical's categories, or else sorted."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        found = values.array.remove_unused_categories()
        codes, labels = found.codes, [_plain_label(x) for x in plain(found.categories)]
        order = range(len(labels))
    else:
        codes, distinct = pd.factorize(values)
        is_float = distinct.dtype.kind == "f"  # a float32 must be written by its own digits
        labels = [_plain_label(x) for x in (np.asarray(distinct) if is_float else distinct)]
        alike = len({isinstance(x, str) for x in labels}) == 1
        order = sorted(range(len(labels)), key=lambda i: labels[i] if alike else str(labels[i]))  # type: ignore[assignment,arg-type,return-value]
    kept = {label_text(labels[i]): labels[i] for i in order}  # 1 and "1" are one label
    places = positions(list(map(label_text, labels)), list(kept))
    return pd.Categorical.from_codes(np.append(places, -1)[codes], list(kept.values()))


def _plain_label(label: object) -> object:
    """A number or text, which netCDF holds as it is. 2.0 is 2, and a midnight is its date."""
    if isinstance(label, bool | np.bool_):
        return str(label)
    if isinstance(label, numbers.Real):
        return int(label) if float(label).is_integer() else float(str(label))  # type: ignore[call-overload]
    if isinstance(label, dt.date | np.datetime64):
        return str(pd.Timestamp(label)).removesuffix(" 00:00:00")
    return str(label)


def label_text(label: object) -> str:
    """The text by which labels are matched, so that their dtype does not matter."""
    return str(_plain_label(label))


def positions(labels: Sequence[object], among: Sequence[object]) -> np.ndarray:
    """The place of each of `labels`, or −1."""
    places = {label: place for place, label in enumerate(among)}
    return np.array([places.get(label, -1) for label in labels], dtype=np.int64)


def _folded(text: str) -> str:
    """The same for spellings that differ by case, by spaces, or as 7, 007 and 7.0 do."""
    text = " ".join(text.casefold().split())
    digits = text.removesuffix(".0")
    return digits.lstrip("0") if digits.isdecimal() else text


def warn_of_twins(labels: Iterable[object], key: str) -> None:
    first: dict[str, str] = {}
    for text in map(label_text, labels):
        if first.setdefault(_folded(text), text) != text:
            warn(
                f"the column {key!r} has both {first[_folded(text)]!r} and {text!r}, which are "
                "taken as different labels. Spell them alike or, if they do differ, make the "
                "column a categorical"
            )
            return


def refuse_twins(new: Iterable[str], known: Iterable[str], key: str) -> None:
    """Refuse a new label that is a known one in another spelling."""
    spellings = {_folded(text): text for text in known}
    for text in new:
        if _folded(text) in spellings:
            raise ValueError(
                f"{key} has the label {text!r}, where the fitted rows had "
                f"{spellings[_folded(text)]!r}. Spell it as they did"
            )
