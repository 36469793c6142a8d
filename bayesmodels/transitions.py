"""Transition probabilities of an HMM that change with covariates."""

from bayesmodels.models.hmm.transitions import Logistic

__all__ = ["Logistic"]
