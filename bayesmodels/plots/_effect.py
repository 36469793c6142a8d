"""How the mean response of a `Regression` changes with one column of its data."""

import textwrap
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from bayesmodels._input.arrays import as_number
from bayesmodels._input.formulas.frames import as_labels
from bayesmodels.models.regression.formula.likelihood import FormulaLikelihood
from bayesmodels.models.regression.formula.spec import Regression
from bayesmodels.plots._style import GREY, PALETTE, legend_above, nth_color, panel

_POINTS = 101
_MOST_DRAWN = 2000  # rows of the data


def effect(
    spec: Regression,
    idata: xr.DataTree,
    column: str,
    *,
    by: str | None = None,
    at: Mapping[str, object] | None = None,
    prob: float = 0.9,
    name: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The mean response against one predictor: its posterior median, and a band.

    Other numeric columns are held at their means, and categorical ones at their most common label.
    Group effects are 0, as in a typical group. A binomial's response is drawn as a share of its
    trials.

    Parameters
    ----------
    spec : Regression
    idata : xr.DataTree
        A fit of `spec`.
    column : str
        The column of the data that runs along the horizontal axis.
    by : str, optional
        A second column, with a curve for each of its labels. A column of many numbers gets three
        curves, at its 10%, 50% and 90% points.
    at : dict, optional
        Values at which to hold other columns.
    prob : float
        The probability inside the band.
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
    >>> spec = bm.Regression("loss ~ air_flow + water_temperature")
    >>> idata = spec.sample(bm.datasets.stack_loss(), random_seed=1, quiet=True)
    >>> ax = bm.plots.effect(spec, idata, "air_flow")
    """
    if not isinstance(spec, Regression):
        raise TypeError(f"spec must be a Regression; got a {type(spec).__name__}")
    prob, fit = as_number(prob, "prob", above=0, below=1), spec._read_fit(idata, name)
    likelihood: FormulaLikelihood = fit.target.likelihood
    data, formula = likelihood.data, likelihood.data.coding.formula
    frame, free = data.frame.iloc[data.seen], formula.columns_of(formula.predictors)
    chosen = [column, *([] if by is None else [by]), *(at or {})]
    if strangers := [key for key in chosen if key not in free or chosen.count(key) > 1]:
        raise ValueError(
            f"column, by and at must name distinct predictors among {free}; got {strangers[0]!r}"
        )
    held = {key: _typical(frame[key]) for key in frame} | dict(at or {})
    if isinstance(spec.trials, str) and spec.trials not in free:
        held[spec.trials] = 1
    grid, curves = _values(frame[column], _POINTS), [None] if by is None else _values(frame[by], 3)
    if len(curves) > len(PALETTE):
        raise ValueError(f"by must have at most {len(PALETTE)} labels; {by} has {len(curves)}")

    ax, is_label = panel(ax, (6, 3.6)), frame[column].dtype == "category"
    levels = [0.5, (1 - prob) / 2, (1 + prob) / 2]
    for k, value in enumerate(curves):
        inputs = data.inputs_of(
            pd.DataFrame({**held, column: grid, **({by: value} if by else {})})
        )[0]
        means = likelihood.typical_means(fit.values, fit.count, inputs) / data.trials_in(inputs)
        middle, low, high = np.quantile(means, levels, axis=0)
        label = "median" if by is None else f"{by} = {_text(value)}"
        if is_label:
            places = np.arange(len(grid)) + (k - (len(curves) - 1) / 2) * 0.5 / len(curves)
            ax.vlines(places, low, high, color=nth_color(k), linewidth=7, alpha=0.3)
            ax.plot(places, middle, "o", color=nth_color(k), label=label)
        else:
            ax.plot(grid, middle, color=nth_color(k), label=label)
            ax.fill_between(grid, low, high, color=nth_color(k), alpha=0.25, linewidth=0)
    band = nth_color(0) if by is None else GREY
    ax.fill_between([], [], color=band, alpha=0.25, linewidth=0, label=f"{100 * prob:g}% band")
    if not formula.offsets:  # with an offset, rows of other sizes do not compare
        trials = data.trials_in(data.inputs[data.seen])
        shares = data.y[data.seen] / np.where(trials > 0, trials, np.nan)
        where = as_labels(frame[column]).codes if is_label else frame[column].to_numpy()
        some = slice(None, None, 1 + len(shares) // _MOST_DRAWN)
        ax.plot(where[some], shares[some], ".", color=GREY, alpha=0.3, zorder=0, label="observed")
    if is_label:
        ax.set_xticks(range(len(grid)), map(_text, grid), parse_math=False)
        ax.set_xlim(-0.5, len(grid) - 0.5)
    others = ", ".join(f"{key} = {_text(held[key])}" for key in free if key not in (column, by))
    ax.set_xlabel(column + f"\nwith {textwrap.fill(others, 70)}" * bool(others), parse_math=False)
    ax.set_ylabel(_response(spec, data.coding.classes, formula.response), parse_math=False)
    legend_above(ax, 4)
    return ax


def _typical(values: pd.Series) -> object:
    """A number that is also read as a label, as in C(year), needs a value that occurs."""
    is_few = values.dtype == "category" or values.nunique() <= 2
    return values.mode().iloc[0] if is_few else values.mean()


def _values(values: pd.Series, count: int) -> list[Any]:
    if values.dtype == "category":
        return list(as_labels(values).categories)
    if count == _POINTS:
        return list(np.linspace(values.min(), values.max(), count))
    few = values.nunique() <= count + 1
    return list(np.unique(values if few else np.quantile(values, [0.1, 0.5, 0.9])))


def _text(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def _response(spec: Regression, classes: tuple[str, ...], name: str) -> str:
    if spec.family == "bernoulli":
        return f"chance of {name} = {classes[1]}" if classes else f"chance of {name}"
    return f"{name}, as a share of the trials" if spec.family == "binomial" else f"mean of {name}"
