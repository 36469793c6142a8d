"""Which rows a fit is scored on, and the importance weights for leaving each one out."""

import numpy as np
import xarray as xr

from bayesmodels._input.arrays import as_flag
from bayesmodels._runs import reading
from bayesmodels._warnings import warn

IN_SAMPLE, LEFT_OUT, HELD_OUT, GIVEN = "in-sample", "leave-one-out", "held-out", "as given"


def scored_on(first: object, y: object, loo: bool, var_name: str | None) -> str:
    """One of the four above. Options that only a DataTree can use are refused for the rest."""
    loo = as_flag(loo, "loo")
    if isinstance(first, xr.DataTree):
        if y is not None and loo:
            raise ValueError("loo=True is for the rows that were fitted; got held-out values too")
        if y is not None:
            return HELD_OUT if reading.has(first, "predictions") else GIVEN
        return LEFT_OUT if loo else IN_SAMPLE
    for name, value in {"loo": loo or None, "var_name": var_name}.items():
        if value is not None:
            raise TypeError(f"{name}= needs a DataTree; got a {type(first).__name__}")
    return GIVEN


def require_terms(
    idata: xr.DataTree, terms: np.ndarray | None, name: object, count: int | None, what: str
) -> np.ndarray:
    """The pointwise log-likelihood, which `what` needs to exist and to have `count` draws."""
    if terms is not None and count not in (None, len(terms)):
        raise ValueError(
            f"{what} needs the same draws in each group of idata; got {len(terms):,} in "
            f"log_likelihood beside {count:,}. Thin the whole tree, as in "
            "idata.sel(draw=slice(None, None, 10))"
        )
    if terms is None:
        raise ValueError(
            f"{what} needs a log_likelihood group with one term for each draw and each entry of "
            f"{name!r}. {reading.how_to_add(idata, 'log_likelihood')}"
        )
    return terms


def loo_weights(terms: np.ndarray) -> np.ndarray:
    """Pareto-smoothed weights (sample, entry), that remove each entry's influence on the fit."""
    from arviz_stats.base import array_stats

    if not np.isfinite(terms).all():
        raise ValueError("loo=True needs a finite log_likelihood; got infinity")
    weights = np.exp(terms.min(axis=0) - terms)
    # Ratios whose largest values are all equal have no tail to smooth, and ArviZ refuses them.
    tail = min(len(terms) // 5, int(3 * np.sqrt(len(terms))))
    if tail < 5:
        raise ValueError(f"loo=True needs at least 25 draws; got {len(terms)}")
    uneven = np.flatnonzero(np.sum(weights > 1 - 1e-6, axis=0) < tail)
    if len(uneven):
        logs, shapes = array_stats.psislw(terms[:, uneven].T, axis=-1)
        weights[:, uneven] = np.exp(logs).T
        limit = min(0.7, 1 - 1 / np.log10(len(terms)))
        if bad := int(np.sum(~(shapes <= limit))):
            warn(
                f"leave-one-out weights are unreliable for {bad} of {terms.shape[1]} entries "
                f"(Pareto k above {limit:.2f}), so the scores may still be optimistic. Score "
                "held-out rows instead"
            )
    return weights / weights.sum(axis=0)
