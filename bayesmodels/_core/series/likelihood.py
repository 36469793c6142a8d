"""What the likelihood of a model with hidden states supplies."""

from abc import abstractmethod

import numpy as np
import pandas as pd
import xarray as xr

from bayesmodels._backend.types import Values
from bayesmodels._core.contract import Keywords, Likelihood
from bayesmodels._core.series import laws
from bayesmodels._core.series.data import SeriesData, Variables
from bayesmodels._input.labels import encode
from bayesmodels._input.room import require_room
from bayesmodels._input.types import Coords
from bayesmodels.exact.mixtures import NORMAL

STATE_DIMS, Y_DIMS = ("sample", "time", "component"), ("sample", "time", "series")
THIN_FIRST = "thin idata first, as in idata.sel(draw=slice(None, None, 10))"


class SeriesLikelihood[D: SeriesData](Likelihood[D]):
    """A likelihood with hidden states. Arrays of y are (time, series), whatever its own shape."""

    family: str | None = NORMAL  # of a forecast's law, as `laws` has it; None if it has none

    def __init__(self, data: D, components: pd.Index) -> None:
        """`components` names the state's entries, or the values that it can take."""
        self.data, self.components = data, components
        self.state_size = len(components)  # how many numbers one draw of a state takes

    @abstractmethod
    def states(self, values: Values, smoothed: bool) -> Variables:
        """Each state given the rows up to its own or, if `smoothed`, given all.

        With them come `y_mean` and `y_sd`, given the rows before or, if `smoothed`, given all.
        """

    def residuals(self, values: Values, rng: np.random.Generator) -> np.ndarray:
        """Each entry's normal score, given the earlier rows and the entries to its left."""
        raise TypeError("residuals needs one-step-ahead predictions, and this model has none")

    @abstractmethod
    def forecast(self, values: Values, first: int) -> Variables:
        """States, and y's moments and law, for the rows from `first` on, which are unobserved."""

    @abstractmethod
    def draw_states(self, values: Values, count: int, rng: np.random.Generator) -> Variables:
        """`state`, along a first dimension `sample`."""

    @abstractmethod
    def draw_future(
        self, values: Values, count: int, rng: np.random.Generator, first: int
    ) -> Variables:
        """`y`, its law and `state` for the rows from `first` on, along a first axis `sample`."""

    @abstractmethod
    def replicate(
        self, values: Values, count: int, rng: np.random.Generator, states: bool
    ) -> Variables:
        """Whole new series `y`, with their `state` if asked, along a first dimension `sample`."""

    def scored(self, values: Values) -> np.ndarray:
        """Which entries, (time, series), have a one-step-ahead term."""
        return ~np.isnan(self.data.values)

    def coords(self) -> Coords:
        return self.data.coords() | {"component": self.components, "component_2": self.components}

    def labelled(self, variables: Variables, first: int = 0, portable: bool = False) -> xr.Dataset:
        return self.data.labelled(variables, self.coords(), first, portable)

    def labelled_forecast(self, values: Values, first: int) -> xr.Dataset:
        """What the verb `forecast` returns, for the rows from `first` on."""
        return laws.marked(self.labelled(self.forecast(values, first), first), self.family)

    def drawn_future(
        self, values: Values, count: int, rng: np.random.Generator, first: int
    ) -> xr.Dataset:
        """Draws of the rows from `first` on, each with its law, along a dimension `sample`."""
        self.require_room_for_future(count, first)
        drawn = self.labelled(self.draw_future(values, count, rng, first), first, portable=True)
        return laws.marked(drawn, self.family)

    def require_room_for_future(self, count: int, first: int) -> None:
        rows, columns = self.data.values.shape
        size = count * (rows - first) * (len(self.components) + 4 * columns)
        require_room(size, "the forecast draws", THIN_FIRST)

    def require_room_for_states(self, steps: int) -> None:
        require_room(
            steps * len(self.components) * (1 + self.state_size),
            f"the states of {steps:,} steps",
            "take the series in parts, or forecast fewer steps",
        )

    def require_room_ahead(self, steps: int) -> None:
        """For any forecast of a series that then has this many steps."""
        self.require_room_for_states(steps)

    def observed(self, values: Values) -> xr.DataArray:
        data, (rows, columns) = self.data, np.nonzero(self.scored(values))
        dim = "time" if data.values.shape[1] == 1 and data.labels.is_unique else "obs"
        coords = {"time": encode(data.labels[rows], dim)}
        if dim == "obs":
            coords["obs"] = xr.Variable(dim, np.arange(len(rows)))
            if data.columns is not None:
                coords["series"] = encode(data.columns[columns], dim)
        if data.groups is not None:
            coords["group"] = encode(data.groups[rows], dim)
        return xr.DataArray(data.values[rows, columns], coords, dims=dim)

    def simulate(self, values: Values, rng: np.random.Generator) -> xr.Dataset:
        data, width = self.data, self.state_size + self.data.values.shape[1]
        require_room(len(data) * width, f"{len(data):,} rows with their states", "simulate fewer")
        made = {
            k: (dims[1:], x[0]) for k, (dims, x) in self.replicate(values, 1, rng, True).items()
        }
        if data.n_observed and (gaps := np.isnan(data.values)).any():
            made["y"] = made["y"][0], np.where(gaps, np.nan, made["y"][1])
        return self.labelled(made)

    def predict(
        self, values: Values, count: int, rng: np.random.Generator, new: Keywords
    ) -> xr.Dataset:
        require_room(count * self.data.values.size, "the replicated series", THIN_FIRST)
        return self.labelled(self.replicate(values, count, rng, False), portable=True)
