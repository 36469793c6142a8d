"""The one place where the workflow layer reads a DataTree, from any sampler."""

import numpy as np
import xarray as xr

from bayesmodels._input.trees import read_draws, read_group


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
