"""The distributions of single observations, for regressions and hidden states alike.

Each holds its parameters as arrays that broadcast against each other and against `y`. For
`pymc_arguments` they may be PyTensor variables.
"""

from bayesmodels.exact.observations.base import Distribution
from bayesmodels.exact.observations.continuous import Exponential, MvNormal, Normal, StudentT
from bayesmodels.exact.observations.discrete import (
    Bernoulli,
    BetaBinomial,
    Binomial,
    Categorical,
    NegativeBinomial,
    Poisson,
)

__all__ = [
    "Bernoulli",
    "BetaBinomial",
    "Binomial",
    "Categorical",
    "Distribution",
    "Exponential",
    "MvNormal",
    "NegativeBinomial",
    "Normal",
    "Poisson",
    "StudentT",
]
