"""Continuous states and forecasts: against time with bands, or as a track with ellipses."""

import math

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Ellipse
from scipy import stats

from bayesmodels._input.arrays import as_floats, as_number, column_labels, row_labels
from bayesmodels._input.label_order import require_row_order
from bayesmodels._input.types import DataLike
from bayesmodels.plots._bands import mark_time, on_axis
from bayesmodels.plots._history import column_names, given_series
from bayesmodels.plots._moments import Layer, StateEstimates, layers
from bayesmodels.plots._style import GREY, Style, legend_above, nth_color, panel

_MOST_ELLIPSES = 20


def states(
    result: StateEstimates,
    y: DataLike | None = None,
    *,
    component: str | int | None = None,
    prob: float = 0.9,
    ax: Axes | None = None,
) -> Axes:
    """One component of the state against time, with a band.

    Parameters
    ----------
    result : Dataset, DataTree or dict of those
        From `filter`, `smooth`, `forecast`, `sample_states` or `sample_forecast`. A dict draws
        several together, with its keys in the legend.
    y : array, optional
        One series, to draw as points. A forecast's solid line is then the median of the coming y,
        between dotted lines for its band, and the state's line is dashed.
    component : str or int, optional
        A label or a position. By default the first component.
    prob : float
        The probability inside a band.
    ax : Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    Axes

    See Also
    --------
    forecast : The coming y alone.
    components : The parts of y, each of which may be made of many states.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> flow, spec = bm.datasets.nile(), bm.LocalLevel(level_sd=38, noise_sd=123)
    >>> ax = bm.plots.states({"past": spec.smooth(flow), "ahead": spec.forecast(flow, 10)}, flow)
    """
    found, prob = list(layers(result)), as_number(prob, "prob", above=0, below=1)
    names = found[0].components
    if component is not None and component not in names and component not in range(len(names)):
        raise ValueError(f"component must be one of {names}, or a position; got {component!r}")
    column = names.index(component) if component in names else int(component or 0)
    points = None if y is None else _points(y, found)
    ax = panel(ax, (8, 3.6))
    if points is not None:
        ax.plot(*points, ".", color="black", markersize=4, label="observed", zorder=3)
    name = names[column] if isinstance(names[column], str) else f"state {names[column]}"
    for i, layer in enumerate(found):
        color, time, band = nth_color(i), layer.time, layer.band("state", column, prob)
        series = _series_of(y, layer)
        coming = None if series is None else layer.band("y", series, prob)
        for j, rows in enumerate(layer.sequences()):
            label, t, (low, middle, high) = None if j else layer.label, time[rows], band[:, rows]
            style: Style = {"color": color, "marker": "o" if len(rows) == 1 else ""}
            ax.fill_between(t, low, high, color=color, alpha=0.25, lw=0)
            if coming is None:
                ax.plot(t, middle, label=label, **style)
                continue
            ax.plot(t, coming[1, rows], label=label and f"{label} of y", **style)
            end = "_" if len(rows) == 1 else ""
            lower, _ = ax.plot(t, coming[::2, rows].T, ":", color=color, marker=end)
            lower.set_label(label and f"{100 * prob:g}% of y")
            ax.plot(t, middle, "--", color=color, linewidth=1, label=label and f"{label} of {name}")
    mark_time(ax, found[0].time.rename(getattr(row_labels(y), "name", None) or found[0].time.name))
    ax.set_ylabel(f"{name}, with {100 * prob:g}% band", parse_math=False)
    legend_above(ax, 5)
    return ax


def _series_of(y: DataLike | None, layer: Layer) -> int | None:
    """Which column of a forecast `y` is. Of several, only its name can tell."""
    if y is None or not layer.is_forecast:
        return None
    if layer.source.sizes.get("series", 1) == 1:
        return 0
    columns, name = column_names(layer.source), given_series(y).title
    return columns.index(name) if name in columns else None


def _points(y: DataLike, found: list[Layer]) -> tuple[pd.Index, np.ndarray]:
    """Where to draw y: at the states' own times if it is as long as they are, else at its index."""
    values = as_floats(y, "y", gaps=True)
    if values.size != len(values):
        raise ValueError(f"y must be one series, the one to draw; got shape {values.shape}")
    for layer in found:
        if len(layer.time) == len(values) and not layer.is_forecast:
            require_row_order(y, layer.source["time"], "y")
            return layer.time, values.ravel()
    labels = row_labels(y)
    time = pd.RangeIndex(len(values)) if labels is None else on_axis(labels, found[0].time)
    return time, values.ravel()


def track(
    result: StateEstimates, y: DataLike | None = None, *, prob: float = 0.9, ax: Axes | None = None
) -> Axes:
    """The path of a `Tracking` result on its first two axes, with ellipses for the position.

    Parameters
    ----------
    result : Dataset, DataTree or dict of those
        As for `states`.
    y : table, optional
        The measured positions, to draw as points.
    prob : float
        The probability that an ellipse holds the position.
    ax : Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import bayesmodels as bm
    >>> spec = bm.Tracking(0.1, 1, 0.1, initial_cov=1)
    >>> y = spec.simulate(30, random_seed=1)["y"]
    >>> ax = bm.plots.track({"past": spec.smooth(y), "ahead": spec.forecast(y, 5)}, y)
    """
    found, prob = list(layers(result)), as_number(prob, "prob", above=0, below=1)
    names = found[0].components
    if not {"pos1", "pos2"} <= set(names):
        raise ValueError(
            f"result must come from Tracking with two axes or more; its states are {names}"
        )
    plane = [names.index("pos1"), names.index("pos2")]
    fixes = None if y is None else as_floats(y, "y", gaps=True)
    if fixes is not None and (fixes.ndim != 2 or fixes.shape[1] < 2):
        raise ValueError(f"y must have a column for each axis; got shape {fixes.shape}")
    ax = panel(ax, (6.5, 5.5))
    if fixes is not None:
        ax.plot(*fixes.T[:2], ".", color=GREY, markersize=4, label="fixes")
    for i, layer in enumerate(found):
        mean, cov = layer.moments()
        mean, cov, color = mean[:, plane], cov[:, plane][:, :, plane], nth_color(i)
        for j, rows in enumerate(layer.sequences()):
            rows = rows[np.isfinite(cov[rows]).all(axis=(1, 2))]
            ax.plot(*mean[rows].T, color=color, label=None if j else layer.label)
            stride = max(1, math.ceil(len(rows) / _MOST_ELLIPSES))
            for t in rows[::-stride]:
                ax.add_patch(_ellipse(mean[t], cov[t], prob, color))
    columns = column_labels(y, "y")
    x_name, y_name = ("pos1", "pos2") if columns is None else columns[:2]
    ax.set(xlabel=x_name, ylabel=y_name)
    ax.set_aspect("equal", adjustable="datalim")
    ax.autoscale_view()
    title = f"{100 * prob:g}% ellipses"
    ax.legend(frameon=False, fontsize="small", title=title, title_fontsize="small")
    return ax


def _ellipse(center: np.ndarray, cov: np.ndarray, prob: float, color: str) -> Ellipse:
    axes, variances, _ = np.linalg.svd(cov)
    width, height = 2 * np.sqrt(stats.chi2.ppf(prob, 2) * variances)
    angle = np.degrees(np.arctan2(axes[1, 0], axes[0, 0]))
    return Ellipse(
        tuple(center), width, height, angle=angle, facecolor=(color, 0.1), edgecolor=(color, 0.6)
    )
