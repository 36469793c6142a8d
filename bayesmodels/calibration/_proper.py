"""Proper scores for classes and events: those that the true probabilities minimise."""

from typing import Any, NamedTuple

import numpy as np
from scipy import optimize

from bayesmodels.calibration._classified import FROM_DRAWS, Classified, read_classified
from bayesmodels.calibration._infinite import explained


def nll(
    probabilities: Any, labels: Any = None, *, classes: Any = None, var_name: str | None = None,
    loo: bool = False,
) -> float:  # fmt: skip
    """The mean of −log p(label), in nats. Arguments are those of `ece`.

    Nothing is clipped: one label that was given no chance makes it infinite, with a warning.
    """
    return float(surprises(read_classified(probabilities, labels, classes, var_name, loo)).mean())


def brier(
    probabilities: Any, labels: Any = None, *, classes: Any = None, var_name: str | None = None,
    loo: bool = False,
) -> float:  # fmt: skip
    """The mean of (p − y)², summed over the columns if there is one for each class.

    Arguments are those of `ece`.
    """
    return float(squares(read_classified(probabilities, labels, classes, var_name, loo)).mean())


class BrierDecomposition(NamedTuple):
    """brier = miscalibration − discrimination + uncertainty."""

    brier: float
    miscalibration: float  # what the best order-keeping recalibration would save
    discrimination: float  # what those recalibrated forecasts gain on the base rate
    uncertainty: float  # the score of always forecasting the base rate


def brier_decomposition(
    probabilities: Any, labels: Any = None, *, classes: Any = None, var_name: str | None = None,
    loo: bool = False,
) -> BrierDecomposition:  # fmt: skip
    """The Brier score in three parts, by isotonic regression, which needs no bins.

    With a column for each class the parts are summed over the classes, each against the rest.
    Arguments are those of `ece`.
    """
    return decompose(read_classified(probabilities, labels, classes, var_name, loo))


def surprises(data: Classified) -> np.ndarray:
    with np.errstate(divide="ignore"):
        terms = 0 - np.log(data.probabilities[np.arange(len(data.codes)), data.codes])
    if data.source == FROM_DRAWS:
        cause = (
            "no predictive draw is of the class that came about, so its share is 0. Keep the "
            "class probabilities in the model as a pm.Deterministic, take more draws, or use brier"
        )
    else:
        cause = (
            "the class that came about has probability 0. If that is rounding, work the "
            "probabilities out from the logits in float64; or use brier, which stays finite"
        )
    return explained(terms, "nll", cause)


def squares(data: Classified) -> np.ndarray:
    total = np.zeros(len(data.codes))
    for claimed, true in data.columns():
        total += (claimed - true) ** 2
    return total


def decompose(data: Classified) -> BrierDecomposition:
    recalibrated = uncertainty = 0.0
    for claimed, true in data.columns():
        _, owner, counts = np.unique(claimed, return_inverse=True, return_counts=True)
        rates = optimize.isotonic_regression(np.bincount(owner, true) / counts, weights=counts).x
        recalibrated += float(np.mean((rates[owner] - true) ** 2))
        uncertainty += float(true.var())
    score = float(squares(data).mean())
    return BrierDecomposition(score, score - recalibrated, uncertainty - recalibrated, uncertainty)
