"""A checked series, as a fit stores it and as later rows continue it."""

from collections.abc import Sized
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayesmodels._backend.types import Tensor
from bayesmodels._core import results
from bayesmodels._core.contract import Data, Keywords
from bayesmodels._core.description import Description
from bayesmodels._core.fingerprint import Fingerprint
from bayesmodels._input.arrays import as_labelled
from bayesmodels._input.labels import decode, encode
from bayesmodels._input.room import require_room
from bayesmodels._input.series import Series
from bayesmodels._input.times import clock, spacing
from bayesmodels._input.times.continuation import continued
from bayesmodels._input.types import Coords, DataLike

if TYPE_CHECKING:
    from bayesmodels._backend.scope import Scope

type Variables = dict[str, tuple[tuple[str, ...], np.ndarray]]
"""Arrays with the names of their axes, as `xr.Dataset` takes them."""


@dataclass(frozen=True, eq=False)
class SeriesData(Series, Data):
    """A series, or several independent ones that `groups` tells apart."""

    @classmethod
    def of(cls, series: Series) -> Self:
        return cls(series.values, series.labels, series.columns, series.groups, series.timed)

    @classmethod
    def blank_columns(cls, spec: Description) -> int | None:
        """How many columns `simulate` makes without `like=`; None for a plain vector."""
        return None

    @classmethod
    def blank(cls, n: int | None, keywords: Keywords, spec: Description) -> DataLike:
        lengths = [len(as_labelled(x)) for x in keywords.values() if isinstance(x, Sized)]
        if n is None and not lengths:
            raise TypeError("simulate needs n, or like=, to say how many rows to make")
        n, columns = n or lengths[0], cls.blank_columns(spec)
        require_room(n * (1 + (columns or 1)), f"{n:,} rows", "simulate fewer")
        return np.full(n if columns is None else (n, columns), np.nan)

    @property
    def n_observed(self) -> int:
        return int(np.count_nonzero(~np.isnan(self.values)))

    def fingerprint(self) -> Fingerprint:
        return Fingerprint.of_values(self.values)

    def coords(self) -> Coords:
        coords = {"time": self.labels}
        if self.columns is not None:
            coords["series"] = self.columns
        if self.groups is not None:
            coords["sequence"] = self.groups.unique()
        return coords

    def rows(self, rows: slice) -> Self:
        groups = None if self.groups is None else self.groups[rows]
        return replace(self, values=self.values[rows], labels=self.labels[rows], groups=groups)

    def hiding(self, first: int) -> Self:
        """The same rows, with y unobserved from row `first` on."""
        values = self.values.copy()
        values[first:] = np.nan
        return replace(self, values=values)

    def ahead(self, steps: object, times: object, x: object, name: str) -> Self:
        """This series with the coming rows as gaps. The user calls their covariates `name`."""
        if x is not None:
            raise TypeError(f"{name} is for a fit with covariates, and this one has none")
        return self.extended(steps, times)

    def joined(self, later: Self, name: str) -> Self:
        """This series followed by the rows that the user calls `name`."""
        if later.values.shape[1] != (width := self.values.shape[1]):
            raise ValueError(f"{name} must have {width} column(s); got {later.values.shape[1]}")
        had, has = ({"times": x.timed, "groups": x.groups is not None} for x in (self, later))
        if unlike := [key for key in had if had[key] != has[key]]:
            raise TypeError(
                f"{name} must come with {unlike[0]}= if the fit had them, and without if it did not"
            )
        owners, groups = np.zeros(len(later), np.int64), self.groups
        if groups is not None and later.groups is not None:
            owners, groups = groups.unique().get_indexer(later.groups), groups.append(later.groups)
            if (owners < 0).any():
                raise ValueError(
                    f"groups must be among those fitted; got {later.groups[owners < 0][0]!r}. To "
                    "add a sequence, call sample on all of the data"
                )
        if self.timed:
            labels = self.labels.append(clock.in_same_zone(later.labels, self.labels))
        else:
            labels = continued(self.labels, [*self.sequences()], owners, later.labels, name)
        values = np.vstack([self.values, later.values])
        longer = replace(self, values=values, labels=labels, groups=groups)
        for rows in longer.sequences() if self.timed else ():
            spacing.require_order(labels[rows], f"the fit's times followed by those of {name}")
        return longer

    def labelled(
        self, variables: Variables, coords: Coords, first: int = 0, portable: bool = False
    ) -> xr.Dataset:
        """A Dataset over the rows from `first` on. The axis `series` goes if y had none."""
        coords = {**coords, "time": self.labels[first:]}
        made = results.dataset(variables, coords, portable=portable)
        if self.columns is None and "series" in made.dims:
            made = made.squeeze("series", drop=True)
        if self.groups is not None:
            made = made.assign_coords(group=encode(self.groups[first:], "time"))
        return made

    def companions(self) -> Variables:
        """What `restore` needs beside y."""
        variables: Variables = {}
        if self.timed:
            variables["timed"] = (), np.array(1)
        if self.groups is not None:
            variables["sequence_of_row"] = ("time",), self.codes
            variables["sequence_length"] = ("sequence",), np.diff(self.bounds)
        return variables

    def add_to(self, scope: "Scope") -> tuple[Tensor, tuple[str, ...]]:
        """Add y and its companions to a PyMC model. Returns y as `pm.Data`, with its dimensions."""
        for key, (dims, values) in self.companions().items():
            scope.data(key, values, dims)
        # pm.sample keeps coordinates but not their attributes, so those travel as labels.
        if attrs := encode(self.labels, "time").attrs:
            scope.add_coords({"calendar": pd.Index([f"{k}={v}" for k, v in attrs.items()])})
            scope.data("calendar_entry", np.arange(len(attrs)), ("calendar",))
        if self.columns is None:
            return scope.data("y_data", self.values[:, 0], ("time",)), ("time",)
        return scope.data("y_data", self.values, ("time", "series")), ("time", "series")

    def store(self) -> xr.Dataset:
        variables = {"y": (("time", "series"), self.values), **self.companions()}
        return self.labelled(variables, self.coords(), portable=True)

    @classmethod
    def restore(cls, stored: xr.Dataset, spec: Description) -> Self:
        if "time" not in stored["y"].dims:
            raise ValueError(
                f"idata must be a fit of {type(spec).__name__}; its y has no dimension time"
            )
        y, groups = stored["y"].transpose("time", ...), None
        if "sequence_of_row" in stored:
            groups = decode(stored["sequence"])[stored["sequence_of_row"].values.astype(int)]
        columns = decode(stored["series"]) if y.ndim == 2 else None
        values = np.array(y.values, dtype=float, order="C").reshape(len(y), -1)
        calendar = stored["calendar"].values.tolist() if "calendar" in stored.coords else []
        time = stored["time"].assign_attrs(dict(entry.split("=", 1) for entry in calendar))
        return cls(values, decode(time), columns, groups, "timed" in stored)
