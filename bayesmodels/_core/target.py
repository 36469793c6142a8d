"""A model bound to its data, as the verbs, quadrature, SBC and the bootstrap work with it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayesmodels._backend.priors import Prior
from bayesmodels._backend.sampler.types import Groups, Options, Sampled
from bayesmodels._backend.types import PyMCModel, Stacks, Tensor, Values
from bayesmodels._core import fitting
from bayesmodels._core.contract import Data, Keywords, Likelihood, Model, data_keywords
from bayesmodels._core.description import known_values, names_of, require_unknowns, unknown_names
from bayesmodels._core.information.charts import chart_of
from bayesmodels._core.information.differences import by_differences
from bayesmodels._core.information.errors import StandardErrors
from bayesmodels._core.information.surface import Surface
from bayesmodels._core.parameters import Kind, Slot, as_prior, kind_of
from bayesmodels._input.arrays import RaggedError, as_count
from bayesmodels._input.axes import require_aligned
from bayesmodels._input.trees import read_draws
from bayesmodels._input.types import Coords
from bayesmodels.exact import precompiled
from bayesmodels.exact.optimize.maximize import Objective

if TYPE_CHECKING:
    from bayesmodels._backend.scope import Scope


class Simulated(NamedTuple):
    """One made-up data set, as a user would pass it, and the whole truth behind it."""

    y: object
    keywords: Keywords
    truth: Stacks


class Integrand(NamedTuple):
    """Priors and a likelihood, which treat all `labellings` of the components alike."""

    priors: Mapping[str, Prior]
    log_likelihood: fitting.LogLikelihood
    labellings: int = 1
    relabel: Callable[[Stacks], Stacks] = dict  # puts values in the order that `sample` reports
    coordinates: fitting.Coordinates | None = None  # if the priors are not those of the unknowns
    complete: Callable[[Stacks, np.random.Generator], Stacks] | None = (
        None  # gives the rest of axes
    )


class Target(ABC):
    """A joint distribution of unknowns and data, with one set of those data."""

    @property
    @abstractmethod
    def axes(self) -> dict[str, Coords]:
        """Each quantity of interest, with the labels along its axes."""

    @abstractmethod
    def log_likelihood(self, stacks: Stacks) -> np.ndarray:
        """log p(y) at each value of the unknowns."""

    @abstractmethod
    def simulate(self, truth: Stacks, rng: np.random.Generator) -> Simulated:
        """Data like these, from one of `draw_prior`'s draws."""

    @abstractmethod
    def with_data(self, data: Simulated) -> Self:
        """The same model, bound to simulated data."""

    @abstractmethod
    def sample(self, rng: np.random.Generator, options: Options) -> Groups:
        """The groups `posterior` and `sample_stats`, by NUTS."""

    @abstractmethod
    def draw_prior(self, count: int, rng: np.random.Generator) -> Stacks:
        """Joint draws of the unknowns."""

    @property
    def sampled(self) -> list[str]:
        """The variables to read from a posterior, for `quantities` and `log_likelihood`."""
        return list(self.axes)

    def quantities(self, stacks: Stacks) -> list[np.ndarray]:
        """The values that `axes` label."""
        return [stacks[name] for name in self.axes]


class SpecTarget[D: Data, L: Likelihood](Target):
    """A spec with its data. It lasts for one verb, and keeps what it has worked out.

    A family subclasses it to help inference along: with starting values, better coordinates for
    NUTS, or a check that the posterior is proper.
    """

    y: object = None  # as the user passed it, like `keywords`
    effects: Mapping[str, Slot] = MappingProxyType({})  # see `effects.EffectsTarget`

    def __init__(self, spec: Model[D, L], data: D, keywords: Keywords | None = None) -> None:
        if precompiled.made_for():
            precompiled.set_size(data.n_observed)
        self.spec, self.data, self.keywords = spec, data, keywords or {}
        self.known, self.unknown = known_values(spec), unknown_names(spec)
        self.slots: dict[str, Slot] = spec._slots(data)
        self._priors: dict[str, Prior] = {}

    def __reduce__(self) -> tuple[type[Self], tuple[object, ...]]:
        return type(self), (self.spec, self.data, self.keywords)

    @classmethod
    def read(cls, spec: Model[D, L], y: object, keywords: Keywords) -> Self:
        """Check the data as a user passed them, and bind `spec` to them."""
        _check_keywords(spec, keywords)
        if isinstance(y, xr.DataTree):
            raise TypeError(
                "y must be the data; got a fit. Only the methods named sample_... take a fit. If a "
                "method needs every parameter known, call it on spec.mle(y) or spec.map(y)"
            )
        try:
            target = cls(spec, spec._read(y, **keywords), keywords)
        except RaggedError as error:
            remedy = "Fill the missing entries with NaN"
            if "groups" in data_keywords(spec):
                remedy = (
                    "If they are separate sequences, join them end to end, and pass groups= with "
                    "one label for each row"
                )
            raise ValueError(f"{error}. {remedy}") from None
        target.y = y
        target.check_labels()
        return target

    @classmethod
    def like(cls, spec: Model[D, L], n: int | None, like: object, keywords: Keywords) -> Self:
        """`spec` bound to the data that simulations imitate: `like`, or else `n` blank rows."""
        _check_keywords(spec, keywords)
        if n is not None and like is not None:
            raise TypeError("pass either n or like=; got both")
        if like is None:
            like = spec._DATA.blank(n if n is None else as_count(n, "n", least=1), keywords, spec)
        return cls.read(spec, like, keywords)

    def with_data(self, data: Simulated) -> Self:
        return self.read(self.spec, data.y, {**data.keywords, **self.data.implied_keywords()})

    def with_spec(self, spec: Model[D, L]) -> Self:
        """Another spec of the same class, bound to these data."""
        return type(self)(spec, self.data, self.keywords)

    def forgetting(self, fit: Model[D, L]) -> Self:
        """This target's unknowns, in a spec that expects of its data whatever `fit` does."""
        return self.with_spec(fit._with({k: self.spec.parameters[k] for k in self.unknown}))

    def with_states(self) -> "SpecTarget[D, L] | None":
        """This target with its states among the unknowns, if NUTS samples them too."""
        return None

    # Labels.

    @cached_property
    def likelihood(self) -> L:
        return self.spec._likelihood(self.data)

    @cached_property
    def coords(self) -> Coords:
        """The labels of every dimension in the PyMC model."""
        coords = self.likelihood.coords()
        for slot in (*self.slots.values(), *self.effects.values()):
            for dim, size in zip(slot.dims, slot.shape, strict=False):
                coords.setdefault(dim, pd.RangeIndex(size))
        return coords

    @property
    def axes(self) -> dict[str, Coords]:
        slots = {name: self.slots[name] for name in self.unknown} | dict(self.effects)
        return {k: {dim: self.coords[dim] for dim in slot.dims} for k, slot in slots.items()}

    @property
    def parameter_axes(self) -> dict[str, Coords]:
        """Those of `axes` that `mle` estimates."""
        return {name: labels for name, labels in self.axes.items() if name not in self.effects}

    def argument_dims(self) -> dict[str, tuple[str, ...]]:
        """The dimensions that each argument runs along, if it is an array."""
        return {name: slot.dims for name, slot in self.slots.items()}

    def check_labels(self) -> None:
        """Refuse a labelled argument whose entries would be paired with the wrong ones."""
        if labels := self.spec._all_labels():
            require_aligned(labels, self.argument_dims(), self.coords)

    def require_unknowns(self, verb: str) -> None:
        """Refuse a spec that leaves nothing to infer, or that only an enclosing model can use."""
        require_unknowns(self.spec, verb)

    def require_observations(self, verb: str) -> None:
        if not self.data.n_observed:
            raise ValueError(f"y must have an observed value for {verb}; got none")

    # Priors and the likelihood.

    def prior(self, name: str) -> Prior:
        """The prior of one unknown: the user's, or the default for these data."""
        if name not in self._priors:
            prior = as_prior(self.spec.parameters[name], name, self.slots[name])
            self._priors[name] = self.adapted(name, prior)
        return self._priors[name]

    def adapted(self, name: str, prior: Prior) -> Prior:
        """A prior in the form that this family works with."""
        return prior

    def default_priors(self) -> dict[str, Prior]:
        return {name: self.prior(name) for name in names_of(self.spec, Kind.DEFAULT)}

    @property
    def priors(self) -> dict[str, Prior]:
        """The prior of each unknown, other than variables of an enclosing model."""
        return {name: self.prior(name) for name in names_of(self.spec, Kind.DEFAULT, Kind.PRIOR)}

    def with_fixed_priors(self) -> Self:
        """This target with a spec that keeps these default priors, whatever data come later."""
        return self.with_spec(self.spec._with(self.default_priors()))

    def log_likelihood(self, stacks: Stacks) -> np.ndarray:
        count = len(next(iter(stacks.values())))
        return self.likelihood.log_density({**self.known, **stacks}, count)

    def draw_prior(self, count: int, rng: np.random.Generator) -> Stacks:
        return fitting.draw_priors(self.priors, count, rng)

    def integrand(self) -> Integrand:
        """What `reference` integrates."""
        return Integrand(self.priors, self.log_likelihood)

    def check_proper(self) -> None:
        """Refuse data that would make the posterior improper."""

    def why_no_evidence(self) -> str | None:
        """What to change for p(y) to exist, or None if it does."""
        flat = [name for name, prior in self.priors.items() if not prior.proper]
        return f"give {flat[0]} a proper prior in place of its flat prior" if flat else None

    def value_and_gradient(self, around: Stacks) -> tuple[float, np.ndarray]:
        """The log-likelihood and its gradient, given `coordinates(...).around(point)`."""
        return self.likelihood.value_and_gradient(self.known, around)

    def simulate(self, truth: Stacks, rng: np.random.Generator) -> Simulated:
        y, changed = self.likelihood.replica({**self.known, **truth}, rng)
        return Simulated(y, {**self.keywords, **changed}, truth)

    # Point estimates.

    def guesses(self) -> dict[str, np.ndarray]:
        """Values of some unknowns at which the likelihood is high, to start searches from."""
        guesses = {name: guess() for name in self.unknown if (guess := self.slots[name].guess)}
        return {k: np.asarray(x, float) for k, x in guesses.items() if np.isfinite(x).all()}

    def likelihood_of_scales(self) -> Objective | None:
        """If every unknown is an sd: the log-likelihood and its gradient in a vector of them."""
        return None

    def other_starts(self) -> Stacks:
        """Values of the unknowns near each peak, if the likelihood can have several."""
        return {}

    def coordinates(self, priors: Mapping[str, Prior]) -> fitting.Coordinates:
        """Coordinates over the support of `priors`, or over all that a parameter can be."""
        return self.coordinates_of(self.unknown, priors)

    def coordinates_of(
        self, names: Iterable[str], priors: Mapping[str, Prior]
    ) -> fitting.Coordinates:
        """The plainest such coordinates, for some of the unknowns."""
        guesses, domains = self.guesses(), {}
        for name in names:
            domain = None if name in priors else self.slots[name].domain
            if domain is None or name not in guesses:
                domain = domain or self.prior(name).domain
                guess = guesses.get(name)
                if guess is None or not np.isfinite(domain.unconstrain(guess[None])).all():
                    guesses[name] = self.prior(name).typical()
            domains[name] = domain
        return fitting.Coordinates(domains, guesses)

    def remembering_data(self) -> Model[D, L]:
        """The spec, with what a fit to these data must expect of later data."""
        return self.spec

    def effects_at(self, values: Values) -> Values:
        """The means of the model's group effects, if it has any, at one value of the unknowns."""
        return {}

    @staticmethod
    def realigned(fit: Model, reference: Model, arrays: Values) -> Values:
        """Those `arrays`, by parameter, that change as `fit` is aligned with `reference`."""
        return {}

    # The accuracy of `mle`, which has estimated `values`.

    def surface(self, values: Values) -> Surface:
        """The likelihood around them, with one coordinate for each free number."""
        coordinates = self.coordinates({})
        typical = coordinates.stacks(coordinates.start[None])
        charts = {k: chart_of(coordinates.domains[k], x, typical[k][0]) for k, x in values.items()}
        return Surface(charts, self.log_likelihood, self.value_and_gradient)

    def log_likelihood_at(self, values: Values, surface: Surface) -> float:
        return float(surface.log_likelihood({name: x[None] for name, x in values.items()})[0])

    def standard_errors(self, values: Values, surface: Surface) -> StandardErrors:
        """From the observed information. A family may supply a closed form."""
        return by_differences(surface, values)

    # PyMC.

    def model(
        self,
        priors: Mapping[str, Prior],
        parent: PyMCModel | None = None,
        name: str | None = None,
        reparameterize: bool = True,
    ) -> PyMCModel:
        """A new PyMC model with these priors, or `parent` with that one added.

        Without `reparameterize`, each prior is added as a textbook has it, and not by `register`.
        """
        for prior in priors.values():
            prior.require_density()
            prior.warn_of_hole()
        self.check_proper()
        from bayesmodels._backend.scope import open_scope

        with open_scope(parent, name, reparameterize) as scope:
            scope.add_coords(self.coords)
            variables: dict[str, Tensor] = dict(self.known)
            for key, value in self.spec.parameters.items():
                if key in priors:
                    variables[key] = self._add_unknown(scope, key, priors[key], variables)
                elif kind_of(value) is Kind.BORROWED:
                    slot = self.slots[key]
                    variables[key] = scope.borrowed(key, value, slot.shape, slot.dims)
            self.add_data(scope, variables)
        return scope.model if parent is None else parent

    def add_data(self, scope: "Scope", variables: Values) -> None:
        """Add all that comes after the parameters."""
        self.likelihood.add_to(scope, variables)

    def _add_unknown(self, scope: "Scope", name: str, prior: Prior, variables: Values) -> Tensor:
        """In either coordinates, it prints as the textbook's distribution."""
        if scope.reparameterize:
            variable = self.register(scope, name, prior, variables)
        else:
            plain, dims = prior.textbook(variables), self.slots[name].dims
            variable = scope.variable(name, plain, dims, default_transform=prior.transform(plain))
        scope.show(variable, lambda write: write.distribution(prior.textbook(variables)))
        return variable

    def register(self, scope: "Scope", name: str, prior: Prior, variables: Values) -> Tensor:
        """Add one unknown to the PyMC model, in whatever coordinates suit NUTS."""
        return prior.register(scope, name, self.slots[name].dims, variables)

    def sampled_model(self) -> PyMCModel:
        """The model that `sample` runs NUTS on."""
        return self.model(self.priors)

    def without_pymc(self) -> Sampled | None:
        """The posterior of `sampled_model`, in its coordinates, if a kernel gives it directly."""
        return None

    def sampled_sizes(self) -> dict[str, int]:
        """How many numbers NUTS draws for each variable."""
        slots = {name: self.slots[name] for name in self.unknown} | dict(self.effects)
        return {name: math.prod(slot.shape) for name, slot in slots.items()}

    def sample(self, rng: np.random.Generator, options: Options) -> Groups:
        from bayesmodels._backend.sampler import nuts

        sampler = self.likelihood.sampler
        options = {**options, "nuts": {"target_accept": sampler.target_accept, **options["nuts"]}}
        ways = self.without_pymc, self.sampled_model
        return nuts.sample_arrays(*ways, rng, options, sampler.correlated)

    @classmethod
    def values_in(cls, posterior: xr.Dataset, spec: Model[D, L]) -> dict[str, np.ndarray]:
        """The known parameters, and the draws of the others with chains end to end."""
        draws = {name: read_draws(posterior, name).values for name in unknown_names(spec)}
        if broken := [name for name, stack in draws.items() if not np.isfinite(stack).all()]:
            raise ValueError(f"idata's draws of {broken[0]} must be finite; got NaN or infinity")
        stacks = {name: x.reshape(-1, *x.shape[2:]) for name, x in draws.items()}
        return known_values(spec) | {name: np.asarray(x, float) for name, x in stacks.items()}


def _check_keywords(spec: Model, keywords: Keywords) -> None:
    if keywords and (strangers := [key for key in keywords if key not in data_keywords(spec)]):
        known = "".join(f", {key}=" for key in data_keywords(spec))
        raise TypeError(f"{type(spec).__name__}'s data are y{known}; got {strangers[0]}=")
