"""Counts of events at one rate, with rate ~ Gamma(alpha, beta).

After k events in a total exposure t, rate ~ Gamma(alpha + k, beta + t).
"""

from functools import partial

import numpy as np
from scipy import stats

from bayesmodels._backend.priors import Standard
from bayesmodels._backend.types import Parameter
from bayesmodels._core import inference
from bayesmodels._core.description import declare, parameter, setting
from bayesmodels._core.inference import Estimate, Search
from bayesmodels._core.parameters import Slot
from bayesmodels._core.posterior import ExactPosterior, with_row_labels
from bayesmodels._core.quadrature import conjugate
from bayesmodels._core.rows import Table
from bayesmodels._core.spec import Spec
from bayesmodels._core.target import SpecTarget
from bayesmodels._input.arrays import as_column, as_floats, as_number, place
from bayesmodels._input.types import DataLike
from bayesmodels.exact.domains import POSITIVE
from bayesmodels.exact.marginals import Family, Marginal
from bayesmodels.exact.observations import Poisson
from bayesmodels.models.conjugate.pairs import PairPosterior, PredictingLikelihood


def _exposure(value: object) -> np.ndarray:
    exposure = as_floats(as_column(value), "exposure")
    if (wrong := exposure <= 0).any():
        raise ValueError(f"exposure must be positive; got {exposure[wrong][0]:g}{place(wrong)}")
    return exposure


class _Counts(PredictingLikelihood):
    @staticmethod
    def read(y: object, exposure: object = 1) -> Table:  # type: ignore[override]
        _exposure(exposure)
        return Table.read(y, exposure=exposure)


class GammaPoisson(Spec[SpecTarget]):
    """Counts of events that come at one `rate` for each unit of exposure.

        rate ~ Gamma(alpha, beta),  y[i] ~ Poisson(rate · exposure[i])

    Parameters
    ----------
    alpha, beta : float
        The Gamma prior of `rate`, as `alpha` imagined events in an exposure of `beta`.
    rate : number, prior or variable, optional
        Takes the place of that prior. A prior that is not a Gamma is integrated by quadrature.

    References
    ----------
    Gelman and others (2013), Bayesian Data Analysis, third edition, section 2.6.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> exact = bm.GammaPoisson(2, 1).posterior([3, 0, 5], exposure=[1, 1, 2])
    >>> print(exact["rate"].mean(), exact.predictive(exposure=3).mean().round(6))
    2.0 6.0
    """

    _ARGUMENTS = declare(
        alpha=setting(as_number, recorded=False, above=0),
        beta=setting(as_number, recorded=False, above=0),
        rate=parameter(within=POSITIVE),
    )
    _DATA = Table

    def __init__(self, alpha: float, beta: float, rate: Parameter = None) -> None:
        super().__init__(alpha=alpha, beta=beta, rate=rate)

    def _read(self, y: DataLike | None, exposure: DataLike = 1) -> Table:
        """
        y : array-like
            The counts, with NaN for gaps.
        exposure : float or array-like
            The time, area or population that each was counted over.
        """
        data = _Counts.read(y, exposure)
        self._likelihood(data)  # which refuses values that are no counts
        return data

    def _slots(self, data: Table) -> dict[str, Slot]:
        default = partial(Standard, "Gamma", alpha=self.alpha, beta=self.beta)
        events, time = _totals(data)
        guess = (lambda: (events + 0.5) / time) if time else None
        return {"rate": Slot(default=default, domain=POSITIVE, guess=guess)}

    def _likelihood(self, data: Table) -> _Counts:
        return _Counts(data, Poisson, lambda rate, exposure: [rate * exposure])

    def _posterior(self, target: SpecTarget) -> ExactPosterior:
        if (prior := _gamma(target)) is None:
            return super()._posterior(target)
        alpha, beta = np.add(prior, _totals(target.data))
        answer = conjugate(target, stats.gamma(alpha, scale=1 / beta))._answer
        exact = PoissonPosterior(answer, target.axes)
        exact._next = GammaPoisson(alpha, beta)
        return exact

    def _maximize(self, target: SpecTarget, search: Search) -> Estimate:
        if (prior := (1, 0) if search.verb == "mle" else _gamma(target)) is None:
            return inference.by_gradient(target, search)
        alpha, beta = np.add(prior, _totals(target.data))
        return inference.closed_form({"rate": max(alpha - 1, 0) / beta})


def _totals(data: Table) -> tuple[float, float]:
    """The events and the exposure."""
    return data.y[data.seen].sum(), data.inputs[data.seen].sum()


def _gamma(target: SpecTarget) -> tuple[float, float] | None:
    prior = target.prior("rate")
    if given := prior.named_as("Exponential"):
        return 1.0, given[0].item()
    return (given[0].item(), given[1].item()) if (given := prior.named_as("Gamma")) else None


class PoissonPosterior(PairPosterior):
    """The Gamma posterior of a rate, which can also predict and learn from more counts."""

    def predictive(self, exposure: DataLike = 1) -> Marginal:
        """The count in a further exposure, which is negative binomial.

        Parameters
        ----------
        exposure : float or array-like
            One exposure, or several to predict one by one.

        Returns
        -------
        Marginal
        """
        alpha, beta = self._next.alpha, self._next.beta
        counts = Family(stats.nbinom(alpha, beta / (beta + _exposure(exposure))))
        return with_row_labels(counts, exposure)

    def update(self, y: DataLike, *, exposure: DataLike = 1) -> "PoissonPosterior":
        """Learn from further counts.

        Parameters
        ----------
        y, exposure
            As for `GammaPoisson.posterior`.

        Returns
        -------
        PoissonPosterior
            A new one. Its evidence is that of all counts so far.
        """
        return self._updated(y, exposure=exposure)
