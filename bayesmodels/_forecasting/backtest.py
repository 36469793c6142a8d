"""Forecasts from a rolling origin, scored against what came."""

from collections.abc import Collection, Mapping
from concurrent.futures import Executor

import numpy as np
import pandas as pd
import xarray as xr

from bayesmodels._core.contract import data_keywords
from bayesmodels._core.series.spec import SequenceSpec
from bayesmodels._forecasting import naive
from bayesmodels._forecasting.backtest_result import Backtest
from bayesmodels._forecasting.fitted import Whole, require_series_model
from bayesmodels._forecasting.origins import BLOCK, DIAGNOSTICS, QUANTILES, SCORES, Blocks
from bayesmodels._input.arrays import Seed, as_count, as_flag, as_generator, as_number
from bayesmodels._input.labels import plain
from bayesmodels._input.types import DataLike
from bayesmodels._runs import repeating
from bayesmodels._warnings import warn

_DIMS = "model", "origin", "horizon"


def backtest(
    specs: SequenceSpec | Mapping[str, SequenceSpec],
    y: DataLike,
    initial: int,
    steps: int,
    *,
    x: DataLike | None = None,
    with_x: bool | Collection[str] = True,
    every: int = 1,
    log: bool | Collection[str] = False,
    period: int | None = None,
    prob: float = 0.9,
    executor: Executor | None = None,
    random_seed: Seed = None,
    **options: object,
) -> Backtest:
    """Score models by the forecasts that they would have made from past rows, called origins.

    Each forecast uses only the rows up to its origin, and default priors are scaled to the rows
    that were fitted. An origin reweights the draws of an earlier one where that is accurate, and
    samples again where it is not.

    Parameters
    ----------
    specs : spec, or dict of them by name
        Models of one series.
    y : array-like
        The series, with NaN for gaps.
    initial : int
        How many rows the first fit has.
    steps : int
        How far ahead each origin forecasts. The last origin is this many rows before the end.
    x : table, optional
        Covariates for all the rows, which go to the specs that take them. A forecast is given their
        real coming values.
    with_x : list of names, optional
        The specs that get `x`, if not all that can take it should.
    every : int
        The number of rows from one origin to the next.
    log : bool, or list of names
        Fit all the specs, or those named, to the logarithm of `y`. Scores are on y's own scale.
    period : int, optional
        The length of a season, in rows, for the baseline forecast that repeats the last season. By
        default it is the specs' shortest season, or the usual one for y's dates, or 1.
    prob : float
        The probability of the central interval that `covered` tests.
    executor : concurrent.futures.Executor, optional
        Runs blocks of 16 origins in parallel. It changes no result.
    random_seed : int or Generator, optional
    **options
        `times=`, and options of `sample`. By default there are 4 chains of 250 draws.

    Returns
    -------
    Backtest
        With `scores`, `summary()` and `plot()`.

    References
    ----------
    Bürkner, Gabry and Vehtari (2020), Approximate leave-future-out cross-validation for Bayesian
    time series models, Journal of Statistical Computation and Simulation 90, 2499–2523.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> result = bm.backtest(bm.LocalLevel(38, 123), bm.datasets.nile(), initial=90, steps=3)
    >>> dict(result.scores.sizes)
    {'model': 1, 'origin': 8, 'horizon': 3}
    """
    from bayesmodels._backend.sampler.sampler_options import check_options

    repeating.check_executor(executor)
    rng, prob = as_generator(random_seed), as_number(prob, "prob", above=0, below=1)
    models = _read(specs, y, x, with_x, log, options)
    first = next(iter(models.values()))
    origins = _origins(len(first.y), initial, steps, every)
    steps, labels = int(steps), first.target.data.labels
    for name, whole in models.items():
        whole.first(origins[0], f"for {name} with initial={origins[0]}")
        whole.warn_if_it_has_seen(origins[0], name)
    period = naive.period_of(period, [whole.spec for whole in models.values()], labels, origins[0])
    defaults = {"draws": 250, "quiet": True} | ({} if executor is None else {"cores": 1})
    checked = check_options({**defaults, **options}, ())
    task = Blocks([*models.values()], origins, steps, prob, checked)

    count, width, noun = len(models) * task.per_model, BLOCK * task.width, "blocks of origins"
    done = repeating.repeat(task, count, width, rng, executor, noun)
    done.warn(noun)
    rows = np.full((count, width), np.nan)
    rows[done.numbers] = done.rows
    rows = rows.reshape(len(models), -1, task.width)[:, : len(origins)]
    cells, diagnostics = np.split(rows, [-len(DIAGNOSTICS)], axis=-1)

    ahead = origins[:, None] + np.arange(steps)
    coords = {
        "origin": plain(labels[origins - 1]).rename("origin"),
        "horizon": 1 + np.arange(steps),
    }
    found = _labelled(cells.reshape(*cells.shape[:2], -1, steps), list(models), coords)
    name = "naive" if period == 1 else "seasonal naive"
    name += " (baseline)" * (name in models)
    index = pd.MultiIndex.from_product([list(models), coords["origin"]], names=_DIMS[:2])
    fits = pd.DataFrame(diagnostics.reshape(len(index), -1), index, list(DIAGNOSTICS)).dropna(
        subset="refitted"
    )
    fits = fits.astype({"refitted": bool, "divergences": np.int64, "mixed": bool})
    _warn_of_unmixed(fits)
    forecasts = found[list(QUANTILES)].assign(y=(_DIMS[1:], first.y[ahead]))
    baseline = _labelled(naive.scored(first.y, origins, steps, period, prob)[None], [name], coords)
    attrs = {"prob": prob, "every": int(every), "period": period}
    return Backtest(found[list(SCORES)].assign_attrs(attrs), baseline, forecasts, fits)


def _read(
    specs: object,
    y: DataLike,
    x: DataLike | None,
    with_x: object,
    log: object,
    options: dict[str, object],
) -> dict[str, Whole]:
    """Each spec with the data that it takes, which are removed from `options`."""
    if isinstance(specs, list | tuple) or (isinstance(specs, Mapping) and not specs):
        raise TypeError(f"specs must be a spec, or a dict of them by name; got {specs!r}")
    named = specs if isinstance(specs, Mapping) else {type(specs).__name__: specs}
    models = {name: require_series_model(spec, "each of specs") for name, spec in named.items()}
    logged = _some(log, list(models), "log")
    takers = [name for name in _some(with_x, list(models), "with_x") if models[name]._takes_x()]
    if x is not None and not takers:
        raise TypeError(
            "x was given, but no spec uses it. Covariates need a spec such as ARIMA, or Structural "
            "with Regression"
        )
    keys = {"groups", *(key for spec in models.values() for key in data_keywords(spec))}
    data = {key: options.pop(key) for key in keys & set(options)}
    covariates = {} if x is None else {"x": x}
    return {
        name: Whole.read(
            spec, y, data | (covariates if name in takers else {}), name in logged, "backtest"
        )
        for name, spec in models.items()
    }


def _some(value: object, names: list[str], argument: str) -> list[str]:
    """All of the names, none of them, or those that are given."""
    if isinstance(value, str) or not isinstance(value, Collection):
        value = [value] if isinstance(value, str) else names * as_flag(value, argument)
    if strangers := [name for name in value if name not in names]:
        raise ValueError(f"{argument} must be True, False or some of {names}; got {strangers[0]!r}")
    return list(value)


def _origins(rows: int, initial: object, steps: object, every: object) -> np.ndarray:
    """How many rows each fit has."""
    initial, steps = as_count(initial, "initial", least=1), as_count(steps, "steps", least=1)
    if initial + steps > rows:
        raise ValueError(
            f"initial + steps must be at most y's {rows} rows; got {initial} + {steps}. initial "
            "counts the rows of the first fit"
        )
    return np.arange(initial, rows - steps + 1, as_count(every, "every", least=1))


def _labelled(cells: np.ndarray, models: list[str], coords: Mapping[str, object]) -> xr.Dataset:
    """From (model, origin, quantity, horizon)."""
    names = (*SCORES, *QUANTILES)[: cells.shape[2]]
    variables = {name: (_DIMS, cells[:, :, j]) for j, name in enumerate(names)}
    return xr.Dataset(variables, {"model": models, **coords})


def _warn_of_unmixed(fits: pd.DataFrame) -> None:
    if len(unmixed := fits[~fits["mixed"]].groupby("model", sort=False).size()):
        where = " and ".join(f"{count} origin(s) of {name}" for name, count in unmixed.items())
        warn(
            f"Sampling has not mixed at {where}, so do not trust those scores. See the result's "
            "diagnostics, and try more draws, a higher target_accept or a larger initial",
            RuntimeWarning,
        )
