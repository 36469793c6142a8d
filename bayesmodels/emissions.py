"""What each hidden state emits: the `emission` of an `HMM` or a `Mixture`.

Each parameter has one row for each state, and is a number, a prior, a variable of an enclosing
model, or None for a default prior scaled to the data. A number or a prior is broadcast.
"""

from bayesmodels.models.hmm.emissions.categorical import Categorical
from bayesmodels.models.hmm.emissions.exponential import Exponential
from bayesmodels.models.hmm.emissions.mv_normal import MvNormal
from bayesmodels.models.hmm.emissions.normal import Normal
from bayesmodels.models.hmm.emissions.poisson import Poisson

__all__ = ["Categorical", "Exponential", "MvNormal", "Normal", "Poisson"]
