"""A coin: each flip is heads (1) with probability theta, and theta ~ Beta(alpha, beta).

After h heads and t tails, theta ~ Beta(alpha + h, beta + t). The likelihood and the evidence are
those of the sequence, with no binomial coefficient.
"""

import math
from functools import partial

import numpy as np
from scipy import stats

from bayesmodels._backend.priors import Standard
from bayesmodels._backend.types import Parameter, Stacks
from bayesmodels._core import inference
from bayesmodels._core.description import declare, parameter, setting
from bayesmodels._core.fingerprint import Fingerprint
from bayesmodels._core.inference import Estimate, Search
from bayesmodels._core.parameters import Slot
from bayesmodels._core.posterior import Answer, ExactPosterior
from bayesmodels._core.quadrature import by_quadrature
from bayesmodels._core.spec import Spec, bind_checked
from bayesmodels._core.target import SpecTarget
from bayesmodels._input.arrays import as_count, as_number
from bayesmodels._input.flips import Flips, read_flips
from bayesmodels._input.types import DataLike
from bayesmodels.exact.counts.binomial import BetaBinomial, BinomialMixture, log_beta_ratio
from bayesmodels.exact.domains import UNIT
from bayesmodels.exact.marginals import Family, Marginal, Tabulated
from bayesmodels.models.conjugate.flips import CountLikelihood, FlipData, FlipLikelihood

type CoinTarget = SpecTarget[FlipData, FlipLikelihood]


class Coin(Spec[CoinTarget]):
    """Independent flips that come up heads with probability `theta`.

        theta ~ Beta(alpha, beta),  y[i] ~ Bernoulli(theta)

    The data are 0/1, booleans or text such as `"HTH"`, or the counts `heads=` and `tails=`.

    Parameters
    ----------
    alpha, beta : float
        The Beta prior of `theta`, as counts of imagined heads and tails.
    theta : number, prior or variable, optional
        Takes the place of that prior. A prior that is not a Beta is integrated by quadrature.

    References
    ----------
    Gelman and others (2013), Bayesian Data Analysis, third edition, chapter 2.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> coin = bm.Coin(alpha=2, beta=2)
    >>> coin.mle("HH").theta, coin.map("HH").theta
    (1.0, 0.75)
    >>> print(round(coin.posterior("HH").predictive().mean(), 4))
    0.6667
    """

    _ARGUMENTS = declare(
        alpha=setting(as_number, recorded=False, above=0),
        beta=setting(as_number, recorded=False, above=0),
        theta=parameter(within=UNIT),
    )
    _DATA = FlipData

    def __init__(self, alpha: float = 1, beta: float = 1, theta: Parameter = None) -> None:
        super().__init__(alpha=alpha, beta=beta, theta=theta)
        if theta is not None and (self.alpha, self.beta) != (1, 1):
            raise ValueError("pass either alpha and beta or theta, which replaces them; got both")

    @staticmethod
    def hoeffding_bound(n: int, epsilon: float) -> float:
        """A bound on the chance that the share of heads misses theta by `epsilon` or more.

        The bound is 2·exp(−2nε²), and holds for every theta. A value above 1 says nothing, and is
        returned as it is.

        Parameters
        ----------
        n : int
            The number of flips.
        epsilon : float
            The size of the miss.

        Returns
        -------
        float

        References
        ----------
        Hoeffding (1963), Probability inequalities for sums of bounded random variables, JASA 58.

        Examples
        --------
        >>> round(Coin.hoeffding_bound(100, 0.1), 3)
        0.271
        """
        n, epsilon = as_count(n, "n"), as_number(epsilon, "epsilon", above=0)
        return 2 * math.exp(-2 * n * epsilon**2)

    @staticmethod
    def flips_needed(epsilon: float, delta: float) -> int:
        """The fewest flips for which Hoeffding's bound at `epsilon` is at most `delta`.

        Parameters
        ----------
        epsilon, delta : float
            The error in the share of heads, and the largest acceptable chance of an error that big.

        Returns
        -------
        int
            log(2 / δ) / (2ε²), rounded up.

        Examples
        --------
        >>> Coin.flips_needed(0.1, 0.05)
        185
        """
        epsilon = as_number(epsilon, "epsilon", above=0)
        delta = as_number(delta, "delta", above=0, below=1)
        near = math.ceil(math.log(2 / delta) / (2 * epsilon**2))
        return near - 1 if Coin.hoeffding_bound(near - 1, epsilon) <= delta else near

    def _read(
        self, y: DataLike | None, heads: int | None = None, tails: int | None = None
    ) -> FlipData:
        """
        y : array-like or str
            The flips: 0/1, booleans or text such as `"HTH"`, with NaN for gaps.
        heads, tails : int, optional
            Their counts, in place of `y`.
        """
        return FlipData.of(read_flips(y, heads, tails))

    def _slots(self, data: FlipData) -> dict[str, Slot]:
        default = partial(Standard, "Beta", alpha=self.alpha, beta=self.beta)
        share = (data.flips.heads + 0.5) / (data.n_observed + 1)
        return {"theta": Slot(default=default, domain=UNIT, guess=lambda: share)}

    def _likelihood(self, data: FlipData) -> FlipLikelihood:
        return CountLikelihood(data) if data.only_counts else FlipLikelihood(data)

    def _posterior(self, target: CoinTarget) -> "CoinPosterior":
        heads, tails = target.data.flips[:2]
        if (prior := pseudo_counts(target)) is None:
            answer, _ = by_quadrature(target)
        else:
            theta = Family(stats.beta(prior[0] + heads, prior[1] + tails))
            evidence = log_beta_ratio(*prior, heads, tails)
            answer = Answer("closed form", {"theta": theta}, partial(draw_theta, theta), evidence)
        return CoinPosterior(answer, self, Flips(heads, tails))

    def _maximize(self, target: CoinTarget, search: Search) -> Estimate:
        if (prior := (1, 1) if search.verb == "mle" else pseudo_counts(target)) is None:
            return inference.by_gradient(target, search)
        flips = target.data.flips
        heads, tails = prior[0] + flips.heads - 1, prior[1] + flips.tails - 1
        if heads > 0 and tails > 0:
            return inference.closed_form({"theta": heads / (heads + tails)})
        if heads == tails == 0 or (heads < 0 and tails < 0):
            raise ValueError(
                f"map has no single answer: the posterior Beta({heads + 1:g}, {tails + 1:g}) is "
                "flat, or peaks at both 0 and 1. Pass flips in y, or raise alpha and beta above 1"
            )
        return inference.closed_form({"theta": float(heads > tails)})


def pseudo_counts(target: CoinTarget) -> tuple[float, float] | None:
    """The arguments of theta's prior, if it is a Beta."""
    counts = target.prior("theta").named_as("Beta")
    return None if counts is None else (counts[0].item(), counts[1].item())


class CoinPosterior(ExactPosterior):
    """The exact posterior of a coin, which can also predict and learn from more flips."""

    def __init__(self, answer: Answer, spec: Coin, counts: Flips) -> None:
        super().__init__(answer, {"theta": {}})
        self._spec, self._counts = spec, counts

    def predictive(self, n: int = 1) -> Marginal:
        """The number of heads in further flips: beta-binomial, under a Beta prior.

        Parameters
        ----------
        n : int
            The number of flips.

        Returns
        -------
        Marginal

        Examples
        --------
        >>> print(Coin().posterior("HHT").predictive(10).mean())
        6.0
        """
        n, theta = as_count(n, "n", least=1), self["theta"]
        if isinstance(theta, Tabulated):
            return BinomialMixture(n, theta)
        assert isinstance(theta, Family)
        return BetaBinomial(n, *theta.args)

    def update(
        self, y: DataLike | None = None, *, heads: int | None = None, tails: int | None = None
    ) -> "CoinPosterior":
        """Learn from further flips.

        Parameters
        ----------
        y, heads, tails
            The flips or their counts, as for `Coin.posterior`.

        Returns
        -------
        CoinPosterior
            A new one. Its evidence is that of all flips so far.

        Examples
        --------
        >>> print(Coin().posterior("HH").update("T")["theta"].mean())
        0.6
        """
        more = read_flips(y, heads, tails)
        counts = Flips(self._counts.heads + more.heads, self._counts.tails + more.tails)
        return self._spec._posterior(bind_checked(self._spec, FlipData.of(counts)))

    def _fingerprint(self) -> Fingerprint:
        return FlipData.of(self._counts).fingerprint()


def draw_theta(theta: Marginal, count: int, rng: np.random.Generator) -> Stacks:
    return {"theta": theta.rvs(count, rng)}
