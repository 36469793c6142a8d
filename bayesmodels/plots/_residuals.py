"""Whether residuals are standard normal and independent, seen three ways."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from scipy import stats

from bayesmodels._input.arrays import as_count, as_floats, as_number
from bayesmodels._input.labels import decode
from bayesmodels.plots._bands import data_line, on_axis, sequences_of
from bayesmodels.plots._history import column_names
from bayesmodels.plots._style import BLUE, GREY, SKY, AxesLike, Style, nth_color, panels

_MOST_LAGS = 40
_BAND: Style = {"color": SKY, "alpha": 0.25, "linewidth": 0, "zorder": 0}


def residuals(
    residuals: xr.DataArray,
    *,
    lags: int | None = None,
    prob: float = 0.95,
    ax: AxesLike | None = None,
) -> list[Axes]:
    """Residuals against time, their autocorrelations, and their quantiles against normal ones.

    If the model is right, each point lies within its band with probability `prob`, so a few of
    many lie outside by chance.

    Parameters
    ----------
    residuals : DataArray
        From a spec's `residuals`. A lag counts rows, gaps included, and pairs only rows of the
        same sequence.
    lags : int, optional
        The longest lag. By default a third of the longest sequence, up to 40.
    prob : float
        The probability inside a band.
    ax : list of Axes, optional
        Where to draw, three for each series. By default a new figure is made.

    Returns
    -------
    list of Axes
        The three panels of each series in turn.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> errors = bm.LocalLevel(level_sd=38, noise_sd=123).residuals(bm.datasets.nile())
    >>> over_time, correlations, quantiles = bm.plots.residuals(errors)
    """
    table, prob = _read(residuals), as_number(prob, "prob", above=0, below=1)
    sequences = list(sequences_of(residuals).values())
    longest = max(map(len, sequences))
    lags = (
        min(_MOST_LAGS, max(1, longest // 3)) if lags is None else as_count(lags, "lags", least=1)
    )
    if lags >= longest:
        raise ValueError(
            f"lags must be below the {longest} rows of the longest sequence; got {lags}"
        )
    time, limit = on_axis(decode(residuals["time"])), stats.norm.ppf((1 + prob) / 2)

    axes = panels(ax, 3 * len(table), 3, (3.7, 2.9))
    if ax is None and (grid := axes[0].get_gridspec()):
        grid.set_width_ratios([1.7, 1.3, 1])
    for j, (column, values) in enumerate(table.items()):
        over_time, correlations, quantiles = axes[3 * j : 3 * j + 3]
        for k, rows in enumerate(sequences):
            data_line(over_time, time[rows], values[rows], nth_color(k))
        over_time.axhspan(-limit, limit, **_BAND)
        over_time.set_ylabel(f"residual of {column}" if column else "residual", parse_math=False)
        _correlogram(correlations, *_autocorrelations(values, sequences, lags), limit)
        _qq(quantiles, np.sort(values[~np.isnan(values)]), prob)
    axes[0].set_title(f"bands hold {100 * prob:g}% if the model is right", size="small", loc="left")
    return axes


def _read(residuals: object) -> dict[str, np.ndarray]:
    """Each series by name."""
    if not isinstance(residuals, xr.DataArray):
        raise TypeError(
            "residuals must be a DataArray, as a spec's residuals returns; got a "
            f"{type(residuals).__name__}"
        )
    if set(residuals.dims) not in ({"time"}, {"time", "series"}):
        raise ValueError(
            f"residuals must have the dimension time, and no other but series; got {residuals.dims}"
        )
    values = as_floats(residuals.transpose(..., "time").values, "residuals", gaps=True)
    table = dict(zip(column_names(residuals), np.atleast_2d(values), strict=True))
    for column, series in table.items():
        if len(np.unique(series[~np.isnan(series)])) < 2:
            which = f" in {column!r}" if column else ""
            raise ValueError(f"residuals must have at least two different values{which}; got fewer")
    return table


def _autocorrelations(
    values: np.ndarray, sequences: list[np.ndarray], lags: int
) -> tuple[np.ndarray, np.ndarray]:
    """Those at lags from 1 on, and their sds under independence. A lag with no pair has NaN."""
    seen = ~np.isnan(values)
    centred, n = np.where(seen, values - values[seen].mean(), 0), seen.sum()

    def lagged_sums(x: np.ndarray) -> np.ndarray:
        parts = [x[rows] for rows in sequences]
        return np.array([sum(z[k:] @ z[:-k] for z in parts) for k in range(1, lags + 1)])

    pairs = lagged_sums(seen.astype(float))
    found = np.where(pairs > 0, lagged_sums(centred) / (centred @ centred), np.nan)
    return found, np.sqrt(pairs / (n * (n + 2.0)))  # Ljung and Box's, with the pairs counted


def _correlogram(ax: Axes, correlations: np.ndarray, sds: np.ndarray, limit: float) -> None:
    lags = np.arange(1, len(sds) + 1)
    ax.plot(lags, correlations, "o", color=BLUE, markersize=3)
    ax.vlines(lags, 0, correlations, color=BLUE, linewidth=1)
    ax.stairs(limit * sds, np.r_[0, lags] + 0.5, baseline=-limit * sds, fill=True, **_BAND)
    ax.use_sticky_edges = False
    ax.axhline(0, color=GREY, linewidth=0.8)
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    ax.set(xlabel="lag", ylabel="autocorrelation")


def _qq(ax: Axes, ordered: np.ndarray, prob: float) -> None:
    """The k-th of n uniform values has the distribution Beta(k, n + 1 − k)."""
    ranks = np.arange(1, len(ordered) + 1)
    tails = np.array([[(1 - prob) / 2], [0.5], [(1 + prob) / 2]])
    low, expected, high = stats.norm.ppf(stats.beta.ppf(tails, ranks, ranks[::-1]))
    ax.plot(expected, ordered, ".", color=BLUE, markersize=4, zorder=3)
    ax.fill_between(expected, low, high, **_BAND)
    ax.plot(expected[[0, -1]], expected[[0, -1]], "--", color=GREY, linewidth=0.8)
    ax.set(xlabel="normal quantile", ylabel="ordered residual")
