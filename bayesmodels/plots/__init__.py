"""Plots. Each takes `ax=` and returns the axes it drew on."""

import typing as _typing

from bayesmodels._lazy import lazy_names as _lazy_names

if _typing.TYPE_CHECKING:
    from bayesmodels.plots._intervals import intervals
    from bayesmodels.plots._joint import joint
    from bayesmodels.plots._mixture import mixture
    from bayesmodels.plots._posterior import posterior
    from bayesmodels.plots._regimes import regimes, transitions
    from bayesmodels.plots._regression import regression
    from bayesmodels.plots._scores import scores
    from bayesmodels.plots._states import states
    from bayesmodels.plots._track import track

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

__getattr__ = _lazy_names(
    __name__,
    {
        "intervals": "_intervals",
        "joint": "_joint",
        "posterior": "_posterior",
        "regression": "_regression",
        "states": "_states",
        "track": "_track",
        "regimes": "_regimes",
        "transitions": "_regimes",
        "mixture": "_mixture",
        "scores": "_scores",
    },
)


def __dir__() -> list[str]:
    return list(__all__)
