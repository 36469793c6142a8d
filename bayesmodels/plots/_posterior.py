"""Posteriors, sampled and exact."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayesmodels._core.posterior import ExactPosterior, scalar_names
from bayesmodels.plots._style import BLUE, GREY, SKY, VERMILION, panels

_MOST_PANELS = 12


def draws_beside_exact(
    draws: Mapping[str, np.ndarray] | None,
    exact: ExactPosterior,
    verdicts: pd.Series | None,
    ax: Any,
) -> list[Axes]:
    """One panel for each scalar, those that failed first if there are too many to show."""
    scalars = [
        (label, key, index)
        for key in exact
        for shape in [tuple(map(len, exact.coords(key).values()))]
        for label, index in zip(
            scalar_names(key, list(exact.coords(key).values())), np.ndindex(shape), strict=True
        )
    ]
    if verdicts is not None and len(scalars) > _MOST_PANELS:
        scalars.sort(key=lambda scalar: verdicts[scalar[0]] == "ok")
    scalars = scalars[:_MOST_PANELS]
    axes = panels(ax, len(scalars), 3 if len(scalars) != 4 else 2, (3.6, 2.8))
    for panel, (label, key, index) in zip(axes, scalars, strict=True):
        low, high = (np.asarray(end)[index] for end in exact[key].interval(0.998))
        if draws is not None:
            values = draws[key][:, :, *index].ravel()
            values = values[np.isfinite(values)]
            if values.size:
                low, high = (
                    min(low, np.quantile(values, 0.005)),
                    max(high, np.quantile(values, 0.995)),
                )
            if high > low:
                counts, edges = np.histogram(values, 40, (float(low), float(high)))
                heights = counts / (max(values.size, 1) * np.diff(edges))
                panel.stairs(heights, edges, fill=True, color=SKY, alpha=0.7, label="sampled")
        grid = np.linspace(low, high, 300)
        density = exact[key].pdf(grid.reshape(-1, *[1] * len(index)))[:, *index]
        panel.plot(grid, density, color=BLUE if draws is None else "black", label="exact")
        panel.set(xlabel=label, ylabel="density", yticks=[], ylim=(0, None))
        panel.locator_params(axis="x", nbins=4)
        if verdicts is not None:
            verdict = verdicts[label]
            panel.set_title(
                "agrees" if verdict == "ok" else verdict,
                size="medium",
                color=GREY if verdict == "ok" else VERMILION,
            )
    if draws is not None:
        axes[0].legend(frameon=False, fontsize="small")
    return axes


def posterior(exact: ExactPosterior, *, ax: Any = None) -> list[Axes]:
    """The exact density of each scalar, for the first twelve. `verify(...).plot()` adds draws."""
    if not isinstance(exact, ExactPosterior):
        raise TypeError(
            f"exact must be what spec.posterior(y) returns; got a {type(exact).__name__}"
        )
    return draws_beside_exact(None, exact, None, ax)
