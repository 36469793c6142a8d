"""Replicates of a statistic, over posteriors and other replicates."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from bayesmodels._core.posterior import ExactPosterior
from bayesmodels._input.label_order import axis_labels, require_label_order
from bayesmodels._input.trees import read_draws, read_group
from bayesmodels.bootstrap._layout import UNNAMED
from bayesmodels.bootstrap._result import Result
from bayesmodels.exact.marginals import Marginal
from bayesmodels.plots._style import GREEN, GREY, ORANGE, PURPLE, SKY, VERMILION, panels

_MOST_PANELS = 12
_BINS = 40
_HEADROOM = 1.6  # the axes are this much taller than the curves, to leave room for the legend
_OUTLINES = (VERMILION, GREEN, PURPLE, ORANGE)

type _Curve = tuple[str, Marginal | np.ndarray]  # a label, with a marginal or a stack of draws


def replicates_beside(
    result: Result, beside: Sequence[Any], name: str | None, ax: Any
) -> list[Axes]:
    """One panel for each number of the statistic."""
    layout = result._layout
    if name is not None and len(layout.axes) > 1:
        raise ValueError(
            f"var_name is for a result with one entry; take one, as in result[{name!r}]"
        )
    curves: dict[Any, list[_Curve]] = {key: [] for key in layout.axes}
    for other in beside:
        label, variables = _variables(other)
        matched = False
        for key, shape in layout.shapes.items():
            wanted = name if name in variables else key
            if wanted not in variables and len(variables) == len(curves) == 1:
                (only,) = variables
                wanted = only if only == UNNAMED or (key == UNNAMED and name is None) else None
            if wanted is not None and wanted in variables:
                curve, matched = variables[wanted], True
                found = curve.shape[1:] if isinstance(curve, np.ndarray) else np.shape(curve.mean())
                if found != shape:
                    raise ValueError(f"the {label}'s {wanted} must have shape {shape}; got {found}")
                for ours, theirs in zip(
                    layout.axes[key].values(), _axes(other, wanted), strict=True
                ):
                    require_label_order(ours, theirs, key, f"the {label}'s")
                curves[key].append((label, curve))
        if not matched:
            raise ValueError(
                f"the {label} has {list(variables)}, and the result "
                f"{[name] if name else list(curves)}; say with var_name= which variable the "
                "statistic estimates"
            )

    entries = [(key, index) for key, shape in layout.shapes.items() for index in np.ndindex(shape)]
    entries = entries[:_MOST_PANELS]
    size = (6.0, 3.2) if len(entries) == 1 else (3.8, 2.9)
    axes = panels(ax, len(entries), 3 if len(entries) != 4 else 2, size)
    for i, (panel, (key, index)) in enumerate(zip(axes, entries, strict=True)):
        _panel(panel, result, i, curves[key], index)
        label = str(layout.labels[i])
        panel.set(xlabel=label.replace(str(key), name, 1) if name else label, ylabel="density")
    axes[0].legend(frameon=False, fontsize="small", loc="upper right")
    return axes


def _variables(other: Any) -> tuple[str, dict[Any, Any]]:
    if isinstance(other, ExactPosterior):
        return "exact posterior", dict(other)
    if isinstance(other, Result):
        return other.kind, {key: other[key].replicates for key in other._layout.axes}
    if isinstance(other, xr.DataTree):
        group = read_group(other, "posterior")
        stacks = {key: read_draws(group, str(key)).values for key in group.data_vars}
        return "sampled posterior", {k: x.reshape(-1, *x.shape[2:]) for k, x in stacks.items()}
    raise TypeError(
        "plot takes exact posteriors, DataTrees and bootstrap results, and ax= by keyword; "
        f"got a {type(other).__name__}"
    )


def _axes(other: ExactPosterior | Result | xr.DataTree, key: str) -> Sequence[pd.Index | None]:
    """The labels along each axis of one variable."""
    if isinstance(other, ExactPosterior):
        return list(other.coords(key).values())
    if isinstance(other, Result):
        return list(other._layout.axes[key].values())
    return axis_labels(read_draws(read_group(other, "posterior"), key))[2:]


def _panel(panel: Axes, result: Result, i: int, curves: list[_Curve], index: Any) -> None:
    own, estimate = result._replicates[:, i], result._estimate[i]
    ends = [*np.quantile(own, [0.002, 0.998]), estimate]
    for _, curve in curves:
        if isinstance(curve, np.ndarray):
            ends += list(np.nanquantile(curve[:, *index], [0.002, 0.998]))
        else:
            ends += [np.asarray(end)[index] for end in curve.interval(0.996)]
    low, high = np.nanmin(ends), np.nanmax(ends)
    if low == high:
        low, high = low - (abs(low) or 1) / 10, high + (abs(high) or 1) / 10
    _histogram(panel, own, low, high, label=result.kind, color=SKY, fill=True, alpha=0.8)
    grid, exact, drawn = np.linspace(low, high, 300), 0, 0
    for label, curve in curves:
        if isinstance(curve, np.ndarray):
            color, drawn = _OUTLINES[drawn % len(_OUTLINES)], drawn + 1
            _histogram(panel, curve[:, *index], low, high, label=label, color=color, linewidth=1.5)
        else:
            density = curve.pdf(grid.reshape(-1, *[1] * len(index)))[:, *index]
            style, exact = ("-", "--", "-.")[exact % 3], exact + 1
            panel.plot(grid, density, color="black", linestyle=style, label=label)
    if np.isfinite(estimate):
        panel.axvline(estimate, ymax=1 / _HEADROOM, color=GREY, linestyle=":", label=result._center)
    if result.kind == "posterior predictive":
        panel.set_title(f"P(replicated ≥ observed) = {result._tail()[i]:.2g}", size="medium")
    panel.set(yticks=[], ylim=(0, _HEADROOM * panel.get_ylim()[1]))
    panel.locator_params(axis="x", nbins=5)


def _histogram(panel: Axes, values: np.ndarray, low: float, high: float, **style: Any) -> None:
    """A density. Values on a lattice get whole steps to a bin, so that no comb appears."""
    values = values[np.isfinite(values)]
    width = (high - low) / _BINS
    gaps = np.diff(np.unique(values))
    gaps = gaps[gaps > 1e-6 * width]
    if not gaps.size:
        color, label = style["color"], f"{style['label']} (one value)"
        span = (values[0] - width / 2, values[0] + width / 2)
        panel.axvspan(*span, ymax=1 / _HEADROOM, color=color, label=label)
        return
    first = low
    if np.allclose(steps := gaps / gaps.min(), steps.round(), rtol=0, atol=1e-4):
        step = gaps.min()
        width = step * max(1, round(width / step))
        first = values[0] + step * (np.floor((low - values[0]) / step + 1e-6) - 0.5)
    edges = first + width * np.arange(np.ceil((high - first) / width - 1e-9) + 1)
    panel.stairs(np.histogram(values, edges)[0] / (len(values) * width), edges, **style)
