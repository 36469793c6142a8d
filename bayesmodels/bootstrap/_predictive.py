"""A statistic over the predictive draws of a fit, beside its observed value."""

from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any

import numpy as np
import xarray as xr

from bayesmodels._runs import reading, repeating
from bayesmodels.bootstrap._layout import read_estimate, require_callable
from bayesmodels.bootstrap._result import Result

_ONE_STEP = (
    "These draws are each one step ahead of the observed series, so they inherit its shape. For "
    "whole new series, pass spec.sample_predictive(idata) and y."
)


def predictive(
    statistic: Callable[[np.ndarray], Any], idata: xr.DataTree, y: Any = None, *,
    var_name: str | None = None, executor: Executor | None = None,
) -> Result:  # fmt: skip
    """The distribution of `statistic` over the `posterior_predictive` draws of any DataTree.

    The result's `estimate` is the observed value, and `tail_probability` the share of draws at or
    above it. The statistic gets a NumPy array. A vector comes without its gaps; a matrix has NaN
    where the data have.

    Parameters
    ----------
    y : array, optional
        Takes the place of `observed_data`, and goes with the group `predictions` if there is one.
    var_name : str, optional
        The observed variable, if there are several.
    """
    require_callable(statistic, "statistic")
    repeating.check_executor(executor)
    found = reading.predicted(idata, var_name, y)
    task = _OfDraw(statistic, found)
    refits = repeating.repeat(
        task, len(found.draws), task.layout.size, np.random.default_rng(0), executor,
        "replicates", stream=8, least=2,
    )  # fmt: skip
    refits.warn("replicates")
    stepwise = (
        "bayesmodels_model" in idata.attrs
        and found.group == "posterior_predictive"
        and "time" in found.layout.coords
    )
    return Result(
        "posterior predictive", task.layout, task.observed, refits,
        "predictive draws have no acceleration", notes=[_ONE_STEP] * stepwise,
    )  # fmt: skip


class _OfDraw:
    def __init__(self, statistic: Callable[[np.ndarray], Any], found: reading.Predicted) -> None:
        self.statistic, self.draws = statistic, found.draws
        self.shape, self.kept = found.layout.shape, found.kept
        observed = found.observed
        if np.array_equal(observed, np.round(observed)):  # counts stay whole, as their draws are
            observed = observed.astype(np.result_type(self.draws.dtype, np.int64))
        self.layout, self.observed = read_estimate(self._of(observed), "statistic")

    def _of(self, entries: np.ndarray) -> Any:
        if len(self.shape) < 2:
            y = entries.copy()
        elif self.kept.all():
            y = entries.reshape(self.shape).copy()
        else:
            y = np.full(self.shape, np.nan)
            y[self.kept.reshape(self.shape)] = entries
        with np.errstate(all="ignore"):
            return self.statistic(y)

    def __call__(self, number: int, rng: np.random.Generator) -> np.ndarray:
        return self.layout.finite(self._of(self.draws[number]))
