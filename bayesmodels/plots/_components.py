"""The parts that a series is a sum of, one above the other."""

import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from bayesmodels._input.arrays import as_number
from bayesmodels._input.label_order import require_row_order
from bayesmodels._input.labels import decode
from bayesmodels._input.trees import read_draws, read_group
from bayesmodels._input.types import DataLike
from bayesmodels.plots._bands import Bands, data_line, line_with_bands, on_axis, sequences_of
from bayesmodels.plots._history import fitted_series, given_series
from bayesmodels.plots._style import PALETTE, AxesLike, legend_above, nth_color, panels


def components(
    result: xr.Dataset | xr.DataTree,
    y: DataLike | None = None,
    *,
    prob: float = 0.9,
    name: str | None = None,
    ax: AxesLike | None = None,
) -> list[Axes]:
    """A panel for each component's part of y, below one for the data if they are known.

    Parameters
    ----------
    result : Dataset or DataTree
        From `decompose`, or from `sample_components`, whose draws give a median and a band.
    y : array, optional
        The series. It is not needed with a fit, which holds its data.
    prob : float
        The probability inside a band.
    name : str, optional
        The `name=` that the model had inside a larger one.
    ax : list of Axes, optional
        Where to draw, one for each panel. By default a new figure is made.

    Returns
    -------
    list of Axes
        From the top down. With `groups`, each sequence has a colour.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> flow, spec = bm.datasets.nile(), bm.Structural(bm.components.Level(38), noise_sd=123)
    >>> [ax.get_ylabel() for ax in bm.plots.components(spec.decompose(flow), flow)]
    ['flow', 'level', 'noise']
    """
    parts, prob = _parts(result, name), as_number(prob, "prob", above=0, below=1)
    labels, sequences = decode(parts["time"]), sequences_of(parts)
    data = fitted_series(result, name) if isinstance(result, xr.DataTree) else None
    if y is not None:
        if (data := given_series(y)).values.shape != (len(labels), 1):
            raise ValueError(
                f"y must be one series with the result's {len(labels)} rows; got shape "
                f"{data.values.shape}"
            )
        require_row_order(y, parts["time"], "y")
        labels = labels.rename(data.labels.name)
    time, count = on_axis(labels), len(parts) + (data is not None)

    axes = panels(ax, count, size=(8, 1.7 if count > 2 else 2.2))
    entries: dict[str, Artist] = {}
    for k, (group, rows) in enumerate(sequences.items()):
        if data is not None:
            color = nth_color(k) if len(sequences) > 1 else "black"
            data_line(axes[0], time[rows], data.values[rows, 0], color)
        for panel, key in zip(axes[-len(parts) :], parts, strict=True):
            middle, bands = _summary(parts.isel(time=rows), str(key), prob)
            line_with_bands(panel, time[rows], middle, bands, nth_color(k))
        entries[group] = axes[0].lines[-1]
    names = [] if data is None else [data.title or "y"]
    for panel, label in zip(axes, [*names, *parts], strict=True):
        panel.set_ylabel(str(label), parse_math=False)
    if 1 < len(sequences) <= len(PALETTE):
        legend_above(axes[0], 4, entries)
    if isinstance(result, xr.DataTree):
        note = f"medians and {100 * prob:g}% bands"
        axes[-len(parts)].set_title(note, size="small", loc="right")
    if ax is None:
        for panel in axes[:-1]:
            panel.sharex(axes[-1])
            panel.label_outer()
        axes[0].figure.align_ylabels()
    return axes


def _parts(result: object, name: str | None) -> xr.Dataset:
    if isinstance(result, xr.DataTree):
        posterior = read_group(result, "posterior", name)
        prefixed = [key for key in posterior if "::" in str(key)]
        if not (parts := posterior.drop_vars(prefixed).filter_by_attrs(part_of="y")):
            hint = ", and pass the name= that the model had" if prefixed else ""
            raise ValueError(f"result has no draws of the components; call sample_components{hint}")
        return parts
    if not isinstance(result, xr.Dataset):
        raise TypeError(
            "result must be what decompose or sample_components returns; got a "
            f"{type(result).__name__}"
        )
    if not result or any(part.dims != ("time",) for part in result.values()):
        found = {key: part.dims for key, part in result.items()}
        raise ValueError(
            f"result must hold parts over time alone, as decompose returns; got {found}"
        )
    return result


def _summary(parts: xr.Dataset, key: str, prob: float) -> tuple[np.ndarray, Bands]:
    """A part's mean or, from draws, its median and band."""
    if parts[key].ndim == 1:
        return parts[key].values, {}
    draws = read_draws(parts, key).values
    low, median, high = np.quantile(draws, [(1 - prob) / 2, 0.5, (1 + prob) / 2], axis=(0, 1))
    return median, {prob: (low, high)}
