"""The distribution of the data in each hidden state: the `emission` of an `HMM` or `Mixture`.

Each parameter has one row for each state, and is a number, a prior, a variable of an enclosing
model, or None for a default prior scaled to the data. A single number, or a prior of one number,
applies to each entry. The parameters named in `shared=` are the same in every state, and have no
such row. A dict of emissions has one for each column of `y`.
"""

from bayesmodels.models.hmm.emissions.autoregressive import Autoregressive
from bayesmodels.models.hmm.emissions.binomial import Binomial
from bayesmodels.models.hmm.emissions.categorical import Categorical
from bayesmodels.models.hmm.emissions.custom import Custom
from bayesmodels.models.hmm.emissions.exponential import Exponential
from bayesmodels.models.hmm.emissions.gamma import Gamma
from bayesmodels.models.hmm.emissions.log_normal import LogNormal
from bayesmodels.models.hmm.emissions.mv_normal import MvNormal
from bayesmodels.models.hmm.emissions.negative_binomial import NegativeBinomial
from bayesmodels.models.hmm.emissions.normal import Normal
from bayesmodels.models.hmm.emissions.poisson import Poisson
from bayesmodels.models.hmm.emissions.regression import Regression
from bayesmodels.models.hmm.emissions.student_t import StudentT
from bayesmodels.models.hmm.emissions.von_mises import VonMises

__all__ = [
    "Autoregressive",
    "Binomial",
    "Categorical",
    "Custom",
    "Exponential",
    "Gamma",
    "LogNormal",
    "MvNormal",
    "NegativeBinomial",
    "Normal",
    "Poisson",
    "Regression",
    "StudentT",
    "VonMises",
]
