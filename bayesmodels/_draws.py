"""The one place where the workflow layer reads a DataTree, from any sampler."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from bayesmodels._input.arrays import as_floats, row_labels
from bayesmodels._input.labels import decode
from bayesmodels._input.trees import read_draws, read_group


class Predicted(NamedTuple):
    """Observed values beside their predictive draws, flattened, with the gaps left out."""

    name: str
    group: str  # where the draws are from
    observed: np.ndarray  # (entry,)
    draws: np.ndarray  # (sample, entry), chains end to end
    layout: xr.DataArray  # y as it was laid out, with its labels and gaps

    @property
    def kept(self) -> np.ndarray:
        """Which entries of the flattened `layout` were observed."""
        return ~np.isnan(self.layout.values.ravel())

    @property
    def gaps(self) -> int:
        return self.layout.size - len(self.observed)


def draws(
    idata: xr.DataTree, variable: str, group: str = "posterior", name: str | None = None
) -> xr.DataArray:
    """The draws of one variable, as (chain, draw, ...)."""
    return read_draws(read_group(idata, group, name), variable)


def divergences(idata: xr.DataTree) -> int | None:
    """How many transitions diverged, or None if the sampler did not say."""
    if "sample_stats" not in idata.children or "diverging" not in idata["sample_stats"]:
        return None
    return int(np.sum(idata["sample_stats"]["diverging"].values))


def predictive_draws(
    idata: xr.DataTree, var_name: str | None, held_out: bool
) -> tuple[str, xr.DataArray]:
    """The group and the draws of the observed variable: for new rows if `held_out`."""
    require_tree(idata)
    group = "predictions" if held_out and "predictions" in idata.children else None
    group = group or "posterior_predictive"
    if group not in idata.children:
        hint = (
            "pass the held-out y to score its predictions"
            if "predictions" in idata.children
            else "add it with pm.sample_posterior_predictive(idata, extend_inferencedata=True)"
        )
        raise ValueError(
            f"idata must have a group {group!r}; it has {list(idata.children)}: {hint}"
        )
    dataset = read_group(idata, group)
    if var_name is None:
        found = [str(key) for key in dataset.data_vars]
        seen = idata["observed_data"].data_vars if "observed_data" in idata.children else ()
        candidates = [key for key in found if key in seen] or found
        if len(candidates) != 1:
            raise ValueError(f"pass var_name=, to say which of {candidates} in {group!r} is meant")
        var_name = candidates[0]
    return group, read_draws(dataset, var_name)


def predicted(idata: xr.DataTree, var_name: str | None = None, y: Any = None) -> Predicted:
    """The observed variable beside its `posterior_predictive` draws.

    Values passed as `y` take the place of `observed_data`, and go with the draws in `predictions`
    if the tree has that group.
    """
    group, drawn = predictive_draws(idata, var_name, held_out=y is not None)
    name, first = str(drawn.name), drawn.isel(chain=0, draw=0, drop=True)
    values = _observed_like(idata, first) if y is None else _given_like(y, first, group)
    layout = first.copy(data=values)
    kept = ~np.isnan(values.ravel())
    if not kept.any():
        raise ValueError(f"{name} must have an observed value; got none")
    stack = drawn.values.reshape(-1, kept.size)
    stack = stack if kept.all() else stack[:, kept]
    if not np.isfinite(stack).all():
        raise ValueError(f"idata's {group} draws of {name!r} must be finite; got NaN or infinity")
    return Predicted(name, group, values.ravel()[kept], stack, layout)


def pointwise_log_likelihood(idata: xr.DataTree, of: Predicted) -> np.ndarray | None:
    """log p(entry | draw) as (chain, draw, entry), or None if the tree has no such terms."""
    if "log_likelihood" not in idata.children or of.name not in idata["log_likelihood"].data_vars:
        return None
    terms = draws(idata, of.name, "log_likelihood")
    if set(terms.dims[2:]) == set(of.layout.dims):
        terms = terms.transpose("chain", "draw", *of.layout.dims)
    if terms.shape[2:] != of.layout.shape or terms.size != len(of.draws) * of.layout.size:
        return None
    return terms.values.reshape(*terms.shape[:2], -1)[..., of.kept]


def require_tree(idata: Any) -> None:
    if not isinstance(idata, xr.DataTree):
        raise TypeError(
            f"idata must be a DataTree, as sample returns; got a {type(idata).__name__}"
        )


def _observed_like(idata: xr.DataTree, first: xr.DataArray) -> np.ndarray:
    dataset, name = read_group(idata, "observed_data"), str(first.name)
    if name not in dataset.data_vars:
        raise ValueError(
            f"idata's observed_data must hold {name!r}; it has {list(dataset.data_vars)}"
        )
    observed = dataset[name]
    if set(observed.dims) == set(first.dims):
        observed = observed.transpose(*first.dims)
    if observed.size == first.size == 1:
        return as_floats(observed.values, name, gaps=True).reshape(first.shape)
    shared = [dim for dim in observed.dims if dim in observed.coords and dim in first.coords]
    if observed.shape != first.shape or not all(
        observed.indexes[dim].equals(first.indexes[dim]) for dim in shared
    ):
        raise ValueError(
            f"idata's observed_data and posterior_predictive must hold the same rows of {name!r}, "
            f"in one order; got shapes {observed.shape} and {first.shape}, or other labels. "
            "Pass the values that the draws predict as the second argument"
        )
    return as_floats(observed.values, name, gaps=True)


def _given_like(y: Any, first: xr.DataArray, group: str) -> np.ndarray:
    if isinstance(y, xr.DataArray) and set(y.dims) == set(first.dims):
        y = y.transpose(*first.dims)
    values = as_floats(y, "y", gaps=True)
    if values.squeeze().shape != first.values.squeeze().shape:
        raise ValueError(
            f"y must have the shape {first.shape} of each draw in idata's {group}; "
            f"got {values.shape}"
        )
    ours = row_labels(y)
    if ours is not None and first.ndim and first.dims[0] in first.coords:
        theirs, positions = decode(first[first.dims[0]]), pd.RangeIndex(len(ours))
        unlabelled = ours.equals(positions) or theirs.equals(positions)
        same = ours.equals(theirs) or ours.map(str).equals(theirs.map(str))
        if not same and (not unlabelled or ours.isin(theirs).all()):
            raise ValueError(
                f"y must have the same index as the rows of idata's {group}, since rows are "
                "paired by position; align them, or pass y.to_numpy()"
            )
    return values.reshape(first.shape)
