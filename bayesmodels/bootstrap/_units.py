"""The units that a bootstrap draws: rows or whole clusters, from all the data or within strata.

Units are numbered in order of first appearance. A draw fills each unit's place with a unit of the
same stratum, so every stratum keeps its number of units.
"""

import math

import numpy as np
import pandas as pd

from bayesmodels._input.arrays import as_array, as_column, place, require_same_index
from bayesmodels._input.types import DataLike
from bayesmodels.bootstrap._rows import ResampledTables

MOST_LEFT_OUT = 2000  # beyond this many units, the jackknife leaves them out in batches
_LEAST_BATCHES = 50  # of one stratum: fewer would hide its skewness
_NOTED_SHORTFALL = 0.1  # of a standard error, from having few units


class Partition:
    """Items that are split into parts, given each item's part as a number from 0."""

    def __init__(self, codes: np.ndarray) -> None:
        self.codes, self.sizes = codes, np.bincount(codes)
        self.members = np.argsort(codes, kind="stable")  # the items, part by part
        self.starts = np.cumsum(self.sizes) - self.sizes  # of each part, in `members`
        self.firsts = self.members[self.starts]  # each part's first item

    def __len__(self) -> int:
        return len(self.sizes)

    def items(self, parts: np.ndarray) -> np.ndarray:
        """The items of these parts, one part after another."""
        sizes = self.sizes[parts]
        shifts = self.starts[parts] - (np.cumsum(sizes) - sizes)
        return self.members[np.repeat(shifts, sizes) + np.arange(sizes.sum())]


class Units:
    """What is drawn from the data. With neither `groups` nor `strata`, that is any row."""

    def __init__(
        self, data: ResampledTables, groups: DataLike | None = None, strata: DataLike | None = None
    ) -> None:
        self.count, self.noun = data.count, "row"
        self.clusters: Partition | None = None  # of the rows
        self.strata: Partition | None = None  # of the units
        if groups is not None:
            self.labels = _read_labels(groups, "groups", data)
            self.clusters = Partition(pd.factorize(self.labels)[0])
            self.count, self.noun = len(self.clusters), "cluster"
            if self.count < 2:
                raise ValueError(
                    "groups must name at least 2 clusters, or every resample is the data again; "
                    f"got only {self.labels[0]!r}"
                )
        if strata is not None:
            labels = _read_labels(strata, "strata", data)
            require_same_index(strata, groups, "strata", "groups")
            self.strata = self._stratify(labels)

    def _stratify(self, labels: np.ndarray) -> Partition:
        codes, names = pd.factorize(labels)
        if self.clusters is not None:
            by_row, codes = codes, codes[self.clusters.firsts]
            expected = codes[self.clusters.codes]
            if (strays := np.flatnonzero(by_row != expected)).size:
                row = strays[0]
                raise ValueError(
                    f"each cluster of groups must lie in one of the strata; got "
                    f"{self.labels[row]!r} in both {names[expected[row]]!r} and {labels[row]!r}. "
                    "If each stratum numbers its own clusters, give them distinct labels; if a "
                    "cluster does span strata, pass groups= alone"
                )
        strata = Partition(codes)
        if (lone := np.flatnonzero(strata.sizes == 1)).size:
            raise ValueError(
                f"strata must each hold at least 2 {self.noun}s, since one alone shows no "
                f"variation; got 1 in {names[lone[0]]!r} ({lone.size} of the {len(strata)} strata "
                "have only 1). Merge each with a similar stratum"
            )
        return strata

    def kind(self, plain: str) -> str:
        """What to call a bootstrap of these units, if one of rows is `plain`."""
        name = plain if self.clusters is None else plain.replace("bootstrap", "cluster bootstrap")
        return name if self.strata is None else f"stratified {name}"

    def notes(self) -> list[str]:
        """Resampling m units gives (m − 1) / m of the variance of their mean."""
        if self.clusters is None and self.strata is None:
            return []
        each = self.count / (1 if self.strata is None else len(self.strata))
        if (shortfall := 1 - math.sqrt(1 - 1 / each)) < _NOTED_SHORTFALL:
            return []
        where = "" if self.strata is None else " per stratum"
        return [
            f"With only {each:.2g} {self.noun}s{where}, intervals are too narrow: the standard "
            f"error of a mean is about {shortfall:.0%} too small."
        ]

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        """The units of one resample."""
        if (strata := self.strata) is None:
            return rng.integers(self.count, size=self.count)
        within = rng.integers(strata.sizes[strata.codes])
        return strata.members[strata.starts[strata.codes] + within]

    def weights(self, rng: np.random.Generator) -> np.ndarray:
        """Each row's Dirichlet weight, up to a factor: its unit's, in place of a count of draws."""
        weights = rng.standard_exponential(self.count)
        if (strata := self.strata) is not None:
            weights *= (strata.sizes / np.bincount(strata.codes, weights))[strata.codes]
        return self._by_row(weights)

    def rows(self, drawn: np.ndarray) -> np.ndarray:
        """The row numbers of these units."""
        return drawn if self.clusters is None else self.clusters.items(drawn)

    def distinct_rows(self, drawn: np.ndarray) -> int:
        """How many different rows these units hold."""
        times = np.bincount(drawn, minlength=self.count)
        return int(np.count_nonzero(self._by_row(times)))

    def successors(self) -> np.ndarray:
        """For each unit the next in its stratum, and for the last the first."""
        strata = self._strata_or_one()
        after = np.arange(1, self.count + 1)
        after[strata.starts + strata.sizes - 1] = strata.starts
        return strata.members[after][np.argsort(strata.members)]

    def jackknife(self) -> tuple[np.ndarray, np.ndarray | None]:
        """Each row's batch, of those that are left out in turn; and each batch's stratum."""
        if self.count <= MOST_LEFT_OUT:
            codes = None if self.strata is None else self.strata.codes
            return self._by_row(np.arange(self.count)), codes
        strata, rng = self._strata_or_one(), np.random.default_rng(0)
        counts = np.minimum(strata.sizes, max(MOST_LEFT_OUT // len(strata), _LEAST_BATCHES))
        firsts, batches = np.cumsum(counts) - counts, np.empty(self.count, dtype=int)
        for stratum, members in enumerate(np.split(strata.members, strata.starts[1:])):
            batches[members] = firsts[stratum] + rng.permutation(len(members)) % counts[stratum]
        codes = None if self.strata is None else np.repeat(np.arange(len(strata)), counts)
        return self._by_row(batches), codes

    def _strata_or_one(self) -> Partition:
        return Partition(np.zeros(self.count, dtype=int)) if self.strata is None else self.strata

    def _by_row(self, values: np.ndarray) -> np.ndarray:
        return values if self.clusters is None else values[self.clusters.codes]


def plain_labels(array: np.ndarray) -> np.ndarray:
    """A column's labels as Python's or pandas' own objects, which compare across types."""
    return pd.Series(array).to_numpy(object)


def _read_labels(value: DataLike, name: str, data: ResampledTables) -> np.ndarray:
    """One label for each row of the data."""
    if isinstance(value, str):
        raise TypeError(
            f"{name} must be one label for each row of data; got the text {value!r}. Pass the "
            f"column itself, as in {name}=frame[{value!r}]"
        )
    array = as_array(as_column(value), name)
    if array.shape != (data.count,):
        raise ValueError(
            f"{name} must be one label for each of the {data.count} rows of data; got shape "
            f"{array.shape}"
        )
    for part, part_name in zip(data.parts, data.names, strict=True):
        require_same_index(value, part, name, part_name)
    if (missing := pd.isna(array)).any():
        raise ValueError(f"{name} must label every row; got a missing label{place(missing)}")
    return plain_labels(array)
