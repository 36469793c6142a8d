"""The parts that a `Structural` model adds up.

Each parameter is a number, a prior, a variable of an enclosing model, or None for a default prior
scaled to the data. A component that wanders without limit starts diffuse. One that returns to zero,
as a damped slope, a damped cycle and an ARMA do, starts from its stationary law.
"""

from bayesmodels.models.structural.components.arma import ARMA
from bayesmodels.models.structural.components.periodic import Cycle, Season
from bayesmodels.models.structural.components.regression import Regression
from bayesmodels.models.structural.components.trends import Level, Trend

__all__ = ["ARMA", "Cycle", "Level", "Regression", "Season", "Trend"]
