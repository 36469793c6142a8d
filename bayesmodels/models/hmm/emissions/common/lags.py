"""Which entries of y have a term in the likelihood, when columns depend on their earlier values."""

import numpy as np

from bayesmodels.models.hmm.data import Observations
from bayesmodels.models.hmm.emissions.common.base import where_is


def scored_entries(data: Observations, lags: tuple[int, ...]) -> np.ndarray:
    """(row, series): those that were observed, as were their lags."""
    scored = ~np.isnan(data.values)
    for j, order in enumerate(lags):
        scored[:, j] &= ~np.isnan(data.lagged(order, j)).any(axis=1)
    return scored


def require_lags(data: Observations, lags: tuple[int, ...]) -> None:
    """Refuse a gap that a later observation depends on, or too few values to start from."""
    for j, order in enumerate(lags if data.n_observed else ()):
        for rows in data.sequences() if order else ():
            seen = ~np.isnan(data.values[rows])
            own = np.flatnonzero(seen[:, j])
            if len(own) < order:
                where = "" if data.groups is None else f" in the group '{data.groups[rows[0]]}'"
                raise ValueError(
                    f"{data.name_of(j)} must have at least {order} observed values{where}, for an "
                    f"autoregression of that order to start from; got {len(own)}"
                )
            inside = rows[own[0] : np.flatnonzero(seen.any(axis=1))[-1] + 1]
            if len(gaps := inside[np.isnan(data.values[inside, j])]):
                raise ValueError(
                    f"{data.name_of(j)} may have gaps only at the start of a sequence, or at its "
                    "end in rows where every column is missing, since a switching autoregression "
                    f"cannot integrate out a missing value; got one {where_is(data, gaps[0])}. To "
                    "start afresh after a gap, give the stretches their own labels in groups="
                )
