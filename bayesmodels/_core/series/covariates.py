"""A series with covariates, which are data like y: checked, stored, and needed for a forecast."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayesmodels._backend.types import Tensor
from bayesmodels._core.description import Description
from bayesmodels._core.series.data import SeriesData, Variables
from bayesmodels._input.arrays import as_count, as_labelled, row_labels
from bayesmodels._input.predictors import Columns, pair_with, read_predictors
from bayesmodels._input.series import Series
from bayesmodels._input.times.continuation import continued
from bayesmodels._input.types import Coords, DataLike

if TYPE_CHECKING:
    from bayesmodels._backend.scope import Scope


@dataclass(frozen=True, eq=False)
class CovariateData(SeriesData):
    """`x` has a row for each row of y, and may have no columns."""

    x: np.ndarray = field(kw_only=True)
    predictors: Columns = field(kw_only=True)

    @classmethod
    def paired(cls, series: Series, y: object, x: object, like: Columns | None) -> Self:
        """`series`, which was read from `y`, with `x` in the column order of `like`."""
        found = pair_with(y, len(series), x, like)
        values = np.ascontiguousarray(found.values)
        plain = series.values, series.labels, series.columns, series.groups, series.timed
        return cls(*plain, x=values, predictors=found.columns)

    def coords(self) -> Coords:
        names = self.predictors.names
        return super().coords() | ({"predictor": pd.Index(names, dtype=object)} if names else {})

    def companions(self) -> Variables:
        variables = super().companions()
        if self.predictors.names:
            variables["x"] = ("time", "predictor"), self.x
        if self.predictors.numbered:
            variables["numbered_columns"] = (), np.array(1)
        return variables

    def x_in(self, scope: "Scope") -> Tensor:
        """The covariates that `add_to` put in a PyMC model."""
        return scope.model["x"]

    @classmethod
    def restore(cls, stored: xr.Dataset, spec: Description) -> Self:
        series = SeriesData.restore(stored, spec)
        if "x" not in stored:
            return cls.paired(series, None, None, None)
        x = stored["x"].transpose("time", ...).values
        names = tuple(map(str, stored["predictor"].values))
        unnamed = read_predictors(x[:0]).columns.names
        like = Columns(names, names != unnamed, "numbered_columns" in stored)
        return cls.paired(series, None, x, like)

    def rows(self, rows: slice) -> Self:
        return replace(super().rows(rows), x=self.x[rows])

    def joined(self, later: Self, name: str) -> Self:
        if later.predictors.names != self.predictors.names:
            raise TypeError(f"the fit has no covariates; got x with {list(later.predictors.names)}")
        return replace(super().joined(later, name), x=np.vstack([self.x, later.x]))

    def ahead(self, steps: object, times: object, x: object, name: str) -> Self:
        if not self.predictors.names:
            longer = super().ahead(steps, times, x, name)
            return replace(longer, x=np.empty((len(longer), 0)))
        if x is None:
            raise TypeError(
                f"{name} is needed: the future values of {list(self.predictors.names)}, with a row "
                "for each step ahead"
            )
        x, count = self._by_group(x, name), len(self.bounds) - 1
        try:
            coming = read_predictors(x, self.predictors).values
        except ValueError as error:
            raise ValueError(f"the future {error}") from None
        steps = max(len(coming) // count, 1) if steps is None else as_count(steps, "steps", least=1)
        if len(coming) != steps * count:
            each = f" in each of {count} groups, one group after another" * (count > 1)
            raise ValueError(
                f"{name} must have a row for each of the {steps} step(s) ahead{each}; got "
                f"{len(coming)}"
            )
        longer, given = self.extended(steps, times), row_labels(x)
        if given is not None and len(given) == len(coming) and not _names_columns(given, self):
            owners = np.arange(count).repeat(steps)
            labels = continued(self.labels, [*self.sequences()], owners, given, name)
            longer = replace(longer, labels=labels)
        return replace(longer, x=np.vstack([self.x, coming]))

    def _by_group(self, x: object, name: str) -> object:
        """A table whose index or a column has each row's group, as one group after another."""
        if self.groups is None or (labels := row_labels(table := as_labelled(x))) is None:
            return x
        groups = self.groups.unique()
        if not isinstance(labels, pd.MultiIndex):
            spare = table.items() if isinstance(table, pd.DataFrame) else ()
            keys = [
                v for k, v in spare if str(k) not in self.predictors.names and v.isin(groups).all()
            ]
            if keys:
                table = table.set_index([keys[0], labels])
            elif 1 < labels.nunique() < len(labels) and labels.is_monotonic_increasing:
                raise ValueError(
                    f"{name} is sorted by time, so it must say which group each row belongs to. "
                    "Give it a column of the groups' labels, or an index of (group, time)"
                )
            else:
                return x
        codes = groups.get_indexer(table.index.get_level_values(0))
        if (codes < 0).any() or np.ptp(np.bincount(codes, minlength=len(groups))):
            raise ValueError(
                f"{name} must have the same number of rows for each of the groups {list(groups)}, "
                "with the group named in a column or in the first level of its index; got "
                f"{list(table.index.unique(0))}"
            )
        table = table.iloc[np.argsort(codes, kind="stable")].droplevel(0)
        return table.reset_index(drop=True) if labels.equals(pd.RangeIndex(len(table))) else table


def _names_columns(labels: pd.Index, data: CovariateData) -> bool:
    """Whether this is the index of one row of a table, taken out as a Series."""
    return tuple(map(str, labels)) == data.predictors.names


def split_coming(y: object, x: DataLike | None) -> tuple[DataLike | None, DataLike | None]:
    """The rows of `x` that go with y, and any that it has beyond those."""
    if x is None or y is None:
        return x, None
    table, rows = as_labelled(x), len(np.atleast_1d(as_labelled(y)))
    if not np.ndim(table) or len(table) <= rows:
        return x, None
    table = table.iloc if isinstance(table, pd.Series | pd.DataFrame) else table
    return table[:rows], table[rows:]
