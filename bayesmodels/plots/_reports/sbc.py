"""The ranks of simulation-based calibration."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy import stats

from bayesmodels._runs import uniformity
from bayesmodels.plots._style import BLUE, GREY, VERMILION, AxesLike, show_verdict, small_panels

_BINS = 10


def rank_panels(
    ranks: pd.DataFrame,
    verdicts: pd.Series,
    levels: int,
    alpha: float,
    kind: str,
    ax: AxesLike | None,
) -> list[Axes]:
    """One panel for each verdict, with the grey band that uniform ranks keep to."""
    if kind not in ("ecdf", "hist"):
        raise ValueError(f'kind must be "ecdf" or "hist"; got {kind!r}')
    axes = small_panels(ax, len(verdicts))
    draw = _ecdf if kind == "ecdf" else _histogram
    for panel, (label, verdict) in zip(axes, verdicts.items(), strict=True):
        draw(panel, ranks[label].to_numpy(), levels, alpha, BLUE if verdict == "ok" else VERMILION)
        panel.set(xlabel=f"rank of the true {label}", xlim=(0, levels))
        show_verdict(panel, verdict, if_ok="uniform")
    axes[0].set_ylabel(f"{axes[0].get_ylabel()}, with {100 * (1 - alpha):.4g}% band")
    return axes


def _ecdf(panel: Axes, ranks: np.ndarray, levels: int, alpha: float, color: str) -> None:
    low, high, observed = uniformity.ecdf_difference(ranks, levels, alpha)
    panel.fill_between(np.arange(levels + 1), low, high, color=GREY, alpha=0.2, linewidth=0)
    panel.plot(observed, color=color)
    panel.set(ylabel="ECDF less uniform")


def _histogram(panel: Axes, ranks: np.ndarray, levels: int, alpha: float, color: str) -> None:
    low, high = stats.binom.interval(1 - alpha / _BINS, len(ranks), 1 / _BINS)
    panel.axhspan(low, high, color=GREY, alpha=0.2, linewidth=0)
    panel.hist(ranks, _BINS, range=(0, levels), color=color, rwidth=0.9)
    panel.set(ylabel="simulations")
