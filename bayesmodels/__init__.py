"""Classic Bayesian models for PyMC, each with its exact answer.

Names load on first use, so importing the package costs nothing and does not import PyMC.
"""

import typing as _typing

from bayesmodels._lazy import lazy_names as _lazy_names
from bayesmodels._version import __version__

if _typing.TYPE_CHECKING:
    from bayesmodels import (
        basis,
        bootstrap,
        calibration,
        datasets,
        decide,
        distributions,
        emissions,
        plots,
    )
    from bayesmodels._saving import load, save
    from bayesmodels._sbc import sbc
    from bayesmodels._verify import verify
    from bayesmodels.models.coin import Coin
    from bayesmodels.models.hmm import HMM
    from bayesmodels.models.linear_gaussian_ssm import LinearGaussianSSM
    from bayesmodels.models.linear_regression import LinearRegression
    from bayesmodels.models.local_level import LocalLevel
    from bayesmodels.models.logistic_regression import LogisticRegression
    from bayesmodels.models.mixture import Mixture
    from bayesmodels.models.ppca import PPCA
    from bayesmodels.models.state_space import StateSpace
    from bayesmodels.models.tracking import Tracking

__all__ = [
    "HMM",
    "PPCA",
    "Coin",
    "LinearGaussianSSM",
    "LinearRegression",
    "LocalLevel",
    "LogisticRegression",
    "Mixture",
    "StateSpace",
    "Tracking",
    "__version__",
    "basis",
    "bootstrap",
    "calibration",
    "datasets",
    "decide",
    "distributions",
    "emissions",
    "load",
    "plots",
    "save",
    "sbc",
    "verify",
]

__getattr__ = _lazy_names(
    __name__,
    {
        "HMM": "models.hmm",
        "PPCA": "models.ppca",
        "Coin": "models.coin",
        "LinearGaussianSSM": "models.linear_gaussian_ssm",
        "LinearRegression": "models.linear_regression",
        "LocalLevel": "models.local_level",
        "LogisticRegression": "models.logistic_regression",
        "Mixture": "models.mixture",
        "StateSpace": "models.state_space",
        "Tracking": "models.tracking",
        "load": "_saving",
        "save": "_saving",
        "sbc": "_sbc",
        "verify": "_verify",
        "basis": None,
        "bootstrap": None,
        "calibration": None,
        "datasets": None,
        "decide": None,
        "distributions": None,
        "emissions": None,
        "plots": None,
    },
)


def __dir__() -> list[str]:
    return list(__all__)
