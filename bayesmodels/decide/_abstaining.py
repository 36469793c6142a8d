"""Holding back a classifier's least confident predictions, for a person to answer."""

import numpy as np
import pandas as pd

from bayesmodels._input.arrays import as_number
from bayesmodels._input.precision import float_type
from bayesmodels._input.probabilities import pair_labels, read_probabilities
from bayesmodels._input.types import DataLike


def hold_back(probabilities: DataLike, share: float) -> np.ndarray:
    """Flag the `share` of rows whose predictions are least confident, for a person to review.

    Parameters
    ----------
    probabilities : array
        P(y = 1) for each row, or one column for each class.
    share : float
        From 0 to 1. The count is rounded down. Of rows that tie at the cut, the first are held.

    Returns
    -------
    ndarray of bool
        True for each row that is held back.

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


def error_curve(
    probabilities: DataLike, labels: DataLike, *, classes: DataLike | None = None
) -> pd.DataFrame:
    """The error rate against the share of rows answered, answering the most confident first.

    Parameters
    ----------
    probabilities, labels, classes
        Arrays, as for `bm.calibration.ece`. Rows with no label do not count.

    Returns
    -------
    DataFrame
        A row for each distinct confidence. It gives the share `answered` if all rows at least that
        confident are taken, their `error` rate, and the `expected_error` that their probabilities
        claim. The last two match if the probabilities are calibrated.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> curve = bm.decide.error_curve([0.9, 0.1, 0.6, 0.6], [1, 0, 1, 0])
    >>> curve["answered"].tolist(), curve["error"].tolist()
    ([0.5, 1.0], [0.0, 0.25])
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
    count, wrong, expected = (
        np.cumsum(np.bincount(level, weights))
        for weights in (None, p.argmax(axis=1) != codes, 1 - p.max(axis=1))
    )
    curve = {"answered": count / len(p), "confidence": -levels}
    return pd.DataFrame(curve).assign(error=wrong / count, expected_error=expected / count)


def by_class(probabilities: DataLike, name: str = "probabilities") -> np.ndarray:
    """Checked probabilities, as (row, class)."""
    p = read_probabilities(probabilities, name)
    return np.column_stack([1 - p, p]) if p.ndim == 1 else p
