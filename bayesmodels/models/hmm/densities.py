"""Each state's density of one column of y, for plots."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy import ndarray

from bayesmodels.models.hmm.data import Observations, Point
from bayesmodels.models.hmm.emissions.common.base import Emission
from bayesmodels.models.hmm.emissions.common.by_column import ByColumn
from bayesmodels.models.hmm.problem import Problem

_MOST_STEPS = 300  # that a density which changes from step to step is averaged over


def emission_of(problem: Problem, column: int) -> Emission:
    emission = problem.emission
    return [*emission.parts.values()][column] if isinstance(emission, ByColumn) else emission


def weighted_densities(problem: Problem, point: Point, column: int, grid: ndarray) -> ndarray:
    """(state, grid), each times that state's share of the data. They add up to the column's."""
    emission, data, weights = problem.emission, problem.data, problem.expect(point)[1]
    steps = np.flatnonzero(~np.isnan(data.y[column]))
    shares = point["weights"] if problem.independent else problem.newest(weights)[:, steps].mean(1)
    if isinstance(emission, ByColumn):
        part, data, own = [*emission._each(data, point)][column]
        emission, weights, point, column = part, emission._narrowed(weights, part, point), own, 0
    with np.errstate(all="ignore"):
        if not emission._is_tied_to_rows:
            table = emission._table(_holding(data, column, grid), point)
            return shares[:, None] * np.exp(table)
        steps = steps[:: -(-len(steps) // _MOST_STEPS)]
        law = emission._along_steps(data, point).map(
            lambda x: x[..., steps] if x.shape[-1] > 1 else x
        )
        logs = law.map(lambda x: x[min(column, len(x) - 1)]).log_density(grid[:, None, None])
    return problem.newest(np.nanmean(np.exp(logs) * weights[:, steps], axis=2).T)


def _holding(data: Observations, column: int, grid: ndarray) -> Observations:
    values = np.full((len(grid), len(data.y)), np.nan)
    values[:, column] = grid
    return replace(
        data, values=values, labels=pd.RangeIndex(len(grid)), groups=None, x=values[:, :0]
    )
