"""A track in the plane: the fixes, the path, and ellipses of uncertainty."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Ellipse
from scipy import stats

from bayesmodels._input.arrays import as_floats, as_number, column_labels
from bayesmodels._input.types import DataLike
from bayesmodels.plots._moments import StateEstimates, layers
from bayesmodels.plots._style import GREY, nth_color, panel

_MOST_ELLIPSES = 20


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
