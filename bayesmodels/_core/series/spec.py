"""The verbs of models with a hidden state for each row."""

from typing import Any, ClassVar

import pandas as pd
import xarray as xr

from bayesmodels._core.contract import data_keywords
from bayesmodels._core.description import require_known, require_own
from bayesmodels._core.series import updating
from bayesmodels._core.series.covariates import split_coming
from bayesmodels._core.series.data import SeriesData
from bayesmodels._core.series.likelihood import THIN_FIRST, Y_DIMS
from bayesmodels._core.series.target import Future, SeriesTarget
from bayesmodels._core.spec import Spec, bind
from bayesmodels._input.arrays import Seed, as_generator
from bayesmodels._input.room import require_room
from bayesmodels._input.types import DataLike


class SequenceSpec[T: SeriesTarget](Spec[T]):
    """A model with a hidden state for each row of `y`."""

    _DATA: ClassVar[type[SeriesData]] = SeriesData
    _TARGET: ClassVar[type[SeriesTarget]] = SeriesTarget
    _column_order: pd.Index | None = None  # of the data that `mle` or `map` fitted it to
    _fitted_rows = 0  # how many rows those had

    def filter(self, y: DataLike, **data: Any) -> xr.Dataset:
        """Estimate the hidden state at each row from the rows so far.

        This is p(state[t] | y[0], …, y[t]). All parameters must be known.

        Parameters
        ----------
        y : array-like
            The data, with the model's other data by keyword.

        Returns
        -------
        xr.Dataset
            `state_mean` and `state_cov` or, for discrete states, `state_probability`. `y_mean`
            and `y_sd` predict each row from the rows before it. They are NaN and inf while a
            diffuse start leaves the prediction undetermined. They are absent for `PPCA`, and for
            categories that are text.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> bm.LocalLevel(1, 1).filter([0, 3])["state_mean"].values.ravel().round(6)
        array([0., 2.])
        """
        return self._states(bind(self, y, data), "filter")

    def smooth(self, y: DataLike, **data: Any) -> xr.Dataset:
        """Estimate the hidden state at each row from all the rows.

        This is p(state[t] | all of y). All parameters must be known.

        Parameters
        ----------
        y : array-like
            The data, with the model's other data by keyword.

        Returns
        -------
        xr.Dataset
            The same variables as from `filter`. `y_mean` and `y_sd` are those of a new
            observation at each row, noise included, given all of `y`. They fill its gaps.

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
        future_x: DataLike | None = None,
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
        future_x : table, optional
            The coming covariates, if the series was given `x=`. With them, `steps` can be left out.
            They may instead be left at the end of `x`.
        future : dict, optional
            The coming values of the arguments that vary in time, by name.

        Returns
        -------
        xr.Dataset
            The variables of `filter`, with the predictive distribution of y. It can be passed
            straight to `bm.calibration`.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> bm.LocalLevel(1, 1).forecast([0, 3], 2)["y_mean"].values.round(6)
        array([2., 2.])
        """
        if future_x is None and "x" in data and data.get("groups") is None:
            data["x"], future_x = split_coming(y, data["x"])
        target = bind(self, y, data)
        longer = target.ahead(steps, future_times, future, future_x, "future_x")
        values = require_known(longer.spec, "forecast")
        return longer.likelihood.labelled_forecast(values, len(target.data))

    def residuals(self, y: DataLike, *, random_seed: Seed = None, **data: Any) -> xr.DataArray:
        """The one-step-ahead errors, which are independent standard normals if the model is right.

        Each is Φ⁻¹(F(y[t])), where Φ is the standard normal cdf and F is the cdf of y[t] given the
        rows before. For a linear Gaussian model that is the error over its sd. With several series,
        an entry is also conditioned on those to its left. All parameters must be known.

        Parameters
        ----------
        y : array-like
            The data, with the model's other data by keyword.
        random_seed : int or Generator, optional
            Used by a particle filter, and for a discrete y, whose F is drawn uniformly within the
            jump of the cdf.

        Returns
        -------
        xr.DataArray
            Shaped like `y`. It is NaN at gaps, and where a prediction is diffuse or certain.

        References
        ----------
        Dunn and Smyth (1996), Randomized quantile residuals, Journal of Computational and
        Graphical Statistics 5, 236–244.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> bm.LocalLevel(1, 0).residuals([0, 3, 2]).values
        array([nan,  3., -1.])
        """
        target = bind(self, y, data)
        values, rng = require_known(target.spec, "residuals"), as_generator(random_seed)
        errors = target.likelihood.residuals(values, rng)
        return target.likelihood.labelled({"residual": (Y_DIMS[1:], errors)})["residual"]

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
        x: DataLike | None = None,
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
        x : table, optional
            The coming covariates, if the fit has any. With them, `steps` can be left out.

        Returns
        -------
        xr.DataTree
            A copy of `idata`, with the draws in the group `predictions`. Beside each draw of `y`
            are the `y_mean`, `y_sd` and predictive distribution that it came from, which
            `bm.calibration` scores.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> idata = bm.LocalLevel().sample(bm.datasets.nile(), random_seed=1, quiet=True)
        >>> bm.LocalLevel().sample_forecast(idata, 10)["predictions"]["y"].shape
        (4, 1000, 10)
        """
        fit = self._read_fit(idata, name)
        longer, first = fit.target.ahead(steps, future_times, future, x), len(fit.target.data)
        values, rng = {**fit.values, **longer.known}, as_generator(random_seed)
        return fit.adding(longer.likelihood.drawn_future(values, fit.count, rng, first))

    def sample_update(
        self, idata: xr.DataTree, y_new: DataLike, *, random_seed: Seed = None, **keywords: object
    ) -> xr.DataTree:
        """The fit with later rows added: what `sample` would give on all the rows, but sooner.

        It reweights the fit's draws by importance sampling. If that would leave too few effective
        draws, it runs NUTS again.

        Parameters
        ----------
        idata : xr.DataTree
            A fit of this spec.
        y_new : array-like
            The rows that follow the fitted ones. If it has an index, that is checked.
        random_seed : int or Generator, optional
        **keywords
            The model's other data for the new rows, such as `x=` or `groups=`, and options of
            `sample` for when it samples again.

        Returns
        -------
        xr.DataTree
            As from `sample`. `posterior.attrs["update"]` is `"reweighted"` or `"refitted"`.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> flow, spec = bm.datasets.nile(), bm.LocalLevel()
        >>> idata = spec.sample(flow.loc[:1968], random_seed=1, quiet=True)
        >>> spec.sample_update(idata, flow.loc[1969:])["posterior"].attrs["update"]
        'reweighted'
        """
        require_own(self, "sample_update")
        fit = self._read_fit(idata, None)
        data = {key: keywords.pop(key) for key in data_keywords(self) if key in keywords}
        longer = fit.target.followed_by(y_new, data)
        return updating.updated(fit, longer, as_generator(random_seed), keywords)

    def _takes_x(self) -> bool:
        """Whether it has a use for covariates."""
        return "x" in data_keywords(self)

    def _periods(self) -> list[float]:
        """The lengths of its seasons, in rows."""
        return []

    def _states(self, target: T, verb: str) -> xr.Dataset:
        target.likelihood.require_room_for_states(len(target.data))
        variables = target.likelihood.states(require_known(target.spec, verb), verb == "smooth")
        return target.likelihood.labelled(variables)
