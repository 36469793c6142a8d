"""States and forecasts against time, with bands."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayesmodels._input.arrays import as_floats, as_number, row_labels
from bayesmodels._input.label_order import require_row_order
from bayesmodels._input.types import DataLike
from bayesmodels.plots._moments import Layer, StateEstimates, layers
from bayesmodels.plots._style import legend_above, nth_color, panel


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
        One series, to draw as points. A forecast then also shows the band of the coming y.
    component : str or int, optional
        A label or a position. By default the first component.
    prob : float
        The probability that a band holds.
    ax : Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    Axes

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
    for i, layer in enumerate(found):
        color, time = nth_color(i), layer.time
        band = layer.band("state", column, prob)
        assert band is not None
        wider = layer.band("y", 0, prob) if points is not None else None
        for j, rows in enumerate(layer.sequences()):
            label, t, (low, middle, high) = None if j else layer.label, time[rows], band[:, rows]
            ax.fill_between(t, low, high, color=color, alpha=0.25, lw=0)
            ax.plot(t, middle, color=color, label=label, marker="o" if len(rows) == 1 else "")
            if wider is not None:
                ax.plot(t, wider[0, rows], ":", color=color, label=label and f"{label} of y")
                ax.plot(t, wider[2, rows], ":", color=color)
    name = names[column] if isinstance(names[column], str) else f"state {names[column]}"
    ax.set(
        xlabel=getattr(row_labels(y), "name", None) or "time",
        ylabel=f"{name}, with {100 * prob:g}% band",
    )
    legend_above(ax, 5)
    return ax


def _points(y: DataLike, found: list[Layer]) -> tuple[pd.Index | np.ndarray, np.ndarray]:
    """Where to draw y: at the states' own times if it is as long as they are, else at its index."""
    values = as_floats(y, "y", gaps=True)
    if values.size != len(values):
        raise ValueError(f"y must be one series, the one to draw; got shape {values.shape}")
    for layer in found:
        if len(layer.time) == len(values) and not {"y", "y_mean"} & set(layer.source):
            require_row_order(y, layer.source["time"], "y")
            return layer.time, values.ravel()
    labels = row_labels(y)
    time = np.arange(len(values)) if labels is None else labels
    return time.to_timestamp() if hasattr(time, "to_timestamp") else time, values.ravel()
