"""One label of any usual type as JSON, and back. Reading calls only the constructors named here."""

import datetime as dt
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from uuid import UUID

import cftime
import numpy as np
import pandas as pd

from bayesmodels._input.zones import read_zone, zone_name

type Json = bool | int | float | str | list[Json] | None


def as_json(label: object) -> Json:
    """A number, text or None as it is, and any other label as [its type, its parts...]."""
    if isinstance(label, np.datetime64 | np.timedelta64):
        return ["numpy time", str(label.dtype), int(label.astype(np.int64))]
    if isinstance(label, np.generic):
        label = label.item()
    match label:
        case None | bool() | int() | float() | str():
            return label
        case _ if label is pd.NA or label is pd.NaT:
            return ["NA" if label is pd.NA else "NaT"]
        case tuple() | frozenset():
            return ["tuple" if isinstance(label, tuple) else "frozenset", *map(as_json, label)]
        case dt.datetime():
            zone = None if label.tzinfo is None else zone_name(label.tzinfo, label.year)
            return ["datetime", as_json(pd.Timestamp(label).to_datetime64()), zone]
        case dt.date() | dt.time():
            return ["date" if isinstance(label, dt.date) else "time", label.isoformat()]
        case dt.timedelta():
            return ["timedelta", as_json(pd.Timedelta(label).to_timedelta64())]
        case cftime.datetime():
            parts = (*label.timetuple()[:6], label.microsecond)
            return ["cftime", label.calendar, label.has_year_zero, *parts]
        case pd.Period():
            return ["period", label.ordinal, label.freqstr]
        case pd.Interval():
            return ["interval", as_json(label.left), as_json(label.right), label.closed]
        case bytes():
            return ["bytes", label.hex()]
        case Decimal() | Fraction() | UUID() | complex() if type(label).__name__ in _CONSTRUCTORS:
            return [type(label).__name__, str(label)]
    return str(label)


def from_json(written: Json) -> object:
    """The label that `as_json` was given."""
    if not isinstance(written, list):
        return written
    kind, *parts = written
    return _CONSTRUCTORS[str(kind)](*map(from_json, parts))


def _timestamp(value: np.datetime64, zone: str | None) -> pd.Timestamp:
    stamp = pd.Timestamp(value)
    return stamp if zone is None else stamp.tz_localize("UTC").tz_convert(read_zone(zone))


def _cftime(calendar: str, has_year_zero: bool, *parts: int) -> cftime.datetime:
    # xarray knows a calendar by the date's subclass, which `num2date` picks.
    *fields, microsecond = parts
    origin = "microseconds since {:04}-{:02}-{:02} {:02}:{:02}:{:02}".format(*fields)
    return cftime.num2date(microsecond, origin, calendar, has_year_zero=has_year_zero)


_CONSTRUCTORS: dict[str, Callable[..., object]] = {
    "numpy time": lambda dtype, count: np.int64(count).astype(dtype),
    "NA": lambda: pd.NA,
    "NaT": lambda: pd.NaT,
    "tuple": lambda *parts: parts,
    "frozenset": lambda *parts: frozenset(parts),
    "datetime": _timestamp,
    "date": dt.date.fromisoformat,
    "time": dt.time.fromisoformat,
    "timedelta": pd.Timedelta,
    "cftime": _cftime,
    "period": lambda ordinal, freq: pd.Period(ordinal=ordinal, freq=freq),
    "interval": pd.Interval,
    "bytes": bytes.fromhex,
    "Decimal": Decimal,
    "Fraction": Fraction,
    "UUID": UUID,
    "complex": complex,
}
