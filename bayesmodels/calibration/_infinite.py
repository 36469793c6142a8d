"""The reason for a logarithmic score that is not finite."""

import numpy as np

from bayesmodels._warnings import warn

_AT_A_POLE = "the predictive density is infinite at y, as it can be at the end of its range"
_UNDEFINED = "the predictive density at y is NaN, as it is for invalid parameters or a scale of 0"


def warn_if_not_finite(terms: np.ndarray, score: str, why_infinite: str) -> np.ndarray:
    """The terms of a score, after a warning for each way in which some are not finite."""
    causes = [
        ("inf", np.isposinf(terms), why_infinite),
        ("-inf", np.isneginf(terms), f"{_AT_A_POLE}. Use crps"),
        ("NaN", np.isnan(terms), f"{_UNDEFINED}. Check the predictive's parameters"),
    ]
    for value, affected, cause in causes:
        if affected.any():
            warn(
                f"{score} is {value} for {affected.sum():,} of the {len(terms):,} observed values, "
                f"first at position {np.argmax(affected)} among them: {cause}",
                RuntimeWarning,
            )
    return terms
