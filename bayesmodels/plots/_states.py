"""States and forecasts against time, with bands."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bayesmodels._input.arrays import as_floats, as_number, row_labels
from bayesmodels._input.label_order import require_row_order
from bayesmodels.plots._moments import Layer, layers
from bayesmodels.plots._style import PALETTE, panel


def states(
    result: Any, y: Any = None, *, component: Any = None, prob: float = 0.9, ax: Axes | None = None
) -> Axes:
    """One component of the state against time, with a band that holds it with probability `prob`.

    `result` comes from `filter`, `smooth`, `forecast`, `sample_states` or `sample_forecast`. A dict
    lays several together, as in `{"filtered": ..., "smoothed": ...}`. `component` is a label or a
    position, by default the first. One series `y` is drawn as points, and a forecast then shows
    the wider band of the coming observations too.
    """
    found, prob = list(layers(result)), as_number(prob, "prob", above=0, below=1)
    names = found[0].components
    if component is not None and component not in names and component not in range(len(names)):
        raise ValueError(f"component must be one of {names}, or a position; got {component!r}")
    column = names.index(component) if component in names else component or 0
    points = None if y is None else _points(y, found)
    ax = panel(ax, (8, 3.6))
    if points is not None:
        ax.plot(*points, ".", color="black", markersize=4, label="observed", zorder=3)
    for i, layer in enumerate(found):
        color, time = PALETTE[i % len(PALETTE)], layer.time
        band = layer.band("state", column, prob)
        assert band is not None
        wider = layer.band("y", 0, prob) if points is not None else None
        for j, rows in enumerate(layer.sequences()):
            label = None if j else layer.label
            ax.fill_between(time[rows], band[0, rows], band[2, rows], color=color, alpha=0.25, lw=0)
            ax.plot(
                time[rows], band[1, rows], color=color, label=label, marker="o" * (len(rows) == 1)
            )
            if wider is not None:
                ax.plot(
                    time[rows], wider[0, rows], ":", color=color, label=label and f"{label} of y"
                )
                ax.plot(time[rows], wider[2, rows], ":", color=color)
    name = names[column] if isinstance(names[column], str) else f"state {names[column]}"
    ax.set(
        xlabel=getattr(row_labels(y), "name", None) or "time",
        ylabel=f"{name}, with {100 * prob:g}% band",
    )
    ax.legend(frameon=False, fontsize="small", ncols=5, loc="lower left", bbox_to_anchor=(0, 1))
    return ax


def _points(y: Any, found: list[Layer]) -> tuple[Any, np.ndarray]:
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
