"""How each bootstrap of rows makes one replicate, and its jackknife."""

import warnings
from collections.abc import Callable
from concurrent.futures import Executor

import numpy as np

from bayesmodels._input.arrays import Seed, as_count, as_generator
from bayesmodels._progress import progress
from bayesmodels._runs import repeating
from bayesmodels.bootstrap import _blocks, _index, _intervals, _relabelling
from bayesmodels.bootstrap._layout import aligned_fit, read_estimate, require_callable
from bayesmodels.bootstrap._result import Result
from bayesmodels.bootstrap._rows import ResampledTables, Table, renumbered
from bayesmodels.bootstrap._units import MOST_LEFT_OUT, Units
from bayesmodels.exact.interrupts import raise_if_interrupted

type Statistic = Callable[..., object]
"""From the data to a number, an array, a Series, a dict of those, or a fitted spec."""

_STREAM = 8  # replicates that share a generator: making one costs as much as a simple statistic


class Resampler:
    """Draws units with replacement.

    A call makes one replicate: the statistic as a flat row, then the share of distinct rows.
    """

    kind = "nonparametric bootstrap"
    draws_rows = True
    length: int | None = None

    def __init__(
        self, statistic: Statistic, data: ResampledTables, units: Units, index: str | None
    ) -> None:
        require_callable(statistic, "statistic")
        self.statistic, self.data, self.n, self.index = statistic, data, data.count, index
        self.units = units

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
        self.choose_labels()
        width = self.layout.size + self.draws_rows
        refits = repeating.repeat(
            self, draws, width, rng, executor, "replicates", stream=_STREAM, least=2
        )
        refits.warn("replicates")
        share = float(refits.rows[:, -1].mean()) if self.draws_rows else None
        clusters, strata = self.units.clusters, self.units.strata
        return Result(
            self.units.kind(self.kind),
            self.layout,
            self.estimate,
            refits,
            self.acceleration,
            notes=self.units.notes(),
            distinct_share=share,
            block_length=self.length,
            n_clusters=None if clusters is None else len(clusters),
            n_strata=None if strata is None else len(strata),
        )

    def choose_labels(self) -> None:
        """Settle by trial calls how resamples are labelled, where the user has not said."""
        if self.index is None and self.data.indexes:
            count, numbered = self.units.count, self.data.numbered
            reset = _index.needs_reset(self.trial, self.estimate, count, numbered)
            self.index = "reset" if reset else "keep"

    @property
    def first_number(self) -> int | None:
        return 0 if self.index == "reset" else None

    def __call__(self, number: int, rng: np.random.Generator) -> np.ndarray:
        drawn = self.draw(rng)
        with np.errstate(all="ignore"):
            values = self.flatten(self.evaluate(self.resample(drawn, self.first_number)))
        return np.concatenate([values, [self.units.distinct_rows(drawn) / self.n]])

    def flatten(self, value: object) -> np.ndarray:
        return self.layout.finite(aligned_fit(value, self.on_data))

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        return self.units.draw(rng)

    def resample(self, drawn: np.ndarray, first_number: int | None) -> list[Table]:
        return self.data.take(self.units.rows(drawn), first_number)

    def evaluate_rows(self, rows: np.ndarray) -> object:
        return self.evaluate(self.data.take(rows, self.first_number))

    def evaluate(self, parts: list[Table]) -> object:
        return self.statistic(*parts)

    def trial(self, drawn: np.ndarray, first_number: int | None) -> np.ndarray | None:
        return self.attempt(self.resample(drawn, first_number))

    def attempt(self, parts: list[Table]) -> np.ndarray | None:
        """The statistic under trial labels. The user sees neither its value nor its warnings."""
        try:
            with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
                return self.flatten(self.evaluate(parts))
        except Exception as error:
            raise_if_interrupted(error)
            return None

    def jackknife_batches(self) -> tuple[np.ndarray, np.ndarray | None]:
        """Each row's batch, and each batch's stratum. One batch is left out at a time."""
        return self.units.jackknife()

    def acceleration(self) -> np.ndarray:
        batches, strata = self.jackknife_batches()
        count = int(batches.max()) + 1
        try:
            with np.errstate(all="ignore"):
                left_out = [
                    self.flatten(self.evaluate_rows(np.flatnonzero(batches != batch)))
                    for batch in progress(range(count), count, "Jackknife")
                ]
        except Exception as error:
            raise_if_interrupted(error)
            raise ValueError(
                f"there is no BCa interval: with a {self.units.noun} left out, the statistic "
                f"failed ({error})"
            ) from error
        return _intervals.jackknife_acceleration(np.array(left_out), strata)


class ClusterResampler(Resampler):
    """Draws whole clusters, and tells apart the copies of one where the data hold its label."""

    def __init__(
        self,
        statistic: Statistic,
        data: ResampledTables,
        units: Units,
        index: str | None,
        relabel: bool | None,
    ) -> None:
        super().__init__(statistic, data, units, index)
        assert units.clusters is not None
        self.clusters, self.relabel = units.clusters, relabel
        self.writers = [_relabelling.find_labels(part, units.labels) for part in data.parts]
        if relabel and not any(self.writers):
            raise ValueError(
                "relabel=True needs the labels among the data, but no array, column or index level "
                "equals groups. Add them as a column or as another array"
            )

    def choose_labels(self) -> None:
        if self.relabel is None:
            self.relabel = any(self.writers) and _relabelling.is_safe(self.trial_as, self.units)
        super().choose_labels()

    def trial_as(self, drawn: np.ndarray, places: np.ndarray) -> np.ndarray | None:
        return self.attempt(renumbered(self.labelled_as(drawn, places), self.first_number))

    def resample(self, drawn: np.ndarray, first_number: int | None) -> list[Table]:
        if not self.relabel:
            return super().resample(drawn, first_number)
        return renumbered(self.labelled_as(drawn, np.arange(len(drawn))), first_number)

    def labelled_as(self, drawn: np.ndarray, places: np.ndarray) -> list[Table]:
        """The rows of the clusters `drawn`, under the labels of the clusters `places`."""
        parts = self.data.take(self.clusters.items(drawn))
        sources = np.repeat(self.clusters.firsts[places], self.clusters.sizes[drawn])
        for at, writers in enumerate(self.writers):
            for write in writers:
                parts[at] = write(parts[at], sources)
        return parts


class Reweighter(Resampler):
    """Keeps every row and draws Dirichlet weights, so a replicate is the statistic alone."""

    kind = "Bayesian bootstrap"
    draws_rows = False

    def __init__(self, statistic: Statistic, data: ResampledTables, units: Units) -> None:
        super().__init__(statistic, data, units, "keep")
        # If all rows are equal, the weights make no difference except by rounding. Strata of rows
        # keep their shares of the weight, so there it is enough that each is constant.
        columns = data.columns()
        if units.strata is not None and units.clusters is None:
            columns = [column.groupby(units.strata.codes) for column in columns]
        self.constant = all(np.all(column.nunique(dropna=False) == 1) for column in columns)

    def __call__(self, number: int, rng: np.random.Generator) -> np.ndarray:
        weights = np.ones(self.n) if self.constant else self.units.weights(rng)
        with np.errstate(all="ignore"):
            value = self.statistic(*self.data.whole(), weights=weights / weights.sum())
        return self.flatten(value)

    def evaluate(self, parts: list[Table]) -> object:
        count = len(parts[0])
        return self.statistic(*parts, weights=np.full(count, 1 / count))

    def acceleration(self) -> np.ndarray:
        """Leaving a row out makes a gap in the row numbers, which some statistics need closed."""
        count = self.units.count
        if self.data.numbered and _index.expects_row_numbers(self.trial, self.estimate, count):
            self.index = "reset"
        return super().acceleration()


class BlockResampler(Resampler):
    """Draws blocks of consecutive rows. Its jackknife leaves out a block at a time."""

    length: int

    def __init__(
        self, statistic: Statistic, data: ResampledTables, length: int, scheme: str
    ) -> None:
        super().__init__(statistic, data, Units(data), "keep")
        self.length, self.scheme, self.kind = length, scheme, f"{scheme} block bootstrap"

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        return _blocks.draw_rows(self.n, self.length, self.scheme, rng)

    def resample(self, drawn: np.ndarray, first_number: int | None) -> list[Table]:
        return self.data.take_as_series(drawn)

    def evaluate_rows(self, rows: np.ndarray) -> object:
        return self.statistic(*self.data.take_as_series(rows))

    def jackknife_batches(self) -> tuple[np.ndarray, None]:
        count = min(max(self.n // self.length, 2), MOST_LEFT_OUT)
        return np.arange(self.n) * count // self.n, None
