"""Any state-space model with additive noise on the state, written as PyTensor functions."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import xarray as xr

from bayesmodels._backend.types import Parameter, Stacks, Tensor
from bayesmodels._core import fitting
from bayesmodels._core.description import (
    Description,
    declare,
    known_values,
    require_known,
    setting,
    unknown_names,
)
from bayesmodels._core.inference import Estimate, Search
from bayesmodels._core.parameters import Slot
from bayesmodels._core.posterior import ExactPosterior, NoExactPosterior
from bayesmodels._core.quadrature import integrate
from bayesmodels._core.series.data import SeriesData
from bayesmodels._core.series.spec import SequenceSpec
from bayesmodels._core.spec import bind
from bayesmodels._core.unknowns import OWN_UNKNOWNS, Unknowns, WithUnknowns
from bayesmodels._input.arrays import Seed, place
from bayesmodels._input.series import read_series
from bayesmodels._input.types import DataLike
from bayesmodels._warnings import warn
from bayesmodels.exact.integrate.quadrature import QuadratureError
from bayesmodels.exact.nonlinear.grid import GridError
from bayesmodels.exact.optimize.maximize import slopes
from bayesmodels.models.state_space._pymc.state_arrays import StateArrays
from bayesmodels.models.state_space._pymc.state_graphs import Piece, StateGraphs
from bayesmodels.models.state_space.likelihood import (
    PARAMETERIZATIONS,
    PathLikelihood,
    dynamics,
    moments,
)
from bayesmodels.models.state_space.methods import Approximate, Method
from bayesmodels.models.state_space.target import StateTarget

_LEADING = {"transition": 2, "observation": 2, "state_noise": 0, "initial": 0}  # (state, t) or ()


def _check_function(value: object, name: str) -> object:
    if _LEADING[name] and not callable(value):
        raise TypeError(f"{name} must be a function of (state, t, ...); got {value!r}")
    return value


def _check_parameterization(value: object, name: str) -> object:
    if not isinstance(value, str) or value not in PARAMETERIZATIONS:
        raise ValueError(f"{name} must be one of {list(PARAMETERIZATIONS)}; got {value!r}")
    return value


class _Series(SeriesData):
    @classmethod
    def blank_columns(cls, spec: Description) -> int | None:
        return spec._arrays.graphs.p if spec._arrays.graphs.y_shape else None


class StateSpace(WithUnknowns, SequenceSpec[StateTarget]):
    """A nonlinear state-space model: any transition function, and any PyMC distribution for y.

        state[0]     ~ initial
        state[t + 1] = transition(state[t], t) + state_noise
        y[t]         ~ observation(state[t], t)

    The data are `y`, with NaN for gaps, and optionally `groups=`. NUTS samples the states along
    with the parameters. With parameters known, `filter`, `smooth`, `forecast` and `log_likelihood`
    take a `method`, by default the first of these that applies and succeeds:

    - `"kalman"`: exact, where everything is Gaussian and the functions are linear;
    - `"grid"`: exact up to a reported error, for a state of one number;
    - `"unscented"`: approximate, where everything is Gaussian;
    - `"particle"`: approximate, for any model. Passing `particles=` selects it.

    Parameters
    ----------
    transition : function of (state, t, ...)
        The state at step `t + 1` before noise. `t` counts from 0 in each sequence.
    observation : function of (state, t, ...)
        Returns the unnamed PyMC distribution of row `t` of `y`.
    state_noise, initial : unnamed PyMC distribution, or a function that returns one
        What is added at each step, and the first state. The state is a number if both are over
        numbers, and otherwise a vector.
    parameters : dict, optional
        Your unknowns, each a number, a prior or a variable. Functions take them by name.
    parameterization : {"auto", "whitened", "whitened_shocks", "noncentered", "centered"}
        How the states are written for NUTS. It changes the speed of sampling, not the posterior.
        `"auto"` chooses by a quick trial fit to the data.

    References
    ----------
    Särkkä and Svensson (2023), Bayesian Filtering and Smoothing, second edition.

    Examples
    --------
    >>> import bayesmodels as bm, pymc as pm
    >>> counts = bm.StateSpace(
    ...     transition=lambda state, t: state,
    ...     observation=lambda state, t: pm.Poisson.dist(pm.math.exp(state)),
    ...     state_noise=lambda drift_sd: pm.Normal.dist(0, drift_sd),
    ...     initial=pm.Normal.dist(1, 1),
    ...     parameters={"drift_sd": pm.HalfNormal.dist(0.5)},
    ... )
    >>> counts.given(drift_sd=0.2).smooth([3, 5, None, 9]).attrs["method"]
    'grid'
    """

    _ARGUMENTS = declare(
        parameters=OWN_UNKNOWNS,
        **dict.fromkeys(_LEADING, setting(_check_function, recorded=False)),
        parameterization=setting(_check_parameterization, recorded=False),
    )
    _DATA, _TARGET = _Series, StateTarget
    _arrays: StateArrays  # the functions, traced once

    def __init__(
        self,
        transition: Callable[..., Tensor],
        observation: Callable[..., Tensor],
        state_noise: Tensor | Callable[..., Tensor],
        initial: Tensor | Callable[..., Tensor],
        parameters: Mapping[str, Parameter] | None = None,
        *,
        parameterization: str = "auto",
    ) -> None:
        super().__init__(
            parameters=Unknowns.of(parameters, type(self)),
            transition=transition,
            observation=observation,
            state_noise=state_noise,
            initial=initial,
            parameterization=parameterization,
        )

    def filter(
        self,
        y: DataLike,
        *,
        method: str = "auto",
        particles: int | None = None,
        random_seed: Seed = 0,
        **data: object,
    ) -> xr.Dataset:
        """Estimate the hidden state at each row from the rows so far.

        This is p(state[t] | y[0], …, y[t]). All parameters must be known.

        Parameters
        ----------
        y : array-like
            The data, with the model's other data by keyword.
        method : {"auto", "kalman", "grid", "unscented", "particle"}
            By default, the first that applies and succeeds.
        particles : int, optional
            Asks for the particle filter, with this many in place of 4,000.
        random_seed : int or Generator
            For the particle filter.

        Returns
        -------
        xr.Dataset
            `state_mean` and `state_cov`. Its `attrs` name the method, say whether that is exact,
            and hold the log-likelihood. The Kalman filter also gives `y_mean` and `y_sd`.
        """
        how = Method(self._arrays.graphs, method, particles, random_seed)
        return _estimated(bind(self, y, data), "filter", how)

    def smooth(
        self,
        y: DataLike,
        *,
        method: str = "auto",
        particles: int | None = None,
        random_seed: Seed = 0,
        **data: object,
    ) -> xr.Dataset:
        """Estimate the hidden state at each row from all the rows.

        This is p(state[t] | all of y). All parameters must be known.

        Parameters
        ----------
        y : array-like
            The data, with the model's other data by keyword.
        method, particles, random_seed
            As for `filter`.

        Returns
        -------
        xr.Dataset
            The same variables and `attrs` as from `filter`.
        """
        how = Method(self._arrays.graphs, method, particles, random_seed)
        return _estimated(bind(self, y, data), "smooth", how)

    def forecast(
        self,
        y: DataLike,
        steps: int | None = None,
        *,
        method: str = "auto",
        particles: int | None = None,
        random_seed: Seed = 0,
        **data: object,
    ) -> xr.Dataset:
        """The coming states and observations, given all of `y`. All parameters must be known.

        Parameters
        ----------
        y : array-like
            The data, with the model's other data by keyword.
        steps : int
            How many rows ahead.
        method, particles, random_seed
            As for `filter`.

        Returns
        -------
        xr.Dataset
            The variables and `attrs` of `filter`, with `y_mean` and `y_sd`.
        """
        how, target = (
            Method(self._arrays.graphs, method, particles, random_seed),
            bind(self, y, data),
        )
        return _estimated(target.ahead(steps, None, None), "forecast", how, len(target.data))

    def log_likelihood(
        self,
        y: DataLike | None = None,
        *,
        method: str = "auto",
        particles: int | None = None,
        random_seed: Seed = 0,
        **data: object,
    ) -> float:
        """log p(y), with the states integrated out. All parameters must be known.


        Parameters
        ----------
        y : array-like
            The data, with the model's other data by keyword.
        method, particles, random_seed
            As for `filter`.

        Returns
        -------
        float
            An approximate value says so when it is shown.
        """
        how, target = (
            Method(self._arrays.graphs, method, particles, random_seed),
            bind(self, y, data),
        )
        found = target.likelihood.estimate(require_known(self, "log_likelihood"), False, how=how)
        value = found.log_likelihood
        if found.method == "particle" and value == -np.inf:
            message = "The particles collapsed: at some step y was impossible at every one of them"
            warn(message, RuntimeWarning)
        return value if found.exact else Approximate.by(found.method, value)

    def _check_together(self) -> None:
        own, shapes, traced = self._own, self._own._shapes, self.__dict__.get("_arrays")
        if traced is None or shapes != {k: x.type.shape for k, x in traced.graphs.unknowns.items()}:
            pieces: dict[str, Piece] = {}
            for name, skip in _LEADING.items():
                given = self._arguments[name]
                pieces[name] = given, own._taken_by(given, name, skip) if callable(given) else []
            own._require_used({key for _, wanted in pieces.values() for key in wanted})
            self.__dict__["_arrays"] = StateArrays(StateGraphs(pieces, shapes))
        if not unknown_names(self):
            dynamics(self, known_values(self))

    def _read(self, y: DataLike | None, groups: DataLike | None = None) -> SeriesData:
        """
        y : array-like or table
            (time,) or (time, series), with NaN for gaps.
        groups : array-like, optional
            One label for each row, for independent sequences that share the parameters.
        """
        series, g = _Series.of(read_series(y, groups=groups)), self._arrays.graphs
        values, gaps = series.values, np.isnan(series.values)
        if values.shape[1] != g.p:
            raise ValueError(
                f"y must have {g.p} column{'s' * (g.p > 1)}, one for each entry of the "
                f"distribution that observation returns; got {values.shape[1]}"
            )
        if g.discrete and (broken := ~gaps & (values != np.round(values))).any():
            raise ValueError(
                f"y must hold whole numbers, since observation is discrete; got "
                f"{values[broken][0]:g}{place(broken if g.p > 1 else broken[:, 0])}"
            )
        partial = gaps.any(axis=1) & ~gaps.all(axis=1)
        if partial.any() and not (g.independent or g.normal_y):
            raise ValueError(
                "y's rows must be fully observed or fully missing, since this observation is one "
                f"joint distribution; got a partly missing row{place(partial)}"
            )
        return series

    def _slots(self, data: SeriesData) -> dict[str, Slot]:
        return self._own._slots()

    def _likelihood(self, data: SeriesData) -> PathLikelihood:
        return PathLikelihood(self, data, self._arrays)

    def _posterior(self, target: StateTarget) -> ExactPosterior:
        if not ((graphs := self._arrays.graphs).linear or graphs.m == 1):
            raise NoExactPosterior(
                "the states can be integrated out only where they are one-dimensional, or linear "
                f"and Gaussian; this model's state has {graphs.m} dimensions and is not linear and "
                "Gaussian. Use sample(), and check it with bm.sbc"
            )
        try:
            likelihood = target.likelihood.marginal("posterior")
        except GridError as refusal:
            raise NoExactPosterior(f"{refusal}") from None
        try:
            goal = 1e-4 if likelihood.method == "grid" else 0.0
            answer, _ = integrate(likelihood, target.priors, likelihood.typical, goal)
        except QuadratureError:
            if likelihood.refusal is None:
                raise
            raise NoExactPosterior(
                f"at plausible values of {', '.join(target.unknown)}, {likelihood.refusal}"
            ) from None
        answer = replace(answer, error=max(answer.error, likelihood.error))
        return ExactPosterior(answer, target.axes, target.why_no_evidence())

    def _maximize(self, target: StateTarget, search: Search) -> Estimate:
        likelihood = target.likelihood.marginal(search.verb)
        priors = target.priors if search.verb == "map" else {}
        domains = {name: prior.domain for name, prior in target.priors.items()}
        coordinates = fitting.Coordinates(domains, likelihood.typical)

        def score(stacks: Stacks) -> tuple[float, np.ndarray]:
            values = np.fmax(likelihood(stacks), -np.inf)
            return values[0], slopes(values)

        def height(stacks: Stacks) -> np.ndarray:
            return likelihood(stacks) + fitting.log_prior(priors, stacks)

        # The other filters start from the best of many trials.
        starts = 5 if likelihood.method == "kalman" else 1
        found = fitting.maximize_density(score, priors, coordinates, starts, search.max_iterations)
        route = "gradient"
        if likelihood.method == "unscented":
            route += ", on the unscented filter's approximate likelihood"
        return fitting.snap_to_bounds(found, height, coordinates, search.verb, route)


def _estimated(target: StateTarget, verb: str, how: Method, first: int | None = None) -> xr.Dataset:
    likelihood = target.likelihood
    likelihood.require_room_for_states(len(target.data))
    found = likelihood.estimate(require_known(target.spec, verb), verb == "smooth", first, how)
    if not found.log_likelihood > -np.inf:
        raise ValueError(
            f'y is impossible under this model, as far as method="{found.method}" can tell. '
            "Check that the observation's parameters are valid at every state"
        )
    made = likelihood.labelled(moments(found, first or 0), first or 0)
    exact = found.exact and (first is None or likelihood.graphs.moments is not None)
    made.attrs = {
        "method": found.method,
        "accuracy": "exact" if exact else "approximate",
        "log_likelihood": found.log_likelihood,
        **({"error": found.error} if found.method == "grid" else {}),
    }
    return made
