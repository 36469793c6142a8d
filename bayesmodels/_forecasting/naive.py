"""The seasonal naive forecast: the last value that was seen at the same point of the season."""

import numpy as np
import pandas as pd

from bayesmodels._input.labels import period_starts

_ROWS_IN_A_SEASON = {"month": 12, "quarter": 4, "week": 52, "day": 7, "hour": 24}
_DAYS = {
    "hour": (1 / 24, 1 / 24),
    "day": (1, 1),
    "week": (7, 7),
    "month": (28, 31),
    "quarter": (89, 92),
}


def usual_period(labels: pd.Index) -> int:
    """The season that rows of this spacing commonly have, or 1."""
    if isinstance(labels, pd.PeriodIndex):
        labels = period_starts(labels)
    if not isinstance(labels, pd.DatetimeIndex) or len(labels) < 2:
        return 1
    days = pd.Series(labels).diff().median() / pd.Timedelta(days=1)
    steps = [step for step, (least, most) in _DAYS.items() if 0.99 * least < days < 1.01 * most]
    if steps == ["day"] and labels.dayofweek.max() < 5:
        return 5
    return _ROWS_IN_A_SEASON[steps[0]] if steps else 1


def seasonal_naive(y: np.ndarray, period: int, steps: int) -> tuple[np.ndarray, np.ndarray]:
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
