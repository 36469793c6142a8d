"""Labels as coordinates that netCDF can hold, and back."""

import numpy as np
import pandas as pd
import xarray as xr


def encode(labels: pd.Index, dim: str) -> xr.Variable:
    """A coordinate along `dim`. Time zones and periods go into its attributes."""
    attrs = {}
    if isinstance(labels, pd.CategoricalIndex):
        labels = pd.Index(np.asarray(labels))
    if isinstance(labels, pd.PeriodIndex):
        attrs["period"] = labels.freqstr
        labels = labels.to_timestamp()
    elif isinstance(labels, pd.DatetimeIndex):
        if labels.freqstr is not None and not labels.freqstr.startswith("<"):
            attrs["frequency"] = labels.freqstr
        if labels.tz is not None:
            attrs["time_zone"] = str(labels.tz).removeprefix("dateutil/")
            labels = labels.tz_convert("UTC").tz_localize(None)
    values = np.asarray(labels)
    if values.dtype.kind == "O":
        values = np.array([str(label) for label in labels], dtype=object)
    elif values.dtype.kind in "iuf" and values.itemsize < 8:
        values = values.astype(float if values.dtype.kind == "f" else np.int64)
    return xr.Variable(dim, values, attrs)


def decode(coordinate: xr.DataArray) -> pd.Index:
    """The labels that `encode` was given."""
    labels = coordinate.variable.to_index().rename(None).infer_objects()
    attrs = coordinate.attrs
    if "period" in attrs:
        return labels.to_period(attrs["period"])
    if "time_zone" in attrs:
        labels = labels.tz_localize("UTC").tz_convert(attrs["time_zone"])
    if "frequency" in attrs and len(labels):
        regular = pd.date_range(labels[0], periods=len(labels), freq=attrs["frequency"])
        if (regular == labels).all():  # a selection of rows keeps the attribute but not the step
            return regular.as_unit(labels.unit)
    return labels
