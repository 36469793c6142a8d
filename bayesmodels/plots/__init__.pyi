from ._components import components
from ._forecast import forecast
from ._intervals import intervals
from ._mixture import mixture
from ._posterior import posterior
from ._regimes import regimes
from ._regression import joint, regression
from ._residuals import residuals
from ._scores import scores
from ._states import states, track
from ._transitions import stationary, transitions

__all__ = [
    "components",
    "forecast",
    "intervals",
    "joint",
    "mixture",
    "posterior",
    "regimes",
    "regression",
    "residuals",
    "scores",
    "states",
    "stationary",
    "track",
    "transitions",
]
