"""A normal sample of unknown mean and spread, under the conjugate prior.

After n values with the mean m and the sum of squares S about it, the prior's four numbers become

    count + n,  (count · mean + n · m) / (count + n),  alpha + n / 2,
    beta + S / 2 + count · n · (m − mean)² / (2 (count + n))
"""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from scipy import special, stats

from bayesmodels._backend.priors import Prior, Standard
from bayesmodels._backend.types import Parameter, Stacks, Tensor, Values
from bayesmodels._core import inference
from bayesmodels._core.description import Description, declare, parameter, setting
from bayesmodels._core.inference import Estimate, Search
from bayesmodels._core.parameters import Kind, Slot, as_prior, kind_of
from bayesmodels._core.posterior import Answer, ExactPosterior, covariance_of
from bayesmodels._core.quadrature import conjugate
from bayesmodels._core.rows import Table
from bayesmodels._core.spec import Spec
from bayesmodels._core.target import SpecTarget
from bayesmodels._input.arrays import as_number
from bayesmodels._input.types import DataLike
from bayesmodels.exact.domains import POSITIVE
from bayesmodels.exact.marginals import Family, Marginal
from bayesmodels.exact.observations import Normal
from bayesmodels.models.conjugate.normal_priors import (
    MeanGivenSd,
    RootInverseGamma,
    RootInverseGammaMarginal,
)
from bayesmodels.models.conjugate.pairs import PairPosterior, PredictingLikelihood

if TYPE_CHECKING:
    from bayesmodels._backend.scope import Scope


class _Target(SpecTarget[Table, PredictingLikelihood]):
    def with_fixed_priors(self) -> "_Target":
        return self  # they owe nothing to the data

    def register(self, scope: "Scope", name: str, prior: Prior, variables: Values) -> Tensor:
        if not isinstance(prior, MeanGivenSd):
            return super().register(scope, name, prior, variables)
        from bayesmodels.models.conjugate._pymc.standardised_mean import MeanRV

        after = _learned(self.spec, self.data)
        sds = [variables["sd"] / scope.input(np.sqrt(x.count)) for x in (prior, after)]
        return scope.variable(name, MeanRV.dist([prior.mean, sds[0], after.mean, sds[1]]), ())


class NormalInverseGamma(Spec[_Target]):
    """Independent normal values, whose mean `mu` and standard deviation `sd` are both unknown.

        sd² ~ InverseGamma(alpha, beta),  mu ~ Normal(mean, sd / √count),  y[i] ~ Normal(mu, sd)

    Parameters
    ----------
    mean, count : float
        The prior of `mu`, as `count` imagined observations whose average is `mean`.
    alpha, beta : float
        The prior of `sd`, as 2 · alpha imagined observations whose sum of squares is 2 · beta.
    mu, sd : number, prior or variable, optional
        Each takes the place of its own prior. With a known `sd` the posterior still has a closed
        form. After any other change it is integrated by quadrature.

    References
    ----------
    Gelman and others (2013), Bayesian Data Analysis, third edition, section 3.3.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> exact = bm.NormalInverseGamma(mean=0, count=1, alpha=2, beta=2).posterior([1.0, 2.0, 5.0])
    >>> print(exact["mu"].mean(), exact.predictive().std().round(3))
    2.0 2.121
    """

    _ARGUMENTS = declare(
        mean=setting(as_number, recorded=False),
        **dict.fromkeys(("count", "alpha", "beta"), setting(as_number, recorded=False, above=0)),
        sd=parameter(within=POSITIVE, open_ends=True),
        mu=parameter(),
    )
    _DATA, _TARGET = Table, _Target

    def __init__(
        self,
        mean: float,
        count: float,
        alpha: float,
        beta: float,
        *,
        mu: Parameter = None,
        sd: Parameter = None,
    ) -> None:
        super().__init__(mean=mean, count=count, alpha=alpha, beta=beta, sd=sd, mu=mu)

    def _read(self, y: DataLike | None) -> Table:
        """
        y : array-like
            The values, with NaN for gaps.
        """
        return Table.read(y)

    def _slots(self, data: Table) -> dict[str, Slot]:
        def typical_sd() -> float:
            after = _learned(self, data)
            return np.sqrt(after.beta / after.alpha)

        sd = Slot((), (), partial(RootInverseGamma, self.alpha, self.beta), POSITIVE, typical_sd)

        def mu() -> Prior:
            if kind_of(self.sd) is Kind.KNOWN:
                return Standard("Normal", mu=self.mean, sigma=self.sd / np.sqrt(self.count))
            borrowed = kind_of(self.sd) is Kind.BORROWED
            return MeanGivenSd(
                self.mean, self.count, None if borrowed else as_prior(self.sd, "sd", sd)
            )

        return {"sd": sd, "mu": Slot(default=mu, guess=lambda: _learned(self, data).mean)}

    def _likelihood(self, data: Table) -> PredictingLikelihood:
        return PredictingLikelihood(data, Normal, lambda mu, sd: [mu, sd])

    def _posterior(self, target: _Target) -> ExactPosterior:
        if self.mu is not None or kind_of(self.sd) is Kind.PRIOR:
            return super()._posterior(target)
        after = _learned(self, target.data)
        mean, count, alpha, beta = after.mean, after.count, after.alpha, after.beta
        if self.sd is not None:
            answer = conjugate(target, stats.norm(mean, self.sd / np.sqrt(count)))._answer
        else:
            mu = Family(stats.t(2 * alpha, mean, np.sqrt(beta / alpha / count)))
            marginals: dict[str, Marginal] = {"sd": RootInverseGammaMarginal(alpha, beta), "mu": mu}
            evidence = _log_total(after) - _log_total(self)
            evidence -= target.data.n_observed / 2 * np.log(2 * np.pi)
            answer = Answer("closed form", marginals, partial(draw_mu_and_sd, after), evidence)
        exact = NormalPosterior(answer, target.axes)
        exact._next = after
        return exact

    def _maximize(self, target: _Target, search: Search) -> Estimate:
        if search.verb == "map":
            return inference.by_gradient(target, search)
        y = target.data.y[target.data.seen]
        mu = target.known.get("mu", y.mean())
        sd = target.known.get("sd", np.sqrt(np.mean((y - mu) ** 2)))
        if not sd > 0:
            raise ValueError(
                "mle does not exist: y does not vary, so sd would be 0. Give sd a value"
            )
        return inference.closed_form({"sd": sd, "mu": mu})


def _learned(spec: Description, data: Table) -> NormalInverseGamma:
    """The spec whose prior is this one's posterior. It keeps a known sd."""
    y = data.y[data.seen]
    n, average = len(y), y.mean() if len(y) else spec.mean
    count, gap = spec.count + n, average - spec.mean
    squares = np.sum((y - average) ** 2) + spec.count * n / count * gap**2
    sd = spec.sd if kind_of(spec.sd) is Kind.KNOWN else None
    return NormalInverseGamma(
        spec.mean + n / count * gap, count, spec.alpha + n / 2, spec.beta + squares / 2, sd=sd
    )


def _log_total(spec: NormalInverseGamma) -> float:
    """What the prior's density is divided by, but for a factor that all share."""
    return special.gammaln(spec.alpha) - spec.alpha * np.log(spec.beta) - np.log(spec.count) / 2


def draw_mu_and_sd(spec: NormalInverseGamma, count: int, rng: np.random.Generator) -> Stacks:
    sd = {"sd": RootInverseGamma(spec.alpha, spec.beta).draw(count, rng, {})}
    return sd | {"mu": MeanGivenSd(spec.mean, spec.count, None).draw(count, rng, sd)}


@covariance_of(draw_mu_and_sd)
def _covariance(_spec: NormalInverseGamma) -> np.ndarray:
    return np.eye(2)  # mu is symmetric at every sd, so they are uncorrelated; the scale is not used


class NormalPosterior(PairPosterior):
    """The posterior of a normal mean and sd, which can also predict and learn from more values."""

    def predictive(self) -> Marginal:
        """One further value: Student-t, or normal if `sd` is known.

        Returns
        -------
        Marginal
        """
        spec = self._next
        wider = np.sqrt(1 + 1 / spec.count)
        if spec.sd is not None:
            return Family(stats.norm(spec.mean, spec.sd * wider))
        return Family(stats.t(2 * spec.alpha, spec.mean, np.sqrt(spec.beta / spec.alpha) * wider))

    def update(self, y: DataLike) -> "NormalPosterior":
        """Learn from further values.

        Parameters
        ----------
        y : array-like
            As for `NormalInverseGamma.posterior`.

        Returns
        -------
        NormalPosterior
            A new one. Its evidence is that of all values so far.
        """
        return self._updated(y)
