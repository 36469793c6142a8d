"""The record, in a fit's attributes, of the spec that made it.

It is JSON, so opening it runs no code. It holds what the likelihood depends on: known values,
settings, and what the user's functions return at fixed arguments. Priors are left out, since no
verb that takes a fit reads them.
"""

import hashlib
import json
import zlib
from collections.abc import Mapping

import numpy as np
import xarray as xr

from bayesmodels._backend.priors import brief
from bayesmodels._core.description import Description, parts_in
from bayesmodels._core.parameters import Kind, kind_of

UNKNOWN = "unknown"
_MOST_LISTED = 64  # a larger array is recorded by a few weighted sums
_TOLERANCE = 1e-9  # another processor rounds differently

type Record = Mapping[str, object]
"""Words and arrays by name. In `name@key`, the key says which data the entry holds for."""

type Entry = str | float | list | dict
"""One of them as JSON holds it."""


def record_of(spec: Description) -> dict[str, object]:
    """The part of the record that needs no data: the settings that matter, and the parameters."""
    settings = {
        name if argument.recorded is True else argument.recorded: spec._arguments[name]
        for name, argument in spec._ARGUMENTS.items()
        if argument.recorded
    }
    return {
        name: value if kind_of(value) is Kind.KNOWN else UNKNOWN
        for name, value in {**settings, **spec.parameters}.items()
    }


def attributes(spec: Description, more: Record) -> dict[str, str]:
    """What a fit says of its spec: the class, the spec as it prints, and the record."""
    entries = {name: _entry(value) for name, value in {**record_of(spec), **more}.items()}
    return {
        "bayesmodels_model": type(spec).__name__,
        "bayesmodels_spec": repr(spec),
        "bayesmodels_record": json.dumps(entries),
    }


def require_model(idata: xr.DataTree, spec: object) -> None:
    """Refuse a fit that another class of model made."""
    model = idata.attrs.get("bayesmodels_model")
    if model is not None and model not in [base.__name__ for base in type(spec).__mro__]:
        raise ValueError(
            f"idata must be a fit of {type(spec).__name__}; got one of "
            f"{idata.attrs.get('bayesmodels_spec', model)}. Use the spec that made idata"
        )


def has_record(idata: xr.DataTree) -> bool:
    return "bayesmodels_record" in idata.attrs


def require_maker(idata: xr.DataTree, spec: Description, more: Record | None = None) -> None:
    """Refuse a fit of another class, or whose record differs in an entry that both have."""
    require_model(idata, spec)
    saved = json.loads(idata.attrs.get("bayesmodels_record", "{}"))
    for name, value in {**record_of(spec), **(more or {})}.items():
        if name in saved and not _agree(saved[name], ours := _entry(value)):
            shown = [_show(entry) for entry in (saved[name], ours)]
            how = "differs" if None in shown else "was {}, and is {}".format(*shown)
            raise ValueError(
                f"idata was made by {idata.attrs['bayesmodels_spec']}, which is not this model: "
                f"{name.partition('@')[0]} {how} here. Use that spec, or sample again"
            )


def digest(values: np.ndarray) -> str:
    """A short key for the contents of an array."""
    plain = np.ascontiguousarray(np.where(np.isnan(values), np.inf, values), dtype="<f8")
    return hashlib.sha256(plain.data).hexdigest()[:16]


def trial_value(name: str, shape: tuple[int, ...]) -> np.ndarray:
    """Fixed, irregular numbers between 0.2 and 0.8, at which to try a user's function."""
    counts = zlib.crc32(name.encode()) % 1000 + np.arange(int(np.prod(shape))).reshape(shape)
    return np.asarray(0.2 + 0.6 * (counts * 618 % 1009) / 1009)


def _entry(value: object) -> Entry:
    if parts := parts_in(value):
        return ", ".join(prefix + type(part).__name__ for prefix, part in parts)
    if isinstance(value, str) and value != "diffuse":
        return value
    array = np.asarray(np.inf if isinstance(value, str) else value, dtype=float)
    if array.size <= _MOST_LISTED:
        return array.tolist()
    flat = array.ravel()
    flat = np.where(np.isfinite(flat), flat, np.sign(np.nan_to_num(flat)))
    places = np.arange(1, len(flat) + 1)
    sums = [float(np.cos(frequency * places) @ flat) for frequency in (0, 1, 2, 3)]
    return {"sums": sums, "length": float(np.linalg.norm(flat))}


def _agree(saved: Entry, ours: Entry) -> bool:
    if isinstance(saved, dict) and isinstance(ours, dict):
        return np.allclose(saved["sums"], ours["sums"], rtol=0, atol=_TOLERANCE * ours["length"])
    if isinstance(saved, str | dict) or isinstance(ours, str | dict):
        return saved == ours
    try:
        return np.allclose(saved, ours, rtol=_TOLERANCE, atol=1e-300, equal_nan=True)
    except ValueError:  # the shapes do not broadcast
        return False


def _show(entry: Entry) -> str | None:
    if isinstance(entry, str):
        return entry
    return None if isinstance(entry, dict) or np.size(entry) > 6 else brief(np.squeeze(entry))
