"""How an HMM moves between its states."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from bayesmodels._core.spec import Spec
from bayesmodels._input.arrays import as_number
from bayesmodels._input.trees import read_group
from bayesmodels._input.types import DataLike
from bayesmodels._runs import reading
from bayesmodels.models.hmm.hmm import HMM
from bayesmodels.models.hmm.transitions import WEIGHTS, Logistic
from bayesmodels.plots._style import BLUE, GREY, legend_above, nth_color, panel

_MOST_WRITTEN = 10  # a larger matrix has no room for its numbers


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
    if isinstance(mean, Logistic) or (
        isinstance(source, xr.DataTree) and WEIGHTS in read_group(source, "posterior", name)
    ):
        raise ValueError(
            "these transitions depend on covariates; draw them with bm.plots.stationary"
        )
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


def stationary(
    spec: HMM,
    x: DataLike,
    idata: xr.DataTree | None = None,
    *,
    column: str | None = None,
    prob: float = 0.9,
    name: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The long-run share of time in each state, against one covariate of the transitions.

    Parameters
    ----------
    spec : HMM
        With `Logistic` transitions, whose weights are known unless `idata` is given.
    x : table
        The covariates. One runs over its range, and the others are held at their means.
    idata : DataTree, optional
        Draws of the weights. The lines are then medians, within bands.
    column : str, optional
        The covariate to vary, if there are several.
    prob : float
        The probability of the bands.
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
    >>> spec = bm.HMM(2, transition=bm.transitions.Logistic(weights=[[-2, 1], [-2, -1]]))
    >>> ax = bm.plots.stationary(spec, {"temperature": [-3, 3]})
    """
    if not isinstance(spec, HMM) or spec._logistic is None:
        raise TypeError(f"spec must be an HMM with Logistic transitions; got {spec!r}")
    prob, few = as_number(prob, "prob", above=0, below=1), idata
    if isinstance(idata, xr.DataTree):
        few = idata.isel(chain=[0], draw=[0])
    coords = spec.stationary(few, x=x, name=name).coords
    table = pd.DataFrame({k: v.values for k, v in coords.items() if v.dims == ("row",) != (k,)})
    if column is None and table.shape[1] == 1:
        column = table.columns[0]
    if column not in table.columns:
        raise ValueError(f"column must be one of {list(table.columns)}; got {column!r}")
    grid = np.linspace(table[column].min(), table[column].max(), 100)
    shares = spec.stationary(
        idata, x=pd.DataFrame({**table.mean(), column: grid}), name=name
    ).values
    levels = [0.5, (1 - prob) / 2, (1 + prob) / 2]
    middle, low, high = np.quantile(shares.reshape(-1, *shares.shape[-2:]), levels, axis=0)
    ax = panel(ax, (6, 3.6))
    for k in range(middle.shape[1]):
        ax.plot(grid, middle[:, k], color=nth_color(k), label=f"state {k}")
        if shares.ndim > 2:
            ax.fill_between(grid, low[:, k], high[:, k], color=nth_color(k), alpha=0.2, linewidth=0)
    if shares.ndim > 2:
        ax.fill_between([], [], color=GREY, alpha=0.2, linewidth=0, label=f"{100 * prob:g}% band")
    ax.plot(table[column], np.full(len(table), 0.015), "|", color=GREY, alpha=0.3, markersize=6)
    ax.set(ylabel="long-run share of the time", ylim=(0, 1))
    ax.set_xlabel(str(column), parse_math=False)
    legend_above(ax, 5)
    return ax
