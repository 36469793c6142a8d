"""The calibration of continuous and count predictions."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats

from bayesmodels._input.arrays import Seed, as_floats, as_generator, as_number
from bayesmodels._runs import reading
from bayesmodels.calibration import _weighting
from bayesmodels.calibration._infinite import explained
from bayesmodels.calibration._predictive import (
    NO_LIKELIHOOD,
    Predictive,
    mixed_log_scores,
    read_predictive,
)

type Ranks = tuple[np.ndarray, np.ndarray]


def pit(
    predictive: Any, y: Any = None, *, var_name: str | None = None, loo: bool = False,
    random_seed: Seed = None,
) -> xr.DataArray:  # fmt: skip
    """The probability integral transform, P(prediction ≤ y): uniform, if the model is calibrated.

    Where y has mass of its own, as a count does, the value is drawn evenly from the step of the
    cdf. For a sequence model of this package each value is one step ahead. Gaps in y are left out
    (NaN, if y has several axes) and counted in `attrs["gaps"]`.

    Parameters
    ----------
    predictive : DataTree, array or distribution
        A fit of any PyMC model; draws, with the draws' axes first; or an exact predictive, from
        `exact.predictive(x=)` or SciPy.
    y : array, optional
        What happened. With a DataTree, the held-out values of its `predictions`; without them it
        is scored on the rows that it was fitted to.
    var_name : str, optional
        The observed variable, if a DataTree has several.
    loo : bool
        Weight a DataTree's draws so that each row is predicted from the others alone.
    """
    rng = as_generator(random_seed)
    data = read_predictive(predictive, y, var_name, loo)
    return labelled_pit(data, data.ranks(), rng)


def coverage(
    predictive: Any, y: Any = None, prob: float = 0.9, *, var_name: str | None = None,
    loo: bool = False,
) -> float:  # fmt: skip
    """The share of y inside its central predictive interval. Other arguments are those of `pit`.

    A count on the interval's end counts for the part of its mass that lies inside, so a calibrated
    model's coverage is `prob` for counts too.
    """
    prob = as_number(prob, "prob", above=0, below=1)
    return float(covered(read_predictive(predictive, y, var_name, loo).ranks(), prob).mean())


def coverage_curve(
    predictive: Any, y: Any = None, probs: Any = None, *, var_name: str | None = None,
    loo: bool = False,
) -> pd.DataFrame:  # fmt: skip
    """`coverage` at each of `probs`, by default 0.05 to 0.95. Other arguments are those of `pit`.

    A calibrated model's would fall from `band_low` to `band_high` nine times in ten, at each.
    """
    levels = np.arange(1, 20) / 20 if probs is None else as_floats(probs, "probs").ravel()
    for level in levels:
        as_number(level, "probs", above=0, below=1)
    data = read_predictive(predictive, y, var_name, loo)
    table = curve(data.ranks(), levels, 0.9)
    table.attrs = {"scored_on": data.scored_on, "gaps": data.gaps}
    return table


def crps(
    predictive: Any, y: Any = None, *, var_name: str | None = None, loo: bool = False
) -> float:
    """The mean continuous ranked probability score, in the units of y. Smaller is better.

    S draws take S log S time. Arguments are those of `pit`.
    """
    return float(read_predictive(predictive, y, var_name, loo).crps().mean())


def log_score(
    predictive: Any, y: Any = None, *, var_name: str | None = None, loo: bool = False
) -> float:
    """The mean of −log(predictive density at y). Smaller is better. Arguments are those of `pit`.

    It needs an exact predictive or a tree's `log_likelihood`; for counts, draws will do. A score
    that is not finite comes with a warning that says why.
    """
    fitted = isinstance(predictive, xr.DataTree) and y is None
    if fitted and not reading.has(predictive, "posterior_predictive", var_name):
        left_out = _weighting.scored_on(predictive, y, loo) == _weighting.LEFT_OUT
        observed = reading.observed(predictive, var_name)
        terms = reading.pointwise_log_likelihood(predictive, observed)
        terms = _weighting.require_terms(predictive, terms, observed.name, None, "log_score")
        weights = _weighting.loo_weights(terms) if left_out else None
        return float(explained(mixed_log_scores(terms, weights), "log_score", NO_LIKELIHOOD).mean())
    scores = read_predictive(predictive, y, var_name, loo).explained_log_scores()
    if scores is None:
        how = f". {reading.how_to_add(predictive, 'log_likelihood')}" if fitted else ""
        raise ValueError(
            "log_score needs a density, which draws of a continuous y do not give: pass an exact "
            f"predictive, or a tree with a pointwise log_likelihood and no y; or use crps{how}"
        )
    return float(scores.mean())


def labelled_pit(data: Predictive, ranks: Ranks, rng: np.random.Generator) -> xr.DataArray:
    below, through = ranks
    values = np.full(data.layout.shape, np.nan)
    values[data.kept] = below + rng.random(len(below)) * (through - below)
    result = data.layout.copy(data=values).rename("pit")
    result.attrs = {"scored_on": data.scored_on, "gaps": data.gaps}
    return result[data.kept] if result.ndim == 1 else result


def covered(ranks: Ranks, prob: float) -> np.ndarray:
    """The chance that each entry's PIT lies in the central interval."""
    (below, through), low, high = ranks, (1 - prob) / 2, (1 + prob) / 2
    inside = ((low <= through) & (through <= high)).astype(float)
    overlap = np.clip(through, low, high) - np.clip(below, low, high)
    return np.divide(overlap, through - below, out=inside, where=through > below)


def curve(ranks: Ranks, levels: np.ndarray, prob: float) -> pd.DataFrame:
    n = len(ranks[0])
    low, high = stats.binom.interval(prob, n, levels)
    shares = [covered(ranks, level).mean() for level in levels]
    columns = {"coverage": shares, "band_low": low / n, "band_high": high / n}
    return pd.DataFrame(columns, pd.Index(levels, name="prob"))
