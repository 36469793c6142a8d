"""The regimes of a series, and the transitions between them."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from bayesmodels._core.spec import Spec
from bayesmodels._input.arrays import as_array, as_floats, as_labelled, row_labels
from bayesmodels._input.label_order import require_row_order
from bayesmodels._input.trees import read_group
from bayesmodels._input.types import DataLike
from bayesmodels._runs import reading
from bayesmodels.plots._style import BLUE, GREY, AxesLike, legend_above, nth_color, panel, panels

_MOST_WRITTEN = 10  # a larger matrix has no room for its numbers


def regimes(
    result: xr.Dataset | xr.DataTree,
    y: DataLike,
    *,
    path: DataLike | None = None,
    name: str | None = None,
    ax: AxesLike | None = None,
) -> list[Axes]:
    """The series coloured by regime, above the probability of each regime at each step.

    Parameters
    ----------
    result : Dataset or DataTree
        From `filter`, `smooth` or `sample_states` of a model with discrete states.
    y : array or table
        The series. Each point takes the colour of its most probable state.
    path : array, optional
        States to colour the points by instead, such as `decode` gives.
    name : str, optional
        The `name=` that the model had inside a larger one.
    ax : pair of Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    list of Axes
        The upper and the lower panel.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> emission = bm.emissions.Poisson(rate=[15, 26])
    >>> spec = bm.HMM(2, emission, transition=[[0.9, 0.1], [0.2, 0.8]], initial=[0.5, 0.5])
    >>> counts = bm.datasets.earthquakes()
    >>> top, bottom = bm.plots.regimes(spec.smooth(counts), counts)
    """
    probability = _probabilities(result, name)
    steps, count = probability.shape
    values, ticks = _heights(y, steps)
    states = probability.values.argmax(axis=1) if path is None else as_floats(path, "path")
    if states.shape != (steps,):
        raise ValueError(f"path must have a state for each of {steps} steps; got {states.shape}")
    require_row_order(y, probability["time"], "y")
    require_row_order(path, probability["time"], "path")
    if ax is None:
        figure = plt.figure(figsize=(8, 4.6), layout="constrained")
        ax = figure.subplots(2, sharex=True, height_ratios=(2, 1))
        for axes in figure.axes:
            axes.spines[["top", "right"]].set_visible(False)
    top, bottom = panels(ax, 2)

    labels = probability["time"].to_index()
    time = labels.to_timestamp() if isinstance(labels, pd.PeriodIndex) else labels
    groups = np.zeros(steps) if "group" not in probability.coords else probability["group"].values
    order = np.argsort(pd.factorize(groups)[0], kind="stable")
    xlabel = getattr(row_labels(y), "name", None) or "time"
    if time.dtype.kind not in "iufMm" or not (
        time[order].is_monotonic_increasing and time.is_unique
    ):
        time, xlabel = np.argsort(order), "step"  # sequences go end to end
    for rows in np.split(order, np.flatnonzero(groups[order][1:] != groups[order][:-1]) + 1):
        top.plot(time[rows], values[rows], color=GREY, linewidth=0.5, alpha=0.6)
    colors, size = [nth_color(k) for k in range(count)], 4 if steps < 400 else 2
    for k, color in enumerate(colors):
        lines = top.plot(time[states == k], values[states == k], "o", color=color, markersize=size)
        lines[0].set_label(f"state {k}")
    if ticks is not None:
        top.set_yticks(range(len(ticks)), map(str, ticks))
    top.set_ylabel(str(getattr(y, "name", None) or "y"))
    legend_above(top, 6)
    bottom.stackplot(
        time[order], probability.values[order].T, colors=colors, step="mid", linewidth=0
    )
    bottom.set(xlabel=xlabel, ylabel="P(state)", ylim=(0, 1))
    return [top, bottom]


def _probabilities(result: xr.Dataset | xr.DataTree, name: str | None) -> xr.DataArray:
    """The probability of each state, as (time, component)."""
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


def _heights(y: DataLike, steps: int) -> tuple[np.ndarray, np.ndarray | None]:
    """y as numbers, with the labels that they stand for if it is text."""
    values = as_array(list(y) if isinstance(y, str) else as_labelled(y), "y")
    if values.ndim == 0 or len(values) != steps:
        raise ValueError(f"y must have the result's {steps} rows; got shape {values.shape}")
    if values.ndim > 1 or not any(isinstance(entry, str) for entry in values):
        return as_floats(values, "y", gaps=True), None
    codes, labels = pd.factorize(values, sort=True)
    return np.where(codes < 0, np.nan, codes), labels


def transitions(
    source: Spec | xr.DataTree, *, name: str | None = None, ax: Axes | None = None
) -> Axes:
    """An HMM's transition matrix, as a table shaded by probability.

    Parameters
    ----------
    source : HMM or DataTree
        A spec whose `transition` is known, or draws of it. Draws show their mean and sd.
    name : str, optional
        The `name=` that the model had inside a larger one.
    ax : Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import bayesmodels as bm
    >>> spec = bm.HMM(2, bm.emissions.Poisson(rate=[15, 26]), transition=[[0.9, 0.1], [0.2, 0.8]])
    >>> ax = bm.plots.transitions(spec)
    """
    mean, sd = getattr(source, "transition", None), None
    if isinstance(source, xr.DataTree):
        draws = reading.draws(source, "transition", name=name).values
        mean, sd = draws.mean(axis=(0, 1)), draws.std(axis=(0, 1))
    elif not isinstance(mean, np.ndarray):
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
    ticks = range(len(mean))
    ax.set(xlabel="next state", ylabel="state now", xticks=ticks, yticks=ticks)
    return ax
