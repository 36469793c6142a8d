"""The regimes of a series."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from bayesmodels._input.arrays import as_array, as_floats, as_labelled, row_labels
from bayesmodels._input.label_order import require_row_order
from bayesmodels._input.trees import read_group
from bayesmodels._input.types import DataLike
from bayesmodels._runs import reading
from bayesmodels.models.hmm.data import Observations
from bayesmodels.models.hmm.spec import DiscreteSpec
from bayesmodels.plots._mixture import densities, fitted
from bayesmodels.plots._style import GREY, AxesLike, legend_above, nth_color, panels


def regimes(
    result: xr.Dataset | xr.DataTree,
    y: DataLike,
    *,
    path: DataLike | None = None,
    spec: DiscreteSpec | None = None,
    x: DataLike | None = None,
    name: str | None = None,
    ax: AxesLike | None = None,
) -> list[Axes]:
    """The series shaded by regime, above the probability of each regime at each step.

    Parameters
    ----------
    result : Dataset or DataTree
        From `filter`, `smooth` or `sample_states` of a model with discrete states.
    y : array or table
        The series. Each step takes the colour of its most probable state.
    path : array, optional
        States to colour the steps by instead, such as `decode` gives.
    spec : HMM or Mixture, optional
        The model, with every parameter known unless `result` has draws. Each column of `y` then has
        its own panel and, beside it, each state's density over the histogram.
    x : table, optional
        The covariates, if `spec` takes any.
    name : str, optional
        The `name=` that the model had inside a larger one.
    ax : list of Axes, optional
        Where to draw, as they are returned. By default a new figure is made.

    Returns
    -------
    list of Axes
        The series, or each column; the probabilities; and then any histograms.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> emission = bm.emissions.Poisson(rate=[15, 26])
    >>> spec = bm.HMM(2, emission, transition=[[0.9, 0.1], [0.2, 0.8]], initial=[0.5, 0.5])
    >>> counts = bm.datasets.earthquakes()
    >>> top, bottom, beside = bm.plots.regimes(spec.smooth(counts), counts, spec=spec)
    """
    probability = _probabilities(result, name)
    steps, count = probability.shape
    groups = probability["group"].values if "group" in probability.coords else None
    if spec is None:
        drawn = [(str(getattr(y, "name", None) or "y"), *_heights(y, steps))]
    else:
        data = {key: value for key, value in (("x", x), ("groups", groups)) if value is not None}
        problem, points = fitted(
            spec, y, result if isinstance(result, xr.DataTree) else None, name, data
        )
        drawn = _columns(problem.data, y, steps)
    states = probability.values.argmax(axis=1) if path is None else as_floats(path, "path")
    if states.shape != (steps,):
        raise ValueError(f"path must have a state for each of {steps} steps; got {states.shape}")
    require_row_order(y, probability["time"], "y")
    require_row_order(path, probability["time"], "path")
    rows = len(drawn)
    ax = _layout(rows, beside=spec is not None) if ax is None else ax
    made = panels(ax, rows + 1 + rows * (spec is not None))

    labels = probability["time"].to_index()
    time = labels.to_timestamp() if isinstance(labels, pd.PeriodIndex) else labels
    groups = np.zeros(steps) if groups is None else groups
    order = np.argsort(pd.factorize(groups)[0], kind="stable")
    xlabel = getattr(row_labels(y), "name", None) or "time"
    if time.dtype.kind not in "iufMm" or not (
        time[order].is_monotonic_increasing and time.is_unique
    ):
        time, xlabel = np.argsort(order), "step"  # sequences go end to end
    sequences = np.split(order, np.flatnonzero(groups[order][1:] != groups[order][:-1]) + 1)
    colors, size = [nth_color(k) for k in range(count)], 4 if steps < 400 else 2
    for top, (label, values, ticks) in zip(made, drawn, strict=False):
        _shade(top, time[order], states[order], colors)
        for own in sequences:
            top.plot(time[own], values[own], color=GREY, linewidth=0.5, alpha=0.6)
        for k, color in enumerate(colors):
            lines = top.plot(
                time[states == k], values[states == k], "o", color=color, markersize=size
            )
            lines[0].set_label(f"state {k}")
        if ticks is not None:
            top.set_yticks(range(len(ticks)), map(str, ticks), parse_math=False)
        top.set_ylabel(label, parse_math=False)
    legend_above(made[0], 6)
    made[rows].stackplot(
        time[order], probability.values[order].T, colors=colors, step="mid", linewidth=0
    )
    made[rows].set(ylabel="P(state)", ylim=(0, 1))
    made[rows].set_xlabel(str(xlabel), parse_math=False)
    for column, beside in enumerate(made[rows + 1 :]):
        densities(beside, problem, points, column, "state")
        beside.set_xlabel(drawn[column][0], parse_math=False)
        if column == 0:
            band = ", with 90% band" * (len(points) > 1)
            beside.set_title(f"dashed: all states{band}", size="small", loc="right")
    return made


def _layout(rows: int, beside: bool) -> list[Axes]:
    figure = plt.figure(figsize=(10.5 if beside else 8, 2.2 + 2.4 * rows), layout="constrained")
    heights, widths = [2] * rows + [1], [2.6, 1][: 1 + beside]
    grid = figure.add_gridspec(rows + 1, len(widths), height_ratios=heights, width_ratios=widths)
    made = [figure.add_subplot(grid[0, 0])]
    made += [figure.add_subplot(grid[i, 0], sharex=made[0]) for i in range(1, rows + 1)]
    made += [figure.add_subplot(grid[i, 1]) for i in range(rows * beside)]
    for i, axes in enumerate(made):
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelbottom=i >= rows)
    return made


def _shade(ax: Axes, time: pd.Index | np.ndarray, states: np.ndarray, colors: list[str]) -> None:
    whole_height = ax.get_xaxis_transform()
    for k, color in enumerate(colors):
        ax.fill_between(
            time, 0, states == k, step="mid", color=color, alpha=0.13, lw=0, transform=whole_height
        )


def _columns(data: Observations, y: DataLike, steps: int) -> list[tuple[str, np.ndarray, Any]]:
    """Each column's name, its values, and the categories that those stand for."""
    if len(data) != steps:
        raise ValueError(f"y must have the result's {steps} rows; got {len(data)}")
    names = [getattr(y, "name", None) or "y"] if data.columns is None else data.columns
    return [(str(name), data.values[:, j], data.coded.get(j)) for j, name in enumerate(names)]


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
