"""Standard errors by parameter, and the reasons for which one can be missing."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayesmodels._core.parameters import frozen

ON_BOUND = "the estimate is on a bound of its range. The other errors take it as fixed"
SINGULAR = "the estimate is a singular matrix. The other errors take its rank as fixed"
UNIDENTIFIED = "the data do not identify it, since the information is singular in its direction"
UNCONVERGED = "the search had not converged"
NO_MAXIMUM = "the estimate is not a maximum of the likelihood"
UNSTABLE = "the likelihood is too flat or too rough here for its curvature to be measured"


class StandardErrors(dict[str, Any]):
    """Each estimated parameter's standard error: a float, or an array of the parameter's shape.

    Attributes
    ----------
    reasons : dict
        For each parameter whose error holds a NaN, why. They are printed with the errors.
    """

    def __init__(self, errors: Mapping[str, ArrayLike], reasons: Mapping[str, str]) -> None:
        super().__init__({name: frozen(x) for name, x in errors.items()})
        self.reasons = dict(reasons)

    @classmethod
    def missing(cls, values: Mapping[str, ArrayLike], reason: str) -> "StandardErrors":
        """NaN for every entry of `values`, all for one reason."""
        errors = {name: np.full(np.shape(x), np.nan) for name, x in values.items()}
        return cls(errors, dict.fromkeys(values, reason))

    def __repr__(self) -> str:
        notes = (f"NaN in {name}: {reason}." for name, reason in self.reasons.items())
        return "\n".join([super().__repr__(), *notes])
