"""Classic Bayesian models for PyMC, each with its exact answer.

Names load on first use, so importing the package costs nothing and does not import PyMC.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bayesmodels._version import __version__

if TYPE_CHECKING:
    from bayesmodels import basis, datasets, distributions, plots
    from bayesmodels._verify import verify
    from bayesmodels.models.coin import Coin
    from bayesmodels.models.linear_regression import LinearRegression
    from bayesmodels.models.local_level import LocalLevel

_HOMES = {
    "Coin": "models.coin",
    "LinearRegression": "models.linear_regression",
    "LocalLevel": "models.local_level",
    "verify": "_verify",
}

__all__ = [
    "Coin",
    "LinearRegression",
    "LocalLevel",
    "__version__",
    "basis",
    "datasets",
    "distributions",
    "plots",
    "verify",
]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
