"""A track in the plane: the fixes, the path, and ellipses of uncertainty."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Ellipse
from scipy import stats

from bayesmodels._input.arrays import as_floats, as_number, column_labels
from bayesmodels.plots._moments import layers
from bayesmodels.plots._style import GREY, PALETTE, panel

_MOST_ELLIPSES = 20


def track(result: Any, y: Any = None, *, prob: float = 0.9, ax: Axes | None = None) -> Axes:
    """The first two axes of a `Tracking` result, with ellipses that hold the position with `prob`.

    `result` is as for `states`: `{"smoothed": spec.smooth(y), "forecast": spec.forecast(y, 10)}`,
    or a DataTree after `sample_states` and `sample_forecast`. `y` adds the fixes.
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
        mean, cov, color = mean[:, plane], cov[:, plane][:, :, plane], PALETTE[i % len(PALETTE)]
        for j, rows in enumerate(layer.sequences()):
            rows = rows[np.isfinite(cov[rows]).all(axis=(1, 2))]
            ax.plot(*mean[rows].T, color=color, label=None if j else layer.label)
            for t in rows[:: -max(1, -(-len(rows) // _MOST_ELLIPSES))]:
                ax.add_patch(_ellipse(mean[t], cov[t], prob, color))
    columns = column_labels(y, "y")
    x_name, y_name = ("pos1", "pos2") if columns is None else columns[:2]
    ax.set(xlabel=x_name, ylabel=y_name)
    ax.set_aspect("equal", adjustable="datalim")
    ax.autoscale_view()
    ax.legend(
        frameon=False, fontsize="small", title=f"{100 * prob:g}% ellipses", title_fontsize="small"
    )
    return ax


def _ellipse(center: np.ndarray, cov: np.ndarray, prob: float, color: str) -> Ellipse:
    axes, variances, _ = np.linalg.svd(cov)
    width, height = 2 * np.sqrt(stats.chi2.ppf(prob, 2) * variances)
    angle = np.degrees(np.arctan2(axes[1, 0], axes[0, 0]))
    return Ellipse(
        tuple(center), width, height, angle=angle, facecolor=(color, 0.1), edgecolor=(color, 0.6)
    )
