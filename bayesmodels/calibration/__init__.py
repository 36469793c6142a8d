"""Calibration: when a model says 90%, is it right 90% of the time?

The first argument of each measure is a DataTree from any PyMC model, or plain predictions followed
by what happened. One probability for each row means P(y = 1). With one column for each class, the
confidence is the probability of the predicted class.

>>> import bayesmodels as bm
>>> round(bm.calibration.ece([0.9, 0.9, 0.9, 0.9], [1, 1, 0, 0]), 3)
0.4
"""

from bayesmodels.calibration._continuous import coverage, coverage_curve, crps, log_score, pit
from bayesmodels.calibration._ece import classwise_ece, ece, ece_test, mce, reliability
from bayesmodels.calibration._isotonic import fit_isotonic
from bayesmodels.calibration._proper import brier, brier_decomposition, nll
from bayesmodels.calibration._repair import fit_temperature, fit_vector, smooth_labels
from bayesmodels.calibration._report import report
from bayesmodels.models.regression.temperature import BayesianTemperature

__all__ = [
    "BayesianTemperature",
    "brier",
    "brier_decomposition",
    "classwise_ece",
    "coverage",
    "coverage_curve",
    "crps",
    "ece",
    "ece_test",
    "fit_isotonic",
    "fit_temperature",
    "fit_vector",
    "log_score",
    "mce",
    "nll",
    "pit",
    "reliability",
    "report",
    "smooth_labels",
]
