"""Labels as coordinates that netCDF can hold, and back."""

import numpy as np
import pandas as pd
import xarray as xr

from bayesmodels._input.frequencies import read_frequency, regular_dates, write_frequency
from bayesmodels._input.zones import read_zone, zone_name


def plain(labels: pd.Index) -> pd.Index:
    """The same labels on one level, and out of categorical, nullable and Arrow storage."""
    if isinstance(labels, pd.MultiIndex):
        return labels.to_flat_index()
    if isinstance(labels, pd.CategoricalIndex):
        held = plain(labels.categories).array.take(labels.codes, allow_fill=True)
        return pd.Index(held, name=labels.name, tupleize_cols=False)
    if isinstance(labels.dtype, pd.ArrowDtype):
        column = labels.array.__arrow_array__().to_pandas(date_as_object=False)
        return plain(pd.Index(column).rename(labels.name))
    if isinstance(labels.dtype, pd.StringDtype) and labels.dtype.na_value is pd.NA:
        return pd.Index(labels.to_numpy(object, na_value=np.nan), name=labels.name)
    if not isinstance(labels.dtype, np.dtype) and labels.dtype.kind in "biuf":
        return pd.Index(np.asarray(labels), name=labels.name)
    return labels


def period_starts(periods: pd.PeriodIndex) -> pd.DatetimeIndex:
    """The first instant of each period, in any year."""
    if periods.freqstr.endswith("ns"):
        return periods.to_timestamp()
    starts = periods.asfreq("us", how="start").asi8.view("datetime64[us]")
    return pd.DatetimeIndex(starts, name=periods.name)


def encode(labels: pd.Index, dim: str) -> xr.Variable:
    """A coordinate along `dim`. Time zones, frequencies and periods go into its attributes."""
    if isinstance(labels, xr.CFTimeIndex):
        return xr.Variable(dim, np.asarray(labels))
    attrs = {}
    if not isinstance(labels.dtype, pd.ArrowDtype):
        labels = plain(labels)
    if isinstance(labels, pd.PeriodIndex):
        attrs["period"] = labels.freqstr
        labels = period_starts(labels)
    elif isinstance(labels, pd.DatetimeIndex):
        if labels.freq is not None:
            if not labels.freqstr.startswith("<"):
                attrs["frequency"] = labels.freqstr
            if (in_full := write_frequency(labels.freq)) is not None:
                attrs["frequency_rule"] = in_full
        if labels.tz is not None:
            year = 2000 if pd.isna(last := labels.max()) else last.year
            attrs["time_zone"] = zone_name(labels.tz, year)
            labels = labels.tz_convert(None)
    values = np.asarray(labels)
    if values.dtype.kind == "O":
        values = _as_text(labels)
    elif values.dtype.kind in "iuf" and values.itemsize < 8:
        values = values.astype(float if values.dtype.kind == "f" else np.int64)
    return xr.Variable(dim, values, attrs)


def decode(coordinate: xr.DataArray) -> pd.Index:
    """The labels that `encode` was given. Objects, such as tuples, have become text."""
    labels = coordinate.variable.to_index().rename(None)
    if isinstance(labels, xr.CFTimeIndex):
        if labels.calendar != "proleptic_gregorian":
            return labels
        # This is how xarray opens pandas' dates from before 1678 or after 2261.
        labels = pd.DatetimeIndex(np.array([x.isoformat() for x in labels], "datetime64[us]"))
    labels, attrs = labels.infer_objects(), coordinate.attrs
    if "period" in attrs:
        return labels.to_period(attrs["period"])
    if "time_zone" in attrs:
        labels = labels.tz_localize("UTC").tz_convert(read_zone(attrs["time_zone"]))
    rule = attrs.get("frequency_rule")
    frequency = attrs.get("frequency") if rule is None else read_frequency(rule)
    if frequency is not None and len(labels):
        regular = regular_dates(labels[0], len(labels), frequency)
        if regular.equals(labels):  # a selection of rows keeps the attribute but not the step
            return regular
    return labels


def _as_text(labels: pd.Index) -> np.ndarray:
    """Text for each label. Labels that differ stay apart, as the number 1 and the text 1 must."""
    text = np.array([str(label) for label in labels], dtype=object)
    if labels.inferred_type.startswith("mixed") and len(set(text)) < labels.nunique():
        return np.array([repr(label) for label in labels], dtype=object)
    return text
