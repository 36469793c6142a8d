"""Class labels: numbers, booleans, text or categoricals, turned into codes from 0 up."""

import numbers
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from bayesmodels._input.arrays import as_array, as_column, place, squeeze_column
from bayesmodels._input.types import Classes
from bayesmodels._warnings import warn


class Labels(NamedTuple):
    """One label for each row, as positions in `found`."""

    positions: np.ndarray  # −1 at a gap
    found: list[Hashable]  # the distinct labels
    declared: list[Hashable] | None  # a categorical's categories, in their order
    name: str
    dictionary: list[Hashable] | None = None  # of an unordered Arrow dictionary, in arbitrary order

    def within(self, count: int) -> bool:
        """Whether every label is a whole number from 0 to `count` − 1, or a boolean."""
        return all(isinstance(label, int) and 0 <= label < count for label in self.found)

    def sorted(self) -> list[Hashable]:
        try:
            return sorted(self.found)  # type: ignore[type-var]
        except TypeError:
            raise TypeError(
                f"{self.name} must hold labels of one type; got {self.found[:6]}"
            ) from None

    def codes(self, classes: Sequence[Hashable]) -> np.ndarray:
        """Each row's position among `classes`, as a float that is NaN at a gap."""
        table = {label: code for code, label in enumerate(classes)}
        known = [table.get(label, table.get(str(label))) for label in self.found]
        if None in known:
            unknown = known.index(None)
            raise ValueError(
                f"{self.name} must hold only the classes {brief(classes)}; got "
                f"{self.found[unknown]!r}{place(self.positions == unknown)}"
            )
        return np.array([*known, np.nan], dtype=float)[self.positions]


def read_labels(value: object, name: str) -> Labels:
    """Read one label for each row. NaN, None, `pd.NA` and masked entries are gaps."""
    if value is None:
        raise TypeError(f"{name} is needed: one class label for each row; got None")
    (listed, ordered), value = _arrow_dictionary(value), as_column(value)
    declared, dictionary = (listed, None) if ordered else (None, listed)
    if listed is None and isinstance(getattr(value, "dtype", None), pd.CategoricalDtype):
        declared = [_plain(label) for label in value.dtype.categories]
    array = squeeze_column(as_array(value, name))
    if array.ndim != 1:
        raise ValueError(
            f"{name} must be one column of class labels; got shape {array.shape}. "
            "For one-hot rows, pass their argmax"
        )
    positions, distinct = pd.factorize(array)
    found = [_plain(label) for label in distinct]
    for at, label in enumerate(found):
        if isinstance(label, float) and declared is None and dictionary is None:
            raise ValueError(
                f"{name} must hold class labels: whole numbers, booleans, text or a categorical; "
                f"got {label:g}{place(positions == at)}"
            )
    return Labels(positions, found, declared, name, dictionary)


def _arrow_dictionary(value: object) -> tuple[list[Hashable] | None, bool]:
    """The values of a dictionary-encoded column, bare or in a table, and if they are ordered."""
    if isinstance(value, pd.DataFrame) and value.shape[1] == 1:
        value = value.iloc[:, 0]
    if isinstance(getattr(value, "dtype", None), pd.ArrowDtype):
        value = pd.array(value).__arrow_array__()
    if isinstance(value, pa.Table | pa.RecordBatch) and value.num_columns == 1:
        value = value.column(0)
    if not (isinstance(value, pa.Array | pa.ChunkedArray) and pa.types.is_dictionary(value.type)):
        return None, False
    chunks = getattr(value, "chunks", [value])
    listed = (label for chunk in chunks for label in chunk.dictionary.to_pylist())
    distinct = dict.fromkeys(_plain(label) for label in listed if not pd.isna(label))
    return list(distinct), value.type.ordered


def in_sorted_order(classes: Sequence[Hashable]) -> list[Hashable]:
    """The classes as scikit-learn orders them; as they stand, if they cannot be compared."""
    try:
        return sorted(classes)  # type: ignore[type-var]
    except TypeError:
        return list(classes)


def read_classes(value: object) -> Classes:
    """Check a `classes=` argument: two or more distinct labels, in order."""
    if isinstance(value, str) or np.ndim(value) != 1:  # type: ignore[arg-type]
        raise TypeError(f"classes must list the class labels, in order; got {value!r}")
    classes = tuple(_plain(label) for label in as_array(value, "classes"))
    if len(set(classes)) < max(2, len(classes)) or any(pd.isna(label) for label in classes):
        raise ValueError(f"classes must be two or more distinct labels; got {brief(classes)}")
    return classes


def find_classes(labels: Labels, count: int | None) -> Classes:
    """The classes of a response: its categories, 0 and 1, or its labels in sorted order.

    `count` is how many there must be, if that is known.
    """
    if labels.declared is not None:
        classes = labels.declared
    elif labels.found and all(isinstance(label, bool) for label in labels.found):
        classes = [False, True]
    elif labels.within(count or 2):
        classes = list(range(count or 2))
    else:
        classes = labels.sorted()
        if len({str(label).strip() for label in classes}) < len(classes):
            raise ValueError(
                f"{labels.name} has labels that differ only by spaces: {brief(classes)}. Strip "
                "them or, if they are distinct classes, list them as classes="
            )
    if len(classes) < 2 or len(classes) != (count or len(classes)):
        raise ValueError(
            f"{labels.name} must have {count or 'two or more'} classes; got {brief(classes)}. "
            "List them all, in order, as classes="
        )
    listed = [label for label in labels.dictionary or () if label in classes]
    if listed != in_sorted_order(listed):
        warn(
            f"{labels.name} is an Arrow dictionary in the order {brief(listed)}, which may be only "
            f"that of first appearance, so the classes are taken in sorted order, "
            f"{brief(classes)}. List them as classes=, to confirm or change that"
        )
    return tuple(classes)


def labelled(codes: np.ndarray, classes: Classes, gaps: np.ndarray) -> np.ndarray:
    """The labels that `codes` stand for, with NaN at the `gaps`."""
    labels = np.asarray(pd.Index(classes))[codes]
    if not gaps.any():
        return labels
    return np.where(gaps, np.nan, labels if labels.dtype.kind in "if" else labels.astype(object))


def brief(classes: Iterable[object]) -> str:
    listed = [repr(label) for label in classes]
    return f"[{', '.join(listed if len(listed) <= 8 else [*listed[:4], '...', listed[-1]])}]"


def _plain(label: Hashable) -> Hashable:
    """A label as a Python value, so that 1, 1.0 and np.int8(1) are one class."""
    if isinstance(label, np.bool_ | np.number | np.str_):
        label = label.item()
    if isinstance(label, numbers.Real) and not isinstance(label, int) and float(label).is_integer():
        return int(float(label))
    return label
