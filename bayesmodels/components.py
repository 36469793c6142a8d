"""The parts that a `Structural` model adds up.

Each parameter is a number, a prior, a variable of an enclosing model, or None for a default prior
scaled to the data. A nonstationary component, such as a level, has a diffuse start. A damped slope,
a damped cycle and an ARMA are stationary, and start from their stationary distribution.
"""

from bayesmodels.models.structural.components.arma import ARMA
from bayesmodels.models.structural.components.periodic import Cycle, Season
from bayesmodels.models.structural.components.regression import Regression
from bayesmodels.models.structural.components.trends import Level, Trend

__all__ = ["ARMA", "Cycle", "Level", "Regression", "Season", "Trend"]
