"""The verbs that every model has, written once over a few hooks that each model fills in."""

import inspect
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayesmodels import _progress
from bayesmodels._backend.priors import Prior
from bayesmodels._backend.types import Stacks, Values
from bayesmodels._core import fits, fitting, provenance, results
from bayesmodels._core.description import Description
from bayesmodels._core.fingerprint import Fingerprint
from bayesmodels._core.fitting import Coordinates
from bayesmodels._core.parameters import Kind, Priors, Slot, as_prior, frozen, kind_of
from bayesmodels._core.posterior import ExactPosterior
from bayesmodels._input.arrays import RaggedError, Seed, as_count, as_generator
from bayesmodels._input.axes import require_aligned
from bayesmodels._input.labels import encode
from bayesmodels._input.room import MAX_BYTES
from bayesmodels._input.trees import read_draws
from bayesmodels._warnings import warn
from bayesmodels.exact.optimize.maximize import slopes

if TYPE_CHECKING:
    from bayesmodels._backend.scope import Scope


class Spec[Data](Description, ABC):
    """An immutable description of a model. It holds no data and no fit.

    Verbs take `y` first and the model's other data by keyword: `x=`, `times=`, `groups=`, or a
    coin's `heads=` and `tails=`.
    """

    def priors(self, y: Any = None, **data: Any) -> Mapping[str, Any]:
        """Every prior in force for these data, defaults included, as PyMC distributions."""
        checked = self._data(y, data)
        priors = self._priors(checked, self._names(Kind.DEFAULT, Kind.PRIOR))
        from bayesmodels._backend.scope import as_constants

        with as_constants():
            return Priors(priors)

    def model(self, y: Any = None, *, name: str | None = None, **data: Any) -> Any:
        """A plain `pm.Model`, whose observed variable is `y`.

        Inside `with pm.Model():` this adds to that model. `name` then prefixes the variables and
        dimensions, as in `a::time`.
        """
        checked = self._data(y, data)
        from bayesmodels._backend.scope import as_constants, enclosing_model

        if (parent := enclosing_model()) is None:
            self._require_own("model() outside `with pm.Model():`")
        with as_constants():
            return self._model(checked, parent, name)

    def sample(self, y: Any = None, *, random_seed: Seed = None, **options: Any) -> xr.DataTree:
        """Sample the model with NUTS. Takes the data's keywords and the options of `pm.sample`.

        The tree also holds pointwise `log_likelihood`, `posterior_predictive`, `log_prior` and the
        data. There are four chains unless you ask otherwise, and a warning if they have not mixed.
        """
        keywords = self._data_keywords()
        data = self._data(y, {key: options.pop(key) for key in keywords if key in options})
        self._require_unknowns("sample")
        self._require_observations(data, "sample")
        rng = as_generator(random_seed)
        from bayesmodels._backend.sampler import diagnostics, sampler_options

        sampled = self._sampled_sizes(data)
        kept = sampler_options.check_var_names(options.pop("var_names", None), list(sampled))
        options = sampler_options.check_options({"draws": self._DRAWS, **options}, keywords)
        sampler_options.require_room_for_draws(options, sum(sampled.values()))
        groups = self._run_sampler(data, rng, options)
        posterior = groups["posterior"]
        coords = {
            dim: encode(labels, dim)
            for dim, labels in self._coords(data).items()
            if dim in posterior.dims
        }
        posterior = posterior.assign_coords(coords)
        groups["posterior"] = posterior if kept is None else posterior[kept]
        if options.get("compute_convergence_checks", True):
            quiet = bool(options.get("quiet"))
            diagnostics.report_trouble(posterior, groups["sample_stats"], self._ADVICE, quiet)
        groups["constant_data"] = self._store(data)
        with _progress.hidden(not sampler_options.shows_progress(options)):
            groups |= self._pointwise_groups(data, posterior, rng)
        if self._unknown():
            groups["log_prior"] = self._log_prior_group(data, posterior)
        maker = provenance.attributes(type(self).__name__, repr(self), self._record(data))
        return results.stamped(groups, maker)

    def posterior(self, y: Any = None, **data: Any) -> ExactPosterior:
        """The exact posterior of the unknowns, or an error that says why there is none."""
        checked = self._data(y, data)
        self._require_unknowns("posterior")
        exact = self._posterior(checked)
        exact._given = self._fingerprint(checked)
        return exact

    def mle(self, y: Any = None, *, max_iterations: int = 500, **data: Any) -> Self:
        """The same spec with every parameter at its maximum likelihood value."""
        return self._estimate(self._data(y, data), "mle", max_iterations)

    def map(self, y: Any = None, *, max_iterations: int = 500, **data: Any) -> Self:
        """The same spec with every parameter at the posterior's mode, on its own scale."""
        return self._estimate(self._data(y, data), "map", max_iterations)

    def log_likelihood(self, y: Any = None, **data: Any) -> float:
        """log p(y), every constant included. All parameters must be known."""
        checked = self._data(y, data)
        return float(self._log_likelihoods(checked, self._require_known("log_likelihood"), 1)[0])

    def simulate(
        self, n: int | None = None, *, like: Any = None, random_seed: Seed = None, **data: Any
    ) -> xr.Dataset:
        """`n` rows of made-up `y`, with `state` where there is one.

        Unknown parameters are drawn from their priors, and returned too. `like=y` supplies the
        length, gaps, labels, default priors, and a start in place of a diffuse one.
        """
        self._require_own("simulate")
        self._check_keywords(data)
        if n is not None and like is not None:
            raise TypeError("pass either n or like=; got both")
        count = None if n is None else as_count(n, "n", least=1)
        checked = self._data(self._blank(count, data) if like is None else like, data)
        rng = as_generator(random_seed)
        stacks = fitting.draw_priors(self._priors(checked), 1, rng)
        drawn = {name: stack[0] for name, stack in stacks.items()}
        slots = self._slots(checked)
        parameters = {name: (slots[name].dims, value) for name, value in drawn.items()}
        made = self._simulate(checked, {**self._known(), **drawn}, rng)
        return made.assign(results.dataset(parameters, self._coords(checked), portable=False))

    def sample_predictive(
        self, idata: xr.DataTree, *, name: str | None = None, random_seed: Seed = None, **new: Any
    ) -> xr.DataTree:
        """A copy of `idata` with draws of `y` in the group `predictions`.

        They are for new rows (`x=`) or flips (`n=`) where the model takes those, and otherwise
        replicate the whole of the data.
        """
        allowed = [
            p.name
            for p in inspect.signature(self._predict).parameters.values()
            if p.kind is p.KEYWORD_ONLY
        ]
        if strangers := [key for key in new if key not in allowed]:
            raise TypeError(f"{type(self).__name__}.sample_predictive takes no {strangers[0]}=")
        data, values, posterior = fits.read_fit(self, idata, name)
        drawn = self._predict(
            data, values, results.count_draws(posterior), as_generator(random_seed), **new
        )
        return results.with_draws(
            idata, "predictions", results.by_chain(drawn, posterior), name, replace=True
        )

    # What each model supplies.

    _SETTINGS: tuple[str, ...] = ()  # further arguments that the likelihood depends on
    _DRAWS = 1000
    _CORRELATED = False  # whether warm-up should learn the correlations among the unknowns
    _ADVICE = (
        "Try more tuning, a higher target_accept or tighter priors, and look at az.plot_trace."
    )

    @abstractmethod
    def _read(self, y: Any) -> Data:
        """Check the data. Further keyword arguments here become those of every verb."""

    @abstractmethod
    def _blank(self, n: int | None, data: Mapping[str, Any]) -> Any:
        """A `y` that is all gaps, of `n` rows or as many as the other data have."""

    @abstractmethod
    def _coords(self, data: Data) -> dict[str, pd.Index]:
        """The labels of every dimension in the PyMC model."""

    @abstractmethod
    def _slots(self, data: Data) -> dict[str, Slot]:
        """Each parameter's shape and default prior."""

    @abstractmethod
    def _observe(self, scope: "Scope", data: Data, variables: Values) -> None:
        """Add `y` to the PyMC model. Known parameters come as arrays, the rest as variables."""

    @abstractmethod
    def _log_likelihoods(self, data: Data, values: Values, count: int) -> np.ndarray:
        """log p(y) at each of `count` values of the unknowns."""

    @abstractmethod
    def _observed(self, data: Data, values: Values) -> xr.DataArray:
        """The entries of y that have a pointwise term, along one dimension."""

    @abstractmethod
    def _pointwise(
        self, data: Data, values: Values, count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """For those entries, the log density and a predictive draw: both (count, entry)."""

    @abstractmethod
    def _simulate(self, data: Data, values: Values, rng: np.random.Generator) -> xr.Dataset:
        """One data set like `data`, at one value of the parameters."""

    @abstractmethod
    def _predict(
        self, data: Data, values: Values, count: int, rng: np.random.Generator
    ) -> xr.Dataset:
        """Draws of `y` along a first dimension `sample`. It may take keyword-only arguments."""

    @abstractmethod
    def _store(self, data: Data) -> xr.Dataset:
        """The group `constant_data`. Its layout is part of the saved format."""

    @abstractmethod
    def _restore(self, stored: xr.Dataset) -> Data:
        """The data again, from that group or from what `pm.sample` kept of the model's."""

    @abstractmethod
    def _count_observed(self, data: Data) -> int: ...

    # What a model may replace.

    def _fingerprint(self, data: Data) -> Fingerprint:
        """What tells these observations from others, when evidences are compared."""
        return Fingerprint(self._count_observed(data))

    def _improper(self, data: Data) -> str | None:
        """Why there is no evidence, or None if there is."""
        flat = [name for name, prior in self._priors(data).items() if not prior.proper]
        return f"give {flat[0]} one in place of its flat prior" if flat else None

    def _require_posterior(self, data: Data) -> None:
        """Refuse data that would make the posterior improper."""

    def _posterior(self, data: Data) -> ExactPosterior:
        self._require_posterior(data)
        answer, _ = fitting.integrate(
            partial(self._at, data), self._priors(data), self._guesses(data)
        )
        return ExactPosterior(answer, self._axes(data), self._improper(data))

    def _other_starts(self, data: Data) -> Stacks:
        """Values of the unknowns near each peak, if the likelihood can have several."""
        return {}

    def _bound_to(self, data: Data) -> Self:
        """This spec, remembering what a fit to `data` must expect of later data."""
        return self

    def _score(self, data: Data, stacks: Stacks) -> tuple[float, np.ndarray]:
        """The log-likelihood and its gradient, from a point and its `neighbours`."""
        values = self._at(data, stacks)
        return values[0], slopes(values)

    def _maximize(self, data: Data, verb: str, max_iterations: int) -> Self:
        priors = self._priors(data) if verb == "map" else {}
        coordinates = self._coordinates(data, priors)
        score, others = partial(self._score, data), self._other_starts(data)
        found = fitting.maximize_density(score, priors, coordinates, 5, max_iterations, others)

        def height(stacks: Stacks) -> np.ndarray:
            return self._at(data, stacks) + fitting.log_prior(priors, stacks)

        return self._fitted(*fitting.snap_to_bounds(found, height, coordinates, verb, "gradient"))

    def _add_parameter(
        self, scope: "Scope", data: Data, name: str, prior: Prior, variables: Values
    ) -> Any:
        return prior.register(scope, name, self._slots(data)[name].dims, variables)

    def _argument_dims(self, data: Data) -> dict[str, tuple[str, ...]]:
        """The dimensions that each argument runs along, if it is an array."""
        return {name: slot.dims for name, slot in self._slots(data).items()}

    def _record(self, data: Data | None) -> dict[str, Any]:
        """What the likelihood depends on, for `provenance`. Without `data`, what needs none."""
        settings = {name: self._arguments[name] for name in (*self._OPTIONAL, *self._SETTINGS)}
        return {
            name: value if kind_of(value) is Kind.KNOWN else provenance.UNKNOWN
            for name, value in {**settings, **self.parameters}.items()
        }

    def _sampled_sizes(self, data: Data) -> dict[str, int]:
        """How many numbers NUTS draws for each variable."""
        slots = self._slots(data)
        return {name: math.prod(slots[name].shape) for name in self._unknown()}

    def _target_accept(self, data: Data) -> float:
        return 0.8

    def _run_sampler(
        self, data: Data, rng: np.random.Generator, options: Mapping[str, Any]
    ) -> dict[str, xr.Dataset]:
        from bayesmodels._backend.sampler import nuts

        settings = {"target_accept": self._target_accept(data), **options["nuts"]}
        model, options = self._model(data, None, None), {**options, "nuts": settings}
        return nuts.sample(model, rng, options, correlated=self._CORRELATED)

    # The machinery that the verbs share.

    @classmethod
    def _data_keywords(cls) -> tuple[str, ...]:
        return tuple(inspect.signature(cls._read).parameters)[2:]

    def _check_keywords(self, data: Mapping[str, Any]) -> None:
        if strangers := [key for key in data if key not in self._data_keywords()]:
            known = "".join(f", {key}=" for key in self._data_keywords())
            raise TypeError(f"{type(self).__name__}'s data are y{known}; got {strangers[0]}=")

    def _data(self, y: Any, data: Mapping[str, Any]) -> Data:
        self._check_keywords(data)
        try:
            checked = self._read(y, **data)
        except RaggedError as error:
            remedy = "Fill the missing entries with NaN"
            if "groups" in self._data_keywords():
                remedy = (
                    "If they are separate sequences, join them end to end, and pass groups= with "
                    "one label for each row"
                )
            raise ValueError(f"{error}. {remedy}") from None
        self._require_aligned(checked)
        return checked

    def _require_aligned(self, data: Data) -> None:
        """Refuse a labelled argument whose entries would be paired with the wrong ones."""
        if labels := self._all_labels():
            require_aligned(labels, self._argument_dims(data), self._coords(data))

    def _require_own(self, verb: str) -> None:
        if borrowed := self._names(Kind.BORROWED):
            raise ValueError(
                f"{verb} cannot use {borrowed[0]}, a variable of an enclosing model. Call model() "
                "inside that model and sample it with pm.sample, or give an unnamed prior (.dist)"
            )

    def _require_unknowns(self, verb: str) -> None:
        self._require_own(verb)
        if not self._unknown():
            raise ValueError(
                f"{verb} needs an unknown parameter; all of {list(self.parameters)} are known"
            )

    def _require_known(self, verb: str) -> dict[str, np.ndarray]:
        if unknown := self._unknown():
            raise ValueError(
                f"{verb} needs every parameter known; got no value for {', '.join(unknown)}. "
                "Use given(), mle() or map() first"
            )
        return self._known()

    def _require_observations(self, data: Data, verb: str) -> None:
        if not self._count_observed(data):
            raise ValueError(f"y must have an observed value for {verb}; got none")

    def _priors(self, data: Data, names: list[str] | None = None) -> dict[str, Prior]:
        slots = self._slots(data)
        names = self._unknown() if names is None else names
        return {name: as_prior(self.parameters[name], name, slots[name]) for name in names}

    def _with_fixed_priors(self, data: Data) -> Self:
        """The same spec with the default priors for these data, whatever data come later."""
        return self._with(self._priors(data, self._names(Kind.DEFAULT)))

    def _guesses(self, data: Data) -> dict[str, np.ndarray]:
        slots = self._slots(data)
        guesses = {name: guess() for name in self._unknown() if (guess := slots[name].guess)}
        return {
            name: np.asarray(value, float)
            for name, value in guesses.items()
            if np.isfinite(value).all()
        }

    def _coordinates(self, data: Data, priors: Mapping[str, Prior]) -> Coordinates:
        """Coordinates over the support of `priors`, or over all that a parameter can be."""
        slots, guesses, domains = self._slots(data), self._guesses(data), {}
        for name in self._unknown():
            domain = None if name in priors else slots[name].domain
            if domain is None or name not in guesses:
                prior = self._priors(data, [name])[name]
                domain = domain or prior.domain
                if (
                    name not in guesses
                    or not np.isfinite(domain.unconstrain(guesses[name][None])).all()
                ):
                    guesses[name] = prior.typical()
            domains[name] = domain
        return Coordinates(domains, guesses)

    def _axes(self, data: Data) -> dict[str, dict[str, pd.Index]]:
        slots, coords = self._slots(data), self._coords(data)
        return {name: {dim: coords[dim] for dim in slots[name].dims} for name in self._unknown()}

    def _at(self, data: Data, stacks: Stacks) -> np.ndarray:
        count = len(next(iter(stacks.values())))
        return self._log_likelihoods(data, {**self._known(), **stacks}, count)

    def _estimate(self, data: Data, verb: str, max_iterations: int, **options: Any) -> Self:
        max_iterations = as_count(max_iterations, "max_iterations", least=1)
        self._require_own(verb)
        if not self._unknown():
            return self
        if verb == "mle":
            self._require_observations(data, verb)
        return self._bound_to(data)._maximize(data, verb, max_iterations, **options)

    def _fitted(
        self, values: Values, convergence: fitting.Convergence | None = None, **extras: Any
    ) -> Self:
        convergence = convergence or fitting.Convergence("closed form", True, np.empty(0))
        return self._with(
            {name: frozen(v) for name, v in values.items()}, convergence=convergence, **extras
        )

    def _model(self, data: Data, parent: Any, name: str | None) -> Any:
        priors = self._priors(data, self._names(Kind.DEFAULT, Kind.PRIOR))
        for prior in priors.values():
            prior.require_density()
            prior.warn_of_hole()
        self._require_posterior(data)
        slots = self._slots(data)
        from bayesmodels._backend.scope import open_scope

        with open_scope(parent, name) as scope:
            scope.add_coords(self._coords(data))
            variables: dict[str, Any] = self._known()
            for key, value in self.parameters.items():
                if key in priors:
                    variables[key] = self._add_parameter(scope, data, key, priors[key], variables)
                elif kind_of(value) is Kind.BORROWED:
                    variables[key] = scope.borrowed(key, value, slots[key].shape, slots[key].dims)
            self._observe(scope, data, variables)
        return scope.model if parent is None else parent

    def _values(self, posterior: xr.Dataset) -> dict[str, np.ndarray]:
        """The known parameters, and the draws of the others with chains end to end."""
        draws = {name: read_draws(posterior, name).values for name in self._unknown()}
        if broken := [name for name, stack in draws.items() if not np.isfinite(stack).all()]:
            raise ValueError(f"idata's draws of {broken[0]} must be finite; got NaN or infinity")
        stacks = {name: x.reshape(-1, *x.shape[2:]) for name, x in draws.items()}
        return self._known() | {name: np.asarray(x, float) for name, x in stacks.items()}

    def _log_prior_group(self, data: Data, posterior: xr.Dataset) -> xr.Dataset:
        """Each parameter's log prior density at each draw, on the parameter's own scale."""
        values = self._values(posterior)
        densities = {
            name: ("sample", np.array(prior.log_density(values[name], values)))
            for name, prior in self._priors(data).items()
        }
        return results.by_chain(xr.Dataset(densities), posterior)

    def _pointwise_groups(
        self, data: Data, posterior: xr.Dataset, rng: np.random.Generator
    ) -> dict[str, xr.Dataset]:
        values, count = self._values(posterior), results.count_draws(posterior)
        observed = self._observed(data, values)
        groups = {"observed_data": observed.to_dataset(name="y")}
        if (size := 16 * count * observed.size) > MAX_BYTES:
            warn(
                f"log_likelihood and posterior_predictive are left out: they would take "
                f"{size / 2**30:,.1f} GiB, over the limit of {MAX_BYTES / 2**30:g}. "
                "Fewer draws would fit"
            )
            return groups
        stacks = self._pointwise(data, values, count, rng)
        for group, stack in zip(("log_likelihood", "posterior_predictive"), stacks, strict=True):
            drawn = xr.Dataset({"y": (("sample", *observed.dims), stack)}, observed.coords)
            groups[group] = results.by_chain(drawn, posterior)
        return groups
