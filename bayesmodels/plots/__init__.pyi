from ._intervals import intervals
from ._mixture import mixture
from ._posterior import posterior
from ._regimes import regimes, transitions
from ._regression import joint, regression
from ._scores import scores
from ._states import states, track

__all__ = [
    "intervals",
    "joint",
    "mixture",
    "posterior",
    "regimes",
    "regression",
    "scores",
    "states",
    "track",
    "transitions",
]
