"""Proper scores, which the true probabilities minimise, and why a log score may not be finite."""

from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy import optimize

from bayesmodels._input.types import DataLike
from bayesmodels._warnings import warn
from bayesmodels.calibration._classified import (
    FROM_DRAWS,
    Classified,
    Probabilities,
    read_classified,
)

_AT_A_POLE = "the predictive density is infinite at y, as it can be at the end of its range"
_UNDEFINED = "the predictive density at y is NaN, as it is for invalid parameters or a scale of 0"


def nll(
    probabilities: Probabilities,
    labels: DataLike | None = None,
    *,
    classes: DataLike | None = None,
    var_name: str | None = None,
    loo: bool = False,
) -> float:
    """The negative log-likelihood: the mean of −log p(label).

    Nothing is clipped: one label that was given no chance makes it infinite, with a warning.

    Parameters
    ----------
    probabilities, labels, classes, var_name, loo
        As for `ece`.

    Returns
    -------
    float
        In nats (natural logarithms). Smaller is better.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> round(bm.calibration.nll([0.5, 0.5], [1, 0]), 3)
    0.693
    """
    data = read_classified(probabilities, labels, classes, var_name, loo)
    return float(log_losses(data).mean())


def brier(
    probabilities: Probabilities,
    labels: DataLike | None = None,
    *,
    classes: DataLike | None = None,
    var_name: str | None = None,
    loo: bool = False,
) -> float:
    """The Brier score: the mean of (p − y)², summed over the columns if each class has one.

    Parameters
    ----------
    probabilities, labels, classes, var_name, loo
        As for `ece`.

    Returns
    -------
    float
        Smaller is better.

    References
    ----------
    Brier (1950), Monthly Weather Review 78, 1–3.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> bm.calibration.brier([0.5, 1.0], [0, 1])
    0.125
    """
    data = read_classified(probabilities, labels, classes, var_name, loo)
    return float(squared_errors(data).mean())


class BrierDecomposition(NamedTuple):
    """The parts of a Brier score: brier = miscalibration − discrimination + uncertainty.

    `miscalibration` is what the best order-keeping recalibration would save. `uncertainty` is the
    score of always predicting the base rate. `discrimination` is how much better than that the
    recalibrated predictions score.
    """

    brier: float
    miscalibration: float  # what the best order-keeping recalibration would save
    discrimination: float  # what those recalibrated forecasts gain on the base rate
    uncertainty: float  # the score of always forecasting the base rate


def brier_decomposition(
    probabilities: Probabilities,
    labels: DataLike | None = None,
    *,
    classes: DataLike | None = None,
    var_name: str | None = None,
    loo: bool = False,
) -> BrierDecomposition:
    """The Brier score in three parts, by isotonic regression, which needs no bins.

    With a column for each class the parts are summed over the classes, each against the rest.

    Parameters
    ----------
    probabilities, labels, classes, var_name, loo
        As for `ece`.

    Returns
    -------
    BrierDecomposition
        `brier` = `miscalibration` − `discrimination` + `uncertainty`.

    References
    ----------
    Dimitriadis, Gneiting and Jordan (2021), Stable reliability diagrams for probabilistic
    classifiers, PNAS 118.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> bm.calibration.brier_decomposition([0.25, 0.75], [0, 1])
    BrierDecomposition(brier=0.0625, miscalibration=0.0625, discrimination=0.25, uncertainty=0.25)
    """
    return decompose(read_classified(probabilities, labels, classes, var_name, loo))


def log_losses(data: Classified) -> np.ndarray:
    """−log p(label) for each row."""
    with np.errstate(divide="ignore"):
        terms = 0 - np.log(data.probabilities[np.arange(len(data.codes)), data.codes])
    if data.source == FROM_DRAWS:
        cause = (
            "no predictive draw is of the observed class, so its estimated probability is 0. Keep "
            "the class probabilities in the model as a pm.Deterministic, take more draws, or use "
            "brier"
        )
    else:
        cause = (
            "the observed class has probability 0. If that is rounding, work the probabilities out "
            "from the logits in float64; or use brier, which stays finite"
        )
    return warn_if_not_finite(terms, "nll", cause)


def squared_errors(data: Classified) -> np.ndarray:
    return reduce(np.add, ((forecasts - outcomes) ** 2 for forecasts, outcomes in data.columns()))


def decompose(data: Classified) -> BrierDecomposition:
    """Recalibrate each column by isotonic regression, and compare the scores."""
    recalibrated = uncertainty = 0.0
    for forecasts, outcomes in data.columns():
        _, which, counts = np.unique(forecasts, return_inverse=True, return_counts=True)
        means = np.bincount(which, outcomes) / counts
        rates = optimize.isotonic_regression(means, weights=counts).x
        recalibrated += float(np.mean((rates[which] - outcomes) ** 2))
        uncertainty += float(outcomes.var())
    score = float(squared_errors(data).mean())
    return BrierDecomposition(score, score - recalibrated, uncertainty - recalibrated, uncertainty)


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
