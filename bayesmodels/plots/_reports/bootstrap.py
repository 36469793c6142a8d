"""Replicates of a statistic, over posteriors and other replicates."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bayesmodels.exact.marginals import Marginal
from bayesmodels.plots._style import GREEN, GREY, ORANGE, PURPLE, SKY, VERMILION, AxesLike, panels

_MOST_PANELS = 12
_BINS = 40
_HEADROOM = 1.6  # the axes are this much taller than the curves, to leave room for the legend
_OUTLINES = (VERMILION, GREEN, PURPLE, ORANGE)

type Curve = tuple[str, Marginal | np.ndarray, tuple[int, ...]]
"""A label, a marginal or draws along the last axis, and the index of the entry to show."""


def draw_replicates(
    replicates: np.ndarray,
    estimates: np.ndarray,
    curves: Sequence[list[Curve]],
    labels: Sequence[str],
    names: tuple[str, str],
    p_values: np.ndarray | None,
    ax: AxesLike | None,
) -> list[Axes]:
    """A histogram of each column of `replicates`, with that column's estimate, curves and label.

    `names` are what the legend calls the replicates and the estimate.
    """
    count = min(len(labels), _MOST_PANELS)
    axes = panels(ax, count, 3 if count != 4 else 2, (6.0, 3.2) if count == 1 else (3.8, 2.9))
    for i, panel in enumerate(axes):
        _densities(panel, replicates[:, i], estimates[i], curves[i], names[0])
        if np.isfinite(estimates[i]):
            panel.axvline(estimates[i], ymax=1 / _HEADROOM, color=GREY, ls=":", label=names[1])
        if p_values is not None:
            panel.set_title(f"P(replicated ≥ observed) = {p_values[i]:.2g}", size="medium")
        top = _HEADROOM * panel.get_ylim()[1]
        panel.set(xlabel=labels[i], ylabel="density", yticks=[], ylim=(0, top))
        panel.locator_params(axis="x", nbins=5)
    axes[0].legend(frameon=False, fontsize="small", loc="upper right")
    return axes


def _densities(
    panel: Axes, replicates: np.ndarray, estimate: float, curves: list[Curve], name: str
) -> None:
    """One histogram and its curves, over a range that holds nearly all of each."""
    ends = [*np.quantile(replicates, [0.002, 0.998]), estimate]
    for _, curve, index in curves:
        if isinstance(curve, np.ndarray):
            ends += list(np.nanquantile(curve[index], [0.002, 0.998]))
        else:
            ends += [np.asarray(end)[index] for end in curve.interval(0.996)]
    low, high = np.nanmin(ends), np.nanmax(ends)
    if low == high:
        low, high = low - (abs(low) or 1) / 10, high + (abs(high) or 1) / 10
    _histogram(panel, replicates, low, high, name, SKY, fill=True, alpha=0.8)
    grid, colors, styles = np.linspace(low, high, 300), cycle(_OUTLINES), cycle(("-", "--", "-."))
    for label, curve, index in curves:
        if isinstance(curve, np.ndarray):
            _histogram(panel, curve[index], low, high, label, next(colors), linewidth=1.5)
        else:
            density = curve.pdf(grid.reshape(-1, *[1] * len(index))).T[index[::-1]]
            panel.plot(grid, density, color="black", linestyle=next(styles), label=label)


def _histogram(
    panel: Axes, values: np.ndarray, low: float, high: float, label: str, color: str, **style: Any
) -> None:
    """A density histogram. For evenly spaced values, every bin spans as many possible ones."""
    values = values[np.isfinite(values)]
    width = (high - low) / _BINS
    gaps = np.diff(np.unique(values))
    gaps = gaps[gaps > 1e-6 * width]
    if not gaps.size:
        span = (values[0] - width / 2, values[0] + width / 2)
        panel.axvspan(*span, ymax=1 / _HEADROOM, color=color, label=f"{label} (one value)")
        return
    first = low
    if np.allclose(steps := gaps / gaps.min(), steps.round(), rtol=0, atol=1e-4):
        step = gaps.min()
        width = step * max(1, round(width / step))
        first = values[0] + step * (np.floor((low - values[0]) / step + 1e-6) - 0.5)
    edges = first + width * np.arange(np.ceil((high - first) / width - 1e-9) + 1)
    heights = np.histogram(values, edges)[0] / (len(values) * width)
    panel.stairs(heights, edges, label=label, color=color, **style)
