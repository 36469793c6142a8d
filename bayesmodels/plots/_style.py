"""The look that all plots share. Colours are Okabe and Ito's, safe for colour-blind readers."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.legend import Legend

type AxesLike = Axes | Sequence[Axes] | np.ndarray
"""One set of axes or several, as `plt.subplots` returns them."""

type Style = dict[str, Any]
"""Keywords for one of Matplotlib's drawing calls."""

BLUE, VERMILION, GREEN, ORANGE = "#0072B2", "#D55E00", "#009E73", "#E69F00"
PURPLE, SKY, YELLOW, GREY = "#CC79A7", "#56B4E9", "#F0E442", "#555555"
PALETTE = (BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY, YELLOW, GREY)
_LEGEND: Style = {"frameon": False, "fontsize": "small"}


def nth_color(k: int) -> str:
    return PALETTE[k % len(PALETTE)]


def legend_above(ax: Axes, ncols: int, entries: Mapping[str, Artist] | None = None) -> None:
    """A legend of the `entries`, or else of all that has a label."""
    given = () if entries is None else (list(entries.values()), list(entries))
    _as_text(ax.legend(*given, ncols=ncols, loc="lower left", bbox_to_anchor=(0, 1), **_LEGEND))


def shared_legend(axes: Sequence[Axes], own_figure: bool) -> None:
    """One legend for all the panels: above the first, unless its title is there."""
    entries = {
        label: handle
        for ax in axes
        for handle, label in zip(*ax.get_legend_handles_labels(), strict=True)
    }
    first, handles = axes[0], list(entries.values())
    if not first.get_title():
        legend_above(first, 6, entries)
    elif own_figure:
        first.figure.legend(handles=handles, ncols=6, loc="outside upper center", **_LEGEND)
    else:
        first.legend(handles=handles, ncols=2, **_LEGEND)


def _as_text(legend: Legend) -> None:
    for text in legend.get_texts():
        text.set_parse_math(False)


def panels(
    ax: AxesLike | None, count: int, columns: int = 1, size: tuple[float, float] = (7, 3.2)
) -> list[Axes]:
    """The user's axes, or `count` new ones of `size` inches each, in rows of `columns`."""
    if ax is not None:
        given = list(np.asarray(ax).flat)
        if len(given) != count:
            raise ValueError(f"ax must hold {count} axes for this plot; got {len(given)}")
        return given
    columns = min(columns, count)
    rows = -(-count // columns)
    figure = plt.figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    made = [figure.add_subplot(rows, columns, i + 1) for i in range(count)]
    for axes in made:
        axes.spines[["top", "right"]].set_visible(False)
    return made


def panel(ax: Axes | None, size: tuple[float, float] = (7, 3.2)) -> Axes:
    """The user's axes, or a new one."""
    return panels(ax, 1, size=size)[0]


def small_panels(ax: AxesLike | None, count: int) -> list[Axes]:
    """The user's axes, or new ones in rows of three. Four make a square."""
    return panels(ax, count, 3 if count != 4 else 2, (3.6, 2.8))


def note(ax: Axes, text: str) -> None:
    """Small print in the panel's lower right corner, such as the probability of its regions."""
    backing = {"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 1}
    place: Style = {"transform": ax.transAxes, "ha": "right", "va": "bottom"}
    ax.text(0.99, 0.015, text, size="x-small", color=GREY, bbox=backing, **place)


def show_verdict(panel: Axes, verdict: str, if_ok: str) -> None:
    """A check's verdict as the panel's title, in red if it failed."""
    title, color = (if_ok, GREY) if verdict == "ok" else (verdict, VERMILION)
    panel.set_title(title, size="medium", color=color, parse_math=False)
