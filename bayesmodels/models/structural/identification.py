"""Refusing data that cannot tell the parts of a model apart, with the parts named."""

from collections.abc import Iterator

import numpy as np

from bayesmodels._core.series.covariates import CovariateData
from bayesmodels.exact.kalman.augmented import start


def observed_sequences(data: CovariateData) -> Iterator[tuple[np.ndarray, str]]:
    """The observed rows of each sequence, with the words that say which it is."""
    for rows in data.sequences():
        where = "" if data.groups is None else f" in group {data.groups[rows[:1]].tolist()[0]!r}"
        yield rows[~np.isnan(data.values[rows, 0])], where


def involved(effects: np.ndarray, names: list[str]) -> list[str]:
    """The names of the columns that some combination cancels out, if one does."""
    if (direction := start.hidden_direction(effects)) is None:
        return []
    among = np.abs(direction) > 1e-4 * np.abs(direction).max()
    return list(dict.fromkeys(np.array(names)[among].tolist()))


def collinearity(covariates: list[str], others: list[str], x: np.ndarray, where: str) -> ValueError:
    """The error for `covariates`, with the values `x`, that cancel against `others`."""
    if len(covariates) == 1 and np.ptp(x) <= 1e-8 * np.abs(x).max():
        return ValueError(
            f"x's column {covariates[0]!r} is constant on the observed rows{where}, so its effect "
            "cannot be learned. Drop it, or fit rows over which it changes"
        )
    parts = [f"x's column {name!r}" for name in covariates] + others
    if len(parts) == 1:
        parts.append("a constant")
    return ValueError(
        f"{', '.join(parts[:-1])} and {parts[-1]} are collinear on the observed rows{where}, so "
        "their effects cannot be told apart. Drop one of them"
    )
