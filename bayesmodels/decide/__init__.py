"""Acting on a posterior: the best option or model, what to try next, and when to ask a person."""

from bayesmodels.decide._abstaining import error_curve, hold_back
from bayesmodels.decide._bandits import simulate_bandit, thompson
from bayesmodels.decide._best import expected_loss, probability_best
from bayesmodels.decide._exploring import expected_improvement, information_gain
from bayesmodels.decide._models import average_predictive, model_probabilities

__all__ = [
    "average_predictive",
    "error_curve",
    "expected_improvement",
    "expected_loss",
    "hold_back",
    "information_gain",
    "model_probabilities",
    "probability_best",
    "simulate_bandit",
    "thompson",
]
