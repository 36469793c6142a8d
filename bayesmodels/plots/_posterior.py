"""Posteriors, sampled and exact."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayesmodels._core.posterior import ExactPosterior, scalar_names
from bayesmodels.plots._style import BLUE, SKY, AxesLike, show_verdict, small_panels

_MOST_PANELS = 12


def draws_beside_exact(
    draws: Mapping[str, np.ndarray] | None,
    exact: ExactPosterior,
    verdicts: pd.Series | None,
    ax: AxesLike | None,
) -> list[Axes]:
    """One panel for each scalar, those that failed first if there are too many to show."""
    scalars = []
    for key in exact:
        labels = list(exact.coords(key).values())
        entries = zip(scalar_names(key, labels), np.ndindex(*map(len, labels)), strict=True)
        scalars += [(label, key, index) for label, index in entries]
    if verdicts is not None and len(scalars) > _MOST_PANELS:
        scalars.sort(key=lambda scalar: verdicts[scalar[0]] == "ok")
    scalars = scalars[:_MOST_PANELS]
    axes = small_panels(ax, len(scalars))
    for panel, (label, key, index) in zip(axes, scalars, strict=True):
        low, high = (np.asarray(end)[index] for end in exact[key].interval(0.998))
        if draws is not None:
            values = draws[key][:, :, *index].ravel()
            values = values[np.isfinite(values)]
            if values.size:
                low = min(low, np.quantile(values, 0.005))
                high = max(high, np.quantile(values, 0.995))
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
            show_verdict(panel, verdicts[label], if_ok="agrees")
    if draws is not None:
        axes[0].legend(frameon=False, fontsize="small")
    return axes


def posterior(exact: ExactPosterior, *, ax: AxesLike | None = None) -> list[Axes]:
    """The exact density of each scalar, for the first twelve. `verify(...).plot()` adds draws.

    Parameters
    ----------
    exact : exact posterior
        What `spec.posterior(y)` returns.
    ax : Axes or list of Axes, optional
        One for each panel. By default a new figure is made.

    Returns
    -------
    list of Axes

    Examples
    --------
    >>> import bayesmodels as bm
    >>> [ax.get_xlabel() for ax in bm.plots.posterior(bm.Coin().posterior("HHT"))]
    ['theta']
    """
    if not isinstance(exact, ExactPosterior):
        raise TypeError(
            f"exact must be what spec.posterior(y) returns; got a {type(exact).__name__}"
        )
    return draws_beside_exact(None, exact, None, ax)
