"""The distribution of a statistic: by resampling, by simulation, or over predictive draws.

Every function returns a `Result`. A replicate is one resampled or simulated copy of the data.
"""

from bayesmodels.bootstrap._predictive import predictive
from bayesmodels.bootstrap._resampling import bayesian, block, nonparametric
from bayesmodels.bootstrap._result import Result
from bayesmodels.bootstrap._simulation import parametric, sampling_distribution

__all__ = [
    "Result",
    "bayesian",
    "block",
    "nonparametric",
    "parametric",
    "predictive",
    "sampling_distribution",
]
