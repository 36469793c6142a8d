"""The verbs that every model has, written once over the hooks of `contract.Model`."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any, ClassVar, Self

import pandas as pd
import xarray as xr

from bayesmodels._backend.types import PyMCModel, Tensor
from bayesmodels._core import fits, inference, results
from bayesmodels._core.contract import Data, Model, data_keywords
from bayesmodels._core.description import require_known, require_own
from bayesmodels._core.inference import Estimate, Search
from bayesmodels._core.information.assessment import Assessment
from bayesmodels._core.information.errors import StandardErrors
from bayesmodels._core.parameters import Priors, frozen
from bayesmodels._core.posterior import ExactPosterior, NoExactPosterior, Posterior
from bayesmodels._core.quadrature import by_quadrature
from bayesmodels._core.signatures import show_data_arguments
from bayesmodels._core.target import SpecTarget
from bayesmodels._input.arrays import Seed, as_count, as_flag, as_generator
from bayesmodels._input.types import DataLike
from bayesmodels.exact.integrate.grid import QuadratureError


class Spec[T: SpecTarget](Model):
    """An immutable description of a model. It holds no data and no fit.

    Verbs take `y` first and the model's other data by keyword: `x=`, `times=`, `groups=`, or a
    coin's `heads=` and `tails=`.
    """

    _TARGET: ClassVar[type[Any]] = SpecTarget
    _assessment: Assessment | None = None  # on what `mle` returns

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        show_data_arguments(cls)

    def priors(self, y: DataLike | None = None, **data: object) -> Mapping[str, Tensor]:
        """Every prior in force for these data, defaults included.

        Parameters
        ----------
        y : array-like
            The data, with the model's other data by keyword.

        Returns
        -------
        dict
            Unnamed PyMC distributions by parameter. It prints one line for each.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> bm.Coin(alpha=2).priors("HT")
        theta ~ Beta(alpha=2, beta=1)
        """
        priors = bind(self, y, data).priors
        from bayesmodels._backend.scope import as_constants

        with as_constants():
            return Priors(priors)

    def model(
        self,
        y: DataLike | None = None,
        *,
        name: str | None = None,
        reparameterize: bool = True,
        **data: object,
    ) -> PyMCModel:
        """A plain `pm.Model`, whose observed variable is `y`.

        Parameters
        ----------
        y : array-like
            The data, with the model's other data by keyword.
        name : str, optional
            A prefix for the variables and dimensions, as in `a::time`.
        reparameterize : bool
            If False, the model is as a textbook writes it, with no coordinates or starting point
            chosen to help a sampler. The variables, the priors and the posterior are the same.

        Returns
        -------
        pm.Model
            A new model or, inside `with pm.Model():`, that model with this one added.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> bm.Coin().model("HHT").free_RVs
        [theta]
        >>> line = bm.LinearRegression(noise_sd=1, prior_sd=[10, 2.5])
        >>> textbook = line.model([1, 3, 5], x=[0, 1, 2], reparameterize=False)
        >>> textbook.value_vars, textbook["weights"].str_repr()
        ([weights], 'weights ~ Normal([0, 0], [10, 2.5])')
        """
        reparameterize = as_flag(reparameterize, "reparameterize")
        target = bind(self, y, data)
        from bayesmodels._backend.scope import as_constants, enclosing_model

        if (parent := enclosing_model()) is None:
            require_own(self, "model() outside `with pm.Model():`")
        with as_constants():
            return target.model(target.priors, parent, name, reparameterize)

    def sample(
        self, y: DataLike | None = None, *, random_seed: Seed = None, **options: object
    ) -> xr.DataTree:
        """Draw from the posterior with NUTS, and warn if the chains have not mixed.

        Parameters
        ----------
        y : array-like
            The data, with the model's other data by keyword.
        random_seed : int or Generator, optional
            The same seed gives the same draws.
        **options
            Those of `pm.sample`, such as `draws`, `tune`, `chains` (4 by default), `cores`,
            `target_accept`, `initvals` and `quiet`.

        Returns
        -------
        xr.DataTree
            The groups `posterior`, `sample_stats`, `log_prior`, `observed_data`, `constant_data`,
            and pointwise `log_likelihood` and `posterior_predictive`.

        References
        ----------
        Hoffman and Gelman (2014), The No-U-Turn Sampler, JMLR 15, 1593–1623.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> idata = bm.Coin().sample("HHT", random_seed=1, quiet=True)
        >>> idata["posterior"]["theta"].shape
        (4, 1000)
        """
        data = {key: options.pop(key) for key in data_keywords(self) if key in options}
        target = bind(self, y, data)
        if target.with_states():
            require_own(target.spec, "sample")
        else:
            target.require_unknowns("sample")
        target.require_observations("sample")
        return fits.sample(target, as_generator(random_seed), options)

    def posterior(self, y: DataLike | None = None, **data: object) -> ExactPosterior:
        """The exact posterior of the unknowns, p(θ | y) = p(y | θ) p(θ) / p(y).

        Parameters
        ----------
        y : array-like
            The data, with the model's other data by keyword.

        Returns
        -------
        ExactPosterior
            By a closed form, enumeration, or quadrature over up to three unknown numbers. Where
            none applies, a `ValueError` says why.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> print(bm.Coin().posterior("HHT")["theta"].mean())
        0.6
        """
        target = bind(self, y, data)
        target.require_unknowns("posterior")
        try:
            exact = self._posterior(target)
        except (NoExactPosterior, QuadratureError) as refusal:
            refusal.args = (f"{refusal}. For an answer with a stated error, try spec.reference(y)",)
            raise
        exact._given, exact._effects = target.data.fingerprint(), tuple(target.effects)
        return exact

    def reference(
        self,
        y: DataLike | None = None,
        *,
        tolerance: float | None = None,
        random_seed: Seed = None,
        **data: object,
    ) -> Posterior:
        """An answer key: the exact `posterior` if there is one, or else importance sampling.

        It uses the package's own likelihood, not the PyMC model's, so that `bm.verify` against it
        tests that model as well as the sampler.

        Parameters
        ----------
        y : array-like
            The data, with the model's other data by keyword.
        tolerance : float, optional
            As for `bm.reference`.
        random_seed : int or Generator, optional

        Returns
        -------
        ExactPosterior or Reference
            Its `method`, `is_exact` and `error` say how it was reached. If the error cannot be
            made small, a `ValueError` says why.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> bm.Coin().reference("HHT").is_exact
        True
        """
        from bayesmodels._core.reference.answer import Reference
        from bayesmodels._core.reference.solving import check_tolerance, solve
        from bayesmodels._core.reference.spec_joint import SpecJoint

        target = bind(self, y, data)
        target.require_unknowns("reference")
        rng, tolerance = as_generator(random_seed), check_tolerance(tolerance)
        answer: Posterior | None = None
        with suppress(NoExactPosterior, QuadratureError):
            answer = self._posterior(target)
        if answer is None:
            solution = solve(SpecJoint(target), rng, tolerance)
            answer = Reference(solution, target.axes, target.why_no_evidence())
        answer._given, answer._effects = target.data.fingerprint(), tuple(target.effects)
        return answer

    def mle(self, y: DataLike | None = None, *, max_iterations: int = 500, **data: Any) -> Self:
        """The maximum likelihood estimate: the θ that maximises p(y | θ).

        Parameters
        ----------
        y : array-like
            The data, with the model's other data by keyword.
        max_iterations : int
            A search that has not converged by then gives a warning.

        Returns
        -------
        spec
            This spec with every parameter a number. Its `convergence` holds the search's trace.
            It also has `standard_errors`, `aic` and `bic`.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> fit = bm.Coin().mle("HHHT")
        >>> fit.theta, round(fit.standard_errors["theta"], 4), round(fit.aic, 2)
        (0.75, 0.2165, 6.5)
        """
        return self._estimate(bind(self, y, data), Search("mle", max_iterations))

    def map(self, y: DataLike | None = None, *, max_iterations: int = 500, **data: object) -> Self:
        """The posterior's mode: the θ that maximises p(y | θ) p(θ), on θ's own scale.

        Parameters
        ----------
        y : array-like
            The data, with the model's other data by keyword.
        max_iterations : int
            A search that has not converged by then gives a warning.

        Returns
        -------
        spec
            This spec with every parameter a number. Its `convergence` holds the search's trace.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> bm.Coin(alpha=2, beta=2).map("HH").theta
        0.75
        """
        return self._estimate(bind(self, y, data), Search("map", max_iterations))

    @property
    def standard_errors(self) -> StandardErrors:
        """The standard errors of an estimate from `mle`, as a dict by parameter.

        They come from the observed information: the curvature of the log-likelihood at its peak. An
        entry is NaN if the estimate is on a bound or is not identified, or if the search had not
        converged. The dict's `reasons` say which, and are printed with it.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> bm.Coin().mle("HH").standard_errors
        {'theta': nan}
        NaN in theta: the estimate is on a bound of its range. The other errors take it as fixed.
        """
        return self._assessed("standard_errors").errors()

    @property
    def aic(self) -> float:
        """The AIC of an estimate from `mle`: −2 log p(y | θ) + 2k.

        k counts the free numbers that were estimated, which do not include diffuse states. Lower is
        better, among estimates whose likelihoods cover the same data.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> round(bm.Coin().mle("HT").aic, 3)
        4.773
        """
        return self._assessed("aic").criteria().aic

    @property
    def bic(self) -> float:
        """The BIC of an estimate from `mle`: −2 log p(y | θ) + k log n, with k as for `aic`.

        n counts the rows of y that have a term in the likelihood, however many columns they have.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> round(bm.Coin().mle("HT").bic, 3)
        3.466
        """
        return self._assessed("bic").criteria().bic

    def log_likelihood(self, y: DataLike | None = None, **data: Any) -> float:
        """The log-likelihood log p(y | θ), every constant included. All parameters must be known.

        Parameters
        ----------
        y : array-like
            The data, with the model's other data by keyword.

        Returns
        -------
        float
            Any hidden states are integrated out.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> round(bm.Coin(theta=0.5).log_likelihood("HT"), 3)
        -1.386
        """
        target = bind(self, y, data)
        values = require_known(target.spec, "log_likelihood")
        return float(target.likelihood.log_density(values, 1)[0])

    def simulate(
        self,
        n: int | None = None,
        *,
        like: DataLike | None = None,
        random_seed: Seed = None,
        **data: object,
    ) -> xr.Dataset:
        """Made-up data. Unknown parameters are first drawn from their priors.

        Parameters
        ----------
        n : int, optional
            The number of rows. It is not needed if other data, such as `x=`, give it.
        like : array-like, optional
            A `y` that supplies the length, gaps, labels, default priors, and a start in place of a
            diffuse one.
        random_seed : int or Generator, optional
        **data
            The model's other data, as for `sample`.

        Returns
        -------
        xr.Dataset
            `y`, `state` where there is one, and the parameters that were drawn.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> list(bm.Coin().simulate(10, random_seed=1))
        ['y', 'theta']
        """
        require_own(self, "simulate")
        target, rng = bind_like(self, n, like, data), as_generator(random_seed)
        drawn = {name: stack[0] for name, stack in target.draw_prior(1, rng).items()}
        parameters = {name: (target.slots[name].dims, value) for name, value in drawn.items()}
        made = target.likelihood.simulate({**target.known, **drawn}, rng)
        return made.assign(results.dataset(parameters, target.coords, portable=False))

    def sample_predictive(
        self,
        idata: xr.DataTree,
        *,
        name: str | None = None,
        random_seed: Seed = None,
        **new: object,
    ) -> xr.DataTree:
        """Draw a new `y` for each posterior draw.

        Parameters
        ----------
        idata : xr.DataTree
            A fit of this spec, from `sample` or `pm.sample`.
        name : str, optional
            The `name=` prefix that was passed to the verb `model`, if any.
        random_seed : int or Generator, optional
        **new
            What to predict: a regression's `x=`, a classifier's `logits=`, `n=` new rows, or the
            `exposure=`, `sd=` or `trials=` of new rows. Without them, the whole of the fitted
            data is replicated. `effects=False` leaves out the group effects of a `Regression`.

        Returns
        -------
        xr.DataTree
            A copy of `idata`, with the draws in the group `predictions`.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> idata = bm.Coin().sample("HHT", random_seed=1, quiet=True)
        >>> bm.Coin().sample_predictive(idata, n=5)["predictions"]["y"].shape
        (4, 1000, 5)
        """
        fit = self._read_fit(idata, name)
        likelihood = fit.target.likelihood
        if strangers := [key for key in new if key not in likelihood.new_data]:
            raise TypeError(f"{type(self).__name__}.sample_predictive takes no {strangers[0]}=")
        return fit.adding(likelihood.predict(fit.values, fit.count, as_generator(random_seed), new))

    # The two optional hooks.

    def _posterior(self, target: T) -> ExactPosterior:
        """The exact posterior. A model with a closed form supplies that instead."""
        answer, _ = by_quadrature(target)
        return ExactPosterior(answer, target.axes, target.why_no_evidence())

    def _maximize(self, target: T, search: Search) -> Estimate:
        """The estimate of `mle` or `map`. A model may supply a closed form, or EM."""
        return inference.by_gradient(target, search)

    # What the verbs share.

    def _estimate(self, target: T, search: Search) -> Self:
        search = search._replace(
            max_iterations=as_count(search.max_iterations, "max_iterations", least=1)
        )
        require_own(self, search.verb)
        is_mle = search.verb == "mle"
        if not target.unknown:
            return self._with({}, _assessment=Assessment.of(target, {}, True) if is_mle else None)
        if is_mle:
            target.require_observations("mle")
        found, convergence = self._maximize(target, search)
        spec, values = target.remembering_data(), {k: frozen(x) for k, x in found.items()}
        assert isinstance(spec, type(self))
        records: dict[str, object] = {"convergence": convergence}
        estimated = {name: values[name] for name in target.unknown if name in values}
        if effects := target.effects_at(estimated):
            records["_effects"] = {
                name: (pd.Series, pd.DataFrame)[len(target.axes[name]) - 1](
                    x, *(labels.rename(dim) for dim, labels in target.axes[name].items())
                )
                for name, x in effects.items()
            }
        if is_mle:
            records["_assessment"] = Assessment.of(target, estimated, convergence.converged)
        return spec._with(values, **records)

    def _assessed(self, name: str) -> Assessment:
        if self._assessment is None:
            origin = "was made directly, or by given()"
            if hasattr(self, "convergence"):
                origin = (
                    "came from map(), or was saved by a version of bayesmodels that did not "
                    "compute it"
                )
            raise AttributeError(
                f"{name} belongs to the result of mle(y), since it describes the maximum of the "
                f"likelihood. This {type(self).__name__} {origin}"
            )
        if failure := self._assessment.failure:
            raise AttributeError(f"{name} could not be computed when this fit was saved: {failure}")
        return self._assessment

    def _read_fit(self, idata: xr.DataTree, name: str | None) -> fits.Fit[T]:
        return fits.read_fit(self._TARGET, self, idata, name)


def bind[T: SpecTarget](spec: Spec[T], y: object, data: Mapping[str, object] | None = None) -> T:
    """`spec` bound to the data, which are checked as every verb checks them."""
    return spec._TARGET.read(spec, y, data or {})


def bind_like[T: SpecTarget](
    spec: Spec[T], n: int | None, like: object, data: Mapping[str, object]
) -> T:
    """`spec` bound to the data that `simulate(n, like=like, **data)` imitates."""
    return spec._TARGET.like(spec, n, like, data)


def bind_checked[T: SpecTarget](spec: Spec[T], data: Data) -> T:
    """`spec` bound to data that have been read already."""
    return spec._TARGET(spec, data)


def bind_beside[T: SpecTarget](spec: Spec[T], other: SpecTarget) -> T:
    """`spec` bound to the data of `other`, with their classes or categories if it has any."""
    if isinstance(other.data, spec._DATA):
        return spec._TARGET(spec, other.data, other.keywords)
    return bind(spec, other.y, other.keywords)


def aligned[S: Spec](fit: S, reference: S) -> S:
    """`fit` with its components in the order and signs of `reference`, where those are free."""
    change = partial(fit._TARGET.realigned, fit, reference)
    if not (values := change(fit.parameters)):
        return fit
    kept = {"convergence": fit.convergence} if hasattr(fit, "convergence") else {}
    if fit._assessment is not None:
        kept["_assessment"] = fit._assessment.rearranged(change)
    return fit._with({name: frozen(x) for name, x in values.items()}, **kept)
