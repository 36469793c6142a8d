"""How an `HMM` moves between its states, where one matrix will not do."""

from bayesmodels.models.hmm.transitions import Logistic

__all__ = ["Logistic"]
