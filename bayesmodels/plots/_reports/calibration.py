"""Reliability diagrams, and the PIT and coverage of predictive distributions."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayesmodels._runs import uniformity
from bayesmodels.plots._style import BLUE, GREY, SKY, VERMILION, AxesLike, panel, panels

_BARS = 0.16  # the height of the tallest bar of counts


def reliability(
    table: pd.DataFrame, ece: float, expected: float, event: bool, prob: float, ax: Axes | None
) -> Axes:
    """Accuracy against confidence, with each bin's gap, band and count."""
    ax = panel(ax, (4.4, 4.4))
    bins = table[table["count"] > 0]
    lefts, widths, x = bins["lower"], bins["upper"] - bins["lower"], bins["confidence"]
    low, high = bins["band_low"], bins["band_high"]
    ax.bar(lefts, high - low, widths, low, align="edge", color=SKY, alpha=0.4, label=_label(prob))
    ax.plot([0, 1], [0, 1], color=GREY, linewidth=0.8, linestyle="--")
    ax.vlines(x, x, bins["accuracy"], color=VERMILION, linewidth=1.5, label="gap")
    ax.plot(x, bins["accuracy"], "o", color=BLUE, markersize=4.5, label="observed")

    floor = -_BARS - 0.08
    heights = _BARS * bins["count"] / bins["count"].max()
    ax.bar(lefts, heights, widths, floor, align="edge", color="0.75", edgecolor="white")
    if len(bins) <= 20:
        for left, width, count in zip(lefts, widths, bins["count"], strict=True):
            if width > 0.03:
                place = (left + width / 2, floor + 0.015)
                ax.text(*place, f"{count:,}", size="x-small", rotation=90, ha="center", va="bottom")
    ax.axhline(-0.04, color="0.85", linewidth=0.6)
    ticks = np.linspace(0, 1, 6)
    ax.set_yticks([floor + _BARS / 2, *ticks], ["rows", *(f"{tick:.1f}" for tick in ticks)])
    ax.set(
        xlim=(-0.02, 1.02),
        ylim=(floor, 1.03),
        xlabel="predicted probability" if event else "confidence",
        ylabel="observed frequency" if event else "accuracy",
    )
    ax.set_title(f"ECE {ece:.3f} ({expected:.3f} if calibrated)", size="medium")
    ax.legend(frameon=False, fontsize="small", loc="upper left")
    return ax


def pit_and_coverage(
    pit: np.ndarray, curve: pd.DataFrame, prob: float, ax: AxesLike | None
) -> list[Axes]:
    """The PIT's ECDF less the uniform one, and coverage against its level, each in its band."""
    left, right = panels(ax, 2, 2, (4.2, 3.6))
    low, high, observed = uniformity.ecdf_difference(*uniformity.as_ranks(pit), 1 - prob)
    x = np.linspace(0, 1, len(observed))
    _band(left, x, low, high, prob)
    left.axhline(0, color=GREY, linewidth=0.8, linestyle="--")
    left.plot(x, observed, color=BLUE, label="observed")
    left.set(xlim=(0, 1), xlabel="PIT", ylabel="ECDF minus uniform")
    left.set_title("Band for the whole curve", size="medium")

    _band(right, curve.index, curve["band_low"], curve["band_high"], prob)
    right.plot([0, 1], [0, 1], color=GREY, linewidth=0.8, linestyle="--")
    right.plot(curve.index, curve["coverage"], color=BLUE, label="observed")
    right.set(xlim=(0, 1), ylim=(0, 1.02), xlabel="level of the interval", ylabel="share covered")
    right.set_title("Band for each level", size="medium")
    right.legend(frameon=False, fontsize="small", loc="upper left")
    return [left, right]


def _band(ax: Axes, x: np.ndarray, low: np.ndarray, high: np.ndarray, prob: float) -> None:
    ax.fill_between(x, low, high, color=SKY, alpha=0.4, linewidth=0, label=_label(prob))


def _label(prob: float) -> str:
    return f"if calibrated ({100 * prob:g}%)"
