"""Observations of discrete states, in the kernels' layout."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayesmodels._core.contract import Keywords
from bayesmodels._core.description import Description
from bayesmodels._core.fingerprint import Fingerprint
from bayesmodels._core.series.covariates import CovariateData
from bayesmodels._core.series.data import Variables
from bayesmodels._input.labels import decode
from bayesmodels._input.room import require_room
from bayesmodels._input.types import Coords, DataLike
from bayesmodels.models.hmm.covariates import Chosen, places_of
from bayesmodels.models.hmm.probabilities import given_shape

type Point = dict[str, np.ndarray]
"""One value of every parameter. The emission's are (state, entry), whatever their own shapes."""

type Categories = Mapping[int, pd.Index]
"""For each column of y that holds codes, by its position, what they stand for."""


@dataclass(frozen=True, eq=False)
class Observations(CovariateData):
    """A series, some of whose columns may hold codes for categories."""

    coded: Categories = field(default_factory=dict, kw_only=True)
    name: str = field(default="y", kw_only=True)  # what messages call it

    def checked(self, coded: Categories, spec: Description) -> Self:
        """These data, checked against the emission, which says if one column keeps its axis."""
        columns, emission = self.columns, spec._emission
        if self.values.shape[1] == 1 and emission._columns() is None:
            columns = None
        elif columns is None:
            columns = pd.RangeIndex(1)
        spec._check_covariates(self.predictors.names)
        size = len(self) * spec._size ** (1 + emission._memory)
        require_room(size, "the states' probabilities", "use fewer rows")
        data = replace(self, columns=columns, coded=coded)
        emission._check_data(data)
        return data

    @classmethod
    def blank_columns(cls, spec: Description) -> int | None:
        return spec._emission._columns()

    @classmethod
    def blank(cls, n: int | None, keywords: Keywords, spec: Description) -> DataLike:
        shape = given_shape(getattr(spec, "transition", None)) or ()  # it may vary in time
        return super().blank(shape[0] if n is None and len(shape) == 3 else n, keywords, spec)

    @classmethod
    def restore(cls, stored: xr.Dataset, spec: Description) -> Self:
        data = super().restore(stored, spec)
        dims = {j: data._category_dim(j) for j in range(data.values.shape[1])}
        coded = {j: decode(stored[dim]) for j, dim in dims.items() if f"{dim}_code" in stored}
        if tuple(coded) != spec._emission._CODED:
            raise ValueError(f"idata must be a fit with the emission {spec._emission!r}")
        return data.checked(coded, spec)

    @property
    def categories(self) -> pd.Index | None:
        """Those of a y that is one column of them."""
        return self.coded.get(0) if self.columns is None else None

    def _category_dim(self, j: int) -> str:
        return "category" if self.columns is None else f"{self.columns[j]}_category"

    def coords(self) -> Coords:
        return super().coords() | {self._category_dim(j): x for j, x in self.coded.items()}

    def companions(self) -> Variables:
        variables = super().companions()
        for j, categories in self.coded.items():
            dim = self._category_dim(j)
            variables[f"{dim}_code"] = (dim,), np.arange(len(categories))
        return variables

    def joined(self, later: Self, name: str) -> Self:
        values = later.values.copy()
        for j, categories in self.coded.items():
            seen = ~np.isnan(values[:, j])
            labels = later.coded[j][values[seen, j].astype(np.int64)]
            values[seen, j] = categories.astype(object).get_indexer(labels.astype(object))
            if (strange := values[seen, j] < 0).any():
                raise ValueError(
                    f"{name} must hold the fit's categories {categories.tolist()}; got "
                    f"{labels[strange].tolist()[0]!r}. To add one, call sample on all of the data"
                )
        return super().joined(replace(later, values=values), name)

    def fingerprint(self) -> Fingerprint:
        if self.categories is None:
            return super().fingerprint()
        return Fingerprint.of_codes(self.categories.tolist(), self.values)

    @cached_property
    def y(self) -> np.ndarray:
        """(series, step), sequence by sequence."""
        return np.ascontiguousarray(self.by_step(self.values).T)

    @cached_property
    def bounds(self) -> np.ndarray:
        counts = [len(self)] if self.groups is None else np.bincount(self.codes)
        return np.cumsum([0, *counts])

    @cached_property
    def seen(self) -> np.ndarray:
        """Whether each step has an observed entry."""
        return ~np.isnan(self.y).all(axis=0)

    @cached_property
    def spread(self) -> np.ndarray:
        """The sd of each series; 0 where there are too few values."""
        return np.array([x.std() if len(x) else 0.0 for x in self.observed_columns()])

    @cached_property
    def center(self) -> np.ndarray:
        """The mean of each series; 0 where there are no values."""
        return np.array([x.mean() if len(x) else 0.0 for x in self.observed_columns()])

    @cached_property
    def unit(self) -> np.ndarray:
        """The sd of each series, but 1 in place of 0."""
        return np.where(self.spread > 0, self.spread, 1)

    def resolution(self, level: np.ndarray) -> np.ndarray:
        """An sd this small, of values near `level`, describes rounding error and not data."""
        return 1e-13 * np.maximum(np.abs(level), self.unit)

    @cached_property
    def gap_patterns(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each set of entries that is observed together, with its steps."""
        patterns, kinds = np.unique(~np.isnan(self.y), axis=1, return_inverse=True)
        return [
            (seen, np.flatnonzero(kinds == i)) for i, seen in enumerate(patterns.T) if seen.any()
        ]

    def positive_quantiles(self, level: float) -> np.ndarray:
        """A quantile of each series' positive values; 0 where there are none."""

        def make() -> np.ndarray:
            columns = (x[x > 0] for x in self.y)
            return np.array([np.quantile(x, level) if len(x) else 0.0 for x in columns])

        return self.remembered(("quantiles", level), make)

    def observed_columns(self) -> list[np.ndarray]:
        return [column[~np.isnan(column)] for column in self.y]

    def by_step(self, rows: np.ndarray) -> np.ndarray:
        """An array over the user's rows, in the kernels' order."""
        return rows if self.groups is None else rows[self.order]

    def by_row(self, steps: np.ndarray) -> np.ndarray:
        """An array over the kernels' steps, in the user's order."""
        return steps if self.groups is None else steps[self._step_of_row]

    @cached_property
    def _step_of_row(self) -> np.ndarray:
        return np.argsort(self.order)

    def remembered[T](self, key: Hashable, make: Callable[[], T]) -> T:
        """What `make` returns, or returned for this key before."""
        if key not in self._memo:
            self._memo[key] = make()
        return self._memo[key]

    @cached_property
    def _memo(self) -> dict[Hashable, Any]:
        return {}

    @cached_property
    def by_column(self) -> list[Self]:
        """Each column of y by itself."""
        return [
            replace(
                self,
                values=self.values[:, [j]],
                columns=None,
                coded={0: self.coded[j]} if j in self.coded else {},
                name=self.name_of(j),
            )
            for j in range(self.values.shape[1])
        ]

    def name_of(self, column: int) -> str:
        return self.name if self.columns is None else f"y's column {self.columns[column]!r}"

    def covariates(self, chosen: Chosen) -> np.ndarray:
        """Some columns of x, as (column, step)."""
        return self.remembered(
            ("x", chosen),
            lambda: np.ascontiguousarray(
                self.by_step(self.x[:, places_of(chosen, self.predictors.names)]).T
            ),
        )

    def earlier_rows(self, lags: int) -> np.ndarray:
        """The rows before each in its sequence, (row, lag), and −1 if there is none."""

        def make() -> np.ndarray:
            steps = np.arange(len(self))[:, None] - np.arange(1, lags + 1)
            inside = steps >= np.repeat(self.bounds[:-1], np.diff(self.bounds))[:, None]
            return self.by_row(np.where(inside, self.order[steps.clip(0)], -1))

        return self.remembered(("earlier", lags), make)

    def lagged(self, lags: int, column: int = 0) -> np.ndarray:
        """The values of those rows, and NaN if there is none."""
        return np.append(self.values[:, column], np.nan)[self.earlier_rows(lags)]

    def holding(self, values: np.ndarray) -> Self:
        """The same rows with other values of y, keeping what is known of their order."""
        other = replace(self, values=values)
        vars(other).update(
            codes=self.codes, order=self.order, bounds=self.bounds, _step_of_row=self._step_of_row
        )
        return other

    def stretches(self, steps: np.ndarray, pieces: np.ndarray) -> Self:
        """Some of the steps, in that order, with `pieces` as their sequences."""
        rows = self.order[steps]
        taken = {"values": self.values[rows], "labels": self.labels[rows], "x": self.x[rows]}
        return replace(self, **taken, groups=pd.Index(pieces))

    def excerpt(self, most: int) -> Self:
        """About `most` steps, as stretches from all over the data, each a sequence of its own."""
        if len(self) <= most:
            return self
        stretch = np.arange(len(self)) // 100
        steps = np.flatnonzero(stretch % -(-len(self) // most) == 0)
        pieces = np.cumsum(np.diff(stretch[steps] + self.codes[self.order][steps], prepend=0) > 0)
        return self.stretches(steps, pieces)
