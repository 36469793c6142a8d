"""An `HMM` or a `Mixture` bound to its data: its modes, and which state is called what."""

import math
from functools import cached_property, partial
from typing import TYPE_CHECKING, Self

import numpy as np
import xarray as xr

from bayesmodels._backend.priors import Prior
from bayesmodels._backend.sampler.types import Groups, Options
from bayesmodels._backend.types import PyMCModel, Stacks, Tensor, Values
from bayesmodels._core.contract import Model
from bayesmodels._core.description import names_of, require_known, unknown_names
from bayesmodels._core.information.charts import chart_of
from bayesmodels._core.information.surface import Surface
from bayesmodels._core.parameters import Kind, kind_of
from bayesmodels._core.results import count_draws
from bayesmodels._core.series.target import SeriesTarget
from bayesmodels._core.target import Integrand
from bayesmodels._input.precision import restore_sums
from bayesmodels._warnings import warn
from bayesmodels.exact.domains import Domain
from bayesmodels.exact.hmm.simplex import Simplex
from bayesmodels.models.hmm import estimate, labels, start
from bayesmodels.models.hmm.array_priors import DirichletRows, Ordered, support
from bayesmodels.models.hmm.data import Observations, Point
from bayesmodels.models.hmm.labels import Key
from bayesmodels.models.hmm.likelihood import HiddenStates
from bayesmodels.models.hmm.probabilities import as_rows
from bayesmodels.models.hmm.problem import Problem

if TYPE_CHECKING:
    from bayesmodels._backend.scope import Scope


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
        return as_rows(prior, name) if name in _rows(self.spec) else prior

    @property
    def priors(self) -> dict[str, Prior]:
        priors = dict(self.plain_priors)
        if (key := self.key) is not None:
            priors[key.name] = Ordered(priors[key.name], key.entry)
        return priors

    def with_fixed_priors(self) -> Self:
        values = {**self.default_priors(), "emission": self.spec.emission._for_data(self.data)}
        key = self.key or next(iter(self._keys), None)
        return self.with_spec(self.spec._with(values, _fixed_key=key))

    def remembering_data(self) -> Model[Observations, HiddenStates]:
        emission = self.spec.emission._for_data(self.data)
        return super().remembering_data()._with({"emission": emission})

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
        ranges = {**self.spec.emission._domains(self.data, self.problem.states), **self.patterns}
        return {name: ranges[name] for name in self.problem.unknown}

    def surface(self, values: Values) -> Surface:
        domains = self.domains
        charts = {name: chart_of(domains[name], x, x) for name, x in values.items()}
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
        K, emission = self.problem.states, self.spec.emission
        shared = [
            name in emission.parameters
            and self.spec.parameters[name].ndim <= emission._core_ndim(name)
            for name in names_of(self.spec, Kind.BORROWED)
        ]
        return (
            K > 1
            and all(shared)
            and all(labels.is_symmetric(*x, K) for x in self.problem.point({}).items())
            and all(labels.is_symmetric_pattern(*x, K) for x in self.patterns.items())
        )

    @cached_property
    def exchangeable(self) -> bool:
        """Whether the priors do too."""
        priors, K = self.plain_priors, self.problem.states
        return self.symmetric and all(labels.is_exchangeable(*x, K) for x in priors.items())

    @cached_property
    def _keys(self) -> list[Key]:
        if not self.exchangeable:
            return []
        orderable = [
            name
            for name, prior in self.plain_priors.items()
            if name in self.spec.emission._ROWS or support(prior) is not None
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
        """The order of the states by `key`, or else by the emission's first parameter."""
        key = key or Key(self.spec.emission._names[0], 0)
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
            orders = labels.matching(self.spec.emission, known | stacks, reference)
        return {
            name: labels.permuted(name, stack, orders).reshape(count, *self.problem.shapes[name])
            for name, stack in stacks.items()
        }

    def integrand(self) -> Integrand:
        if not (self.exchangeable and self.problem.emission_unknown):
            return Integrand(self.plain_priors, self.log_likelihood)
        labellings = math.factorial(self.problem.states)
        return Integrand(self.plain_priors, self.log_likelihood, labellings, self._in_order)

    def other_starts(self) -> Stacks:
        points = [self.problem.values(mode.point) for mode in self.modes]
        return {name: np.array([point[name] for point in points]) for name in self.unknown}

    @staticmethod
    def realigned(fit: Model, reference: Model, arrays: Values) -> Values:
        known, emission = require_known(fit, "aligning"), fit.emission
        stacks = {name: value[None] for name, value in _by_state(fit).items()}
        order = labels.matching(emission, stacks, _by_state(reference))[0]
        varying = {
            name: np.asarray(arrays[name])
            for name, value in known.items()
            if name in arrays
            if name not in stacks or (value.ndim > emission._core_ndim(name) and len(value) > 1)
        }
        return labels.relabelled(varying, order)

    # NUTS.

    def register(self, scope: "Scope", name: str, prior: Prior, variables: Values) -> Tensor:
        dims, pattern = self.slots[name].dims, self.patterns.get(name)
        return start.register(scope, self.problem, self.main_mode, name, prior, dims, pattern)

    def sampled_model(self) -> PyMCModel:
        """An order in the model would confine a chain wherever two states' keys overlap."""
        return self.model(self.plain_priors)

    def sample(self, rng: np.random.Generator, options: Options) -> Groups:
        """Sample with no order, and sort the draws, which gives the same posterior."""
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
                    "tighter priors may leave one",
                    RuntimeWarning,
                )
                return

    def _report_rival(self, posterior: xr.Dataset) -> None:
        """Warn of a mode that no chain visits, which R-hat cannot show since all start together."""
        values = self.values_in(posterior, self.spec)
        draws = {name: values[name] for name in self.unknown if name in self.spec.emission._names}
        if share := start.unvisited_share(self.modes, draws):
            warn(
                f"The posterior has another mode, with roughly {share:.0%} of the mass, that no "
                "chain has visited: the priors and known values tell the states apart too weakly. "
                "Make them alike for all states, or clearly different",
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
    return [k for k in spec.parameters if k not in spec.emission._names or k in spec.emission._ROWS]


def _by_state(spec: Model) -> Point:
    """The emission's known parameters as (state, entry), without data to say their shapes."""
    blank = spec._read(np.full((1, spec.emission._columns() or 1), np.nan))
    point = HiddenStates(spec, blank).problem.point({})
    return {name: point[name] for name in spec.emission._names}
