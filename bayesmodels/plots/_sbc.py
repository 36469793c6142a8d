"""The ranks of simulation-based calibration."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy import stats

from bayesmodels._checks.sbc import bands
from bayesmodels._checks.sbc.report import LEVELS, Report
from bayesmodels.plots._style import BLUE, GREY, VERMILION, panels

_MOST_PANELS = 12
_BINS = 10


def ranks(report: Report, kind: str, ax: Any) -> list[Axes]:
    """One panel for each quantity, with the grey band that uniform ranks keep to."""
    if kind not in ("ecdf", "hist"):
        raise ValueError(f'kind must be "ecdf" or "hist"; got {kind!r}')
    verdicts = report._worst(_MOST_PANELS)["verdict"]
    axes = panels(ax, len(verdicts), 3 if len(verdicts) != 4 else 2, (3.6, 2.8))
    draw = _ecdf if kind == "ecdf" else _histogram
    for panel, (label, verdict) in zip(axes, verdicts.items(), strict=True):
        color = BLUE if verdict == "ok" else VERMILION
        draw(panel, report.ranks[label].to_numpy(), report.threshold, color)
        panel.set(xlabel=f"rank of the true {label}", xlim=(0, LEVELS))
        title = "uniform" if verdict == "ok" else verdict
        panel.set_title(title, size="medium", color=GREY if verdict == "ok" else VERMILION)
    return axes


def _ecdf(panel: Axes, values: np.ndarray, alpha: float, color: str) -> None:
    n, edges = len(values), np.arange(LEVELS + 1)
    low, high, seen = (
        np.concatenate([[0], counts, [n]]) / n - edges / LEVELS
        for counts in (*bands.band(n, LEVELS, alpha), bands.counts(values, LEVELS))
    )
    panel.fill_between(edges, low, high, color=GREY, alpha=0.2, linewidth=0)
    panel.plot(edges, seen, color=color)
    panel.set(ylabel="ECDF less uniform")


def _histogram(panel: Axes, values: np.ndarray, alpha: float, color: str) -> None:
    panel.axhspan(
        *stats.binom.interval(1 - alpha / _BINS, len(values), 1 / _BINS),
        color=GREY, alpha=0.2, linewidth=0,
    )  # fmt: skip
    panel.hist(values, _BINS, range=(0, LEVELS), color=color, rwidth=0.9)
    panel.set(ylabel="simulations")
