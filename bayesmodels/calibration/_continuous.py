"""The calibration of continuous and count predictions."""

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats

from bayesmodels._input.arrays import Seed, as_flag, as_floats, as_generator, as_number
from bayesmodels._input.types import DataLike
from bayesmodels._runs import reading
from bayesmodels.calibration import _weighting
from bayesmodels.calibration._predictive import (
    Entries,
    Predictions,
    Predictive,
    Ranks,
    mixed_log_scores,
    read_predictive,
)


def pit(
    predictive: Predictions,
    y: DataLike | None = None,
    *,
    var_name: str | None = None,
    loo: bool = False,
    random_seed: Seed = None,
) -> xr.DataArray:
    """The probability integral transform, P(prediction ≤ y): uniform, if the model is calibrated.

    For a discrete y, such as a count, the value is drawn uniformly between P(prediction < y) and
    P(prediction ≤ y). In this package's models of series, each fitted row is predicted from the
    rows before it.

    Parameters
    ----------
    predictive : DataTree, Dataset, array or distribution
        A fit of any PyMC model; what `forecast` or `sample_forecast` returns; draws, with the
        draws' axes first; or an exact predictive, from `exact.predictive(x=)` or SciPy.
    y : array, optional
        What happened. With a DataTree, the held-out values of its `predictions`; without them it
        is scored on the rows that it was fitted to. A forecast matches them by their time labels.
    var_name : str, optional
        The observed variable, if a DataTree has several.
    loo : bool
        Weight a DataTree's draws so that each row is predicted from the others alone.
    random_seed : int or Generator, optional
        For the uniform draw that a discrete y needs.

    Returns
    -------
    DataArray
        Labelled like y. Gaps are left out (NaN, if y has several axes) and counted in
        `attrs["gaps"]`.

    References
    ----------
    Czado, Gneiting and Held (2009), Biometrics 65, 1254–1261.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> from scipy import stats
    >>> bm.calibration.pit(stats.norm(), [0.0, 1.0]).values.round(2).tolist()
    [0.5, 0.84]
    """
    rng = as_generator(random_seed)
    data = read_predictive(predictive, y, var_name, loo)
    return labelled_pit(data, data.ranks(), rng)


def coverage(
    predictive: Predictions,
    y: DataLike | None = None,
    prob: float = 0.9,
    *,
    var_name: str | None = None,
    loo: bool = False,
    pointwise: bool = False,
) -> float | xr.DataArray:
    """The share of y inside its central predictive interval.

    If a count falls exactly on an end of the interval, only the share of its probability that lies
    inside is counted. So a calibrated model's coverage is `prob` for counts too.

    Parameters
    ----------
    predictive, y, var_name, loo
        As for `pit`.
    prob : float
        The level of the interval.
    pointwise : bool
        Give a value for each entry of y, such as each step of a forecast, in place of their mean.

    Returns
    -------
    float or DataArray

    Examples
    --------
    >>> import bayesmodels as bm
    >>> from scipy import stats
    >>> bm.calibration.coverage(stats.norm(), [-1.0, 0.0, 1.0, 2.0], prob=0.9)
    0.75
    """
    prob = as_number(prob, "prob", above=0, below=1)
    data = read_predictive(predictive, y, var_name, loo)
    return _summed_up(data, covered(data.ranks(), prob), "coverage", pointwise)


def coverage_curve(
    predictive: Predictions,
    y: DataLike | None = None,
    probs: DataLike | None = None,
    *,
    var_name: str | None = None,
    loo: bool = False,
) -> pd.DataFrame:
    """The `coverage` of central predictive intervals at several levels.

    Parameters
    ----------
    predictive, y, var_name, loo
        As for `pit`.
    probs : array, optional
        The levels; by default 0.05, 0.1, ..., 0.95.

    Returns
    -------
    DataFrame
        The `coverage` at each level. At each, a calibrated model's would fall from `band_low` to
        `band_high` nine times in ten.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> from scipy import stats
    >>> curve = bm.calibration.coverage_curve(stats.norm(), [-1.0, 0.0, 1.0, 2.0], [0.5, 0.9])
    >>> curve["coverage"].to_dict()
    {0.5: 0.25, 0.9: 0.75}
    """
    levels = np.arange(1, 20) / 20 if probs is None else as_floats(probs, "probs").ravel()
    for level in levels:
        as_number(level, "probs", above=0, below=1)
    data = read_predictive(predictive, y, var_name, loo)
    table = curve(data.ranks(), levels, 0.9)
    table.attrs = {"scored_on": data.scored_on, "gaps": data.gaps}
    return table


def crps(
    predictive: Predictions,
    y: DataLike | None = None,
    *,
    var_name: str | None = None,
    loo: bool = False,
    pointwise: bool = False,
) -> float | xr.DataArray:
    """The mean continuous ranked probability score, E|X − y| − E|X − X′| / 2.

    X and X′ are independent draws from the predictive. For S draws it takes O(S log S) time.

    Parameters
    ----------
    predictive, y, var_name, loo
        As for `pit`.
    pointwise : bool
        Give a value for each entry of y, such as each step of a forecast, in place of their mean.

    Returns
    -------
    float or DataArray
        In the units of y. Smaller is better.

    References
    ----------
    Gneiting and Raftery (2007), Journal of the American Statistical Association 102, 359–378.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> bm.calibration.crps([[0.0], [2.0]], [1.0])  # two draws for one row
    0.5
    >>> ahead = bm.LocalLevel(1, 1).forecast([0, 3], 2)
    >>> bm.calibration.crps(ahead, [2.0, 5.0], pointwise=True).values.round(2).tolist()
    [0.38, 2.02]
    """
    data = read_predictive(predictive, y, var_name, loo)
    return _summed_up(data, data.crps(), "crps", pointwise)


def log_score(
    predictive: Predictions,
    y: DataLike | None = None,
    *,
    var_name: str | None = None,
    loo: bool = False,
    pointwise: bool = False,
) -> float | xr.DataArray:
    """The log score: the mean of −log(predictive density at y).

    It needs a density: an exact predictive, a forecast, or a fit's `log_likelihood`. For counts,
    draws are enough.

    Parameters
    ----------
    predictive, y, var_name, loo
        As for `pit`.
    pointwise : bool
        Give a value for each entry of y, such as each step of a forecast, in place of their mean.

    Returns
    -------
    float or DataArray
        In nats (natural logarithms). Smaller is better. If it is not finite, a warning says why.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> from scipy import stats
    >>> round(bm.calibration.log_score(stats.norm(), [0.0]), 3)
    0.919
    """
    fit = predictive if isinstance(predictive, xr.DataTree) and y is None else None
    if fit is not None and not reading.has(fit, "posterior_predictive", var_name):
        left_out = _weighting.scored_on(fit, y, loo, var_name) == _weighting.LEFT_OUT
        observed = reading.observed(fit, var_name)
        terms = reading.pointwise_log_likelihood(fit, observed)
        terms = _weighting.require_terms(fit, terms, observed.name, None, "log_score")
        weights = _weighting.loo_weights(terms) if left_out else None
        where = _weighting.LEFT_OUT if left_out else _weighting.IN_SAMPLE
        entries = Entries(observed, where)
        return _summed_up(entries, mixed_log_scores(terms, weights), "log_score", pointwise)
    data = read_predictive(predictive, y, var_name, loo)
    if (scores := data.log_scores()) is None:
        how = f". {reading.how_to_add(fit, 'log_likelihood')}" if fit is not None else ""
        raise ValueError(f"log_score needs a density, {data.why_no_density}{how}")
    return _summed_up(data, scores, "log_score", pointwise)


def _summed_up(
    data: Entries, scores: np.ndarray, name: str, pointwise: bool
) -> float | xr.DataArray:
    if as_flag(pointwise, "pointwise"):
        return data.labelled(scores, name)
    return float(scores.mean())


def labelled_pit(data: Predictive, ranks: Ranks, rng: np.random.Generator) -> xr.DataArray:
    """A uniform draw between each entry's two ranks, labelled like y."""
    below, through = ranks
    result = data.labelled(below + rng.random(len(below)) * (through - below), "pit")
    return result[data.kept] if result.ndim == 1 else result


def covered(ranks: Ranks, prob: float) -> np.ndarray:
    """The chance that each entry's PIT lies in the central interval."""
    (below, through), low, high = ranks, (1 - prob) / 2, (1 + prob) / 2
    inside = ((low <= through) & (through <= high)).astype(float)
    overlap = np.clip(through, low, high) - np.clip(below, low, high)
    return np.divide(overlap, through - below, out=inside, where=through > below)


def curve(ranks: Ranks, levels: np.ndarray, prob: float) -> pd.DataFrame:
    """Coverage at each level, with the binomial band of probability `prob`."""
    n = len(ranks[0])
    low, high = stats.binom.interval(prob, n, levels)
    shares = [covered(ranks, level).mean() for level in levels]
    columns = {"coverage": shares, "band_low": low / n, "band_high": high / n}
    return pd.DataFrame(columns, pd.Index(levels, name="prob"))
