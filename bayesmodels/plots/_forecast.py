"""A forecast of y, after its history and under the values that came."""

from collections.abc import Hashable, Sequence
from itertools import product

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from bayesmodels._input.arrays import as_count, as_floats, as_number
from bayesmodels._input.labels import decode
from bayesmodels._input.types import DataLike
from bayesmodels._runs.forecasts import forecast_quantiles
from bayesmodels.plots._bands import data_line, line_with_bands, on_axis, sequences_of
from bayesmodels.plots._history import (
    Observed,
    column_names,
    fitted_series,
    given_series,
    past_and_later,
)
from bayesmodels.plots._style import VERMILION, AxesLike, panels, shared_legend

_MOST_PANELS = 12


def forecast(
    ahead: xr.Dataset | xr.DataTree,
    y: DataLike | None = None,
    *,
    groups: DataLike | None = None,
    last: int | None = None,
    prob: float | Sequence[float] = (0.5, 0.9),
    series: Hashable | list[Hashable] | None = None,
    sequence: Hashable | list[Hashable] | None = None,
    name: str | None = None,
    ax: AxesLike | None = None,
) -> Axes | list[Axes]:
    """The history of y, then the median of its forecast within central bands.

    Parameters
    ----------
    ahead : Dataset or DataTree
        From `forecast`, `sample_forecast` or `bm.back_transform`. A fit holds its own history.
    y : array or table, optional
        The history, the values that came afterwards, or both. Its index says which rows are
        which. Without one it starts where the history does, unless it has one row for each step
        ahead.
    groups : array-like, optional
        The sequence of each row of `y`, if the forecast is of several.
    last : int, optional
        How many rows of the history to show. By default all.
    prob : float or list of float
        The probability inside each band.
    series, sequence : label or list of labels, optional
        Which columns of y, and which of its groups, to draw. By default all, up to 12 panels.
    name : str, optional
        The `name=` that the model had inside a larger one.
    ax : Axes or list of Axes, optional
        Where to draw, one for each panel. By default a new figure is made.

    Returns
    -------
    Axes or list of Axes
        A list if there are several panels: one for each series, sequence by sequence.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> flow, spec = bm.datasets.nile(), bm.LocalLevel(level_sd=38, noise_sd=123)
    >>> ax = bm.plots.forecast(spec.forecast(flow.loc[:1960], 10), flow, last=30)
    >>> ax.get_legend_handles_labels()[1]
    ['history', 'median', '50%', '90%', 'what came']
    """
    levels = as_floats(prob, "prob").flat
    probs = np.unique([as_number(level, "prob", above=0, below=1) for level in levels])
    last = None if last is None else as_count(last, "last")
    quantiles = forecast_quantiles(ahead, np.r_[0.5, (1 - probs) / 2, (1 + probs) / 2], name)
    ends = np.atleast_3d(quantiles.values)  # (quantile, time, series)
    columns = column_names(quantiles)
    sequences = sequences_of(quantiles)
    fitted = fitted_series(ahead, name) if isinstance(ahead, xr.DataTree) else None
    shown = _chosen(series, columns, "series")
    places = list(product(_chosen(sequence, list(sequences), "sequence"), shown))
    given = _given(y, groups, columns, shown, list(sequences))
    if last and fitted is None and y is None:
        raise ValueError("last needs y, since this forecast does not hold the rows before it")
    if ax is None and len(places) > _MOST_PANELS:
        raise ValueError(
            f"a new figure holds at most {_MOST_PANELS} panels, and this forecast has "
            f"{len(places)}. Choose some with series= or sequence=, or pass as many axes as ax="
        )
    time = on_axis(decode(quantiles["time"]).rename(given.labels.name if given else None))
    lines = [past_and_later(time[sequences[g]], fitted, given, g, column) for g, column in places]

    across = 1 if len(places) <= 3 else 2
    size = (8 if across == 1 else 5.5, 3.6 if len(places) == 1 else 2.4)
    axes = panels(ax, len(places), across, size)
    for panel, (group, column), (past, came) in zip(axes, places, lines, strict=True):
        rows = sequences[group]
        if len(past.time) and last != 0:
            data_line(panel, *past.rows(slice(-(last or 0), None)), label="history")
        median, *edges = ends[:, rows, columns.index(column)]
        bands = {p: (edges[k], edges[len(probs) + k]) for k, p in enumerate(probs)}
        line_with_bands(panel, time[rows], median, bands, label="median")
        if len(came.time):
            dot = 5 if len(came.time) <= 60 else 2.5
            panel.plot(*came, ".", color=VERMILION, markersize=dot, label="what came")
        panel.set_ylabel(column or (given and given.title) or "y", parse_math=False)
        if group:
            panel.set_title(group, size="medium", parse_math=False)
    for panel in axes[:-across] if ax is None else ():
        panel.set_xlabel("")
    shared_legend(axes, ax is None)
    return axes if len(axes) > 1 else axes[0]


def _chosen(wanted: object, known: list[str], name: str) -> list[str]:
    if wanted is None:
        return known
    if known == [""]:
        raise ValueError(
            f"{name}= is for a forecast with more than one {name}, and this forecast has only one"
        )
    many = pd.api.types.is_list_like(wanted)
    chosen = [str(label) for label in (pd.Index(wanted) if many else [wanted])]
    if not chosen or not set(chosen) <= set(known):
        raise ValueError(f"{name} must be among {known}; got {wanted!r}")
    return chosen


def _given(
    y: DataLike | None,
    groups: DataLike | None,
    columns: list[str],
    shown: list[str],
    sequences: list[str],
) -> Observed | None:
    """The user's y, with the forecast's names for its columns. It may hold only those `shown`."""
    if y is None:
        if groups is not None:
            raise TypeError("groups labels the rows of y, so it needs y; got none")
        return None
    given = given_series(y, groups)
    if (given.groups is None) != (sequences == [""]):
        raise TypeError(
            "y must come with groups= if the forecast was made with them, and without if it was not"
        )
    if given.groups is not None and not set(given.groups) & set(sequences):
        raise ValueError(f"groups must name some of {sequences}; got {str(given.groups[0])!r}")
    if set(shown) <= set(given.columns):
        return given
    if len(shown) == 1 and given.columns == [""]:
        return given._replace(columns=shown)
    numbered = [str(j) for j in range(len(columns))]
    unnamed = columns in ([""], numbered) or given.columns in ([""], numbered)
    if len(given.columns) != len(columns) or not unnamed:
        wanted = "be one series" if columns == [""] else f"have the columns {columns}"
        found = "one series" if given.columns == [""] else given.columns
        raise ValueError(f"y must {wanted}, as the forecast does; got {found}")
    return given._replace(columns=columns)
