"""The Datasets and DataTrees that verbs return, which ArviZ and netCDF take as they are."""

from collections.abc import Mapping

import pandas as pd
import xarray as xr

from bayesmodels._input.labels import encode, plain
from bayesmodels._input.trees import read_group
from bayesmodels._version import FORMAT_VERSION, __version__


def dataset(
    variables: Mapping[str, object], coords: Mapping[str, pd.Index], *, portable: bool = True
) -> xr.Dataset:
    """A Dataset with those of `coords` that its variables use.

    If `portable`, time zones and periods are encoded so that netCDF can hold them.
    """
    bare = xr.Dataset(variables)
    used = {dim: labels for dim, labels in coords.items() if dim in bare.dims}
    if portable:
        return bare.assign_coords({dim: encode(labels, dim) for dim, labels in used.items()})
    return bare.assign_coords({dim: plain(labels).rename(dim) for dim, labels in used.items()})


def stamped(groups: Mapping[str, xr.Dataset], maker: Mapping[str, str]) -> xr.DataTree:
    """A fit, marked with what made it."""
    tree = xr.DataTree(children={name: xr.DataTree(group) for name, group in groups.items()})
    tree.attrs = {
        "bayesmodels_version": __version__,
        "bayesmodels_format": FORMAT_VERSION,
        **maker,
    }
    return tree


def stored_data(idata: xr.DataTree, name: str | None) -> xr.Dataset:
    """The data of a fit: as `sample` stored it, or as `pm.sample` left it."""
    if (version := idata.attrs.get("bayesmodels_format")) is not None:
        if version > FORMAT_VERSION:
            raise ValueError(
                f"idata was saved by bayesmodels {idata.attrs['bayesmodels_version']} in format "
                f"{version}; this version reads up to format {FORMAT_VERSION}. Upgrade bayesmodels"
            )
        return read_group(idata, "constant_data", name)
    observed = read_group(idata, "observed_data", name)
    if "y" not in observed:
        raise ValueError(
            f"idata's observed_data must hold 'y'; it has "
            f"{list(idata['observed_data'].data_vars)}. Pass the name= that the model had"
        )
    if "constant_data" not in idata.children:
        return observed[["y"]]
    return observed[["y"]].assign(read_group(idata, "constant_data", name).data_vars)


def with_draws(
    idata: xr.DataTree, group: str, new: xr.Dataset, name: str | None, *, replace: bool
) -> xr.DataTree:
    """A copy of `idata` with `new` in one group, under the prefix `name`.

    With `replace`, what the group held under that prefix goes, since its rows may be others.
    """
    prefix = "" if name is None else f"{name}::"
    keys = {*new.variables, *new.dims} - {"chain", "draw"}
    new = new.rename({key: f"{prefix}{key}" for key in keys})
    tree = idata.copy()
    if group in tree.children:
        old = tree[group].to_dataset()
        if replace:
            ours = [
                k
                for k in old.variables
                if str(k).startswith(prefix) and "::" not in str(k)[len(prefix) :]
            ]
            old = old.drop_vars([key for key in ours if key not in ("chain", "draw")])
        if old.data_vars:
            shared = [dim for dim in new.dims if dim in old.coords]
            new = old.assign(new.drop_vars(shared, errors="ignore").data_vars)
    tree[group] = xr.DataTree(new)
    return tree


def count_draws(posterior: xr.Dataset) -> int:
    return posterior.sizes["chain"] * posterior.sizes["draw"]


def by_chain(drawn: xr.Dataset, posterior: xr.Dataset) -> xr.Dataset:
    """Unfold the first dimension of each variable into the chains and draws of `posterior`."""
    shape = (posterior.sizes["chain"], posterior.sizes["draw"])
    variables = {
        name: (("chain", "draw", *x.dims[1:]), x.values.reshape(*shape, *x.shape[1:]), x.attrs)
        for name, x in drawn.data_vars.items()
    }
    coords = {dim: posterior[dim].values for dim in ("chain", "draw")}
    kept = {name: labels.variable for name, labels in drawn.coords.items()}
    return xr.Dataset(variables, {**coords, **kept}, drawn.attrs)
