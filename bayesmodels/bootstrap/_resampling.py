"""Bootstraps that need no model: they resample or reweight the rows of the data."""

import inspect
import warnings
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any, Literal

import numpy as np
import pandas as pd

from bayesmodels._input.arrays import Seed, as_count, as_generator, is_saved_index
from bayesmodels._progress import progress
from bayesmodels._runs import repeating
from bayesmodels.bootstrap import _blocks, _index, _intervals
from bayesmodels.bootstrap._layout import read_estimate, require_callable, settled
from bayesmodels.bootstrap._result import Result
from bayesmodels.bootstrap._rows import ResampledTables
from bayesmodels.exact.interrupts import raise_if_interrupted

_STREAM = 8  # replicates to a generator: making one costs as much as a simple statistic
_MOST_LEFT_OUT = 2000  # beyond this many rows, the jackknife leaves them out in groups


def nonparametric(
    statistic: Callable[..., Any], *data: Any, draws: int = 9999, random_seed: Seed = None,
    executor: Executor | None = None, index: Literal["keep", "reset"] | None = None,
) -> Result:  # fmt: skip
    """The distribution of `statistic(*data)` over resamples of the rows, drawn with replacement.

    Parameters
    ----------
    statistic : callable
        Returns a number, an array, a Series, a dict of those, or a fitted spec.
    *data : arrays or tables
        Of equal length. Their rows stay paired, and each keeps its type.
    draws : int
        How many resamples.
    executor : concurrent.futures.Executor, optional
        Shares out the work. The numbers are the same with it and without.
    index : {"keep", "reset"}, optional
        Whether the rows of a labelled resample keep their labels, which then repeat, or are
        numbered from 0. By default they keep them, unless trial calls show that `statistic` joins
        or aligns on the index and does not read it.

    Examples
    --------
    >>> import bayesmodels as bm, numpy as np
    >>> result = bm.bootstrap.nonparametric(np.mean, bm.datasets.nile(), random_seed=0)
    >>> result.estimate, round(result.standard_error), round(result.distinct_share, 2)
    (919.35, 17, 0.63)
    """
    if index is not None and (not isinstance(index, str) or index not in _index.CHOICES):
        raise ValueError(f"index must be one of {_index.CHOICES}, or None; got {index!r}")
    return _Resampling(statistic, ResampledTables(data), index).run(draws, random_seed, executor)


def bayesian(
    statistic: Callable[..., Any], *data: Any, draws: int = 9999, random_seed: Seed = None,
    executor: Executor | None = None,
) -> Result:  # fmt: skip
    """Rubin's Bayesian bootstrap: `statistic(*data, weights=w)`, with w ~ Dirichlet(1, ..., 1).

    The weights sum to 1. `np.average` takes them; the other arguments are `nonparametric`'s.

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
    return _Reweighting(statistic, ResampledTables(data)).run(draws, random_seed, executor)


def block(
    statistic: Callable[..., Any], *data: Any, length: int | None = None,
    scheme: str = "circular", draws: int = 9999, random_seed: Seed = None,
    executor: Executor | None = None,
) -> Result:  # fmt: skip
    """The bootstrap of a stationary series, which resamples blocks of consecutive rows.

    An index of times must run forwards evenly, and a resample keeps it. The other arguments are
    `nonparametric`'s.

    Parameters
    ----------
    length : int, optional
        Of a block. By default the longest that Politis and White's rule gives any numeric column.
    scheme : {"circular", "moving", "stationary"}
        Blocks wrap round the end; or do not; or wrap and have geometric lengths of mean `length`.
    """
    if not isinstance(scheme, str) or scheme not in _blocks.SCHEMES:
        raise ValueError(f"scheme must be one of {_blocks.SCHEMES}; got {scheme!r}")
    rows = ResampledTables(data)
    rows.require_series()
    if length is None:
        numeric = [x for x in rows.columns() if pd.api.types.is_numeric_dtype(x)]
        numeric = [x for x in numeric if not is_saved_index(x.name)] or numeric
        if not numeric:
            raise TypeError("length is needed, since data have no numeric column to choose it by")
        length = max(
            _blocks.best_length(x.to_numpy(float, na_value=np.nan), scheme) for x in numeric
        )
    if (length := as_count(length, "length", least=1)) >= rows.count:
        raise ValueError(f"length must be less than the {rows.count} rows of data; got {length}")
    return _BlockResampling(statistic, rows, length, scheme).run(draws, random_seed, executor)


class _Resampling:
    """One replicate: the statistic's row, then the share of distinct rows if rows are drawn."""

    kind = "nonparametric bootstrap"
    draws_rows = True
    length: int | None = None

    def __init__(
        self, statistic: Callable[..., Any], rows: ResampledTables, index: str | None
    ) -> None:
        require_callable(statistic, "statistic")
        self.statistic, self.rows, self.n, self.index = statistic, rows, rows.count, index

    def run(self, draws: int, random_seed: Seed, executor: Executor | None) -> Result:
        draws, rng = as_count(draws, "draws", least=2), as_generator(random_seed)
        repeating.check_executor(executor)
        # What goes wrong in the statistic shows as NaN or infinity, which is refused or counted.
        try:
            with np.errstate(all="ignore"):
                self.first = self.on(np.arange(self.n))
        except Exception as error:
            raise_if_interrupted(error)
            error.add_note(
                "statistic failed on the data, which reach it in their own type and shape: "
                f"{self.rows.describe()}. NumPy's functions may need a 1-D NumPy array"
            )
            raise
        self.layout, self.estimate = read_estimate(self.first, "statistic")
        if self.index is None and self.rows.indexes:
            reset = _index.needs_reset(self.trial, self.estimate, self.n, self.rows.numbered)
            self.index = "reset" if reset else "keep"
        width = self.layout.size + self.draws_rows
        refits = repeating.repeat(
            self, draws, width, rng, executor, "replicates", stream=_STREAM, least=2
        )
        refits.warn("replicates")
        share = float(refits.rows[:, -1].mean()) if self.draws_rows else None
        return Result(
            self.kind, self.layout, self.estimate, refits, self.acceleration,
            distinct_share=share, block_length=self.length,
        )  # fmt: skip

    def __call__(self, number: int, rng: np.random.Generator) -> np.ndarray:
        rows = self.draw(rng)
        with np.errstate(all="ignore"):
            values = self.row(self.on(rows))
        return np.concatenate([values, [np.count_nonzero(np.bincount(rows)) / self.n]])

    def row(self, value: Any) -> np.ndarray:
        return self.layout.finite(settled(value, self.first))

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        return rng.integers(self.n, size=self.n)

    def on(self, rows: np.ndarray) -> Any:
        return self.of(self.rows.take(rows, 0 if self.index == "reset" else None))

    def of(self, parts: list[Any]) -> Any:
        return self.statistic(*parts)

    def trial(self, rows: np.ndarray, first_number: int | None) -> np.ndarray | None:
        """The statistic under a trial index. The user sees neither its value nor its warnings."""
        try:
            with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
                return self.row(self.of(self.rows.take(rows, first_number)))
        except Exception as error:
            raise_if_interrupted(error)
            return None

    def groups(self) -> np.ndarray:
        """For each row, the turn at which the jackknife leaves it out."""
        if self.n <= _MOST_LEFT_OUT:
            return np.arange(self.n)
        return np.random.default_rng(0).permutation(self.n) % _MOST_LEFT_OUT

    def acceleration(self) -> np.ndarray:
        groups = self.groups()
        turns = int(groups.max()) + 1
        try:
            with np.errstate(all="ignore"):
                left_out = [
                    self.row(self.on(np.flatnonzero(groups != turn)))
                    for turn in progress(range(turns), turns, "Jackknife")
                ]
        except Exception as error:
            raise_if_interrupted(error)
            raise ValueError(
                f"there is no BCa interval: with a row left out, the statistic failed ({error})"
            ) from error
        return _intervals.jackknife_acceleration(np.array(left_out))


class _Reweighting(_Resampling):
    kind = "Bayesian bootstrap"
    draws_rows = False

    def __init__(self, statistic: Callable[..., Any], rows: ResampledTables) -> None:
        super().__init__(statistic, rows, "keep")
        # Any weights on equal rows are one distribution; unequal ones would add only rounding.
        self.constant = all(column.nunique(dropna=False) == 1 for column in rows.columns())

    def __call__(self, number: int, rng: np.random.Generator) -> np.ndarray:
        weights = np.ones(self.n) if self.constant else rng.standard_exponential(self.n)
        with np.errstate(all="ignore"):
            value = self.statistic(*self.rows.whole(), weights=weights / weights.sum())
        return self.row(value)

    def of(self, parts: list[Any]) -> Any:
        count = len(parts[0])
        return self.statistic(*parts, weights=np.full(count, 1 / count))

    def acceleration(self) -> np.ndarray:
        """Only the jackknife changes the rows, and so can leave a hole in their numbers."""
        if self.rows.numbered and _index.expects_row_numbers(self.trial, self.estimate, self.n):
            self.index = "reset"
        return super().acceleration()


class _BlockResampling(_Resampling):
    length: int

    def __init__(
        self, statistic: Callable[..., Any], rows: ResampledTables, length: int, scheme: str
    ) -> None:
        super().__init__(statistic, rows, "keep")
        self.length, self.scheme, self.kind = length, scheme, f"{scheme} block bootstrap"

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        return _blocks.draw_rows(self.n, self.length, self.scheme, rng)

    def on(self, rows: np.ndarray) -> Any:
        return self.statistic(*self.rows.take_as_series(rows))

    def groups(self) -> np.ndarray:
        turns = min(max(self.n // self.length, 2), _MOST_LEFT_OUT)
        return np.arange(self.n) * turns // self.n
