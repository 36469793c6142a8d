"""Holding back a classifier's least confident predictions, for a person to answer."""

from typing import Any

import numpy as np
import pandas as pd

from bayesmodels._input.arrays import as_number
from bayesmodels._input.precision import float_type
from bayesmodels._input.probabilities import pair_labels, read_probabilities


def hold_back(probabilities: Any, share: float) -> np.ndarray:
    """Whether each row is among the `share` of rows whose prediction is least confident.

    One probability for each row means P(y = 1); one column for each class, that class's. The count
    is rounded down. Of rows that tie at the cut, the first are held back.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> bm.decide.hold_back([0.99, 0.55, 0.02, 0.4], share=0.5).tolist()
    [False, True, False, True]
    """
    confidence, share = by_class(probabilities).max(axis=1), as_number(share, "share")
    if not 0 <= share <= 1:
        raise ValueError(f"share must be from 0 to 1; got {share:g}")
    held = np.zeros(len(confidence), dtype=bool)
    held[np.argsort(confidence, kind="stable")[: int(round(share * len(held), 9))]] = True
    return held


def error_curve(probabilities: Any, labels: Any, *, classes: Any = None) -> pd.DataFrame:
    """The `error` rate against the share `answered`, answering the most confident rows first.

    There is a row for each distinct `confidence`, for answering all that reach it. `expected_error`
    is what the probabilities claim: it matches `error` if they are calibrated. `labels` and
    `classes` are read as in `bm.calibration`, and rows with no label do not count.
    """
    read = read_probabilities(probabilities)
    codes, rows, _, _ = pair_labels(probabilities, read, "probabilities", labels, classes)
    if not len(codes):
        raise ValueError("labels must have an observed value; got none")
    if read.ndim == 1 and (kind := float_type(probabilities)) is not np.float64:
        # The decimals that the values stand for, so that 0.3 and 0.7 tie in any precision.
        distinct, which = np.unique(read, return_inverse=True)
        read = distinct.astype(kind).astype(str).astype(float)[which]
    p = (by_class(read) if read.ndim == 1 else read)[rows]
    # Rounding lets 0.3 and 0.7 tie, though 1 − 0.3 and 0.7 differ in their last bit.
    levels, level = np.unique(-p.max(axis=1).round(14), return_inverse=True)
    count, wrong, doubt = (
        np.cumsum(np.bincount(level, weights))
        for weights in (None, p.argmax(axis=1) != codes, 1 - p.max(axis=1))
    )
    return pd.DataFrame({
        "answered": count / len(p), "confidence": -levels, "error": wrong / count,
        "expected_error": doubt / count,
    })  # fmt: skip


def by_class(probabilities: Any, name: str = "probabilities") -> np.ndarray:
    """Checked probabilities, as (row, class)."""
    p = read_probabilities(probabilities, name)
    return np.column_stack([1 - p, p]) if p.ndim == 1 else p
