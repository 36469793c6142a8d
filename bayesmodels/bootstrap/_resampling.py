"""Bootstraps that need no model: they resample or reweight the rows of the data."""

import inspect
from concurrent.futures import Executor
from typing import Literal

import numpy as np
import pandas as pd

from bayesmodels._input.arrays import Seed, as_count, as_flag, is_saved_index
from bayesmodels._input.types import DataLike
from bayesmodels.bootstrap import _blocks, _index
from bayesmodels.bootstrap._layout import require_callable
from bayesmodels.bootstrap._resamplers import (
    BlockResampler,
    ClusterResampler,
    Resampler,
    Reweighter,
    Statistic,
)
from bayesmodels.bootstrap._result import Result
from bayesmodels.bootstrap._rows import ResampledTables
from bayesmodels.bootstrap._units import Units


def nonparametric(
    statistic: Statistic,
    *data: DataLike,
    draws: int = 9999,
    random_seed: Seed = None,
    executor: Executor | None = None,
    index: Literal["keep", "reset"] | None = None,
    groups: DataLike | None = None,
    strata: DataLike | None = None,
    relabel: bool | None = None,
) -> Result:
    """The distribution of `statistic(*data)` over resamples of the rows, drawn with replacement.

    Parameters
    ----------
    statistic : callable
        Returns a number, an array, a Series, a dict of those, or an estimate from `mle` or `map`.
    *data : arrays or tables
        Of equal length. Their rows stay paired, and each keeps its type.
    draws : int
        How many resamples.
    random_seed : int or Generator, optional
        The same seed gives the same resamples.
    executor : concurrent.futures.Executor, optional
        Runs the work in parallel. The numbers are the same with it and without.
    index : {"keep", "reset"}, optional
        Whether the rows of a labelled resample keep their labels, which then repeat, or are
        numbered from 0. By default they keep them, unless trial calls show that `statistic` joins
        or aligns on the index and does not read it.
    groups : array, optional
        Each row's cluster, such as its subject. Whole clusters are drawn, as many as there are.
    strata : array, optional
        Each row's stratum, such as which of two samples it is in. Each stratum is resampled by
        itself, and keeps its number of rows or clusters. A cluster must lie in one stratum.
    relabel : bool, optional
        Whether each drawn cluster gets a different label, in any array, column or index level of
        the data that equals `groups`. A cluster that is drawn twice then counts as two. By default
        it does, unless trial calls show that `statistic` depends on which label a cluster has.

    Returns
    -------
    Result
        The estimate and its replicates, with their standard error, bias and intervals.

    References
    ----------
    Efron (1979), Bootstrap methods: another look at the jackknife. Annals of Statistics 7.

    Examples
    --------
    >>> import bayesmodels as bm, numpy as np
    >>> result = bm.bootstrap.nonparametric(np.mean, bm.datasets.nile(), random_seed=0)
    >>> result.estimate, round(result.standard_error), round(result.distinct_share, 2)
    (919.35, 17, 0.63)

    Rows that repeat one another add no information, which only `groups` shows:

    >>> y, subject = np.repeat(bm.datasets.nile().to_numpy(), 4), np.repeat(range(100), 4)
    >>> rows = bm.bootstrap.nonparametric(np.mean, y, draws=999, random_seed=0)
    >>> whole = bm.bootstrap.nonparametric(np.mean, y, groups=subject, draws=999, random_seed=0)
    >>> round(whole.standard_error / rows.standard_error)
    2
    """
    if index is not None and (not isinstance(index, str) or index not in _index.CHOICES):
        raise ValueError(f"index must be one of {_index.CHOICES}, or None; got {index!r}")
    relabel = None if relabel is None else as_flag(relabel, "relabel")
    if relabel is not None and groups is None:
        raise TypeError(
            "relabel= applies only to the cluster bootstrap, which needs groups=; got no groups"
        )
    rows = ResampledTables(data)
    units = Units(rows, groups, strata)
    if groups is None:
        return Resampler(statistic, rows, units, index).run(draws, random_seed, executor)
    return ClusterResampler(statistic, rows, units, index, relabel).run(
        draws, random_seed, executor
    )


def bayesian(
    statistic: Statistic,
    *data: DataLike,
    draws: int = 9999,
    random_seed: Seed = None,
    executor: Executor | None = None,
    groups: DataLike | None = None,
    strata: DataLike | None = None,
) -> Result:
    """Rubin's Bayesian bootstrap: `statistic(*data, weights=w)`, with w ~ Dirichlet(1, ..., 1).

    Parameters
    ----------
    statistic : callable
        Takes `weights=`, as `np.average` does. There is one for each row, and they sum to 1.
    *data, draws, random_seed, executor
        As for `nonparametric`.
    groups : array, optional
        Each row's cluster. One weight is drawn for each cluster, and each of its rows gets that.
    strata : array, optional
        Each row's stratum. Weights are drawn within each, and their total is in proportion to its
        number of rows or clusters.

    Returns
    -------
    Result
        Its `estimate` is the statistic under equal weights.

    References
    ----------
    Rubin (1981), The Bayesian bootstrap. Annals of Statistics 9.

    Examples
    --------
    >>> import bayesmodels as bm, numpy as np
    >>> result = bm.bootstrap.bayesian(np.average, bm.datasets.nile(), random_seed=0)
    >>> round(result.standard_error)
    17
    """
    require_callable(statistic, "statistic")
    try:
        inspect.signature(statistic).bind_partial(weights=None)
    except TypeError:
        raise TypeError(
            "statistic must take weights=, one for each row, as np.average does; got "
            f"{getattr(statistic, '__name__', statistic)}, which does not"
        ) from None
    except ValueError:  # a built-in with no signature: calling it will tell
        pass
    rows = ResampledTables(data)
    return Reweighter(statistic, rows, Units(rows, groups, strata)).run(
        draws, random_seed, executor
    )


def block(
    statistic: Statistic,
    *data: DataLike,
    length: int | None = None,
    scheme: str = "circular",
    draws: int = 9999,
    random_seed: Seed = None,
    executor: Executor | None = None,
) -> Result:
    """The bootstrap of a stationary series, which resamples blocks of consecutive rows.

    Parameters
    ----------
    statistic, *data, draws, random_seed, executor
        As for `nonparametric`. An index of times must run forwards evenly, and a resample keeps it.
    length : int, optional
        The number of rows in a block. By default Politis and White's rule gives a length for each
        numeric column, and the longest is used.
    scheme : {"circular", "moving", "stationary"}
        Circular blocks wrap round the end of the series, and moving blocks do not. Stationary
        blocks wrap, and have geometric lengths of mean `length`.

    Returns
    -------
    Result
        Its `block_length` is the length that was used.

    References
    ----------
    Künsch (1989), The jackknife and the bootstrap for general stationary observations. Annals of
    Statistics 17.

    Politis and Romano (1994), The stationary bootstrap. JASA 89.

    Politis and White (2004), Automatic block-length selection for the dependent bootstrap.
    Econometric Reviews 23.

    Examples
    --------
    >>> import bayesmodels as bm, numpy as np
    >>> flow = bm.datasets.nile().to_numpy()
    >>> result = bm.bootstrap.block(np.mean, flow, length=10, random_seed=0)
    >>> round(result.standard_error, -1)  # about twice that of independent rows
    30.0
    """
    if not isinstance(scheme, str) or scheme not in _blocks.SCHEMES:
        raise ValueError(f"scheme must be one of {_blocks.SCHEMES}; got {scheme!r}")
    rows = ResampledTables(data)
    rows.require_series()
    if length is None:
        numeric = [x for x in rows.columns() if pd.api.types.is_numeric_dtype(x)]
        numeric = [x for x in numeric if not is_saved_index(x.name)] or numeric
        if not numeric:
            raise TypeError(
                "length is needed, since data have no numeric column from which to choose a block "
                "length"
            )
        length = max(
            _blocks.best_length(x.to_numpy(float, na_value=np.nan), scheme) for x in numeric
        )
    if (length := as_count(length, "length", least=1)) >= rows.count:
        raise ValueError(f"length must be less than the {rows.count} rows of data; got {length}")
    return BlockResampler(statistic, rows, length, scheme).run(draws, random_seed, executor)
