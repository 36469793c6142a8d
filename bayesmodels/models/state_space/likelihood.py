"""The likelihood of a `StateSpace`. In its PyMC model the states are variables too."""

import contextlib
from functools import cached_property

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from bayesmodels._backend.printing import Writer
from bayesmodels._backend.priors import Prior
from bayesmodels._backend.scope import Scope
from bayesmodels._backend.types import Tensor, Values
from bayesmodels._core import provenance
from bayesmodels._core.contract import Sampler
from bayesmodels._core.description import known_values, names_of, unknown_names
from bayesmodels._core.parameters import Kind, as_prior, describe
from bayesmodels._core.series import laws
from bayesmodels._core.series.data import SeriesData, Variables
from bayesmodels._core.series.likelihood import STATE_DIMS, Y_DIMS, SeriesLikelihood
from bayesmodels._core.unknowns import WithUnknowns
from bayesmodels._progress import progress
from bayesmodels._warnings import warn
from bayesmodels.exact.mixtures import NORMAL
from bayesmodels.exact.nonlinear import particles, unscented
from bayesmodels.exact.nonlinear.dynamics import Dynamics, propagate
from bayesmodels.models.state_space._pymc import state_path
from bayesmodels.models.state_space._pymc.state_arrays import StateArrays
from bayesmodels.models.state_space._pymc.state_graphs import StateGraphs
from bayesmodels.models.state_space._pymc.state_transforms import (
    Centered,
    NonCentered,
    Textbook,
    Whitened,
    WhitenedShocks,
)
from bayesmodels.models.state_space.initial_fit import (
    CANDIDATES,
    InitialFit,
    find_initial_fit,
    steps_of,
)
from bayesmodels.models.state_space.marginal_likelihood import MarginalLikelihood
from bayesmodels.models.state_space.methods import Method, Result, usable
from bayesmodels.models.state_space.residuals import residuals

_TRANSFORMS = {
    "whitened": Whitened,
    "whitened_shocks": WhitenedShocks,
    "noncentered": NonCentered,
    "centered": Centered,
}
PARAMETERIZATIONS = ("auto", *_TRANSFORMS)
_DIMS = {
    "state_mean": ("time", "component"),
    "state_cov": ("time", "component", "component_2"),
    "y_mean": ("time", "series"),
    "y_sd": ("time", "series"),
    "effective_particles": ("time",),
}
_ONE_STEP_PARTICLES, _DRAWS_AT_ONCE = 64, 1000


def dynamics(spec: WithUnknowns, values: Values, count: int = 1) -> Dynamics:
    """The model at values that must make it a valid one."""
    model = spec._arrays.bind(values, count)
    for name, law in (("initial", model.initial), ("state_noise", model.noise)):
        valid = np.isfinite(law.cov).all() and np.isfinite(law.center).all()
        if not valid or (-1e-12 * law.cov.max((1, 2)) > np.linalg.eigvalsh(law.cov).T).any():
            listed = ", ".join(f"{k}={describe(values[k])}" for k in spec.parameters if count == 1)
            raise ValueError(
                f"{name} must be a valid distribution; got one with a parameter out of range, "
                f"such as a negative scale{' at ' * bool(listed)}{listed}"
            )
    return model


class PathLikelihood(SeriesLikelihood[SeriesData]):
    sampler = Sampler(
        advice="Try target_accept=0.95, more tuning, tighter priors or another parameterization=. "
        "If y leaves the states several separate explanations, NUTS will not move between them."
    )

    def __init__(self, spec: WithUnknowns, data: SeriesData, arrays: StateArrays) -> None:
        super().__init__(data, pd.RangeIndex(arrays.graphs.m))
        self.spec, self.arrays, self.graphs = spec, arrays, arrays.graphs
        self.known, self.unknown = known_values(spec), unknown_names(spec)
        self.family = self.graphs.entry_law()[0]

    def dynamics(self, values: Values, count: int = 1) -> Dynamics:
        return dynamics(self.spec, values, count)

    def record(self) -> dict[str, object]:
        record, g = dict[str, object](), self.graphs
        y = self.data.values[max(self.data.sequences(), key=len)]
        key, t = provenance.digest(y), np.arange(len(y))
        trial = {name: provenance.trial_value(name, x.type.shape) for name, x in g.unknowns.items()}
        states = provenance.trial_value("state", (len(y), 1, g.m))
        with contextlib.suppress(ValueError):  # the trial values may be out of a function's range
            model = self.arrays.bind(trial | self.known)
            for name, law in (("initial", model.initial), ("state_noise", model.noise)):
                density = law.log_density(states[:1])
                record[name] = np.concatenate([law.center, law.cov, density], axis=None)
            record[f"observation@{key}"] = np.arcsinh(model.log_observation(y, states, t))
            record[f"transition@{key}"] = model.transition(states[:-1], t[:-1])
        return record

    # With the states integrated out.

    def estimate(
        self, values: Values, smoothed: bool, first: int | None = None, how: Method | None = None
    ) -> Result:
        """The states' moments, and y's from row `first` on."""
        how = how or Method(self.graphs, "auto", None, 0)
        return how.run(self.dynamics(values), self.data, smoothed, first)

    def states(self, values: Values, smoothed: bool) -> Variables:
        return moments(self.estimate(values, smoothed), 0)

    def forecast(self, values: Values, first: int) -> Variables:
        return moments(self.estimate(values, False, first), first)

    def labelled(self, variables: Variables, first: int = 0, portable: bool = False) -> xr.Dataset:
        """A forecast's moments describe its law only if the model is linear and Gaussian."""
        made = super().labelled(variables, first, portable)
        is_forecast = first > 0 and "state_mean" in variables
        return laws.marked(made, NORMAL if is_forecast and self.graphs.linear else None)

    def labelled_forecast(self, values: Values, first: int) -> xr.Dataset:
        return self.labelled(self.forecast(values, first), first)

    def residuals(self, values: Values, rng: np.random.Generator) -> np.ndarray:
        return residuals(self.arrays, values, self.dynamics(values), self.data, rng)

    def log_density(self, values: Values, count: int) -> np.ndarray:
        if not self.unknown:
            return np.full(count, self.estimate(values, False).log_likelihood)
        return self.marginal("a likelihood")({name: values[name] for name in self.unknown})

    def marginal(self, what: str) -> MarginalLikelihood:
        """The likelihood by the best method that has no Monte Carlo noise."""
        method = next(name for name, lack in usable(self.graphs).items() if not lack)
        if method == "particle":
            raise ValueError(
                f"{what} needs a one-dimensional state, or Gaussian noises throughout; this "
                f"model's state has {self.graphs.m} dimensions and its noises are not all "
                "Gaussian. Use sample()"
            )
        if method == "kalman":
            typical = {name: prior.typical() for name, prior in self._priors.items()}
        else:
            typical = {name: self.initial_fit.values[name] for name in self.unknown}
        return MarginalLikelihood(self.arrays, self.data, method, {**self.known, **typical})

    # The PyMC model.

    @cached_property
    def _priors(self) -> dict[str, Prior]:
        given, slots = self.spec.parameters, self.spec._own._slots()
        return {k: as_prior(given[k], k, slots[k]) for k in names_of(self.spec, Kind.PRIOR)}

    @cached_property
    def initial_fit(self) -> InitialFit:
        rng, priors, candidates = np.random.default_rng(0), {}, dict(self.known)
        for name, prior in self._priors.items():
            try:
                typical = prior.typical()
            except ValueError:  # it hangs on a variable of an enclosing model
                candidates[name] = _some_draws(prior.distribution(), prior.shape)
                continue
            priors[name] = prior
            candidates[name] = _candidates(prior, typical, rng)
        for name in names_of(self.spec, Kind.BORROWED):
            candidates[name] = _some_draws(self.spec.parameters[name], self.spec._own._shapes[name])
        return find_initial_fit(self.arrays, self.data, candidates, priors)

    def add_to(self, scope: Scope, variables: Values) -> None:
        g, grouped = self.graphs, self.data.groups is not None
        choice = self.spec.parameterization if scope.reparameterize else "centered"
        if choice == "auto":
            choice = _choose(g, self.initial_fit)
        transform = (
            _TRANSFORMS[choice](g, grouped, self.initial_fit.frame)
            if scope.reparameterize
            else Textbook(g, grouped, ())
        )

        unknowns = [scope.input(variables[name]).astype("float64") for name in g.unknowns]
        steps = scope.input(steps_of(self.data), dynamic_axes=1)
        order = scope.input(self.data.order, dynamic_axes=1) if grouped else None
        path = state_path.Path(g, unknowns, steps, order)
        observed, dims = self.data.add_to(scope)
        states = scope.variable(
            "state",
            state_path.path_distribution(path, transform),
            ("time", "component"),
            default_transform=None if choice == "centered" else transform,
        )
        y = state_path.observations(g, unknowns, path.scattered(steps), states, len(dims) == 1)
        y = scope.variable("y", y, dims, observed=observed)

        def within(write: Writer) -> Writer:
            """For the graphs of one step."""
            names = {x: write.text(variables[name]) for name, x in g.unknowns.items()}
            return Writer(names | {g.state: states.name})

        pieces = {
            "initial": g.initial.distribution,
            "transition": g.moved,
            "state_noise": g.noise.distribution,
        }
        scope.show(states, lambda write: within(write).call("StatePath", **pieces))
        scope.show(y, lambda write: within(write).distribution(g.observation))

    # Draws, given those of a fit.

    def draw_states(self, values: Values, count: int, rng: np.random.Generator) -> Variables:
        if "state" not in values:
            raise ValueError("idata must hold draws of 'state', which NUTS samples in this model")
        return {"state": (STATE_DIMS, values["state"])}

    def _draw_y(
        self, model: Dynamics, paths: np.ndarray, first: int, rng: np.random.Generator
    ) -> np.ndarray:
        count, steps, _ = paths.shape
        if not np.isfinite(paths).all():
            raise ValueError(
                "the drawn states overflow; the transition or the priors let them grow without "
                "bound"
            )
        if count == 1:
            return model.draw_observation(paths[0, :, None], first + np.arange(steps), rng)[
                None, :, 0
            ]
        rows = [model.draw_observation(paths[:, k : k + 1], first + k, rng) for k in range(steps)]
        return np.concatenate(rows, axis=1)

    def draw_future(
        self, values: Values, count: int, rng: np.random.Generator, first: int
    ) -> Variables:
        model, past = self.dynamics(values, count), self.draw_states(values, count, rng)
        shape = (count, len(self.data) - first)
        states, y = np.empty((*shape, self.graphs.m)), np.empty((*shape, self.graphs.p))
        law: Variables = {}
        parameters = self.arrays.entry_law(values, count)
        for rows in self.data.sequences():
            seen, ahead = rows[rows < first], rows[rows >= first] - first
            path = propagate(model, past["state"][1][:, seen[-1]], len(seen), len(ahead), rng)
            states[:, ahead], y[:, ahead] = path, self._draw_y(model, path, len(seen), rng)
            for t, row in enumerate(ahead if self.family else (), len(seen)):
                at = states[:, row, None]
                mean, cov = model.observation_moments(at, t)
                found: Variables = {
                    "y_mean": (Y_DIMS, mean),
                    "y_sd": (Y_DIMS, np.linalg.diagonal(cov) ** 0.5),
                }
                if self.family != NORMAL:
                    found |= laws.parameter_variables(parameters(at, t), Y_DIMS)
                for name, (dims, x) in found.items():
                    law.setdefault(name, (dims, np.empty(y.shape)))[1][:, row] = x[:, 0]
        return {"y": (Y_DIMS, y), "state": (STATE_DIMS, states)} | law

    def drawn_future(
        self, values: Values, count: int, rng: np.random.Generator, first: int
    ) -> xr.Dataset:
        drawn = super().drawn_future(values, count, rng, first)
        if self.family is not None:
            drawn["y_mean"].attrs["given"] = "state"
        return drawn

    def replicate(
        self, values: Values, count: int, rng: np.random.Generator, states: bool
    ) -> Variables:
        model = self.dynamics(values, count)
        paths, y = (
            np.empty((count, len(self.data), self.graphs.m)),
            np.empty((count, *self.data.values.shape)),
        )
        for rows in self.data.sequences():
            path = paths[:, rows] = propagate(model, None, 0, len(rows), rng)
            y[:, rows] = self._draw_y(model, path, 0, rng)
        return {"y": (Y_DIMS, y), **({"state": (STATE_DIMS, paths)} if states else {})}

    def pointwise(
        self, values: Values, count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        terms, draws = np.empty((2, count, *self.data.values.shape))
        mean, sd = values["state"].mean(axis=0), values["state"].std(axis=0)
        starts = range(0, count, _DRAWS_AT_ONCE)
        for start in progress(starts, len(starts), "One-step-ahead terms"):
            part = slice(start, min(start + _DRAWS_AT_ONCE, count))
            stacks = {name: values[name][part] for name in self.unknown}
            model = self.arrays.bind({**values, **stacks}, part.stop - start)
            for rows in self.data.sequences():
                y = self.data.values[rows]
                if self.graphs.gaussian:
                    run = unscented.run_filter(model, y, keep=False)
                    noise = np.sqrt(run.variance) * rng.standard_normal(run.error.shape)
                    found = run.log_terms(), y - run.error + noise
                else:
                    wide = np.where(sd[rows] > 0, 2 * sd[rows], 1)
                    found = particles.one_step(model, y, mean[rows], wide, _ONE_STEP_PARTICLES, rng)
                terms[part, rows], draws[part, rows] = found
        scored = self.scored(values)
        return terms[:, scored], draws[:, scored]

    def pointwise_groups(
        self, values: Values, count: int, rng: np.random.Generator
    ) -> dict[str, xr.Dataset]:
        g = self.graphs
        if not (g.independent or g.gaussian):
            warn(
                "log_likelihood and posterior_predictive are left out: they have a term for each "
                "entry of y, and this observation gives a density to whole rows only"
            )
            return {}
        method = "kalman" if g.linear else "unscented" if g.gaussian else "particle"
        attrs = {"method": method, "accuracy": "exact" if g.linear else "approximate"}
        groups = super().pointwise_groups(values, count, rng)
        return {name: group.assign_attrs(attrs) for name, group in groups.items()}


def moments(found: Result, first: int) -> Variables:
    """A filter's arrays for the rows from `first` on, with the names of their axes."""
    return {name: (_DIMS[name], values[first:]) for name, values in found.arrays.items()}


def _choose(graphs: StateGraphs, fit: InitialFit) -> str:
    """The coordinates in which the posterior looks most nearly standard normal."""
    if graphs.noise.bounded:
        return "noncentered"
    if graphs.straight:
        return "whitened"
    of_states, of_shocks = fit.misfits()
    # The loop of the shocks is dear to compile, so they must be clearly the better.
    return "whitened_shocks" if of_states > max(0.5, 1.5 * of_shocks) else "whitened"


def _candidates(prior: Prior, typical: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Values for the initial fit to choose among."""
    if not prior.proper:
        return np.repeat(typical[None], CANDIDATES, axis=0)
    return np.concatenate([typical[None], prior.draw(CANDIDATES - 1, rng, {})])


def _some_draws(variable: Tensor, shape: tuple[int, ...]) -> np.ndarray:
    """The same for a variable of an enclosing model."""
    try:
        return pm.draw(variable, CANDIDATES, random_seed=0, mode="FAST_COMPILE").astype(float)
    except NotImplementedError:  # a flat prior has no draws
        return np.ones((CANDIDATES, *shape))
