"""The parameters of a model with discrete states: their priors and labels, and fitting them."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import xarray as xr

from bayesmodels._backend.priors import Prior
from bayesmodels._backend.types import Values
from bayesmodels._core.parameters import Kind, frozen, kind_of
from bayesmodels._core.posterior import ExactPosterior
from bayesmodels._input.arrays import as_count
from bayesmodels._input.precision import restore_sums
from bayesmodels._warnings import warn
from bayesmodels.exact.domains import Interval
from bayesmodels.exact.hmm.density import NO_ORDER
from bayesmodels.exact.hmm.simplex import Simplex
from bayesmodels.models.hmm import answer, estimate, labels, start
from bayesmodels.models.hmm.array_priors import DirichletRows, Ordered
from bayesmodels.models.hmm.labels import Key
from bayesmodels.models.hmm.probabilities import as_rows
from bayesmodels.models.hmm.states import DiscreteStates

if TYPE_CHECKING:
    from bayesmodels._backend.scope import Scope


class DiscreteSpec(DiscreteStates):
    """A model whose discrete states are summed out."""

    _ADVICE = (
        "The chains may sit in different modes, each with its own idea of what the states are. "
        "Compare them with az.plot_trace; fewer states or tighter priors may leave one mode."
    )
    _fixed_key: Key | None = None  # set with the priors by `_with_fixed_priors`

    def mle(
        self, y: Any = None, *, method: str = "em", starts: int = 10, max_iterations: int = 10_000,
        **data: Any,
    ) -> Self:  # fmt: skip
        """The same spec with every parameter at its maximum likelihood value.

        `method` is `"em"` or `"gradient"`, and climbs from the best few of `starts` starting
        points. The result's `convergence` holds the likelihood's trace. A state that collapses onto
        a point has an unbounded likelihood: that is a warning, or an error if no start escapes it.
        """
        if method not in ("em", "gradient"):
            raise ValueError(f'method must be "em" or "gradient"; got {method!r}')
        options = {"method": method, "starts": as_count(starts, "starts", least=1)}
        return self._estimate(self._data(y, data), "mle", max_iterations, **options)

    # The emission's parameters are this spec's too.

    @property
    def parameters(self) -> Mapping[str, Any]:
        own = {k: v for k in self._PARAMETERS if not isinstance(v := self._arguments[k], str)}
        return MappingProxyType({**own, **self._arguments["emission"].parameters})

    @property
    def _rows(self) -> tuple[str, ...]:
        """The parameters that are rows of probabilities."""
        return (*self._PARAMETERS, *self.emission._ROWS)

    def given(self, **values: Any) -> Self:
        names = [*self._PARAMETERS, *self.emission.parameters]
        if strangers := [name for name in values if name not in names]:
            raise TypeError(f"given takes the parameters {names}; got {strangers[0]!r}")
        own = {name: values.pop(name) for name in self._PARAMETERS if name in values}
        return self._given({**own, "emission": self.emission.given(**values)})

    def _with(self, values: Mapping[str, Any], **extras: Any) -> Self:
        emission = values.get("emission", self.emission)
        theirs = {name: value for name, value in values.items() if name in emission.parameters}
        own = {name: value for name, value in values.items() if name not in theirs}
        return super()._with({**own, "emission": emission._with(theirs)}, **extras)

    def _aligned_to(self, reference: "DiscreteSpec") -> Self:
        """This spec with its states renumbered to match `reference`'s. All must be known."""
        ours, theirs = self._by_state(), reference._by_state()
        stacks = {name: value[None] for name, value in ours.items()}
        order = labels.matching(self.emission, stacks, theirs)[0]
        varying = {
            name: value
            for name, value in self._require_known("aligning").items()
            if name not in ours or (value.ndim > self.emission._core_ndim(name) and len(value) > 1)
        }
        moved = {k: frozen(v) for k, v in labels.relabelled(varying, order).items()}
        return self._with(moved, **{k: v for k, v in vars(self).items() if k == "convergence"})

    def _by_state(self) -> dict[str, np.ndarray]:
        """The emission's known parameters as (state, entry), without data to say their shapes."""
        point = self._problem(self._read(np.full((1, self._n_series() or 1), np.nan))).point({})
        return {name: point[name] for name in self.emission.parameters}

    def _record(self, data: Any) -> dict[str, Any]:
        settings = {"emission": type(self.emission).__name__, "the number of states": self._size}
        return settings | super()._record(data)

    def _values(self, posterior: xr.Dataset) -> dict[str, np.ndarray]:
        values = super()._values(posterior)
        for name in set(self._rows) & set(self._unknown()):
            if (dtype := posterior[name].dtype).kind == "f" and dtype.itemsize < 8:
                values[name] = restore_sums(values[name], np.finfo(dtype).eps)
        return values

    # Priors and labels.

    def _plain_priors(self, data: Any, names: list[str] | None = None) -> dict[str, Prior]:
        """The priors with no order imposed."""
        made = data.memo.setdefault(("priors", self), {})
        names = self._unknown() if names is None else names
        for name, prior in super()._priors(data, [n for n in names if n not in made]).items():
            if prior.shape != (shape := self._slots(data)[name].shape):
                raise ValueError(f"{name} must have shape {shape}; got {prior.shape}")
            made[name] = as_rows(prior, name) if name in self._rows else prior
        return {name: made[name] for name in names}

    def _own_priors(self, data: Any) -> dict[str, Prior]:
        return self._plain_priors(data, self._names(Kind.DEFAULT, Kind.PRIOR))

    def _priors(self, data: Any, names: list[str] | None = None) -> dict[str, Prior]:
        priors = self._plain_priors(data, names)
        if (key := self._key(data)) is not None and key.name in priors:
            priors[key.name] = Ordered(priors[key.name], key.entry)
        return priors

    def _with_fixed_priors(self, data: Any) -> Self:
        key = self._key(data) or next(iter(self._keys(data)), None)
        priors = self._plain_priors(data, self._names(Kind.DEFAULT))
        return self._with({**priors, "emission": self.emission._for_data(data)}, _fixed_key=key)

    def _patterns(self, data: Any) -> dict[str, Simplex]:
        slots, patterns = self._slots(data), {}
        for name in (name for name in self._unknown() if name in self._rows):
            patterns[name] = Simplex.whole(slots[name].shape)
            if kind_of(self.parameters[name]) is Kind.PRIOR:
                prior = self._plain_priors(data, [name])[name]
                patterns[name] = (
                    prior.simplex if isinstance(prior, DirichletRows) else patterns[name]
                )
        return patterns

    def _alike(self, data: Any, priors: bool = True) -> bool:
        """Whether the known values and the structure, and the `priors`, treat all labels alike."""
        if ("alike", self, priors) not in data.memo:
            K, known = self._size, self._problem(data).point({})
            shared = [
                name in self.emission.parameters
                and self.parameters[name].ndim <= self.emission._core_ndim(name)
                for name in self._names(Kind.BORROWED)
            ]
            own = self._own_priors(data) if priors else {}
            data.memo["alike", self, priors] = (
                K > 1
                and all(shared)
                and all(labels.is_symmetric(name, value, K) for name, value in known.items())
                and all(labels.is_symmetric_pattern(*x, K) for x in self._patterns(data).items())
                and all(labels.is_exchangeable(name, prior, K) for name, prior in own.items())
            )
        return data.memo["alike", self, priors]

    def _keys(self, data: Any) -> list[Key]:
        if not self._alike(data):
            return []
        orderable = [
            name
            for name, prior in self._own_priors(data).items()
            if name in self.emission._ROWS or start.support(prior) is not None
        ]
        return labels.keys(self._problem(data), self._patterns(data), orderable)

    def _key(self, data: Any) -> Key | None:
        """What the states are sorted by, if anything."""
        options, problem = self._keys(data), self._problem(data)
        if self._fixed_key in options:
            return self._fixed_key
        if not options or not labels.has_choice(problem, options):
            return next(iter(options), None)
        mode = self._modes(data)[0]
        return labels.choose(problem, options, mode.point, mode.counts)

    def _modes(self, data: Any) -> list[start.Mode]:
        if ("modes", self) not in data.memo:
            data.memo["modes", self] = start.find_modes(
                self._problem(data), self._patterns(data), self._own_priors(data), self._alike(data)
            )
        return data.memo["modes", self]

    def _main_mode(self, data: Any) -> start.Mode:
        """The heaviest mode, with its states in order."""
        mode = self._modes(data)[0]
        if not self._alike(data):
            return mode
        key = self._key(data) or Key(self.emission._PARAMETERS[0], 0)
        order = labels.sorting({key.name: mode.point[key.name][None]}, key)[0]
        return start.Mode(labels.relabelled(mode.point, order), mode.counts[order], mode.log_mass)

    # The PyMC model.

    def _add_parameter(
        self, scope: "Scope", data: Any, name: str, prior: Prior, variables: Values
    ) -> Any:
        return start.register(
            scope, self._problem(data), self._main_mode(data), name, prior,
            self._slots(data)[name].dims, self._patterns(data).get(name),
            keep_order=not data.memo.get("sort afterwards"),
        )  # fmt: skip

    def _require_posterior(self, data: Any) -> None:
        flat = [name for name, prior in self._own_priors(data).items() if not prior.proper]
        if flat and self._size > 1:
            raise ValueError(
                f"{flat[0]} needs a proper prior: a state may go unvisited, and a flat prior then "
                "makes the posterior improper"
            )
        if self._unknown() and self._modes(data)[0].log_mass == -np.inf:
            raise ValueError(
                f"y is impossible under {self!r}, at every value of its unknowns tried"
            )

    def _observe(self, scope: "Scope", data: Any, variables: Values) -> None:
        import pytensor.tensor as pt

        from bayesmodels._backend.scope import as_model_input
        from bayesmodels.models.hmm._pymc.any_emission import series

        K, problem = self._size, self._problem(data)
        inputs = {
            name: as_model_input(value, dynamic_axes=int(value.ndim == 3))
            for name, value in problem.point({}).items()
        }
        for name in problem.unknown:
            x = pt.specify_shape(variables[name].astype("float64"), problem.shapes[name])
            if name in self.emission.parameters and x.ndim != 2:
                x = x[:, None] if x.ndim == 1 else x.reshape((K, -1))
            inputs[name] = x
        transition = inputs.get("transition", np.empty((0, K, K)))
        rows = (NO_ORDER, NO_ORDER)
        if data.groups is not None:
            rows = as_model_input(data.order, 1), as_model_input(data.bounds, 1)
        observed, dims = self._observed_container(scope, data)
        transition = transition[None] if transition.ndim == 2 else transition
        chain = transition, inputs.get(problem.start_name, np.empty(0)), *rows
        y = series(self.emission, inputs, observed, chain, problem.independent)
        scope.variable("y", y, dims, observed=observed)

    def _run_sampler(
        self, data: Any, rng: np.random.Generator, options: Mapping[str, Any]
    ) -> dict[str, xr.Dataset]:
        """Sample with no order, and sort the draws, which gives the same posterior.

        An order in the model would wall a chain in wherever two states' keys overlap.
        """
        data.memo["sort afterwards"] = True
        groups = super()._run_sampler(data, rng, options)
        posterior, problem = groups["posterior"], self._problem(data)
        count = posterior.sizes["chain"] * posterior.sizes["draw"]
        if self._alike(data):
            stacks = problem.stacks(self._values(posterior), count)
            if (key := self._key(data)) is not None:
                orders = labels.sorting(stacks, key)
            else:
                reference = self._main_mode(data).point
                known = {k: np.broadcast_to(v, (count, *v.shape)) for k, v in reference.items()}
                orders = labels.matching(self.emission, known | stacks, reference)
            for name, stack in stacks.items():
                moved = labels.permuted(name, stack, orders).reshape(posterior[name].shape)
                posterior = posterior.assign({name: posterior[name].copy(data=moved)})
        if options.get("compute_convergence_checks", True):
            self._report_modes(posterior)
            if not self._alike(data) and count >= 200:
                self._report_rival(data, posterior)
        return groups | {"posterior": posterior}

    def _report_modes(self, posterior: xr.Dataset) -> None:
        """Warn if, after relabelling, two chains' draws of some number do not even overlap."""
        for name in reversed(self._unknown() if posterior.sizes["draw"] >= 50 else []):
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

    def _report_rival(self, data: Any, posterior: xr.Dataset) -> None:
        """Warn of a mode that no chain visits, which R-hat cannot show since all start together."""
        values = self._values(posterior)
        draws = {name: values[name] for name in self._unknown() if name in self.emission.parameters}
        if share := start.unvisited_share(self._modes(data), draws):
            warn(
                f"The posterior has another mode, with roughly {share:.0%} of the mass, that no "
                "chain has visited: the priors and known values tell the states apart too weakly. "
                "Make them alike for all states, or clearly different",
                RuntimeWarning,
            )

    # The exact verbs.

    def _improper(self, data: Any) -> str | None:
        flat = [name for name, prior in self._plain_priors(data).items() if not prior.proper]
        return f"give {flat[0]} one in place of its flat prior" if flat else None

    def _posterior(self, data: Any) -> ExactPosterior:
        self._require_posterior(data)
        key = self._key(data)
        if key is None and self._alike(data) and set(self.emission.parameters) & {*self._unknown()}:
            raise ValueError(
                "no exact posterior: no single number orders these states, so their labels come "
                "from matching draws to a fit. Give the states priors that tell them apart"
            )
        found = answer.solve(
            self._problem(data), self._plain_priors(data), self._patterns(data), key,
            [self._main_mode(data), *self._modes(data)[1:]],
        )  # fmt: skip
        return ExactPosterior(found, self._axes(data), self._improper(data))

    def _maximize(
        self, data: Any, verb: str, max_iterations: int, method: str = "gradient", starts: int = 10
    ) -> Self:
        problem, patterns = self._problem(data), self._patterns(data)
        slots = self._slots(data)
        domains: dict[str, Any] = {name: slots[name].domain for name in problem.unknown}
        domains |= {
            k: x for k, x in self.emission._domains(data, self._size).items() if k in domains
        }
        domains |= patterns
        if verb == "map":
            self._require_posterior(data)
            priors = self._plain_priors(data)
            domains |= {k: p.domain for k, p in priors.items() if isinstance(p.domain, Interval)}
            points = [mode.point for mode in self._modes(data)]
            point, convergence = estimate.by_gradient(
                problem, priors, domains, points, verb, max_iterations
            )
            key = self._key(data)
        else:
            point, convergence = estimate.maximum_likelihood(
                problem, patterns, domains, method, starts, max_iterations
            )
            counts = problem.expect(point)[1] @ data.seen
            key = None
            if self._alike(data, priors=False):
                options = labels.keys(problem, patterns, problem.unknown)
                key = labels.choose(problem, options, point, counts)
        if self._alike(data, priors=verb == "map"):
            key = key or Key(self.emission._PARAMETERS[0], 0)
            point = labels.relabelled(
                point, labels.sorting({key.name: point[key.name][None]}, key)[0]
            )
        spec = self._with({"emission": self.emission._for_data(data)})
        return spec._fitted(problem.values(point), convergence)
