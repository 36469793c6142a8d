"""The distributions that `Result.plot` draws over its replicates, matched to them by name."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from bayesmodels._core.posterior import Posterior
from bayesmodels._input.label_order import axis_labels, require_label_order
from bayesmodels._input.trees import read_draws, read_group
from bayesmodels.bootstrap._layout import UNNAMED, Layout
from bayesmodels.exact.marginals import Marginal

if TYPE_CHECKING:
    from bayesmodels.plots._reports.bootstrap import Curve


class Overlay(NamedTuple):
    """A distribution of some named variables."""

    label: str
    variables: Mapping[Any, Marginal | np.ndarray]  # draws are along the last axis
    axes: Callable[[Any], Iterable[pd.Index | None]]  # the labels along one variable's axes


def of_replicates(kind: str, layout: Layout, replicates: np.ndarray) -> Overlay:
    stacks = {key: np.moveaxis(x, 0, -1) for key, x in layout.split(replicates).items()}
    return Overlay(kind, stacks, lambda key: layout.axes[key].values())


def of_posterior(source: object) -> Overlay:
    if isinstance(source, Posterior):
        label = "exact posterior" if source.is_exact else "reference posterior"
        return Overlay(label, dict(source), lambda key: source.coords(key).values())
    if not isinstance(source, xr.DataTree):
        raise TypeError(
            "plot takes exact posteriors, DataTrees and bootstrap results, and ax= by keyword; "
            f"got a {type(source).__name__}"
        )
    group = read_group(source, "posterior")
    draws = {key: read_draws(group, str(key)) for key in group.data_vars}
    stacks = {
        key: np.moveaxis(x.values.reshape(-1, *x.shape[2:]), 0, -1) for key, x in draws.items()
    }
    return Overlay("sampled posterior", stacks, lambda key: axis_labels(draws[key])[2:])


def match(layout: Layout, overlays: Iterable[Overlay], name: str | None) -> "list[list[Curve]]":
    """For each number of the statistic, its curves. `name` is the user's `var_name`."""
    if name is not None and len(layout.axes) > 1:
        raise ValueError(
            "var_name is for a result with one entry; select one entry first, as in "
            f"result[{name!r}]"
        )
    found: dict[Hashable, list[tuple[str, Marginal | np.ndarray]]] = {k: [] for k in layout.axes}
    for label, variables, axes in overlays:
        matched = False
        for key, shape in layout.shapes.items():
            wanted = name if name in variables else key
            if wanted not in variables and len(variables) == len(found) == 1:
                # A lone variable matches a lone entry if either of them has no name.
                (only,) = variables
                wanted = only if only == UNNAMED or (key == UNNAMED and name is None) else None
            if wanted is None or wanted not in variables:
                continue
            values, matched = variables[wanted], True
            got = values.shape[:-1] if isinstance(values, np.ndarray) else np.shape(values.mean())
            if got != shape:
                raise ValueError(f"the {label}'s {wanted} must have shape {shape}; got {got}")
            for ours, theirs in zip(layout.axes[key].values(), axes(wanted), strict=True):
                require_label_order(ours, theirs, str(key), f"the {label}'s")
            found[key].append((label, values))
        if not matched:
            raise ValueError(
                f"the {label} has {list(variables)}, and the result has "
                f"{[name] if name else list(found)}; say with var_name= which variable the "
                "statistic estimates"
            )
    return [
        [(label, values, index) for label, values in found[key]]
        for key, shape in layout.shapes.items()
        for index in np.ndindex(shape)
    ]
