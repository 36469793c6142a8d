"""The variables of a Dataset in types that netCDF holds, each with a note of what it was."""

import json
from collections.abc import Hashable

import numpy as np
import pandas as pd
import xarray as xr

from bayesmodels._input.labels import decode, encode
from bayesmodels._input.zones import dateutil_zone, is_from_dateutil
from bayesmodels._saving.objects import as_json, from_json

_FORM, _LEVELS = "bayesmodels_labels", "bayesmodels_levels"


def storable(dataset: xr.Dataset) -> xr.Dataset:
    """A copy that `to_netcdf` can write."""
    levels = {
        dim: list(index.names)
        for dim, index in dataset.indexes.items()
        if dim in dataset.dims and isinstance(index, pd.MultiIndex)
    }
    flat = dataset.reset_index(list(levels))
    made = _rebuilt(flat, {name: _storable(x) for name, x in flat.variables.items()})
    return made.assign_attrs({_LEVELS: json.dumps(levels)} if levels else {})


def restored(dataset: xr.Dataset) -> xr.Dataset:
    """The Dataset that `storable` was given."""
    made = _rebuilt(dataset, {name: _restored(x) for name, x in dataset.variables.items()})
    return made.set_index(json.loads(made.attrs.pop(_LEVELS, "{}")))


def _rebuilt(dataset: xr.Dataset, variables: dict[Hashable, xr.Variable]) -> xr.Dataset:
    coords = {name: variables.pop(name) for name in dataset.coords}
    return xr.Dataset(variables, coords, dict(dataset.attrs))


def _storable(variable: xr.Variable) -> xr.Variable:
    dtype, attrs = variable.dtype, variable.attrs
    if isinstance(dtype, np.dtype) and dtype.kind not in "OM":
        return xr.Variable(variable.dims, variable.data, attrs)
    index = _flat_index(variable)
    if isinstance(index, pd.DatetimeIndex | pd.PeriodIndex):
        coordinate = encode(index, "entry")
        values = coordinate.values
        form: dict[str, object] = {"dates": coordinate.attrs, "dtype": str(values.dtype)}
        form["dateutil"] = is_from_dateutil(getattr(index, "tz", None))
    elif pd.api.types.infer_dtype(index, skipna=False) == "string" and not index.hasnans:
        values, form = index.to_numpy(object), {"text": str(index.dtype)}
    else:
        values = np.array([json.dumps(as_json(label)) for label in index], dtype=object)
        form = {"objects": "interval" if isinstance(index, pd.IntervalIndex) else "object"}
        if isinstance(index, pd.CategoricalIndex):
            form |= {"categories": list(map(as_json, index.categories)), "ordered": index.ordered}
    noted = {**attrs, _FORM: json.dumps(form)}
    return xr.Variable(variable.dims, values.reshape(variable.shape), noted)


def _flat_index(variable: xr.Variable) -> pd.Index:
    if variable.ndim == 1:
        return variable.to_index()
    values = variable.values.ravel()
    return pd.Index(values, dtype=values.dtype, tupleize_cols=False)


def _restored(variable: xr.Variable) -> xr.Variable:
    attrs = dict(variable.attrs)
    if _FORM not in attrs:
        return variable
    form, values = json.loads(attrs.pop(_FORM)), variable.values.ravel()
    if "dates" in form:
        dates = values.astype(form["dtype"])
        index = decode(xr.DataArray(dates, attrs=form["dates"]))
        if form["dateutil"]:
            index = index.tz_convert(dateutil_zone(form["dates"]["time_zone"]))
    elif "text" in form:
        index = pd.Index(values.astype(object), dtype=object if form["text"] == "object" else None)
    else:
        objects = (from_json(json.loads(text)) for text in values)
        index = pd.Index(np.fromiter(objects, object, len(values)), dtype=object)
        if "categories" in form:
            categories = pd.Index(list(map(from_json, form["categories"])), tupleize_cols=False)
            index = pd.CategoricalIndex(index, categories, form["ordered"])
        elif form["objects"] == "interval":
            index = pd.IntervalIndex(index)
    data = index if variable.ndim == 1 else np.asarray(index).reshape(variable.shape)
    return xr.Variable(variable.dims, data, attrs)
