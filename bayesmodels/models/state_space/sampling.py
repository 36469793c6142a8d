"""The part of `StateSpace` that draws: its PyMC model, and the verbs that start from a fit."""

import contextlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from bayesmodels._backend.priors import Prior
from bayesmodels._backend.sampler import nuts
from bayesmodels._backend.scope import Scope, as_model_input
from bayesmodels._backend.types import Values
from bayesmodels._core import provenance
from bayesmodels._core.parameters import Kind, Slot, describe
from bayesmodels._core.sequence import SequenceSpec, Variables
from bayesmodels._core.unknowns import WithUnknowns
from bayesmodels._input.arrays import place
from bayesmodels._input.series import Series, read_series
from bayesmodels._input.trees import read_draws
from bayesmodels._progress import progress
from bayesmodels._warnings import warn
from bayesmodels.exact.nonlinear import particles, unscented
from bayesmodels.exact.nonlinear.dynamics import Dynamics, propagate
from bayesmodels.models.state_space._pymc import state_path
from bayesmodels.models.state_space._pymc.state_arrays import StateArrays
from bayesmodels.models.state_space._pymc.state_graphs import StateGraphs
from bayesmodels.models.state_space._pymc.state_transforms import (
    Centered,
    NonCentered,
    Whitened,
    WhitenedShocks,
)
from bayesmodels.models.state_space.initial_fit import (
    CANDIDATES,
    InitialFit,
    find_initial_fit,
    steps_of,
)

_TRANSFORMS = {
    "whitened": Whitened,
    "whitened_shocks": WhitenedShocks,
    "noncentered": NonCentered,
    "centered": Centered,
}
PARAMETERIZATIONS = ("auto", *_TRANSFORMS)
_STATE, _Y = ("sample", "time", "component"), ("sample", "time", "series")
_ONE_STEP_PARTICLES, _DRAWS_AT_ONCE = 64, 1000


class SampledStates(WithUnknowns, SequenceSpec):
    """A sequence model whose states are variables of the PyMC model."""

    _arrays: StateArrays
    _ADVICE = (
        "Try target_accept=0.95, more tuning, tighter priors or another parameterization=. If y "
        "leaves the states several separate explanations, NUTS will not move between them."
    )

    @property
    def _graphs(self) -> StateGraphs:
        return self._arrays.graphs

    def _read(self, y: Any, groups: Any = None) -> Series:
        series, g = read_series(y, groups=groups), self._graphs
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
                "y's rows must be whole or wholly missing, since this observation is one joint "
                f"distribution; got a partly missing row{place(partial)}"
            )
        return series

    def _n_series(self) -> int | None:
        return self._graphs.p if self._graphs.y_shape else None

    def _components(self, data: Series) -> pd.Index:
        return pd.RangeIndex(self._graphs.m)

    def _coords(self, data: Series) -> dict[str, pd.Index]:
        return {**super()._coords(data), **self._own_coords()}

    def _slots(self, data: Series) -> dict[str, Slot]:
        return self._own_slots()

    def _require_unknowns(self, verb: str) -> None:
        if verb == "sample":  # the states are unknown, whatever else is known
            return self._require_own(verb)
        return super()._require_unknowns(verb)

    def _bound(self, values: Values, count: int = 1) -> Dynamics:
        """The model at values that must make it a valid one."""
        model = self._arrays.bind(values, count)
        for name, law in (("initial", model.initial), ("state_noise", model.noise)):
            valid = np.isfinite(law.cov).all() and np.isfinite(law.center).all()
            if not valid or (-1e-12 * law.cov.max((1, 2)) > np.linalg.eigvalsh(law.cov).T).any():
                listed = ", ".join(f"{k}={describe(values[k])}" for k in self._own if count == 1)
                raise ValueError(
                    f"{name} must be a valid distribution; got one with a parameter out of range, "
                    f"such as a negative scale{' at ' * bool(listed)}{listed}"
                )
        return model

    def _record(self, data: Series | None) -> dict[str, Any]:
        record, g = super()._record(data), self._graphs
        assert data is not None
        y = data.values[max(data.sequences(), key=len)]
        key, t = provenance.digest(y), np.arange(len(y))
        trial = {name: provenance.trial_value(name, x.type.shape) for name, x in g.unknowns.items()}
        states = provenance.trial_value("state", (len(y), 1, g.m))
        with contextlib.suppress(ValueError):  # the trial values may be out of a function's range
            model = self._arrays.bind(trial | self._known())
            for name, law in (("initial", model.initial), ("state_noise", model.noise)):
                density = law.log_density(states[:1])
                record[name] = np.concatenate([law.center, law.cov, density], axis=None)
            record[f"observation@{key}"] = np.arcsinh(model.log_observation(y, states, t))
            record[f"transition@{key}"] = model.transition(states[:-1], t[:-1])
        return record

    # The PyMC model.

    def _pilot(self, data: Series) -> InitialFit:
        rng, priors = np.random.default_rng(0), {}
        candidates: dict[str, Any] = self._known()
        for name, prior in self._priors(data, self._names(Kind.PRIOR)).items():
            try:
                typical = prior.typical()
            except ValueError:  # it hangs on a variable of an enclosing model
                candidates[name] = _some_draws(prior.distribution(), prior.shape)
                continue
            priors[name] = prior
            candidates[name] = _candidates(prior, typical, rng)
        for name in self._names(Kind.BORROWED):
            candidates[name] = _some_draws(self._own[name], self._own_slots()[name].shape)
        return find_initial_fit(self._arrays, data, candidates, priors)

    def _observe(self, scope: Scope, data: Series, variables: Values) -> None:
        g, grouped = self._graphs, data.groups is not None
        pilot, choice = self._pilot(data), self.parameterization
        if choice == "auto":
            choice = _choose(g, pilot)
        transform = _TRANSFORMS[choice](g, grouped, pilot.frame)

        unknowns = [as_model_input(variables[name]).astype("float64") for name in g.unknowns]
        steps = as_model_input(steps_of(data), dynamic_axes=1)
        order = as_model_input(data.order, dynamic_axes=1) if grouped else None
        path = state_path.Path(g, unknowns, steps, order)
        observed, dims = self._observed_container(scope, data)
        states = scope.variable(
            "state",
            state_path.path_distribution(path, transform),
            ("time", "component"),
            default_transform=None if choice == "centered" else transform,
        )
        states.tag.pilot_values = pilot.values
        y = state_path.observations(g, unknowns, path.scattered(steps), states, len(dims) == 1)
        scope.variable("y", y, dims, observed=observed)

    def _sampled_sizes(self, data: Series) -> dict[str, int]:
        return super()._sampled_sizes(data) | {"state": len(data) * self._graphs.m}

    def _run_sampler(
        self, data: Series, rng: np.random.Generator, options: Mapping[str, Any]
    ) -> dict[str, xr.Dataset]:
        model = self._model(data, None, None)
        start = {name: model["state"].tag.pilot_values[name] for name in self._unknown()}
        if isinstance(given := options.get("initvals", {}), Mapping):
            options = {**options, "initvals": {**start, **given}}
        return nuts.sample(model, rng, options, jitter=0.5)

    # Draws, given those of a fit.

    def _values(self, posterior: xr.Dataset) -> dict[str, np.ndarray]:
        values = super()._values(posterior)
        if "state" in posterior:
            states = read_draws(posterior, "state").transpose(..., "time", "component").values
            values["state"] = states.reshape(-1, *states.shape[2:])
        return values

    def _draw_states(
        self, data: Series, values: Values, count: int, rng: np.random.Generator
    ) -> Variables:
        if "state" not in values:
            raise ValueError("idata must hold draws of 'state', which NUTS samples in this model")
        return {"state": (_STATE, values["state"])}

    def _draw_y(
        self, model: Dynamics, paths: np.ndarray, first: int, rng: np.random.Generator
    ) -> np.ndarray:
        count, steps, _ = paths.shape
        if not np.isfinite(paths).all():
            raise ValueError(
                "the drawn states overflow; the transition or the priors let them run away"
            )
        if count == 1:
            return model.draw_observation(paths[0, :, None], first + np.arange(steps), rng)[
                None, :, 0
            ]
        rows = [model.draw_observation(paths[:, k : k + 1], first + k, rng) for k in range(steps)]
        return np.concatenate(rows, axis=1)

    def _draw_future(
        self, longer: Series, values: Values, count: int, rng: np.random.Generator, first: int
    ) -> Variables:
        model, past = self._bound(values, count), self._draw_states(longer, values, count, rng)
        shape = (count, len(longer) - first)
        states, y = np.empty((*shape, self._graphs.m)), np.empty((*shape, self._graphs.p))
        for rows in longer.sequences():
            seen, ahead = rows[rows < first], rows[rows >= first] - first
            path = propagate(model, past["state"][1][:, seen[-1]], len(seen), len(ahead), rng)
            states[:, ahead], y[:, ahead] = path, self._draw_y(model, path, len(seen), rng)
        return {"y": (_Y, y), "state": (_STATE, states)}

    def _replicate(
        self, data: Series, values: Values, count: int, rng: np.random.Generator, states: bool
    ) -> Variables:
        model = self._bound(values, count)
        paths, y = (
            np.empty((count, len(data), self._graphs.m)),
            np.empty((count, *data.values.shape)),
        )
        for rows in data.sequences():
            path = paths[:, rows] = propagate(model, None, 0, len(rows), rng)
            y[:, rows] = self._draw_y(model, path, 0, rng)
        return {"y": (_Y, y), **({"state": (_STATE, paths)} if states else {})}

    def _pointwise_groups(
        self, data: Series, posterior: xr.Dataset, rng: np.random.Generator
    ) -> dict[str, xr.Dataset]:
        g = self._graphs
        if not (g.independent or g.gaussian):
            warn(
                "log_likelihood and posterior_predictive are left out: they have a term for each "
                "entry of y, and this observation gives a density to whole rows only"
            )
            return {"observed_data": self._observed(data, {}).to_dataset(name="y")}
        groups = super()._pointwise_groups(data, posterior, rng)
        method = "kalman" if g.linear else "unscented" if g.gaussian else "particle"
        for name in {"log_likelihood", "posterior_predictive"} & set(groups):
            groups[name].attrs = {
                "method": method,
                "accuracy": "exact" if g.linear else "approximate",
            }
        return groups

    def _pointwise(
        self, data: Series, values: Values, count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        terms, draws = np.empty((2, count, *data.values.shape))
        mean, sd = values["state"].mean(axis=0), values["state"].std(axis=0)
        starts = range(0, count, _DRAWS_AT_ONCE)
        for start in progress(starts, len(starts), "One-step-ahead terms"):
            part = slice(start, min(start + _DRAWS_AT_ONCE, count))
            stacks = {name: values[name][part] for name in self._unknown()}
            model = self._arrays.bind({**values, **stacks}, part.stop - start)
            for rows in data.sequences():
                y = data.values[rows]
                if self._graphs.gaussian:
                    run = unscented.run_filter(model, y, keep=False)
                    noise = np.sqrt(run.variance) * rng.standard_normal(run.error.shape)
                    found = run.log_terms(), y - run.error + noise
                else:
                    wide = np.where(sd[rows] > 0, 2 * sd[rows], 1)
                    found = particles.one_step(model, y, mean[rows], wide, _ONE_STEP_PARTICLES, rng)
                terms[part, rows], draws[part, rows] = found
        scored = self._scored(data, values)
        return terms[:, scored], draws[:, scored]


def _choose(graphs: StateGraphs, pilot: InitialFit) -> str:
    """The coordinates in which the posterior looks most nearly standard normal."""
    if graphs.noise.bounded:
        return "noncentered"
    if graphs.straight:
        return "whitened"
    of_states, of_shocks = pilot.misfits()
    # The loop of the shocks is dear to compile, so they must be clearly the better.
    return "whitened_shocks" if of_states > max(0.5, 1.5 * of_shocks) else "whitened"


def _candidates(prior: Prior, typical: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Values for the pilot to choose among."""
    if not prior.proper:
        return np.repeat(typical[None], CANDIDATES, axis=0)
    return np.concatenate([typical[None], prior.draw(CANDIDATES - 1, rng, {})])


def _some_draws(variable: Any, shape: tuple[int, ...]) -> np.ndarray:
    """The same for a variable of an enclosing model."""
    try:
        return pm.draw(variable, CANDIDATES, random_seed=0, mode="FAST_COMPILE").astype(float)
    except NotImplementedError:  # a flat prior has no draws
        return np.ones((CANDIDATES, *shape))
