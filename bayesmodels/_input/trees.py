"""Groups and variables of a DataTree that a user passed."""

import xarray as xr


def read_group(idata: object, group: str, name: str | None = None) -> xr.Dataset:
    """One group, in memory. With `name`, only that submodel's variables, less their prefix."""
    if not isinstance(idata, xr.DataTree):
        raise TypeError(
            f"idata must be a DataTree, as sample returns; got a {type(idata).__name__}. Draws "
            "from elsewhere, shaped (chain, draw, ...), become one by "
            'az.from_dict({"posterior": draws})'
        )
    if group not in idata.children:
        raise ValueError(f"idata must have a group {group!r}; it has {list(idata.children)}")
    dataset = idata[group].to_dataset()
    if name is not None:
        prefix = f"{name}::"
        dataset = dataset[[key for key in dataset.data_vars if str(key).startswith(prefix)]]
        names = {str(key) for key in (*dataset.variables, *dataset.dims)}
        dataset = dataset.rename({k: k.removeprefix(prefix) for k in names if k.startswith(prefix)})
    return dataset.compute()


def read_draws(dataset: xr.Dataset, variable: str) -> xr.DataArray:
    """One variable, with `chain` and `draw` as its first axes."""
    if variable not in dataset.data_vars:
        found = [str(key) for key in dataset.data_vars]
        hint = "; pass the name= that the model had" if any("::" in k for k in found) else ""
        raise ValueError(f"idata must hold draws of {variable!r}; it has {found}{hint}")
    draws = dataset[variable]
    if not {"chain", "draw"} <= set(draws.dims):
        raise ValueError(
            f"idata's {variable!r} must have the dimensions chain and draw; got {draws.dims}. "
            "Select with a list, as in idata.sel(chain=[0]), to keep a dimension"
        )
    return draws.transpose("chain", "draw", ...)
