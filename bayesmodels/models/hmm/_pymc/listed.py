"""Telling when a list of emissions, which has one for each state, was meant for the columns."""

from collections.abc import Sequence

import numpy as np

from bayesmodels._backend.extension_points import family_name
from bayesmodels._backend.types import Tensor
from bayesmodels._backend.user_priors import bounds
from bayesmodels._warnings import warn

_COUNTS = ("Bernoulli", "Binomial", "Categorical", "Geometric", "NegativeBinomial", "Poisson")
_MEANING = (
    "A list has one distribution for each state, and each of those emits every column. For one "
    "distribution for each column, pass a dict of bm.emissions, such as "
    "{'step': bm.emissions.Gamma(mean, sd), 'angle': bm.emissions.VonMises(mu, kappa)}"
)


def check_list(y: np.ndarray, parts: Sequence[Tensor]) -> None:
    """Refuse a row of y that none of them could emit, and warn if each suits only one column."""
    y = y.reshape(len(y), -1)
    outside = np.array([_outside(y, part) for part in parts])
    as_columns = y.shape[1] == len(parts)
    families = [family_name(part.owner.op) for part in parts]
    if (impossible := outside.any(axis=2).all(axis=0)).any():
        row = int(np.argmax(impossible))
        raise ValueError(
            f"observed has a row that none of the states' emissions {families} could emit: "
            f"{y[row].tolist()} at position {row}" + f". {_MEANING}" * as_columns
        )
    if as_columns and len({*families}) > 1 and outside.any() and not np.einsum("jtj->", outside):
        warn(
            f"emission is a list of {families}, which looks like one distribution for each column "
            f"of observed. {_MEANING}"
        )


def _outside(y: np.ndarray, part: Tensor) -> np.ndarray:
    """Which entries lie outside the support, as far as that is known without the parameters."""
    if not part.dtype.startswith("float"):
        return (y % 1 > 0) | ((y < 0) & (family_name(part.owner.op) in _COUNTS))
    ends = bounds(part)
    return np.zeros(y.shape, bool) if ends is None else (y < ends[0].min()) | (y > ends[1].max())
