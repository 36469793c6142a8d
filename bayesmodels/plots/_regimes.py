"""The regimes of a series, and the transitions between them."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from bayesmodels._input.arrays import as_array, as_floats, as_labelled, row_labels
from bayesmodels._input.label_order import require_row_order
from bayesmodels._input.trees import read_group
from bayesmodels._runs import reading
from bayesmodels.plots._style import BLUE, GREY, PALETTE, panel, panels

_MOST_WRITTEN = 10  # a larger matrix has no room for its numbers


def state_color(k: int) -> str:
    return PALETTE[k % len(PALETTE)]


def regimes(
    result: Any, y: Any, *, path: Any = None, name: str | None = None, ax: Any = None
) -> list[Axes]:
    """The series coloured by regime, over the probability of each regime at each step.

    `result` comes from `filter`, `smooth` or `sample_states`. A point takes the colour of its most
    probable state, or of its state in `path`, such as `decode` gives. `ax` is a pair of axes.
    """
    chances = _probabilities(result, name)
    steps, count = chances.shape
    values, ticks = _heights(y, steps)
    states = chances.values.argmax(axis=1) if path is None else as_floats(path, "path")
    if states.shape != (steps,):
        raise ValueError(f"path must have a state for each of {steps} steps; got {states.shape}")
    require_row_order(y, chances["time"], "y")
    require_row_order(path, chances["time"], "path")
    if ax is None:
        options: dict[str, Any] = {"height_ratios": (2, 1), "layout": "constrained"}
        ax = plt.subplots(2, sharex=True, figsize=(8, 4.6), **options)[1]
        for axes in ax:
            axes.spines[["top", "right"]].set_visible(False)
    top, bottom = panels(ax, 2)

    labels = chances["time"].to_index()
    time: Any = labels.to_timestamp() if isinstance(labels, pd.PeriodIndex) else labels
    groups = np.zeros(steps) if "group" not in chances.coords else chances["group"].values
    order = np.argsort(pd.factorize(groups)[0], kind="stable")
    xlabel = getattr(row_labels(y), "name", None) or "time"
    if time.dtype.kind not in "iufMm" or not (
        time[order].is_monotonic_increasing and time.is_unique
    ):
        time, xlabel = np.argsort(order), "step"  # sequences go end to end
    for rows in np.split(order, np.flatnonzero(groups[order][1:] != groups[order][:-1]) + 1):
        top.plot(time[rows], values[rows], color=GREY, linewidth=0.5, alpha=0.6)
    for k in range(count):
        lines = top.plot(
            time[states == k], values[states == k], "o", color=state_color(k),
            markersize=4 if steps < 400 else 2,
        )  # fmt: skip
        lines[0].set_label(f"state {k}")
    if ticks is not None:
        top.set_yticks(range(len(ticks)), map(str, ticks))
    top.set_ylabel(str(getattr(y, "name", None) or "y"))
    top.legend(frameon=False, fontsize="small", ncols=6, loc="lower left", bbox_to_anchor=(0, 1))
    colors = [state_color(k) for k in range(count)]
    bottom.stackplot(time[order], chances.values[order].T, colors=colors, step="mid", linewidth=0)
    bottom.set(xlabel=xlabel, ylabel="P(state)", ylim=(0, 1))
    return [top, bottom]


def _probabilities(result: Any, name: str | None) -> xr.DataArray:
    if isinstance(result, xr.Dataset) and "state_probability" in result:
        return result["state_probability"].transpose("time", "component")
    if not isinstance(result, xr.DataTree):
        raise TypeError(
            "result must be what filter, smooth or sample_states returns for a model with discrete "
            f"states; got a {type(result).__name__}"
        )
    posterior = read_group(result, "posterior", name)
    if "state" not in posterior:
        raise ValueError("result must hold draws of the states; call spec.sample_states(idata)")
    paths = reading.draws(result, "state", name=name)
    shares = [(paths == k).mean(("chain", "draw")) for k in range(posterior.sizes["component"])]
    return xr.concat(shares, "component").transpose("time", "component")


def _heights(y: Any, steps: int) -> tuple[np.ndarray, Any]:
    """y as numbers, with the labels that they stand for if it is text."""
    values = as_array(list(y) if isinstance(y, str) else as_labelled(y), "y")
    if values.ndim == 0 or len(values) != steps:
        raise ValueError(f"y must have the result's {steps} rows; got shape {values.shape}")
    if values.ndim > 1 or not any(isinstance(entry, str) for entry in values):
        return as_floats(values, "y", gaps=True), None
    codes, labels = pd.factorize(values, sort=True)
    return np.where(codes < 0, np.nan, codes), labels


def transitions(source: Any, *, name: str | None = None, ax: Axes | None = None) -> Axes:
    """The transition matrix of an `HMM` that knows it, or its posterior mean and sd in `idata`."""
    mean: Any
    sd = None
    if isinstance(source, xr.DataTree):
        draws = reading.draws(source, "transition", name=name).values
        mean, sd = draws.mean(axis=(0, 1)), draws.std(axis=(0, 1))
    elif not isinstance(mean := getattr(source, "transition", None), np.ndarray):
        raise TypeError(
            f"source must be idata, or an HMM whose transition is known; got {source!r}"
        )
    if mean.ndim != 2:
        raise ValueError(f"transition must not vary in time; got shape {mean.shape}")
    ax = panel(ax, (4.6, 3.8))
    shades = LinearSegmentedColormap.from_list("probability", ["white", BLUE])
    image = ax.imshow(mean, cmap=shades, vmin=0, vmax=1)
    ax.figure.colorbar(image, ax=ax, label="probability" if sd is None else "posterior mean")
    for (i, j), value in np.ndenumerate(mean) if len(mean) <= _MOST_WRITTEN else ():
        text = f"{value:.2f}" if sd is None else f"{value:.2f}\n± {sd[i, j]:.2f}"
        color, size = "white" if value > 0.6 else "black", min(10, 50 / len(mean))
        ax.text(j, i, text, ha="center", va="center", color=color, fontsize=size)
    ax.set(
        xlabel="next state", ylabel="state now", xticks=range(len(mean)), yticks=range(len(mean))
    )
    return ax
