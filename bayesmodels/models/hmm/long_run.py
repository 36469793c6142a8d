"""What a chain does in the long run, were its transitions to stay as they are."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.sparse import csgraph

from bayesmodels._core import provenance
from bayesmodels._core.contract import Model
from bayesmodels._core.parameters import Kind, kind_of
from bayesmodels._input.labels import encode
from bayesmodels._input.predictors import Columns, read_predictors
from bayesmodels._input.room import require_room
from bayesmodels._input.trees import read_draws, read_group
from bayesmodels.exact.hmm import logistic
from bayesmodels.exact.hmm.stationary import stationary_of_each
from bayesmodels.models.hmm.covariates import Chosen, places_of, terms_of
from bayesmodels.models.hmm.transitions import WEIGHTS

_MATRIX = ("component", "component_2")


def matrices(
    spec: Model, idata: xr.DataTree | None, x: object, name: str | None, verb: str
) -> xr.DataArray:
    """The transition matrix for each draw, if it is unknown, and for each row of any `x`."""
    moves, states = spec._logistic, {"component": np.arange(spec._size)}
    if (x is None) != (moves is None) and spec._size > 1:
        raise TypeError(
            f"{verb} needs x, the covariates at which to look at the transitions"
            if x is None
            else f"{verb} takes x only if the transitions depend on covariates"
        )
    key = "transition" if moves is None else WEIGHTS
    if kind_of(value := spec.parameters[key]) is Kind.KNOWN:
        given = xr.DataArray(np.array(value, ndmin=2))
    elif idata is None:
        raise ValueError(f"{verb} needs a known transition, or idata with draws of it")
    else:
        provenance.require_maker(idata, spec)
        given = read_draws(read_group(idata, "posterior", name), key)
    draws = {dim: given[dim] for dim in ("chain", "draw") if dim in given.dims}
    if given.ndim > len(draws) + 2:
        raise ValueError(f"{verb} needs a transition that does not vary in time")
    if moves is None:
        return xr.DataArray(given.values, draws | states, (*draws, *_MATRIX))

    chosen = moves.columns
    if "transition_term" in given.coords:
        chosen = tuple(map(str, given["transition_term"].values[1:]))
    elif chosen is None and spec._predictors is not None:
        chosen = spec._predictors.names
    rows, covariates = _read(x, chosen)
    shape = moves._require_shape(spec._size, terms_of(None, tuple(covariates)))
    design = np.array([np.ones(len(rows)), *covariates.values()])
    stack = np.broadcast_to(given.values, (*given.shape[:-2], *shape)).reshape(-1, *shape)
    require_room(len(stack) * len(rows) * spec._size**2, "the matrices", "pass fewer rows of x")
    A = np.array([logistic.matrices(np.array(weights), design) for weights in stack])
    along = {k: ("row", v) for k, v in covariates.items() if k not in (*draws, "row", *_MATRIX)}
    coords: dict[Any, object] = {**draws, **states, "row": encode(rows, "row"), **along}
    return xr.DataArray(
        A.reshape(*given.shape[:-2], *A.shape[1:]), coords, (*draws, "row", *_MATRIX)
    )


def _read(x: object, chosen: Chosen) -> tuple[pd.Index, dict[str, np.ndarray]]:
    """The labels of x's rows, and its columns by name."""
    if isinstance(x, dict) and (lengths := {len(v) for v in x.values() if np.ndim(v)}):
        x = {k: v if np.ndim(v) else [v] * max(lengths) for k, v in x.items()}
    unnamed = chosen == read_predictors(np.empty((0, len(chosen or ())))).columns.names
    found = read_predictors(x, None if chosen is None else Columns(chosen, not unnamed))
    names = found.columns.names
    return found.labels, {names[j]: found.values[:, j] for j in places_of(chosen, names)}


def dwell_times(A: xr.DataArray) -> xr.DataArray:
    leaving = A.where(xr.DataArray(~np.eye(A.shape[-1], dtype=bool), dims=_MATRIX), 0)
    return (1 / leaving.sum("component_2")).rename("dwell_time")


def stationary(A: xr.DataArray) -> xr.DataArray:
    stack = np.array(A.values, float).reshape(-1, *A.shape[-2:])
    for possible in np.unique(stack > 0, axis=0) if not stack.all() else ():
        require_one_class(possible, "stationary")
    shares = stationary_of_each(stack).reshape(A.shape[:-1])
    return A.isel(component_2=0, drop=True).copy(data=shares).rename("stationary")


def require_one_class(A: np.ndarray, who: str, advice: str = "") -> None:
    """Refuse a chain whose long run depends on where it starts."""
    count, classes = csgraph.connected_components(A > 0, connection="strong")
    left = classes[((A > 0) & (classes[:, None] != classes)).any(axis=1)]
    if (closed := count - len(set(left))) > 1:
        raise ValueError(
            f"{who} needs a transition with one stationary distribution; got {closed} sets of "
            f"states that are never left once entered{advice}"
        )
