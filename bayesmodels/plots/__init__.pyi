from ._components import components
from ._effect import effect
from ._forecast import forecast
from ._intervals import intervals
from ._mixture import mixture
from ._posterior import posterior
from ._regimes import regimes
from ._regression import joint, regression
from ._residuals import residuals
from ._scores import scores
from ._shrinkage import shrinkage
from ._states import states, track
from ._transitions import stationary, transitions

__all__ = [
    "components",
    "effect",
    "forecast",
    "intervals",
    "joint",
    "mixture",
    "posterior",
    "regimes",
    "regression",
    "residuals",
    "scores",
    "shrinkage",
    "states",
    "stationary",
    "track",
    "transitions",
]
