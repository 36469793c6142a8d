"""What each hidden state emits: the `emission` of an `HMM` or a `Mixture`.

Each parameter has one row for each state, and is a number, a prior, a variable of an enclosing
model, or None for a default prior scaled to the data. A number or a prior is broadcast.
"""

from bayesmodels.models.hmm.emissions.counts import Categorical, Exponential, Poisson
from bayesmodels.models.hmm.emissions.gaussians import MvNormal, Normal

__all__ = ["Categorical", "Exponential", "MvNormal", "Normal", "Poisson"]
