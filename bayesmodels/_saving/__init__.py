"""Saving any result as netCDF, and opening it with its labels as they were."""

from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory

import xarray as xr

from bayesmodels._saving.variables import restored, storable

type Result = xr.DataTree | xr.Dataset | xr.DataArray

_KIND, _NAME = "bayesmodels_saved_as", "bayesmodels_array_name"
_UNNAMED = "bayesmodels_values"


def save(result: Result, path: str | PathLike[str]) -> None:
    """Write a result to a netCDF file, whatever its labels are.

    netCDF holds no time zone, period, interval or tuple, so xarray's `to_netcdf` refuses results
    that have them. This writes them as dates in UTC or as text, with attributes from which `load`
    makes them again. The file holds no code.

    Parameters
    ----------
    result : DataTree, Dataset or DataArray
        What a verb returned: a fit, states, a forecast, simulated data or a decoded path. It is
        not changed. A label of a class of your own is saved as its text.
    path : str or path
        The file to write. One that exists is replaced, once the new one is complete.

    Raises
    ------
    TypeError
        If `result` is none of those. Specs and exact posteriors are saved with `pickle`.

    Examples
    --------
    >>> import tempfile
    >>> import pandas as pd
    >>> import bayesmodels as bm
    >>> sales = pd.Series([3.0, 5.0, 4.0], pd.period_range("2024Q1", periods=3, freq="Q"))
    >>> ahead = bm.LocalLevel(level_sd=1, noise_sd=1).forecast(sales, 2)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     bm.save(ahead, f"{folder}/ahead.nc")
    ...     bm.load(f"{folder}/ahead.nc").identical(ahead)
    True
    """
    if isinstance(result, xr.DataTree):
        groups = {
            node.relative_to(result): storable(node.to_dataset(inherit=node is result))
            for node in result.subtree
        }
        if not result.children:
            groups["."].attrs[_KIND] = "DataTree"
    elif isinstance(result, xr.Dataset):
        groups = {".": storable(result).assign_attrs({_KIND: "Dataset"})}
    elif isinstance(result, xr.DataArray):
        attrs = {_KIND: "DataArray"} | ({} if result.name is None else {_NAME: str(result.name)})
        name = _UNNAMED if result.name is None or result.name in result.coords else result.name
        groups = {".": storable(result.to_dataset(name=str(name))).assign_attrs(attrs)}
    else:
        raise TypeError(
            f"result must be a DataTree, Dataset or DataArray; got a {type(result).__name__}. "
            "Save a spec or an exact posterior with pickle"
        )
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"path must be in a folder that exists; got {str(path)!r}")
    with TemporaryDirectory(dir=target.parent) as folder:
        written = Path(folder) / target.name
        xr.DataTree.from_dict(groups).to_netcdf(written, engine="h5netcdf")
        written.replace(target)


def load(path: str | PathLike[str]) -> Result:
    """Read what `save` wrote, or a fit that `to_netcdf` wrote.

    The whole file is read into memory and closed. No code is run from it.

    Parameters
    ----------
    path : str or path
        A netCDF file.

    Returns
    -------
    DataTree, Dataset or DataArray
        What was saved, with its time zones, periods and other labels, and with dates of any year.
        A file from `to_netcdf` gives a DataTree if it has groups, and otherwise a Dataset.

    Examples
    --------
    >>> import tempfile
    >>> import bayesmodels as bm
    >>> draws = bm.Coin().posterior("HHT").sample(100, random_seed=1)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     draws.to_netcdf(f"{folder}/draws.nc")
    ...     list(bm.load(f"{folder}/draws.nc").children)
    ['posterior']
    """
    any_year = xr.coders.CFDatetimeCoder(time_unit="s")  # finer where the file's dates are
    with xr.open_datatree(path, engine="h5netcdf", decode_times=any_year) as stored:
        groups = {
            node.path: restored(node.to_dataset(inherit=False).load()) for node in stored.subtree
        }
    root = groups["/"]
    kind = root.attrs.pop(_KIND, "DataTree" if len(groups) > 1 else "Dataset")
    if kind == "DataArray":
        (array,) = root.data_vars.values()
        array.name = root.attrs.get(_NAME)
        return array
    return root if kind == "Dataset" else xr.DataTree.from_dict(groups)
