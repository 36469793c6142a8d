"""What models with a latent state at each step share: their data, labels and verbs."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayesmodels._backend.types import Values
from bayesmodels._core import fits, results
from bayesmodels._core.fingerprint import Fingerprint
from bayesmodels._core.spec import Spec
from bayesmodels._input.arrays import Seed, as_generator, require_column_order
from bayesmodels._input.axes import axes_of, require_aligned
from bayesmodels._input.label_order import require_label_order
from bayesmodels._input.labels import decode, encode
from bayesmodels._input.room import require_room
from bayesmodels._input.series import Series

if TYPE_CHECKING:
    from bayesmodels._backend.scope import Scope

type Variables = dict[str, tuple[tuple[str, ...], np.ndarray]]
"""Arrays with the names of their axes, as `xr.Dataset` takes them."""

_FEWER = "thin idata first, as in idata.sel(draw=slice(None, None, 10))"


class SequenceSpec(Spec[Series]):
    """A model of one series, or of several independent ones that `groups=` tells apart."""

    _column_order: pd.Index | None = None  # of the data that `mle` or `map` fitted it to

    def filter(self, y: Any, **data: Any) -> xr.Dataset:
        """Each state given the observations up to its own step. All parameters must be known."""
        series = self._data(y, data)
        self._require_room_for_states(series)
        return self._labelled(self._states(series, self._require_known("filter"), False), series)

    def smooth(self, y: Any, **data: Any) -> xr.Dataset:
        """Each state given all the observations. All parameters must be known."""
        series = self._data(y, data)
        self._require_room_for_states(series)
        return self._labelled(self._states(series, self._require_known("smooth"), True), series)

    def forecast(
        self, y: Any, steps: int | None = None, *, future_times: Any = None,
        future: Mapping[str, Any] | None = None, **data: Any,
    ) -> xr.Dataset:  # fmt: skip
        """The next states, and `y_mean` and `y_sd`. All parameters must be known.

        A regular index continues. A series with `times=` goes on by its median step, or to
        `future_times`. `future` holds the coming values of time-varying pieces, by name.
        """
        series = self._data(y, data)
        spec, longer = self._ahead(series, steps, future_times, future)
        variables = spec._forecast(longer, spec._require_known("forecast"), len(series))
        return self._labelled(variables, longer, slice(len(series), None))

    def sample_states(
        self, idata: xr.DataTree, *, name: str | None = None, random_seed: Seed = None
    ) -> xr.DataTree:
        """A copy of `idata` with `posterior["state"]`: one whole path for each draw."""
        series, values, posterior = fits.read_fit(self, idata, name)
        count = posterior.sizes["chain"] * posterior.sizes["draw"]
        require_room(
            count * len(series) * self._state_size(series), "the draws of the states", _FEWER
        )
        variables = self._draw_states(series, values, count, as_generator(random_seed))
        drawn = results.by_chain(self._labelled(variables, series, portable=True), posterior)
        return results.with_draws(idata, "posterior", drawn, name, replace=False)

    def sample_forecast(
        self, idata: xr.DataTree, steps: int | None = None, *, future_times: Any = None,
        future: Mapping[str, Any] | None = None, name: str | None = None, random_seed: Seed = None,
    ) -> xr.DataTree:  # fmt: skip
        """A copy of `idata` with joint draws of the coming `y` and `state` in `predictions`.

        They carry the uncertainty of both parameters and states. The arguments are `forecast`'s.
        """
        series, values, posterior = fits.read_fit(self, idata, name)
        spec, longer = self._ahead(series, steps, future_times, future)
        count = posterior.sizes["chain"] * posterior.sizes["draw"]
        width = self._state_size(series) + series.values.shape[1]
        require_room(count * (len(longer) - len(series)) * width, "the forecast draws", _FEWER)
        values = {**values, **spec._known()}
        variables = spec._draw_future(longer, values, count, as_generator(random_seed), len(series))
        drawn = self._labelled(variables, longer, slice(len(series), None), portable=True)
        return results.with_draws(
            idata, "predictions", results.by_chain(drawn, posterior), name, replace=True
        )

    # What each model supplies. Arrays of y come and go as (time, series), whatever its own shape.

    @abstractmethod
    def _components(self, data: Series) -> pd.Index:
        """The names of the state's entries, or of the values that it can take."""

    @abstractmethod
    def _states(self, data: Series, values: Values, smoothed: bool) -> Variables: ...

    @abstractmethod
    def _forecast(self, longer: Series, values: Values, first: int) -> Variables:
        """States and observations for the rows from `first` on, which are unobserved."""

    @abstractmethod
    def _draw_states(
        self, data: Series, values: Values, count: int, rng: np.random.Generator
    ) -> Variables:
        """`state`, along a first dimension `sample`."""

    @abstractmethod
    def _draw_future(
        self, longer: Series, values: Values, count: int, rng: np.random.Generator, first: int
    ) -> Variables:
        """`y` and `state` for the rows from `first` on, along a first dimension `sample`."""

    @abstractmethod
    def _replicate(
        self, data: Series, values: Values, count: int, rng: np.random.Generator, states: bool
    ) -> Variables:
        """Whole new series `y`, with their `state` if asked, along a first dimension `sample`."""

    def _scored(self, data: Series, values: Values) -> np.ndarray:
        """Which entries, (time, series), have a one-step-ahead term."""
        return ~np.isnan(data.values)

    def _state_size(self, data: Series) -> int:
        return len(self._components(data))

    def _n_series(self) -> int | None:
        """How many columns `simulate` makes without `like=`; None for a plain vector."""
        return None

    def _continued(self, data: Series, longer: Series, future: Mapping[str, Any]) -> "SequenceSpec":
        """The spec that describes the `longer` series."""
        if future:
            raise TypeError(
                f"future is for time-varying pieces, and this spec has none; got {list(future)}"
            )
        return self

    # The machinery that the verbs share.

    def _data(self, y: Any, data: Mapping[str, Any]) -> Series:
        require_column_order(y, "y", self._column_order, "the fit")
        series = super()._data(y, data)
        if self._column_order is not None and series.columns is not None:
            require_label_order(
                series.columns, self._column_order, "y", "the fitted columns", same=True
            )
        return series

    def _require_room_for_states(self, data: Series) -> None:
        size = len(self._components(data))
        require_room(
            len(data) * size * (1 + self._state_size(data)),
            f"the states of {len(data):,} steps",
            "take the series in parts, or forecast fewer steps",
        )

    def _ahead(
        self, data: Series, steps: int | None, times: Any, future: Mapping[str, Any] | None
    ) -> tuple["SequenceSpec", Series]:
        """The series with the coming rows added, and the spec that describes it."""
        longer = data.extended(steps, times)
        self._require_room_for_states(longer)
        spec = self._continued(data, longer, future or {})
        coming = longer.labels[len(data) :]
        for name, value in (future or {}).items():
            if axes := axes_of(value):
                key, dims = f"future[{name!r}]", self._argument_dims(data)[name]
                rows = coming[: len(value)] if len(axes) == len(dims) else coming
                coords = {**self._coords(data), "time": rows}
                require_aligned({key: axes}, {key: dims}, coords)
        return spec, longer

    def _bound_to(self, data: Series) -> Self:
        return self._with({}, _column_order=data.columns)

    def _blank(self, n: int | None, data: Mapping[str, Any]) -> Any:
        lengths = [len(value) for value in data.values() if value is not None]
        if n is None and not lengths:
            raise TypeError("simulate needs n, or like=, to say how many rows to make")
        n, columns = n or lengths[0], self._n_series()
        require_room(n * (1 + (columns or 1)), f"{n:,} rows", "simulate fewer")
        return np.full(n if columns is None else (n, columns), np.nan)

    def _count_observed(self, data: Series) -> int:
        return int(np.count_nonzero(~np.isnan(data.values)))

    def _fingerprint(self, data: Series) -> Fingerprint:
        if (categories := getattr(data, "categories", None)) is not None:
            return Fingerprint.of_codes(categories.tolist(), data.values)
        return Fingerprint.of_values(data.values)

    def _coords(self, data: Series) -> dict[str, pd.Index]:
        components = self._components(data)
        coords = {"time": data.labels, "component": components, "component_2": components}
        if data.columns is not None:
            coords["series"] = data.columns
        if data.groups is not None:
            coords["sequence"] = data.groups.unique()
        return coords

    def _labelled(
        self, variables: Variables, data: Series, rows: slice = slice(None), portable: bool = False
    ) -> xr.Dataset:
        """A Dataset over some rows. The axis `series` goes if y had none."""
        coords = {**self._coords(data), "time": data.labels[rows]}
        made = results.dataset(variables, coords, portable=portable)
        if data.columns is None and "series" in made.dims:
            made = made.squeeze("series", drop=True)
        if data.groups is not None:
            made = made.assign_coords(group=encode(data.groups[rows], "time"))
        return made

    def _observed_container(self, scope: "Scope", data: Series) -> tuple[Any, tuple[str, ...]]:
        """y as `pm.Data` with its dimensions. Adds what `_restore` needs of times and groups."""
        for key, (dims, values) in self._companions(data).items():
            scope.data(key, values, dims)
        # pm.sample keeps coordinates but not their attributes, so those travel as labels.
        if attrs := encode(data.labels, "time").attrs:
            scope.add_coords({"calendar": pd.Index([f"{k}={v}" for k, v in attrs.items()])})
            scope.data("calendar_entry", np.arange(len(attrs)), ("calendar",))
        if data.columns is None:
            return scope.data("y_data", data.values[:, 0], ("time",)), ("time",)
        return scope.data("y_data", data.values, ("time", "series")), ("time", "series")

    def _companions(self, data: Series) -> Variables:
        variables: Variables = {}
        if data.timed:
            variables["timed"] = (), np.array(1)
        if data.groups is not None:
            variables["sequence_of_row"] = ("time",), data.codes
            variables["sequence_length"] = ("sequence",), np.diff(data.bounds)
        return variables

    def _store(self, data: Series) -> xr.Dataset:
        variables = {"y": (("time", "series"), data.values), **self._companions(data)}
        return self._labelled(variables, data, portable=True)

    def _restore(self, stored: xr.Dataset) -> Series:
        if "time" not in stored["y"].dims:
            raise ValueError(
                f"idata must be a fit of {type(self).__name__}; its y has no dimension time"
            )
        y, groups = stored["y"].transpose("time", ...), None
        if "sequence_of_row" in stored:
            groups = decode(stored["sequence"])[stored["sequence_of_row"].values.astype(int)]
        columns = decode(stored["series"]) if y.ndim == 2 else None
        values = np.array(y.values, dtype=float, order="C").reshape(len(y), -1)
        calendar: Any = stored["calendar"].values if "calendar" in stored.coords else []
        time = stored["time"].assign_attrs(dict(entry.split("=", 1) for entry in calendar))
        return Series(values, decode(time), columns, groups, "timed" in stored)

    def _observed(self, data: Series, values: Values) -> xr.DataArray:
        rows, columns = np.nonzero(self._scored(data, values))
        dim = "time" if data.values.shape[1] == 1 and data.labels.is_unique else "obs"
        coords = {"time": encode(data.labels[rows], dim)}
        if dim == "obs":
            coords["obs"] = xr.Variable(dim, np.arange(len(rows)))
            if data.columns is not None:
                coords["series"] = encode(data.columns[columns], dim)
        if data.groups is not None:
            coords["group"] = encode(data.groups[rows], dim)
        return xr.DataArray(data.values[rows, columns], coords, dims=dim)

    def _simulate(self, data: Series, values: Values, rng: np.random.Generator) -> xr.Dataset:
        width = self._state_size(data) + data.values.shape[1]
        require_room(len(data) * width, f"{len(data):,} rows with their states", "simulate fewer")
        made = {
            key: (dims[1:], x[0])
            for key, (dims, x) in self._replicate(data, values, 1, rng, True).items()
        }
        if self._count_observed(data) and (gaps := np.isnan(data.values)).any():
            made["y"] = made["y"][0], np.where(gaps, np.nan, made["y"][1])
        return self._labelled(made, data)

    def _predict(
        self, data: Series, values: Values, count: int, rng: np.random.Generator
    ) -> xr.Dataset:
        require_room(count * data.values.size, "the replicated series", _FEWER)
        return self._labelled(self._replicate(data, values, count, rng, False), data, portable=True)
