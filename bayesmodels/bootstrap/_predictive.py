"""A statistic over the predictive draws of a fit, beside its observed value."""

from collections.abc import Callable
from concurrent.futures import Executor

import numpy as np
import xarray as xr

from bayesmodels._input.types import DataLike
from bayesmodels._runs import reading, repeating
from bayesmodels.bootstrap._layout import read_estimate, require_callable
from bayesmodels.bootstrap._result import Result

_ONE_STEP = (
    "These draws are each one step ahead of the observed series, so they inherit its shape. For "
    "whole new series, pass spec.sample_predictive(idata) and y."
)


def predictive(
    statistic: Callable[[np.ndarray], object],
    idata: xr.DataTree,
    y: DataLike | None = None,
    *,
    var_name: str | None = None,
    executor: Executor | None = None,
) -> Result:
    """A posterior predictive check: the distribution of `statistic` over predictive draws.

    For a statistic T and replicated data `y_rep`, the p-value is `P(T(y_rep) ≥ T(y) | y)`.

    Parameters
    ----------
    statistic : callable
        Gets a NumPy array, and returns the same kinds of value as in `nonparametric`. A vector
        comes without its gaps, and a matrix has NaN where the data have.
    idata : DataTree
        From any sampler, with the groups `posterior_predictive` and `observed_data`.
    y : array, optional
        Takes the place of `observed_data`. It is compared with the group `predictions`, if there is
        one.
    var_name : str, optional
        The observed variable, if there are several.
    executor : concurrent.futures.Executor, optional
        Runs the work in parallel.

    Returns
    -------
    Result
        Its `estimate` is T(y), and its `tail_probability` the p-value.

    References
    ----------
    Gelman, Meng and Stern (1996), Posterior predictive assessment of model fitness via realized
    discrepancies. Statistica Sinica 6.

    Examples
    --------
    >>> import bayesmodels as bm, numpy as np, xarray as xr
    >>> draws = np.random.default_rng(0).poisson(2, (1, 200, 5))
    >>> replicated = xr.Dataset({"y": (("chain", "draw", "row"), draws)})
    >>> idata = xr.DataTree.from_dict({"posterior_predictive": replicated})
    >>> bm.bootstrap.predictive(np.max, idata, [1, 0, 2, 14, 3]).tail_probability
    0.0
    """
    require_callable(statistic, "statistic")
    repeating.check_executor(executor)
    found = reading.predicted(idata, var_name, y)
    observed, draws, shape, kept = found.observed, found.draws, found.layout.shape, found.kept

    def evaluate(entries: np.ndarray) -> object:
        data = entries.copy()
        if len(shape) > 1 and not kept.all():
            data = np.full(kept.size, np.nan)
            data[kept] = entries
        with np.errstate(all="ignore"):
            return statistic(data.reshape(shape) if len(shape) > 1 else data)

    def replicate(number: int, rng: np.random.Generator) -> np.ndarray:
        return layout.finite(evaluate(draws[number]))

    if np.array_equal(observed, np.round(observed)):  # counts stay whole, as their draws are
        observed = observed.astype(np.result_type(draws.dtype, np.int64))
    layout, estimate = read_estimate(evaluate(observed), "statistic")
    rng = np.random.default_rng(0)
    refits = repeating.repeat(
        replicate, len(draws), layout.size, rng, executor, "replicates", stream=8, least=2
    )
    refits.warn("replicates")
    one_step = (
        "bayesmodels_model" in idata.attrs
        and found.group == "posterior_predictive"
        and "time" in found.layout.coords
    )
    reason, notes = (
        "there is no BCa interval for posterior predictive draws",
        [_ONE_STEP] if one_step else [],
    )
    return Result("posterior predictive", layout, estimate, refits, reason, notes=notes)
