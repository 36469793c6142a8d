"""Acting on a posterior: choosing among models, what to try next, and when to ask a person."""

from bayesmodels.decide._abstaining import error_curve, hold_back
from bayesmodels.decide._bandits import simulate_bandit, thompson
from bayesmodels.decide._exploring import expected_improvement, information_gain
from bayesmodels.decide._models import average_predictive, model_probabilities

__all__ = [
    "average_predictive",
    "error_curve",
    "expected_improvement",
    "hold_back",
    "information_gain",
    "model_probabilities",
    "simulate_bandit",
    "thompson",
]
