"""Classic Bayesian models for PyMC, each with its exact answer.

Names load on first use, so importing the package costs nothing and does not import PyMC.
"""

import typing as _typing

from bayesmodels import _stored  # noqa: F401 (it lets older pickles open)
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
    from bayesmodels._checks.sbc import sbc
    from bayesmodels._checks.verify import verify
    from bayesmodels._saving import load, save
    from bayesmodels.models.conjugate.coin import Coin
    from bayesmodels.models.hmm.hmm import HMM
    from bayesmodels.models.hmm.mixture import Mixture
    from bayesmodels.models.kalman.linear_gaussian_ssm import LinearGaussianSSM
    from bayesmodels.models.kalman.local_level import LocalLevel
    from bayesmodels.models.kalman.tracking import Tracking
    from bayesmodels.models.ppca.spec import PPCA
    from bayesmodels.models.regression.linear import LinearRegression
    from bayesmodels.models.regression.logistic import LogisticRegression
    from bayesmodels.models.state_space.spec import StateSpace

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
        "HMM": "models.hmm.hmm",
        "PPCA": "models.ppca.spec",
        "Coin": "models.conjugate.coin",
        "LinearGaussianSSM": "models.kalman.linear_gaussian_ssm",
        "LinearRegression": "models.regression.linear",
        "LocalLevel": "models.kalman.local_level",
        "LogisticRegression": "models.regression.logistic",
        "Mixture": "models.hmm.mixture",
        "StateSpace": "models.state_space.spec",
        "Tracking": "models.kalman.tracking",
        "load": "_saving",
        "save": "_saving",
        "sbc": "_checks.sbc",
        "verify": "_checks.verify",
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
