"""The latent scores of each row, with their uncertainty."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection
from scipy import stats

from bayesmodels._input.arrays import as_array, as_number
from bayesmodels._input.label_order import require_row_order
from bayesmodels._input.types import DataLike
from bayesmodels._runs import reading
from bayesmodels.plots._moments import Layer
from bayesmodels.plots._style import PALETTE, note, nth_color, panel

_MARKERS = "os^Dv<>P"


def scores(
    states: xr.Dataset | xr.DataTree,
    *,
    components: Hashable | Sequence[Hashable] = None,
    labels: DataLike | None = None,
    prob: float = 0.5,
    name: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Each row's mean scores on two components, in an ellipse that shows their uncertainty.

    Parameters
    ----------
    states : Dataset or DataTree
        From `smooth` or `sample_states`, usually of a `PPCA`.
    components : one label or two, optional
        By default the first two. A single one is drawn against the row number, with intervals.
    labels : array, optional
        A class for each row, which chooses its colour and marker.
    prob : float
        The probability in each ellipse, for a normal with that row's mean and covariance.
    name : str, optional
        The `name=` that the model had inside a larger one.
    ax : Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import bayesmodels as bm
    >>> spec = bm.PPCA(2, loadings=[[2, 0], [1, 1], [0, 1]], mu=0, noise_sd=0.5)
    >>> ax = bm.plots.scores(spec.smooth(spec.simulate(20, random_seed=0)["y"]))
    """
    prob = as_number(prob, "prob", above=0, below=1)
    source = _select(states, components, name)
    chosen, (mean, cov) = source["component"].values.tolist(), Layer("scores", source).moments()
    classes = np.zeros(len(mean)) if labels is None else as_array(labels, "labels")
    if classes.shape != (len(mean),):
        raise ValueError(f"labels must be one for each of {len(mean)} rows; got {classes.shape}")
    require_row_order(labels, source["time"], "labels")
    codes, kinds = pd.factorize(classes, use_na_sentinel=False)
    ax, radius = panel(ax, (5.5, 4.5)), np.sqrt(stats.chi2.ppf(prob, len(chosen)))
    shade = float(np.clip(6 / len(mean), 0.01, 0.2))
    for code, kind in enumerate(kinds):
        rows, color = np.flatnonzero(codes == code), nth_color(code)
        if len(chosen) == 1:
            x, y, reach = rows, mean[rows, 0], radius * np.sqrt(cov[rows, 0, 0])
            ax.vlines(x, y - reach, y + reach, color=color, alpha=0.4)
        else:
            x, y = mean[rows].T
            variances, axes = np.linalg.eigh(cov[rows])
            widths, heights = 2 * radius * np.sqrt(np.abs(variances.T))
            angles = np.degrees(np.arctan2(axes[:, 1, 0], axes[:, 0, 0]))
            ellipses = EllipseCollection(widths, heights, angles, units="xy", offsets=mean[rows])
            ellipses.set(offset_transform=ax.transData, color=color, alpha=shade, linewidth=0)
            ax.add_collection(ellipses, autolim=False)
            reach = radius * np.sqrt(np.einsum("nii->ni", cov[rows]))
            ax.update_datalim(np.vstack([mean[rows] - reach, mean[rows] + reach]))
        marker = _MARKERS[(code + code // len(PALETTE)) % len(_MARKERS)]
        ax.scatter(x, y, 12, color=color, marker=marker, label=str(kind), zorder=3)
    titles = ["row", *(f"score on component {component}" for component in chosen)]
    ax.set(xlabel=titles[-2], ylabel=titles[-1])
    note(ax, f"{100 * prob:g}% {'intervals' if len(chosen) == 1 else 'ellipses'}")
    if labels is not None:
        ax.legend(frameon=False)
    return ax


def _select(states: xr.Dataset | xr.DataTree, components: object, name: str | None) -> xr.Dataset:
    """The moments or draws of the chosen components alone."""
    if isinstance(states, xr.DataTree):
        states = reading.draws(states, "state", name=name).to_dataset()
    elif not isinstance(states, xr.Dataset) or "state_cov" not in states:
        raise TypeError(
            f"states must be what smooth or sample_states returns; got a {type(states).__name__}"
        )
    known = states["component"].values.tolist()
    chosen = known[:2] if components is None else np.atleast_1d(np.asarray(components)).tolist()
    if len(chosen) not in (1, 2) or not set(chosen) <= set(known):
        raise ValueError(f"components must be one or two of {known}; got {components!r}")
    return states.sel({dim: chosen for dim in ("component", "component_2") if dim in states.dims})
