"""How each bootstrap of rows makes one replicate, and its jackknife."""

import warnings
from collections.abc import Callable
from concurrent.futures import Executor

import numpy as np

from bayesmodels._input.arrays import Seed, as_count, as_generator
from bayesmodels._progress import progress
from bayesmodels._runs import repeating
from bayesmodels.bootstrap import _blocks, _index, _intervals
from bayesmodels.bootstrap._layout import aligned_fit, read_estimate, require_callable
from bayesmodels.bootstrap._result import Result
from bayesmodels.bootstrap._rows import ResampledTables, Table
from bayesmodels.exact.interrupts import raise_if_interrupted

type Statistic = Callable[..., object]
"""From the data to a number, an array, a Series, a dict of those, or a fitted spec."""

_STREAM = 8  # replicates that share a generator: making one costs as much as a simple statistic
_MOST_LEFT_OUT = 2000  # beyond this many rows, the jackknife leaves them out in groups


class Resampler:
    """Draws rows with replacement.

    A call makes one replicate: the statistic as a flat row, then the share of distinct rows.
    """

    kind = "nonparametric bootstrap"
    draws_rows = True
    length: int | None = None

    def __init__(self, statistic: Statistic, data: ResampledTables, index: str | None) -> None:
        require_callable(statistic, "statistic")
        self.statistic, self.data, self.n, self.index = statistic, data, data.count, index

    def run(self, draws: int, random_seed: Seed, executor: Executor | None) -> Result:
        draws, rng = as_count(draws, "draws", least=2), as_generator(random_seed)
        repeating.check_executor(executor)
        # What goes wrong in the statistic shows as NaN or infinity, which is refused or counted.
        try:
            with np.errstate(all="ignore"):
                self.on_data = self.evaluate_rows(np.arange(self.n))
        except Exception as error:
            raise_if_interrupted(error)
            error.add_note(
                "statistic failed on the data, which reach it in their own type and shape: "
                f"{self.data.describe()}. NumPy's functions may need a 1-D NumPy array"
            )
            raise
        self.layout, self.estimate = read_estimate(self.on_data, "statistic")
        if self.index is None and self.data.indexes:
            reset = _index.needs_reset(self.trial, self.estimate, self.n, self.data.numbered)
            self.index = "reset" if reset else "keep"
        width = self.layout.size + self.draws_rows
        refits = repeating.repeat(
            self, draws, width, rng, executor, "replicates", stream=_STREAM, least=2
        )
        refits.warn("replicates")
        share = float(refits.rows[:, -1].mean()) if self.draws_rows else None
        return Result(
            self.kind,
            self.layout,
            self.estimate,
            refits,
            self.acceleration,
            distinct_share=share,
            block_length=self.length,
        )

    def __call__(self, number: int, rng: np.random.Generator) -> np.ndarray:
        rows = self.draw(rng)
        with np.errstate(all="ignore"):
            values = self.flatten(self.evaluate_rows(rows))
        return np.concatenate([values, [np.count_nonzero(np.bincount(rows)) / self.n]])

    def flatten(self, value: object) -> np.ndarray:
        return self.layout.finite(aligned_fit(value, self.on_data))

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        return rng.integers(self.n, size=self.n)

    def evaluate_rows(self, rows: np.ndarray) -> object:
        return self.evaluate(self.data.take(rows, 0 if self.index == "reset" else None))

    def evaluate(self, parts: list[Table]) -> object:
        return self.statistic(*parts)

    def trial(self, rows: np.ndarray, first_number: int | None) -> np.ndarray | None:
        """The statistic under a trial index. The user sees neither its value nor its warnings."""
        try:
            with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
                return self.flatten(self.evaluate(self.data.take(rows, first_number)))
        except Exception as error:
            raise_if_interrupted(error)
            return None

    def jackknife_groups(self) -> np.ndarray:
        """A group number for each row. The jackknife leaves out one group at a time."""
        if self.n <= _MOST_LEFT_OUT:
            return np.arange(self.n)
        return np.random.default_rng(0).permutation(self.n) % _MOST_LEFT_OUT

    def acceleration(self) -> np.ndarray:
        groups = self.jackknife_groups()
        count = int(groups.max()) + 1
        try:
            with np.errstate(all="ignore"):
                left_out = [
                    self.flatten(self.evaluate_rows(np.flatnonzero(groups != group)))
                    for group in progress(range(count), count, "Jackknife")
                ]
        except Exception as error:
            raise_if_interrupted(error)
            raise ValueError(
                f"there is no BCa interval: with a row left out, the statistic failed ({error})"
            ) from error
        return _intervals.jackknife_acceleration(np.array(left_out))


class Reweighter(Resampler):
    """Keeps every row and draws Dirichlet weights, so a replicate is the statistic alone."""

    kind = "Bayesian bootstrap"
    draws_rows = False

    def __init__(self, statistic: Statistic, data: ResampledTables) -> None:
        super().__init__(statistic, data, "keep")
        # If all rows are equal, the weights make no difference except by rounding.
        self.constant = all(column.nunique(dropna=False) == 1 for column in data.columns())

    def __call__(self, number: int, rng: np.random.Generator) -> np.ndarray:
        weights = np.ones(self.n) if self.constant else rng.standard_exponential(self.n)
        with np.errstate(all="ignore"):
            value = self.statistic(*self.data.whole(), weights=weights / weights.sum())
        return self.flatten(value)

    def evaluate(self, parts: list[Table]) -> object:
        count = len(parts[0])
        return self.statistic(*parts, weights=np.full(count, 1 / count))

    def acceleration(self) -> np.ndarray:
        """Leaving a row out makes a gap in the row numbers, which some statistics need closed."""
        if self.data.numbered and _index.expects_row_numbers(self.trial, self.estimate, self.n):
            self.index = "reset"
        return super().acceleration()


class BlockResampler(Resampler):
    """Draws blocks of consecutive rows. Its jackknife leaves out a block at a time."""

    length: int

    def __init__(
        self, statistic: Statistic, data: ResampledTables, length: int, scheme: str
    ) -> None:
        super().__init__(statistic, data, "keep")
        self.length, self.scheme, self.kind = length, scheme, f"{scheme} block bootstrap"

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        return _blocks.draw_rows(self.n, self.length, self.scheme, rng)

    def evaluate_rows(self, rows: np.ndarray) -> object:
        return self.statistic(*self.data.take_as_series(rows))

    def jackknife_groups(self) -> np.ndarray:
        count = min(max(self.n // self.length, 2), _MOST_LEFT_OUT)
        return np.arange(self.n) * count // self.n
