"""Draws of two scalars over the contours of their posterior."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from scipy import stats

from bayesmodels.plots._style import note

_MASSES = (0.9, 0.5)  # inside the contours
_MOST_DOTS = 1500


def draws_over_contours(
    panel: Axes, draws: np.ndarray, truth: np.ndarray, labels: tuple[str, str], color: str
) -> None:
    """`draws` and `truth` are (2, point). A scale that spans decades gets a logarithmic axis."""
    low, high = np.quantile(truth, [0.002, 0.998], axis=1)
    logs = (truth.min(axis=1) > 0) & (high > 100 * low) & (high > 5 * np.median(truth, axis=1))
    logs &= draws.min(axis=1, initial=1) > 0
    dots = draws[:, :: 1 + draws.shape[1] // _MOST_DOTS]
    panel.scatter(dots[0], dots[1], s=4, color=color, alpha=0.35, linewidths=0)
    inside = truth[:, ((low[:, None] <= truth) & (truth <= high[:, None])).all(axis=0)]
    inside[logs] = np.log(inside[logs])
    if abs(np.corrcoef(inside)[0, 1]) < 1 - 1e-9:
        # The grid follows the cloud's own axes, so that it resolves a narrow ridge.
        center, root = inside.mean(axis=1, keepdims=True), np.linalg.cholesky(np.cov(inside))
        z = np.linalg.solve(root, inside - center)
        density = stats.gaussian_kde(z)
        mesh = np.array(np.meshgrid(*(np.linspace(x.min() - 0.5, x.max() + 0.5, 60) for x in z)))
        levels = np.quantile(density(z[:, :1000]), 1 - np.array(_MASSES))
        places = (center + root @ mesh.reshape(2, -1)).reshape(mesh.shape)
        places[logs] = np.exp(places[logs])
        heights = density(mesh.reshape(2, -1)).reshape(mesh.shape[1:])
        panel.contour(*places, heights, np.unique(levels), colors="black", linewidths=1)
        note(panel, f"contours hold {_MASSES[1]:.0%} and {_MASSES[0]:.0%} of the answer")
    else:
        panel.plot(*truth[:, np.argsort(truth[0])], color="black", linewidth=1)
    if dots.size:
        ends = np.nanquantile(dots, [0.02, 0.98], axis=1)
        low, high = np.fmin(low, ends[0]), np.fmax(high, ends[1])
    margins = np.where(logs, 0, 0.08 * (high - low))
    scales = np.where(logs, "log", "linear")
    panel.set(xscale=scales[0], yscale=scales[1])
    panel.set(xlim=(low[0] - margins[0], high[0] + margins[0]))
    panel.set(ylim=(low[1] - margins[1], high[1] + margins[1]))
    for axis, label, log in zip((panel.xaxis, panel.yaxis), labels, logs, strict=True):
        axis.set_label_text(label, parse_math=False)
        if not log:
            axis.set_major_locator(MaxNLocator(4))
