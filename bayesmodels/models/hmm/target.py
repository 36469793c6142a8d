"""An `HMM` or a `Mixture` bound to its data: its modes, and which state is called what."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayesmodels._backend.priors import Prior
from bayesmodels._backend.sampler.types import Groups, Options
from bayesmodels._backend.types import PyMCModel, Stacks, Tensor, Values
from bayesmodels._core.categories.dirichlet import DirichletRows
from bayesmodels._core.contract import Model
from bayesmodels._core.description import names_of, require_known, unknown_names
from bayesmodels._core.information.charts import Chart, Linear, chart_of
from bayesmodels._core.information.surface import Surface
from bayesmodels._core.parameters import Kind, kind_of
from bayesmodels._core.results import count_draws
from bayesmodels._core.series.target import SeriesTarget
from bayesmodels._core.target import Integrand
from bayesmodels._input.precision import restore_sums
from bayesmodels._warnings import warn
from bayesmodels.exact.domains import Domain
from bayesmodels.exact.hmm.simplex import Simplex
from bayesmodels.models.hmm import labels, start
from bayesmodels.models.hmm.covariates import naming
from bayesmodels.models.hmm.data import Observations, Point
from bayesmodels.models.hmm.estimation import estimate
from bayesmodels.models.hmm.labels import Key
from bayesmodels.models.hmm.likelihood import HiddenStates
from bayesmodels.models.hmm.priors.arrays import Ordered, support
from bayesmodels.models.hmm.priors.circle import Circle, as_circle, wrapped
from bayesmodels.models.hmm.priors.relative import Relative
from bayesmodels.models.hmm.priors.sharing import shared_domain
from bayesmodels.models.hmm.priors.weights import Standardized, StandardizedNormal
from bayesmodels.models.hmm.probabilities import as_rows
from bayesmodels.models.hmm.problem import Problem
from bayesmodels.models.hmm.transitions import WEIGHTS

if TYPE_CHECKING:
    from bayesmodels._backend.scope import Scope

# A state with fewer rows may lose most of them to another. Its scale is then so uncertain that its
# location has a funnel, where the usual steps of NUTS are too long.
_FEW_ROWS = 100


class DiscreteTarget(SeriesTarget[Observations, HiddenStates]):
    @property
    def problem(self) -> Problem:
        return self.likelihood.problem

    # Priors.

    @cached_property
    def plain_priors(self) -> dict[str, Prior]:
        """The priors with no order imposed."""
        return super().priors

    def adapted(self, name: str, prior: Prior) -> Prior:
        if prior.shape != (shape := self.slots[name].shape):
            raise ValueError(f"{name} must have shape {shape}; got {prior.shape}")
        if isinstance(prior, Relative):  # in a dict, both names have the column's in front
            return replace(prior, name=name.removesuffix("sd") + "mean")
        if name in self.spec._emission._ANGLES:
            return as_circle(prior)
        return as_rows(prior, name) if name in _rows(self.spec) else prior

    @cached_property
    def unordered_priors(self) -> dict[str, Prior]:
        """The same, with each direction in a window around its mode."""
        return {
            name: prior.around(self.problem.own(name, self.main_mode.point[name]))
            if isinstance(prior, Circle)
            else prior
            for name, prior in self.plain_priors.items()
        }

    @property
    def priors(self) -> dict[str, Prior]:
        priors = dict(self.unordered_priors)
        if (key := self.key) is not None:
            priors[key.name] = Ordered(priors[key.name], key.entry)
        return priors

    def with_fixed_priors(self) -> Self:
        key = self.key or next(iter(self._keys), None)
        spec = self.spec._with_emission(self.problem.emission)
        return self.with_spec(spec._with(self.default_priors(), _fixed_key=key))

    def remembering_data(self) -> Model[Observations, HiddenStates]:
        spec = super().remembering_data()._with_emission(self.problem.emission)
        if (logistic := self.problem.logistic) is not None:
            spec = spec._with({"transition": naming(logistic, self.data.predictors)})
        if self.data.predictors.names:
            spec = spec._with({}, _predictors=self.data.predictors)
        return spec

    @property
    def column_order(self) -> pd.Index | None:
        """A dict of emissions matches the columns by name."""
        return None if isinstance(self.spec.emission, dict) else self.data.columns

    def require_observations(self, verb: str) -> None:
        super().require_observations(verb)
        if not self.likelihood.scored({}).any():
            raise ValueError(
                f"y must have more observed values than lags for {verb}; got {self.data.n_observed}"
            )
        for j, column in enumerate(self.data.observed_columns() if verb == "mle" else ()):
            parts = self.spec.emission
            own = list(parts.values())[j] if isinstance(parts, dict) else parts
            if not len(column) and unknown_names(own):
                raise ValueError(
                    f"{self.data.name_of(j)} must have an observed value for mle; got none"
                )

    @cached_property
    def patterns(self) -> dict[str, Simplex]:
        """For each unknown that is rows of probabilities, which entries are free."""
        patterns = {}
        for name in (name for name in self.unknown if name in _rows(self.spec)):
            given = self.prior(name) if kind_of(self.spec.parameters[name]) is Kind.PRIOR else None
            whole = Simplex.whole(self.slots[name].shape)
            patterns[name] = given.simplex if isinstance(given, DirichletRows) else whole
        return patterns

    @property
    def domains(self) -> dict[str, Domain]:
        """Where `mle` searches for each unknown."""
        emission = self.problem.emission
        ranges = emission._domains(self.data, self.problem.states)
        ranges |= {
            name: shared_domain(ranges[name], self.slots[name].shape) for name in emission._shared
        } | self.patterns
        ranges = {name: slot.domain for name, slot in self.slots.items() if slot.domain} | ranges
        return {name: ranges[name] for name in self.problem.unknown}

    def surface(self, values: Values) -> Surface:
        domains = self.domains
        charts = {name: _chart(domains[name], x) for name, x in values.items()}
        return Surface(charts, self.log_likelihood, partial(estimate.score, self.problem))

    def check_proper(self) -> None:
        flat = [name for name, prior in self.plain_priors.items() if not prior.proper]
        if flat and self.problem.states > 1:
            raise ValueError(
                f"{flat[0]} needs a proper prior: a state may go unvisited, and a flat prior then "
                "makes the posterior improper"
            )
        if self.unknown and self.modes[0].log_mass == -np.inf:
            raise ValueError(
                f"y is impossible under {self.spec!r}, at every value of its unknowns tried"
            )

    # Labels.

    @cached_property
    def symmetric(self) -> bool:
        """Whether the known values and the structure treat all labels alike."""
        K, emission = self.problem.states, self.spec._emission
        shared = [
            name in emission._shared
            or (
                name in emission._names
                and self.spec.parameters[name].ndim <= emission._core_ndim(name)
            )
            for name in names_of(self.spec, Kind.BORROWED)
        ]
        return (
            K > 1
            and all(shared)
            and all(labels.is_symmetric(*x, K) for x in self.problem.point({}).items())
            and all(labels.is_symmetric_pattern(*x, K) for x in self._unshared(self.patterns))
        )

    @cached_property
    def exchangeable(self) -> bool:
        """Whether the priors do too."""
        priors, K = self.plain_priors, self.problem.states
        return self.symmetric and all(labels.is_exchangeable(*x, K) for x in self._unshared(priors))

    def _unshared[T](self, by_name: Mapping[str, T]) -> list[tuple[str, T]]:
        return [pair for pair in by_name.items() if pair[0] not in self.spec._emission._shared]

    @cached_property
    def _keys(self) -> list[Key]:
        if not self.exchangeable:
            return []
        orderable = [
            name
            for name, prior in self.plain_priors.items()
            if isinstance(prior, StandardizedNormal)
            or name in self.spec._emission._ROWS
            or (support(prior) is not None and not isinstance(prior, Relative))
        ]
        return labels.keys(self.problem, self.patterns, orderable)

    @cached_property
    def key(self) -> Key | None:
        """What the states are sorted by, if anything."""
        if self.spec._fixed_key in self._keys:
            return self.spec._fixed_key
        if not self._keys or not labels.has_choice(self.problem, self._keys):
            return next(iter(self._keys), None)
        return labels.choose(self.problem, self._keys, self.modes[0].point, self.modes[0].counts)

    def can_reweight(self, earlier: Self) -> bool:
        """Not if the states are now put in order by something else."""
        return self.key == earlier.key

    def order_of(self, point: Point, key: Key | None) -> np.ndarray:
        """The order of the states by `key`, or else by their first parameter of their own."""
        emission = self.spec._emission
        key = key or Key(min(emission._names, key=lambda name: name in emission._shared), 0)
        return labels.sorting({key.name: point[key.name][None]}, key)[0]

    @cached_property
    def modes(self) -> list[start.Mode]:
        return start.find_modes(self.problem, self.patterns, self.plain_priors, self.exchangeable)

    @cached_property
    def main_mode(self) -> start.Mode:
        """The heaviest mode, with its states in order."""
        if not self.exchangeable:
            return self.modes[0]
        point, counts, log_mass = self.modes[0]
        order = self.order_of(point, self.key)
        return start.Mode(labels.relabelled(point, order), counts[order], log_mass)

    def _in_order(self, values: Values) -> Stacks:
        """Stacks of the unknowns, with the states of each draw sorted, or else matched to a fit."""
        count = len(values[self.unknown[0]])
        stacks = self.problem.stacks(values, count)
        if self.key is not None:
            orders = labels.sorting(stacks, self.key)
        else:
            reference = self.main_mode.point
            known = {k: np.broadcast_to(v, (count, *v.shape)) for k, v in reference.items()}
            orders = labels.matching(self.problem.emission, known | stacks, reference)
        stacks = {k: self.problem.own(k, labels.permuted(k, x, orders)) for k, x in stacks.items()}
        return self._in_windows(stacks)

    def _in_windows(self, stacks: Stacks) -> Stacks:
        circles = {k: x for k, x in self.unordered_priors.items() if isinstance(x, Circle)}
        return stacks | {name: wrapped(stacks[name], x.typical()) for name, x in circles.items()}

    def quantities(self, stacks: Stacks) -> list[np.ndarray]:
        """A truth and its draws get the same windows for directions, and the same order."""
        problem, angles = self.problem, set(self.spec._emission._ANGLES) & set(stacks)
        stacks = stacks | {name: wrapped(stacks[name]) for name in angles}
        if self.exchangeable and self.key is None and (names := labels.by_state(problem)):
            points = problem.stacks(stacks, len(stacks[names[0]]))
            stacks = {
                k: problem.own(k, x) for k, x in labels.sorted_by(points, Key(names[0], 0)).items()
            }
        return super().quantities(stacks)

    def integrand(self) -> Integrand:
        if not (self.exchangeable and self.problem.emission_unknown):
            return Integrand(self.unordered_priors, self.log_likelihood)
        labellings = math.factorial(self.problem.states)
        return Integrand(self.unordered_priors, self.log_likelihood, labellings, self._in_order)

    def other_starts(self) -> Stacks:
        points = [self.problem.values(mode.point) for mode in self.modes]
        return self._in_windows({k: np.array([point[k] for point in points]) for k in self.unknown})

    @staticmethod
    def realigned(fit: Model, reference: Model, arrays: Values) -> Values:
        known, emission, theirs = (
            require_known(fit, "aligning"),
            fit._emission,
            _by_state(reference),
        )
        stacks = {name: value[None] for name, value in _by_state(fit).items()}
        order = labels.matching(emission, stacks, theirs)[0]
        varying = {
            name: np.asarray(arrays[name])
            for name, value in known.items()
            if name in arrays and name not in emission._shared
            if name != WEIGHTS or (value.ndim == 2 and len(value) > 1)
            if name not in stacks or (value.ndim > emission._core_ndim(name) and len(value) > 1)
        }
        moved = labels.relabelled(varying, order)
        for name in (name for name in emission._ANGLES if name in arrays):
            if arrays[name] is fit.parameters[name]:  # and not its standard errors
                moved[name] = wrapped(moved.get(name, known[name]), reference.parameters[name])
        return moved

    # NUTS.

    def register(self, scope: "Scope", name: str, prior: Prior, variables: Values) -> Tensor:
        dims, domain = self.slots[name].dims, self.patterns.get(name, self.slots[name].domain)
        return start.register(
            scope, self.problem, self.main_mode, name, prior, dims, domain, variables
        )

    def sampled_model(self) -> PyMCModel:
        """An order in the model would confine a chain wherever two states' keys overlap."""
        return self.model(self.unordered_priors)

    def sample(self, rng: np.random.Generator, options: Options) -> Groups:
        """Sample with no order, and sort the draws, which gives the same posterior."""
        if self.main_mode.counts.min() < _FEW_ROWS:
            options = {**options, "nuts": {"target_accept": 0.95, **options["nuts"]}}
        groups = super().sample(rng, options)
        posterior, count = groups["posterior"], count_draws(groups["posterior"])
        if self.exchangeable:
            for name, stack in self._in_order(self.values_in(posterior, self.spec)).items():
                moved = stack.reshape(posterior[name].shape)
                posterior = posterior.assign({name: posterior[name].copy(data=moved)})
        if options.get("compute_convergence_checks", True):
            self._report_modes(posterior)
            if not self.exchangeable and count >= 200:
                self._report_rival(posterior)
        return groups | {"posterior": posterior}

    def _report_modes(self, posterior: xr.Dataset) -> None:
        """Warn if, after relabelling, two chains' draws of some number do not even overlap."""
        for name in reversed(self.unknown if posterior.sizes["draw"] >= 50 else []):
            low, high = np.quantile(posterior[name].values, [0.025, 0.975], axis=1)
            if (gaps := low.max(axis=0) - high.min(axis=0)).max() > 0:
                entry = [int(i) for i in np.unravel_index(np.argmax(gaps), gaps.shape)]
                means = ", ".join(f"{x:.4g}" for x in ((low + high) / 2)[:, *entry])
                warn(
                    "The chains sit in different modes, so they disagree about what the states "
                    f"are: they put {name}{entry} near {means}. Each describes one explanation of "
                    "the data, and pooling them does not weigh those fairly. Fewer states or "
                    "tighter priors may leave only one mode",
                    RuntimeWarning,
                )
                return

    def _report_rival(self, posterior: xr.Dataset) -> None:
        """Warn of a mode that no chain visits, which R-hat cannot show since all start together."""
        values = self.values_in(posterior, self.spec)
        draws = {name: values[name] for name in self.unknown if name in self.spec._emission._names}
        if share := start.unvisited_share(self.problem, self.modes, draws):
            warn(
                f"The posterior has another mode, with roughly {share:.0%} of the mass, that no "
                "chain has visited: the priors and known values tell the states apart too weakly. "
                "Make the priors the same for all states, or clearly different",
                RuntimeWarning,
            )

    @classmethod
    def values_in(cls, posterior: xr.Dataset, spec: Model) -> dict[str, np.ndarray]:
        """Rows that were saved in fewer bits sum to 1 again."""
        values = super().values_in(posterior, spec)
        for name in set(_rows(spec)) & set(unknown_names(spec)):
            if (dtype := posterior[name].dtype).kind == "f" and dtype.itemsize < 8:
                values[name] = restore_sums(values[name], np.finfo(dtype).eps)
        return values


def _rows(spec: Model) -> list[str]:
    """The parameters that are rows of probabilities: the chain's, and any of the emission's."""
    others = {WEIGHTS, *spec._emission._names} - {*spec._emission._ROWS}
    return [name for name in spec.parameters if name not in others]


def _chart(domain: Domain, value: np.ndarray) -> Chart:
    if not isinstance(domain, Standardized):
        return chart_of(domain, value, value)
    steps = (domain.scale[:, None] * domain.inverse).T
    return Linear(value, np.kron(np.eye(value.size // len(steps)), steps))


def _by_state(spec: Model) -> Point:
    """The emission's known parameters as (state, entry), without data to say their shapes."""
    emission, points = spec._emission, {}
    for name in emission._names:
        value = np.asarray(spec.parameters[name])
        has_states = value.ndim > emission._core_ndim(name) and name not in emission._shared
        rows = value.reshape(len(value) if has_states else 1, -1)
        points[name] = np.resize(rows, (spec._size, rows.shape[1]))
    return points
