from ..models.hmm._pymc.hidden_markov import HiddenMarkov
from ..models.kalman._pymc.linear_gaussian import LinearGaussian

__all__ = ["HiddenMarkov", "LinearGaussian"]
