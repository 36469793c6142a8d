"""The panels of a backtest's scores, and of an event's impact."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from bayesmodels.plots._bands import data_line, line_with_bands, mark_time, on_axis
from bayesmodels.plots._style import GREY, AxesLike, Style, legend_above, nth_color, panels

_TITLES = {"crps": "CRPS", "log_score": "log score"}
_RULE: Style = {"color": GREY, "linewidth": 0.8, "zorder": 0}


def backtest_panels(scores: xr.Dataset, score: str, prob: float, ax: AxesLike | None) -> list[Axes]:
    """The last model of `scores` is the baseline."""
    axes = by_horizon, coverage, by_origin = panels(ax, 3, size=(7, 2.3))
    horizons, origins = scores.indexes["horizon"], on_axis(scores.indexes["origin"])
    models = scores["model"].values.tolist()
    for k, model in enumerate(models):
        own, last = scores.sel(model=model), k == len(models) - 1
        style: Style = {"color": GREY, "linestyle": "--"} if last else {"color": nth_color(k)}
        for panel, along, means in (
            (by_horizon, horizons, own[score].mean("origin")),
            (coverage, horizons, own["covered"].mean("origin")),
            (by_origin, origins, own[score].mean("horizon")),
        ):
            panel.plot(along, means, marker="." if len(along) <= 40 else "", **style)
            mark_time(panel, along.rename("origin" if panel is by_origin else "steps ahead"))
    coverage.axhline(prob, **_RULE)
    coverage.set_ylabel(f"share in the\n{100 * prob:g}% interval")
    for panel in (by_horizon, by_origin):
        panel.set_ylabel(f"mean {_TITLES[score]}")
    legend_above(by_horizon, 4, dict(zip(map(str, models), by_horizon.lines, strict=True)))
    return axes


def impact_panels(
    y: pd.Series, effects: xr.Dataset, prob: float, ax: AxesLike | None
) -> list[Axes]:
    axes, time = panels(ax, 3, size=(7, 2.3)), on_axis(y.index)
    after = time[-effects.sizes["time"] :]
    data_line(axes[0], time, y.to_numpy(), label="data")
    titles = {"counterfactual": "y", "effect": "effect", "cumulative": "cumulative effect"}
    for panel, (name, title) in zip(axes, titles.items(), strict=True):
        levels = (1 - prob) / 2, 0.5, (1 + prob) / 2
        lower, median, upper = np.quantile(effects[name].values, levels, axis=0)
        label = "forecast from the rows before" if panel is axes[0] else None
        line_with_bands(panel, after, median, {prob: (lower, upper)}, label=label)
        panel.axvline(after[0], linestyle=":", **_RULE)
        panel.set_ylabel(title)
        if panel is not axes[0]:
            panel.axhline(0, **_RULE)
    axes[0].ticklabel_format(axis="y", style="plain", useOffset=False)  # the legend is there
    legend_above(axes[0], 3)
    return axes
