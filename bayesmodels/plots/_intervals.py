"""Many quantities in one picture, each as a point and an interval."""

from itertools import cycle

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from bayesmodels._input.arrays import as_floats, as_number
from bayesmodels.plots._style import PALETTE, legend_above, panel

type Draws = xr.DataArray | pd.DataFrame

_MARKERS = "os^Dv"


def intervals(
    draws: Draws | dict[str, Draws], *, prob: float = 0.9, ax: Axes | None = None
) -> Axes:
    """A row for each quantity, with its median and a central interval.

    Parameters
    ----------
    draws : DataArray, DataFrame or dict of those
        A variable with one dimension besides chain and draw, such as
        `idata["posterior"]["weights"]`, or a column of draws for each quantity. A dict sets
        several fits side by side, matching their rows by label.
    prob : float
        The probability inside each interval.
    ax : Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import bayesmodels as bm
    >>> plant = bm.datasets.stack_loss()
    >>> exact = bm.LinearRegression(noise_sd=3).posterior(plant["loss"], x=plant["air_flow"])
    >>> ax = bm.plots.intervals(exact.sample(random_seed=0)["posterior"]["weights"])
    """
    prob = as_number(prob, "prob", above=0, below=1)
    fits = draws if isinstance(draws, dict) else {None: draws}
    tables = {label: _quantiles(fit, prob) for label, fit in fits.items()}
    names = pd.Index(list(dict.fromkeys(name for table in tables.values() for name in table)))
    if names.empty:
        raise ValueError("draws must hold at least one quantity")

    ax = panel(ax, (6.5, 1.2 + len(names) * (0.1 + 0.08 * len(tables))))
    shifts = (np.arange(len(tables)) - (len(tables) - 1) / 2) * 0.7 / len(tables)
    for (label, table), shift, color, marker in zip(
        tables.items(), shifts, cycle(PALETTE), cycle(_MARKERS)
    ):
        rows = names.get_indexer(table.columns) + shift
        low, median, high = table.to_numpy()
        ax.hlines(rows, low, high, color=color)
        ax.plot(median, rows, marker, color=color, markersize=4.5, label=label)
    named = [fit.name for fit in fits.values() if isinstance(fit, xr.DataArray) and fit.name]
    ax.set_yticks(range(len(names)), map(str, names))
    ax.set(
        xlabel=f"{named[0] if named else 'value'}: median and {100 * prob:g}% interval",
        ylim=(len(names) - 0.5, -0.5),
    )
    if isinstance(draws, dict):
        legend_above(ax, 4)
    return ax


def _quantiles(draws: Draws, prob: float) -> pd.DataFrame:
    """The interval's low end, the median and the high end, with a column for each quantity."""
    if isinstance(draws, xr.DataArray):
        others = [dim for dim in draws.dims if dim not in ("chain", "draw", "sample")]
        if len(others) != 1 or draws.ndim == 1:
            raise ValueError(
                f"draws must have one dimension besides chain and draw; got {draws.dims}"
            )
        labels = draws[others[0]].to_index()
        values = draws.transpose(..., others[0]).values
        draws = pd.DataFrame(values.reshape(-1, len(labels)), columns=labels)
    if not isinstance(draws, pd.DataFrame):
        raise TypeError(
            'draws must be one variable, such as idata["posterior"]["weights"], or a DataFrame '
            f"of draws; got a {type(draws).__name__}"
        )
    if not len(draws):
        raise ValueError("draws must hold at least one draw")
    levels = [(1 - prob) / 2, 0.5, (1 + prob) / 2]
    ends = np.quantile(as_floats(draws, "draws"), levels, axis=0)
    return pd.DataFrame(ends, columns=draws.columns)
