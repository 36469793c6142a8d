"""The seasonal naive forecast: the last value that was seen at the same point of the season."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy import stats

from bayesmodels import calibration
from bayesmodels._core.series.spec import SequenceSpec
from bayesmodels._input.arrays import as_count
from bayesmodels._input.labels import period_starts
from bayesmodels._input.times.clock import as_times

_ROWS_IN_A_SEASON = {"month": 12, "quarter": 4, "week": 52, "day": 7, "hour": 24}
_DAYS = {
    "hour": (1 / 24, 1 / 24),
    "day": (1, 1),
    "week": (7, 7),
    "month": (28, 31),
    "quarter": (89, 92),
}


def period_of(given: object, specs: Iterable[SequenceSpec], labels: pd.Index, initial: int) -> int:
    """The user's period, or the specs' shortest season, or the dates'. 1 if that is too long."""
    if given is None:
        seasons = [round(period) for spec in specs for period in spec._periods()]
        period = min(seasons) if seasons else _usual_period(labels)
        return period if period < initial else 1
    if (period := as_count(given, "period", least=1)) >= initial:
        raise ValueError(f"period must be less than initial, {initial}; got {period}")
    return period


def scored(y: np.ndarray, origins: np.ndarray, steps: int, period: int, prob: float) -> np.ndarray:
    """A backtest's four scores, as (origin, score, horizon)."""
    mean, sd = np.stack([_seasonal_naive(y[:rows], period, steps) for rows in origins], axis=1)
    came = y[origins[:, None] + np.arange(steps)]
    scores, has = np.full((3, *came.shape), np.nan), ~np.isnan(came + mean + sd)
    if has.any():
        law = stats.norm(mean[has], sd[has])
        scores[0, has] = calibration.crps(law, came[has], pointwise=True)
        scores[1, has] = calibration.log_score(law, came[has], pointwise=True)
        scores[2, has] = calibration.coverage(law, came[has], prob=prob, pointwise=True)
    return np.stack([*scores, came - mean], axis=1)


def _usual_period(labels: pd.Index) -> int:
    """The season that rows of this spacing commonly have, or 1."""
    labels = as_times(labels)
    if isinstance(labels, pd.PeriodIndex):
        labels = period_starts(labels)
    if not isinstance(labels, pd.DatetimeIndex) or len(labels) < 2:
        return 1
    days = pd.Series(labels).diff().median() / pd.Timedelta(days=1)
    steps = [step for step, (least, most) in _DAYS.items() if 0.99 * least < days < 1.01 * most]
    if steps == ["day"] and labels.day_of_week.max() < 5:
        return 5
    return _ROWS_IN_A_SEASON[steps[0]] if steps else 1


def _seasonal_naive(y: np.ndarray, period: int, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """The mean and sd of the coming rows, if each point of the season were a random walk.

    Both are NaN for a point that has not been seen, and the sd is if no change has been.
    """
    mean, seasons, squares = np.full(steps, np.nan), np.full(steps, np.nan), []
    for point in range(period):
        rows = np.arange(point, len(y), period)
        if not len(rows := rows[~np.isnan(y[rows])]):
            continue
        squares.append(np.diff(y[rows]) ** 2 / (np.diff(rows) // period))
        coming = np.arange((point - len(y)) % period, steps, period)
        mean[coming], seasons[coming] = y[rows[-1]], (len(y) + coming - rows[-1]) // period
    changes = np.concatenate(squares or [[]])
    return mean, np.sqrt(seasons * (changes.mean() if changes.any() else np.nan))
