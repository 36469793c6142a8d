"""Any state-space model with additive noise on the state, written as PyTensor functions.

state[0]     ~ initial
state[t + 1] = transition(state[t], t) + state_noise
y[t]         ~ observation(state[t], t)
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import xarray as xr

from bayesmodels._backend.types import Stacks, Values
from bayesmodels._core import fitting
from bayesmodels._core.posterior import ExactPosterior
from bayesmodels._core.sequence import Variables
from bayesmodels._core.unknowns import shape_of
from bayesmodels._input.arrays import Seed
from bayesmodels._input.series import Series
from bayesmodels._warnings import warn
from bayesmodels.exact.integrate.quadrature import QuadratureError
from bayesmodels.exact.nonlinear.grid import GridError
from bayesmodels.exact.optimize.maximize import slopes
from bayesmodels.models.state_space._pymc.state_arrays import StateArrays
from bayesmodels.models.state_space._pymc.state_graphs import Piece, StateGraphs
from bayesmodels.models.state_space.marginal_likelihood import Likelihood
from bayesmodels.models.state_space.methods import Approximate, Method, Result, usable
from bayesmodels.models.state_space.sampling import PARAMETERIZATIONS, SampledStates

_LEADING = {"transition": 2, "observation": 2, "state_noise": 0, "initial": 0}  # (state, t) or ()
_DIMS = {
    "state_mean": ("time", "component"),
    "state_cov": ("time", "component", "component_2"),
    "y_mean": ("time", "series"),
    "y_sd": ("time", "series"),
    "effective_particles": ("time",),
}


class StateSpace(SampledStates):
    """A state that moves by any function plus noise, observed through any PyMC distribution.

    The data are `y`, with NaN for gaps, and optionally `groups=`. NUTS samples the states along
    with the parameters. With parameters known, `filter`, `smooth`, `forecast` and `log_likelihood`
    take a `method`, by default the first of these that applies and succeeds:

    - `"kalman"`: exact, where everything is Gaussian and the functions are linear;
    - `"grid"`: exact up to a reported error, for a state of one number;
    - `"unscented"`: approximate, where everything is Gaussian;
    - `"particle"`: approximate, for any model. `particles=` asks for it, and for other than 4,000.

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
        The coordinates that NUTS moves the states in, which change its speed but not its target.
        `"auto"` chooses by a quick trial fit to the data.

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

    def __init__(
        self,
        transition: Any,
        observation: Any,
        state_noise: Any,
        initial: Any,
        parameters: Mapping[str, Any] | None = None,
        *,
        parameterization: str = "auto",
    ) -> None:
        super().__init__(
            parameters=parameters,
            transition=transition,
            observation=observation,
            state_noise=state_noise,
            initial=initial,
            parameterization=parameterization,
        )

    def filter(
        self, y: Any, *, method: str = "auto", particles: int | None = None, random_seed: Seed = 0,
        **data: Any,
    ) -> xr.Dataset:  # fmt: skip
        """Each state given the observations up to its own step. All parameters must be known.

        The result's `attrs` name the method, say whether it is exact, and hold the log-likelihood.
        """
        how = Method(self._graphs, method, particles, random_seed)
        return self._estimated("filter", self._data(y, data), how)

    def smooth(
        self, y: Any, *, method: str = "auto", particles: int | None = None, random_seed: Seed = 0,
        **data: Any,
    ) -> xr.Dataset:  # fmt: skip
        """Each state given all the observations. The arguments and `attrs` are `filter`'s."""
        how = Method(self._graphs, method, particles, random_seed)
        return self._estimated("smooth", self._data(y, data), how)

    def forecast(
        self, y: Any, steps: int | None = None, *, method: str = "auto",
        particles: int | None = None, random_seed: Seed = 0, **data: Any,
    ) -> xr.Dataset:  # fmt: skip
        """The next states, and `y_mean` and `y_sd`. The rest is as in `filter`."""
        how, series = Method(self._graphs, method, particles, random_seed), self._data(y, data)
        return self._estimated("forecast", series.extended(steps), how, len(series))

    def log_likelihood(
        self, y: Any = None, *, method: str = "auto", particles: int | None = None,
        random_seed: Seed = 0, **data: Any,
    ) -> float:  # fmt: skip
        """log p(y), with the states integrated out. An approximate value says so when shown."""
        how, series = Method(self._graphs, method, particles, random_seed), self._data(y, data)
        found = how.run(self._bound(self._require_known("log_likelihood")), series, False)
        value = found.log_likelihood
        if found.method == "particle" and value == -np.inf:
            message = "The particles collapsed: at some step y was impossible at every one of them"
            warn(message, RuntimeWarning)
        return value if found.exact else Approximate.by(found.method, value)

    def _check(self, name: str, value: Any) -> Any:
        if name == "parameterization":
            if not isinstance(value, str) or value not in PARAMETERIZATIONS:
                raise ValueError(f"{name} must be one of {list(PARAMETERIZATIONS)}; got {value!r}")
            return value
        if name not in _LEADING:
            return super()._check(name, value)
        if _LEADING[name] and not callable(value):
            raise TypeError(f"{name} must be a function of (state, t, ...); got {value!r}")
        return value

    def _check_together(self) -> None:
        shapes = {name: shape_of(value) for name, value in self._own.items()}
        traced = self.__dict__.get("_arrays")
        if traced is None or shapes != {k: x.type.shape for k, x in traced.graphs.unknowns.items()}:
            pieces: dict[str, Piece] = {}
            for name, skip in _LEADING.items():
                given = self._arguments[name]
                pieces[name] = given, self._wanted(given, name, skip) if callable(given) else []
            self._require_used({key for _, wanted in pieces.values() for key in wanted})
            self.__dict__["_arrays"] = StateArrays(StateGraphs(pieces, shapes))
        if not self._unknown():
            self._bound(self._known())

    def _estimated(
        self, verb: str, data: Series, how: Method, first: int | None = None
    ) -> xr.Dataset:
        self._require_room_for_states(data)
        found = how.run(self._bound(self._require_known(verb)), data, verb == "smooth", first)
        if not found.log_likelihood > -np.inf:
            raise ValueError(
                f'y is impossible under this model, as far as method="{found.method}" can tell. '
                "Check that the observation's parameters are valid at every state"
            )
        rows = slice(first, None)
        made = self._labelled(_variables(found, rows), data, rows)
        exact = found.exact and (first is None or self._graphs.moments is not None)
        made.attrs = {
            "method": found.method,
            "accuracy": "exact" if exact else "approximate",
            "log_likelihood": found.log_likelihood,
            **({"error": found.error} if found.method == "grid" else {}),
        }
        return made

    def _result(self, data: Series, values: Values, smoothed: bool, first: int | None) -> Result:
        return Method(self._graphs, "auto", None, 0).run(self._bound(values), data, smoothed, first)

    def _states(self, data: Series, values: Values, smoothed: bool) -> Variables:
        return _variables(self._result(data, values, smoothed, None), slice(None))

    def _forecast(self, longer: Series, values: Values, first: int) -> Variables:
        return _variables(self._result(longer, values, False, first), slice(first, None))

    def _log_likelihoods(self, data: Series, values: Values, count: int) -> np.ndarray:
        stacks = {name: values[name] for name in self._unknown()}
        if not stacks:
            return np.full(count, self._result(data, values, False, None).log_likelihood)
        return self._likelihood(data, self._deterministic("a likelihood"))[0](stacks)

    def _deterministic(self, what: str) -> str:
        """The best method whose likelihood has no Monte Carlo noise."""
        method = next(name for name, lack in usable(self._graphs).items() if not lack)
        if method == "particle":
            raise ValueError(
                f"{what} needs a state of one number, or Gaussian noises throughout; this model "
                f"has a state of {self._graphs.m} and is not Gaussian. Use sample()"
            )
        return method

    def _likelihood(self, data: Series, method: str) -> tuple[Likelihood, dict[str, np.ndarray]]:
        """The likelihood, and values of the unknowns at which it is high."""
        if method == "kalman":
            guesses = {name: prior.typical() for name, prior in self._priors(data).items()}
        else:
            values = self._pilot(data).values
            guesses = {name: values[name] for name in self._unknown()}
        return Likelihood(self._arrays, data, method, {**self._known(), **guesses}), guesses

    def _posterior(self, data: Series) -> ExactPosterior:
        if not (self._graphs.linear or self._graphs.m == 1):
            raise ValueError(
                "no exact posterior: the states can be integrated out only where they are one "
                f"number, or linear and Gaussian; this model has a state of {self._graphs.m} and "
                "is not. Use sample(), and check it with bm.sbc"
            )
        method = self._deterministic("posterior")
        try:
            likelihood, guesses = self._likelihood(data, method)
        except GridError as refusal:
            raise ValueError(f"no exact posterior: {refusal}") from None
        try:
            goal = 1e-4 if method == "grid" else 0.0
            answer, _ = fitting.integrate(likelihood, self._priors(data), guesses, goal)
        except QuadratureError:
            if likelihood.refusal is None:
                raise
            raise ValueError(
                f"no exact posterior: at plausible values of {', '.join(guesses)}, "
                f"{likelihood.refusal}"
            ) from None
        answer = replace(answer, error=max(answer.error, likelihood.error))
        return ExactPosterior(answer, self._axes(data), self._improper(data))

    def _maximize(self, data: Series, verb: str, max_iterations: int) -> Self:
        method = self._deterministic(verb)
        likelihood, guesses = self._likelihood(data, method)
        priors = self._priors(data) if verb == "map" else {}
        domains = {name: prior.domain for name, prior in self._priors(data).items()}
        coordinates = fitting.Coordinates(domains, guesses)

        def score(stacks: Stacks) -> tuple[float, np.ndarray]:
            values = np.fmax(likelihood(stacks), -np.inf)
            return values[0], slopes(values)

        def height(stacks: Stacks) -> np.ndarray:
            return likelihood(stacks) + fitting.log_prior(priors, stacks)

        starts = 5 if method == "kalman" else 1  # the others start from the best of many trials
        found = fitting.maximize_density(score, priors, coordinates, starts, max_iterations)
        route = "gradient" + ", on the unscented filter's approximate likelihood" * (
            method == "unscented"
        )
        return self._fitted(*fitting.snap_to_bounds(found, height, coordinates, verb, route))


def _variables(found: Result, rows: slice) -> Variables:
    return {name: (_DIMS[name], values[rows]) for name, values in found.arrays.items()}
