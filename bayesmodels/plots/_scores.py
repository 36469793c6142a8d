"""The latent scores of each row, with their uncertainty."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection
from scipy import stats

from bayesmodels._input.arrays import as_array, as_number
from bayesmodels._input.label_order import require_row_order
from bayesmodels._input.trees import read_group
from bayesmodels._runs import reading
from bayesmodels.plots._style import PALETTE, panel

_MARKERS = "os^Dv<>P"


def scores(
    states: xr.Dataset | xr.DataTree, *, components: Any = None, labels: Any = None,
    prob: float = 0.5, name: str | None = None, ax: Axes | None = None,
) -> Axes:  # fmt: skip
    """Each row's mean scores on two components, in an ellipse that holds `prob` of a normal.

    `states` comes from `smooth` or `sample_states`. `components` are the first two unless you name
    others; a single one is drawn against the row number, with intervals. `labels`, one for each
    row, choose the colours.
    """
    prob = as_number(prob, "prob", above=0, below=1)
    chosen, mean, cov = _moments(states, components, name)
    classes = np.zeros(len(mean)) if labels is None else as_array(labels, "labels")
    if classes.shape != (len(mean),):
        raise ValueError(f"labels must be one for each of {len(mean)} rows; got {classes.shape}")
    drawn = states if isinstance(states, xr.Dataset) else read_group(states, "posterior", name)
    require_row_order(labels, drawn["time"], "labels")
    codes, kinds = pd.factorize(classes, use_na_sentinel=False)
    ax, radius = panel(ax, (5.5, 4.5)), np.sqrt(stats.chi2.ppf(prob, len(chosen)))
    shade = float(np.clip(6 / len(mean), 0.01, 0.2))
    for code, kind in enumerate(kinds):
        rows, color = np.flatnonzero(codes == code), PALETTE[code % len(PALETTE)]
        if len(chosen) == 1:
            x, y, reach = rows, mean[rows, 0], radius * np.sqrt(cov[rows, 0, 0])
            ax.vlines(x, y - reach, y + reach, color=color, alpha=0.4)
        else:
            x, y = mean[rows].T
            variances, axes = np.linalg.eigh(cov[rows])
            widths, heights = 2 * radius * np.sqrt(np.abs(variances.T))
            ellipses = EllipseCollection(
                widths, heights, np.degrees(np.arctan2(axes[:, 1, 0], axes[:, 0, 0])), units="xy",
                offsets=mean[rows], offset_transform=ax.transData, color=color, alpha=shade, lw=0,
            )  # fmt: skip
            ax.add_collection(ellipses, autolim=False)
            reach = radius * np.sqrt(np.einsum("nii->ni", cov[rows]))
            ax.update_datalim(np.vstack([mean[rows] - reach, mean[rows] + reach]))
        marker = _MARKERS[(code + code // len(PALETTE)) % len(_MARKERS)]
        ax.scatter(x, y, 12, color=color, marker=marker, label=str(kind), zorder=3)
    titles = ["row", *(f"score on component {component}" for component in chosen)]
    ax.set(xlabel=titles[-2], ylabel=titles[-1])
    if labels is not None:
        ax.legend(frameon=False)
    return ax


def _moments(states: Any, components: Any, name: str | None) -> tuple[list[Any], Any, Any]:
    """The components chosen, with each row's mean and covariance of them."""
    if isinstance(states, xr.DataTree):
        source = reading.draws(states, "state", name=name)
    elif isinstance(states, xr.Dataset) and "state_cov" in states:
        source = states["state_mean"]
    else:
        raise TypeError(
            f"states must be what smooth or sample_states returns; got a {type(states).__name__}"
        )
    known = source["component"].values.tolist()
    chosen = known[:2] if components is None else np.atleast_1d(components).tolist()
    if len(chosen) not in (1, 2) or not set(chosen) <= set(known):
        raise ValueError(f"components must be one or two of {known}; got {components!r}")
    values = source.sel(component=chosen).values
    if isinstance(states, xr.Dataset):
        return chosen, values, states["state_cov"].sel(component=chosen, component_2=chosen).values
    values = values.reshape(-1, *values.shape[2:])
    errors = values - values.mean(axis=0)
    return chosen, values.mean(axis=0), np.einsum("sni,snj->nij", errors, errors) / len(values)
