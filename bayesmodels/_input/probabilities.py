"""A classifier's output, as probabilities or logits, and the labels that it is judged by."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesmodels._input.arrays import (
    as_array,
    as_floats,
    as_labelled,
    column_labels,
    place,
    require_column_order,
    require_same_index,
    squeeze_column,
)
from bayesmodels._input.classes import Labels, brief, in_sorted_order, read_classes, read_labels
from bayesmodels._input.label_order import require_label_order
from bayesmodels._input.precision import arithmetic_error, float_type
from bayesmodels._input.types import Classes
from bayesmodels._warnings import warn

_OVERSHOOT = 1e-6  # how far past 0 or 1 float32 arithmetic may carry a probability
_SUM_SLACK = 1.001e-3  # how far from 1 any row's sum may be
_HOW = "Pass classes=, the label of each column in order (for one column, [other, event])"


class Paired(NamedTuple):
    """Labels as column numbers."""

    codes: np.ndarray  # one for each labelled row
    rows: slice | np.ndarray  # an index of those rows, which does not copy if all are
    gaps: int
    classes: Classes


def read_probabilities(value: object, name: str = "probabilities") -> np.ndarray:
    """(row,) for P(y = 1), or (row, class). Rows are checked, and never rescaled."""
    p = _rows(as_floats(value, name, infinite=True), name)
    kind = float_type(value)
    overshoot = max(_OVERSHOOT, arithmetic_error(kind))
    if (outside := (p < -overshoot) | (p > 1 + overshoot)).any():
        percent = p.min() >= 0 and p.max() <= 100
        if percent and p.ndim == 1:
            hint = "look like percentages (divide by 100), or else logits (apply a sigmoid)"
        elif percent and np.allclose(p.sum(axis=1), 100, atol=0.5 * p.shape[1]):
            hint = "look like percentages; divide by 100"
        else:
            hint = "look like logits; apply a softmax, or a sigmoid to one column"
        raise ValueError(
            f"{name} must lie between 0 and 1; got {p[outside][0]:g}{place(outside)}. They {hint}"
        )
    np.clip(p, 0, 1, out=p)
    if p.ndim == 2:
        miss = np.abs(p.sum(axis=1) - 1)
        if miss.max() > _SUM_SLACK and (wrong := miss > _sum_slack(p, kind)).any():
            row = int(np.argmax(wrong))
            raise ValueError(
                f"each row of {name} must sum to 1; row {row} sums to {p[row].sum():.6g}. "
                "If they are logits, apply a softmax; if they are draws, pass their mean"
            )
    return p


def _sum_slack(p: np.ndarray, kind: type[np.floating]) -> float:
    """How far a row's sum may be from 1, given the type and the decimals that `p` came in."""
    limits, count = np.finfo(kind), p.shape[1]
    stored = arithmetic_error(kind) + count * float(limits.smallest_subnormal) / 2
    step = max(1.2e-7, float(limits.eps) / 2)
    for decimals in range(3, 7):
        if np.all(np.abs(p - p.round(decimals)) <= step * p):
            return max(_SUM_SLACK, min(0.5, count * 0.5 * 10.0**-decimals + max(1e-6, stored)))
    return max(_SUM_SLACK, stored)


def read_logits(value: object, probabilities: bool | None, least_telling: int = 1) -> np.ndarray:
    """Log odds (row,), or logits (row, class). An array of floats is not copied.

    `probabilities` says whether `value` holds those instead. If it is None, `least_telling` or more
    rows that look like probabilities are refused.
    """
    if probabilities:
        p = read_probabilities(value)
        with np.errstate(divide="ignore"):
            return np.log(p, out=p) if p.ndim == 2 else np.log(p) - np.log1p(-p)
    z = as_array(value, "logits")
    z = _rows(z if z.dtype.kind == "f" else as_floats(z, "logits", infinite=True), "logits")
    top = z.max(axis=1) if z.ndim == 2 else z  # a NaN spreads to its row's maximum
    if np.isnan(top).any():
        raise ValueError(f"logits must have no missing values; got NaN{place(np.isnan(z))}")
    if z.ndim == 2 and (wrong := np.isinf(top)).any():
        raise ValueError(
            "logits may be −inf, but each row needs a finite largest one; got "
            f"{top[wrong][0]} in row {np.argmax(wrong)}"
        )
    if probabilities is None and len(z) >= least_telling and top.max() <= 1 and z.min() >= 0:
        advice = "Pass probabilities=True if they are, and probabilities=False if they are not"
        slack = max(5e-4 * z.shape[-1], arithmetic_error(float_type(value)))
        if z.ndim == 2 and np.allclose(z.sum(axis=1, dtype=float), 1, atol=slack):
            raise ValueError(f"logits look like probabilities: every row sums to 1. {advice}")
        if z.ndim == 1 and len(z) >= 20:
            warn(f"logits look like probabilities: all lie between 0 and 1. {advice}")
    return z


def _rows(array: np.ndarray, name: str) -> np.ndarray:
    if array.ndim not in (1, 2) or not array.size:
        raise ValueError(
            f"{name} must have shape (row,) or (row, class), with at least one row; "
            f"got {array.shape}"
        )
    return squeeze_column(array)


def pair_labels(
    given: object, checked: np.ndarray, name: str, labels: object, classes: object
) -> Paired:
    """Match `labels` to the rows and columns of `checked`, which was read from `given`."""
    read = read_labels(labels, "labels")
    if len(read.positions) != len(checked):
        raise ValueError(
            f"labels must have one entry for each of the {len(checked)} rows of {name}; "
            f"got {len(read.positions)}"
        )
    require_same_index(labels, given, "labels", name)
    columns = column_labels(given, name) if checked.ndim == 2 else None
    order = match_classes(read, checked.shape[1] if checked.ndim == 2 else 2, columns, classes)
    require_column_order(given, name, order, "classes")
    if classes is None:
        if isinstance(order[0], str):
            require_label_order(columns, order, name, "the classes")
        _compare_names(given, name, order)
    codes = read.codes(order)
    seen = ~np.isnan(codes)
    rows = slice(None) if seen.all() else seen
    return Paired(codes[rows].astype(np.int64), rows, int(np.sum(~seen)), order)


def _compare_names(given: object, name: str, order: Classes) -> None:
    """Warn if the columns' names, such as p_yes, point to other classes than `order` gives them."""
    table = as_labelled(given)
    names = list(table) if isinstance(table, pd.DataFrame) else [getattr(table, "name", None)]
    if not all(isinstance(text, str) for text in names):
        return
    pointed = [_named_class(text, order) for text in names]
    taken = list(range(len(order)))[-len(names) :]  # one column is of the second class
    if None not in pointed and len(set(pointed)) == len(names) and pointed != taken:
        warn(
            f"{name} has the column(s) {brief(names)}, which are taken as those of the class(es) "
            f"{brief([order[k] for k in taken])}. {_HOW}, to confirm or change that"
        )


def _named_class(text: object, classes: Classes) -> int | None:
    """The place of the class whose name, in any letter case, is the last words of `text`."""
    words, *known = (re.findall(r"[^\W\d_]+|\d+", str(x).casefold()) for x in (text, *classes))
    endings = [k for k, ending in enumerate(known) if ending and words[-len(ending) :] == ending]
    longest = max((len(known[k]) for k in endings), default=0)
    best = [k for k in endings if len(known[k]) == longest]
    return best[0] if len(best) == 1 else None


def match_classes(
    labels: Labels, count: int, columns: pd.Index | None = None, classes: object = None
) -> Classes:
    """The class that each of `count` columns stands for."""
    if classes is not None:
        if len(listed := read_classes(classes)) != count:
            raise ValueError(f"classes must name each of the {count} columns; got {brief(listed)}")
        return listed
    unnamed = isinstance(columns, pd.RangeIndex) and columns.equals(pd.RangeIndex(count))
    if columns is not None and not unnamed and labels.found:
        names = set(columns)
        if all(label in names or str(label) in names for label in labels.found):
            return read_classes(columns)
    if (order := _by_categories(labels, count)) is not None:
        return order
    if labels.within(count):
        return tuple(range(count))
    found = labels.sorted()
    if len(found) != count or not all(isinstance(label, str) for label in found):
        raise ValueError(
            f"{labels.name} must be column numbers from 0 to {count - 1}, or name the columns; "
            f"got {brief(found)}. {_HOW}"
        )
    warn(
        f"{labels.name} are text, so the classes are taken in sorted order, {brief(found)}, as "
        f"scikit-learn has them. {_HOW}, to confirm or change that"
    )
    return tuple(found)


def _by_categories(labels: Labels, count: int) -> Classes | None:
    """The classes of a categorical with `count` categories, and a warning unless they are sorted.

    Categories that are column numbers stay so, and an Arrow dictionary is sorted, since its order
    may be that of first appearance. Others keep their order.
    """
    categories = labels.declared or labels.dictionary or []
    if len(categories) > count and labels.within(count):
        categories = [label for label in categories if label in range(count)]
    if len(categories) != count:
        return None
    ascending = in_sorted_order(categories)
    numbers = ascending == list(range(count))
    order = ascending if numbers or labels.declared is None else categories
    if categories != ascending:
        warn(
            f"{labels.name} have the categories {brief(categories)}, which are not sorted. "
            "scikit-learn's predict_proba has its columns in sorted order, and "
            "bm.LogisticRegression follows a pandas categorical. The columns are taken as "
            f"{brief(order)}. {_HOW}, to confirm or change that"
        )
    return tuple(range(count)) if numbers else tuple(order)
