"""The verbs of models with a hidden state for each row."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayesmodels._core.contract import Keywords, Model
from bayesmodels._core.description import require_known
from bayesmodels._core.series import THIN_FIRST, SeriesData, SeriesLikelihood
from bayesmodels._core.spec import Spec, bind
from bayesmodels._core.target import SpecTarget
from bayesmodels._input.arrays import Seed, as_generator, require_column_order
from bayesmodels._input.axes import axes_of, require_aligned
from bayesmodels._input.label_order import require_label_order
from bayesmodels._input.room import require_room
from bayesmodels._input.types import DataLike

type Future = Mapping[str, object]
"""The coming values of the arguments that vary in time, by name."""


class SeriesTarget[D: SeriesData, L: SeriesLikelihood](SpecTarget[D, L]):
    """A spec with a series, which it can carry on into the future."""

    @classmethod
    def read(cls, spec: Model[D, L], y: object, keywords: Keywords) -> Self:
        require_column_order(y, "y", fitted := spec._column_order, "the fit")
        target = super().read(spec, y, keywords)
        if fitted is not None and target.data.columns is not None:
            require_label_order(target.data.columns, fitted, "y", "the fitted columns", same=True)
        return target

    def remembering_data(self) -> Model[D, L]:
        return self.spec._with({}, _column_order=self.data.columns)

    def ahead(self, steps: int | None, times: DataLike | None, future: Future | None) -> Self:
        """This target with the coming rows added to its series, as gaps."""
        series = self.data.extended(steps, times)
        self.likelihood.require_room_for_states(len(series))
        longer = self.continued(series, future or {})
        coming = longer.data.labels[len(self.data) :]
        for name, value in (future or {}).items():
            if axes := axes_of(value):
                key, dims = f"future[{name!r}]", self.argument_dims()[name]
                rows = coming[: len(np.asarray(value))] if len(axes) == len(dims) else coming
                require_aligned({key: axes}, {key: dims}, {**self.coords, "time": rows})
        return longer

    def continued(self, longer: D, future: Future) -> Self:
        """The target of the `longer` series."""
        if future:
            raise TypeError(
                f"future is for time-varying pieces, and this spec has none; got {list(future)}"
            )
        return type(self)(self.spec, longer)


class SequenceSpec[T: SeriesTarget](Spec[T]):
    """A model with a hidden state for each row of `y`."""

    _DATA: ClassVar[type[SeriesData]] = SeriesData
    _TARGET: ClassVar[type[SeriesTarget]] = SeriesTarget
    _column_order: pd.Index | None = None  # of the data that `mle` or `map` fitted it to

    def filter(self, y: DataLike, **data: Any) -> xr.Dataset:
        """p(state[t] | y[0], …, y[t]) for each row t. All parameters must be known.

        Parameters
        ----------
        y : array-like
            The data, with the model's other data by keyword.

        Returns
        -------
        xr.Dataset
            `state_mean` and `state_cov` or, for discrete states, `state_probability`.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> bm.LocalLevel(1, 1).filter([0, 3])["state_mean"].values.ravel().round(6)
        array([0., 2.])
        """
        return self._states(bind(self, y, data), "filter")

    def smooth(self, y: DataLike, **data: Any) -> xr.Dataset:
        """p(state[t] | all of y) for each row t. All parameters must be known.

        Parameters
        ----------
        y : array-like
            The data, with the model's other data by keyword.

        Returns
        -------
        xr.Dataset
            The same variables as from `filter`.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> bm.LocalLevel(1, 1).smooth([0, 3])["state_mean"].values.ravel().round(6)
        array([1., 2.])
        """
        return self._states(bind(self, y, data), "smooth")

    def forecast(
        self,
        y: DataLike,
        steps: int | None = None,
        *,
        future_times: DataLike | None = None,
        future: Future | None = None,
        **data: Any,
    ) -> xr.Dataset:
        """The coming states and observations, given all of `y`. All parameters must be known.

        Parameters
        ----------
        y : array-like
            The data, with the model's other data by keyword.
        steps : int
            How many rows ahead. A regular index continues; uneven times go on by their median step.
        future_times : array-like, optional
            The coming time stamps, in place of `steps`, if the series was given `times=`.
        future : dict, optional
            The coming values of the arguments that vary in time, by name.

        Returns
        -------
        xr.Dataset
            The variables of `filter`, with `y_mean` and `y_sd`.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> bm.LocalLevel(1, 1).forecast([0, 3], 2)["y_mean"].values.round(6)
        array([2., 2.])
        """
        target = bind(self, y, data)
        longer, first = target.ahead(steps, future_times, future), len(target.data)
        variables = longer.likelihood.forecast(require_known(longer.spec, "forecast"), first)
        return longer.likelihood.labelled(variables, first)

    def sample_states(
        self, idata: xr.DataTree, *, name: str | None = None, random_seed: Seed = None
    ) -> xr.DataTree:
        """Draw one whole path of the states for each posterior draw.

        Parameters
        ----------
        idata, name, random_seed
            As for `sample_predictive`.

        Returns
        -------
        xr.DataTree
            A copy of `idata`, with `posterior["state"]`.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> idata = bm.LocalLevel().sample(bm.datasets.nile(), random_seed=1, quiet=True)
        >>> bm.LocalLevel().sample_states(idata)["posterior"]["state"].dims
        ('chain', 'draw', 'time', 'component')
        """
        fit = self._read_fit(idata, name)
        likelihood = fit.target.likelihood
        size = fit.count * len(likelihood.data) * likelihood.state_size
        require_room(size, "the draws of the states", THIN_FIRST)
        variables = likelihood.draw_states(fit.values, fit.count, as_generator(random_seed))
        return fit.adding(likelihood.labelled(variables, portable=True), "posterior")

    def sample_forecast(
        self,
        idata: xr.DataTree,
        steps: int | None = None,
        *,
        future_times: DataLike | None = None,
        future: Future | None = None,
        name: str | None = None,
        random_seed: Seed = None,
    ) -> xr.DataTree:
        """Draw the coming `y` and `state` jointly, with the uncertainty of the parameters too.

        Parameters
        ----------
        idata, name, random_seed
            As for `sample_predictive`.
        steps, future_times, future
            As for `forecast`.

        Returns
        -------
        xr.DataTree
            A copy of `idata`, with the draws in the group `predictions`.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> idata = bm.LocalLevel().sample(bm.datasets.nile(), random_seed=1, quiet=True)
        >>> bm.LocalLevel().sample_forecast(idata, 10)["predictions"]["y"].shape
        (4, 1000, 10)
        """
        fit = self._read_fit(idata, name)
        longer, first = fit.target.ahead(steps, future_times, future), len(fit.target.data)
        likelihood, (rows, columns) = longer.likelihood, longer.data.values.shape
        size = fit.count * (rows - first) * (likelihood.state_size + columns)
        require_room(size, "the forecast draws", THIN_FIRST)
        values, rng = {**fit.values, **longer.known}, as_generator(random_seed)
        variables = likelihood.draw_future(values, fit.count, rng, first)
        return fit.adding(likelihood.labelled(variables, first, portable=True))

    def _states(self, target: T, verb: str) -> xr.Dataset:
        target.likelihood.require_room_for_states(len(target.data))
        variables = target.likelihood.states(require_known(self, verb), verb == "smooth")
        return target.likelihood.labelled(variables)
