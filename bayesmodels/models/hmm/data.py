"""Observations of discrete states, in the kernels' layout."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import xarray as xr

from bayesmodels._core.contract import Keywords
from bayesmodels._core.description import Description
from bayesmodels._core.fingerprint import Fingerprint
from bayesmodels._core.series.data import SeriesData, Variables
from bayesmodels._input.labels import decode
from bayesmodels._input.room import require_room
from bayesmodels._input.series import Series
from bayesmodels._input.types import Coords, DataLike
from bayesmodels.models.hmm.probabilities import given_shape

type Point = dict[str, np.ndarray]
"""One value of every parameter. The emission's are (state, entry), whatever their own shapes."""


@dataclass(frozen=True, eq=False)
class Observations(SeriesData):
    """A series whose values may be codes for `categories`."""

    categories: pd.Index | None = None

    @classmethod
    def checked(cls, series: Series, categories: pd.Index | None, spec: Description) -> Self:
        """A series, checked against the emission, which says if one column keeps its axis."""
        spec.emission._check_data(series.values)
        columns = series.columns
        if series.values.shape[1] == 1 and spec.emission._columns() is None:
            columns = None
        elif columns is None:
            columns = pd.RangeIndex(1)
        require_room(len(series) * spec._size, "the states' probabilities", "use fewer rows")
        return cls(series.values, series.labels, columns, series.groups, False, categories)

    @classmethod
    def blank_columns(cls, spec: Description) -> int | None:
        return spec.emission._columns()

    @classmethod
    def blank(cls, n: int | None, keywords: Keywords, spec: Description) -> DataLike:
        shape = given_shape(getattr(spec, "transition", None)) or ()  # it may vary in time
        return super().blank(shape[0] if n is None and len(shape) == 3 else n, keywords, spec)

    @classmethod
    def restore(cls, stored: xr.Dataset, spec: Description) -> Self:
        categories = decode(stored["category"]) if "category_code" in stored else None
        if (categories is None) == spec.emission._HAS_CATEGORIES:
            raise ValueError(f"idata must be a fit with the emission {spec.emission!r}")
        return cls.checked(super().restore(stored, spec), categories, spec)

    def coords(self) -> Coords:
        return super().coords() | ({} if self.categories is None else {"category": self.categories})

    def companions(self) -> Variables:
        variables = super().companions()
        if self.categories is not None:
            variables["category_code"] = ("category",), np.arange(len(self.categories))
        return variables

    def joined(self, later: Self, name: str) -> Self:
        if self.categories is not None and later.categories is not None:
            seen, values = ~np.isnan(later.values), later.values.copy()
            labels = later.categories[values[seen].astype(np.int64)]
            values[seen] = self.categories.astype(object).get_indexer(labels.astype(object))
            if (strange := values[seen] < 0).any():
                raise ValueError(
                    f"{name} must hold the fit's categories {self.categories.tolist()}; got "
                    f"{labels[strange].tolist()[0]!r}. To add one, call sample on all of the data"
                )
            later = replace(later, values=values)
        return super().joined(later, name)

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
        if level not in self._quantiles:
            columns = [x[x > 0] for x in self.y]
            self._quantiles[level] = np.array(
                [np.quantile(x, level) if len(x) else 0.0 for x in columns]
            )
        return self._quantiles[level]

    @cached_property
    def _quantiles(self) -> dict[float, np.ndarray]:
        return {}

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

    def excerpt(self, most: int) -> Self:
        """About `most` steps, as stretches from all over the data, each a sequence of its own."""
        if len(self) <= most:
            return self
        stretch = np.arange(len(self)) // 100
        steps = np.flatnonzero(stretch % -(-len(self) // most) == 0)
        pieces = np.cumsum(np.diff(stretch[steps] + self.codes[self.order][steps], prepend=0) > 0)
        rows = self.order[steps]
        return replace(
            self, values=self.values[rows], labels=self.labels[rows], groups=pd.Index(pieces)
        )
