"""The labels along the axes of a parameter, held against those of the data."""

from collections.abc import Hashable, Mapping, Sequence

import pandas as pd
import xarray as xr

from bayesmodels._input.label_order import are_positions, axis_labels, require_label_order

type Axes = tuple[tuple[Hashable, pd.Index | None], ...]
"""For each axis, its dimension's name if it is a DataArray's, and its labels if it has any."""

_MEANINGS = {
    "time": "the time steps",
    "series": "the columns of y",
    "component": "the states",
    "term": "the terms",
    "predictor": "the columns of x",
    "slope": "the slopes",
    "contrast": "the classes after the first",
    "category": "the categories",
}


def axes_of(value: object) -> Axes:
    """The axes of a Series, a table or a DataArray. Anything else has none."""
    labels = axis_labels(value)
    dims = value.dims if isinstance(value, xr.DataArray) else [None] * len(labels)
    return tuple(zip(dims, labels, strict=True))


def coords_of(observed: object) -> dict[str, pd.Index]:
    """The labels of a series' rows and columns, as far as it has them."""
    axes = zip(("time", "series"), axes_of(observed), strict=False)
    return {dim: pd.RangeIndex(0) if labels is None else labels for dim, (_, labels) in axes}


def require_aligned(
    axes: Mapping[str, Axes], dims: Mapping[str, Sequence[str]], coords: Mapping[str, pd.Index]
) -> None:
    """Hold each argument's `axes` to the labels, in `coords`, of the `dims` that it runs along.

    An argument with fewer axes runs along the last ones. Where a dimension is only numbered, as
    the states are, the arguments are held to each other.
    """
    first: dict[str, tuple[pd.Index, str]] = {}
    for name, own in axes.items():
        wanted = dims.get(name, ())
        for (given, labels), dim in zip(own[::-1], wanted[::-1], strict=False):
            if given != dim and given in wanted and len(own) > 1:
                raise ValueError(
                    f"{name} must have its dimensions in the order {tuple(wanted)}; got "
                    f"{tuple(given for given, _ in own)}. Transpose it"
                )
            if labels is None:
                continue
            dim = dim.removesuffix("_2") if dim.removesuffix("_2") in _MEANINGS else dim
            if dim not in _MEANINGS:  # a user's own unknown may run along y's rows or columns
                for guess in {"time", "series"} & set(coords):
                    if not (are_positions(labels) or are_positions(coords[guess])):
                        meaning = _MEANINGS[guess]
                        require_label_order(labels, coords[guess], name, meaning, shiftable=True)
                continue
            along = coords.get(dim, pd.RangeIndex(len(labels)))
            require_label_order(
                labels, along, name, _MEANINGS[dim], same=True, shiftable=dim == "time"
            )
            if are_positions(along) and not are_positions(labels):
                earlier, whose = first.setdefault(dim, (labels, name))
                meaning = f"{_MEANINGS[dim]} in {whose}"
                require_label_order(labels, earlier, name, meaning)
