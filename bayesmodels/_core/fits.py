"""Reading a fit back, after checking that this spec could have made it."""

from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from bayesmodels._backend.types import Values
from bayesmodels._core import provenance, results
from bayesmodels._input.trees import read_group
from bayesmodels._warnings import warn

if TYPE_CHECKING:
    from bayesmodels._core.spec import Spec


def read_fit[Data](
    spec: "Spec[Data]", idata: xr.DataTree, name: str | None
) -> tuple[Data, Values, xr.Dataset]:
    """The data, the parameters' values and the posterior group of a fit."""
    draws = read_group(idata, "posterior", name)
    provenance.require_model(idata, spec)
    given = {*spec._known(), *spec._OPTIONAL} - set(spec._unknown())
    if "bayesmodels_format" in idata.attrs and (fixed := given & set(draws)):
        raise ValueError(
            f"idata has draws of {min(fixed)}, which this spec takes as known; use the spec "
            "that made idata"
        )
    values = spec._values(draws)
    data = spec._restore(results.stored_data(idata, name))
    require_maker(spec, idata, data)
    slots = spec._slots(data)
    for key in spec._unknown():
        shapes = values[key].shape[:0:-1], slots[key].shape[::-1]
        if any(n not in (1, wanted) for n, wanted in zip(*shapes, strict=False)):
            raise ValueError(
                f"idata's draws of {key} must have shape {slots[key].shape}; got "
                f"{values[key].shape[1:]}. Use the spec that made idata"
            )
    if "bayesmodels_format" in idata.attrs and not provenance.has_record(idata):
        _compare_likelihoods(spec, idata, data, draws)
    return data, values, idata["posterior"].to_dataset()


def require_maker[Data](spec: "Spec[Data]", idata: xr.DataTree, data: Data | None = None) -> None:
    """Refuse a fit that says that another model made it."""
    provenance.require_model(idata, spec)
    if provenance.has_record(idata):
        provenance.require_record(idata, spec._record(data))


def _compare_likelihoods[Data](
    spec: "Spec[Data]", idata: xr.DataTree, data: Data, draws: xr.Dataset
) -> None:
    """A fit with no record still shows its model, in the likelihood that it has of a draw."""
    if "log_likelihood" not in idata.children:
        return
    saved = idata["log_likelihood"].to_dataset()
    first = {dim: draws[dim].values[:1] for dim in ("chain", "draw")}
    if saved.attrs.get("method") == "particle" or "y" not in saved:
        return
    if not all(label in saved.indexes.get(dim, ()) for dim, (label,) in first.items()):
        return
    theirs, values = saved["y"].sel(first).values.ravel(), spec._values(draws.sel(first))
    ours = spec._pointwise(data, values, 1, np.random.default_rng(0))[0].ravel()
    if ours.shape != theirs.shape or not np.allclose(ours, theirs, rtol=1e-4, atol=1e-4):
        warn(
            f"idata's log_likelihood is not that of {spec!r} at idata's draws, so another "
            "model made it, and these results are wrong. Use the spec that made idata. If you "
            'changed its draws or data on purpose, pass idata.drop_nodes("log_likelihood")'
        )
