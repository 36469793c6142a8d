"""A coin: each flip is heads (1) with probability theta, and theta ~ Beta(alpha, beta).

After h heads and t tails, theta ~ Beta(alpha + h, beta + t). The likelihood and the evidence are
those of the sequence, with no binomial coefficient.
"""

import math
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special, stats

from bayesmodels._backend.priors import Standard
from bayesmodels._backend.types import Values
from bayesmodels._core import fitting, results
from bayesmodels._core.fingerprint import Fingerprint
from bayesmodels._core.parameters import Slot, check_parameter
from bayesmodels._core.posterior import Answer, ExactPosterior
from bayesmodels._core.spec import Spec
from bayesmodels._input.arrays import as_count, as_number
from bayesmodels._input.flips import Flips, read_flips
from bayesmodels._input.labels import decode
from bayesmodels._input.room import require_room
from bayesmodels.exact.counts.binomial import BetaBinomial, BinomialMixture, log_beta_ratio
from bayesmodels.exact.domains import UNIT
from bayesmodels.exact.marginals import Family, Marginal, Tabulated

if TYPE_CHECKING:
    from bayesmodels._backend.scope import Scope


class Coin(Spec[Flips]):
    """Independent flips that come up heads with probability `theta`.

    The data are 0/1, booleans or text such as `"HTH"`, or the counts `heads=` and `tails=`.

    Parameters
    ----------
    alpha, beta : float
        The Beta prior of `theta`, as counts of imagined heads and tails.
    theta : number, prior or variable, optional
        Takes the place of that prior. A prior that is no Beta is integrated by quadrature.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> coin = bm.Coin(alpha=2, beta=2)
    >>> coin.mle("HH").theta, coin.map("HH").theta
    (1.0, 0.75)
    >>> print(round(coin.posterior("HH").predictive().mean(), 4))
    0.6667
    """

    _PARAMETERS = ("theta",)

    def __init__(self, alpha: float = 1, beta: float = 1, theta: Any = None) -> None:
        super().__init__(alpha=alpha, beta=beta, theta=theta)
        if theta is not None and (self.alpha, self.beta) != (1, 1):
            raise ValueError("pass either alpha and beta or theta, which replaces them; got both")

    @staticmethod
    def hoeffding_bound(n: int, epsilon: float) -> float:
        """2·exp(−2nε²): a bound on the chance that the share of heads misses theta by ε or more.

        It holds for every theta. A value above 1 says nothing, and is returned as it is.
        """
        n, epsilon = as_count(n, "n"), as_number(epsilon, "epsilon", above=0)
        return 2 * math.exp(-2 * n * epsilon**2)

    @staticmethod
    def flips_needed(epsilon: float, delta: float) -> int:
        """The fewest flips for which Hoeffding's bound at `epsilon` is at most `delta`."""
        epsilon = as_number(epsilon, "epsilon", above=0)
        delta = as_number(delta, "delta", above=0, below=1)
        near = math.ceil(math.log(2 / delta) / (2 * epsilon**2))
        return near - 1 if Coin.hoeffding_bound(near - 1, epsilon) <= delta else near

    def _check(self, name: str, value: Any) -> Any:
        return (
            check_parameter(value, name, UNIT)
            if name == "theta"
            else as_number(value, name, above=0)
        )

    def _read(self, y: Any, heads: int | None = None, tails: int | None = None) -> Flips:
        return read_flips(y, heads, tails)

    def _blank(self, n: int | None, data: Mapping[str, Any]) -> Any:
        if n is None or data:
            raise TypeError("simulate takes n, the number of flips, or like=, a sequence of them")
        require_room(n, f"{n:,} flips", "draw their count with NumPy's binomial")
        return np.zeros(n)

    def _count_observed(self, data: Flips) -> int:
        return data.heads + data.tails

    def _coords(self, data: Flips) -> dict[str, pd.Index]:
        if data.values is None or data.labels is None:
            return {}
        return {"flip": data.labels[~np.isnan(data.values)]}

    def _slots(self, data: Flips) -> dict[str, Slot]:
        default = partial(Standard, "Beta", alpha=self.alpha, beta=self.beta)
        share = np.array((data.heads + 0.5) / (data.heads + data.tails + 1))
        return {"theta": Slot(default=default, domain=UNIT, guess=lambda: share)}

    def _observe(self, scope: "Scope", data: Flips, variables: Values) -> None:
        import pymc as pm

        if data.values is None:
            flips = scope.data("flips", np.array(data.heads + data.tails), ())
            pm.Binomial(
                "y",
                flips,
                variables["theta"],
                observed=scope.data("y_data", np.array(float(data.heads)), ()),
            )
        else:
            seen = scope.data("y_data", data.values[~np.isnan(data.values)].astype(int), ("flip",))
            pm.Bernoulli("y", variables["theta"], observed=seen, dims=scope.dims(("flip",)))

    def _log_likelihoods(self, data: Flips, values: Values, count: int) -> np.ndarray:
        theta = np.broadcast_to(values["theta"], count)
        return special.xlogy(data.heads, theta) + special.xlog1py(data.tails, -theta)

    def _beta(self, data: Flips) -> tuple[float, float] | None:
        """The prior's pseudo-counts, if it is a Beta."""
        counts = self._priors(data)["theta"].named_as("Beta")
        return None if counts is None else (counts[0].item(), counts[1].item())

    def _posterior(self, data: Flips) -> "CoinPosterior":
        counts = Flips(data.heads, data.tails)
        if (prior := self._beta(data)) is None:
            answer, _ = fitting.integrate(
                partial(self._at, counts), self._priors(data), self._guesses(data)
            )
        else:
            theta = Family(stats.beta(prior[0] + data.heads, prior[1] + data.tails))
            evidence = log_beta_ratio(*prior, data.heads, data.tails)
            answer = Answer("closed form", {"theta": theta}, partial(draw_theta, theta), evidence)
        return CoinPosterior(answer, self, counts)

    def _maximize(self, data: Flips, verb: str, max_iterations: int) -> Self:
        prior = (1, 1) if verb == "mle" else self._beta(data)
        if prior is None:
            return super()._maximize(data, verb, max_iterations)
        heads, tails = prior[0] + data.heads - 1, prior[1] + data.tails - 1
        if heads > 0 and tails > 0:
            return self._fitted({"theta": heads / (heads + tails)})
        if heads == tails == 0 or (heads < 0 and tails < 0):
            raise ValueError(
                f"map has no single answer: the posterior Beta({heads + 1:g}, {tails + 1:g}) is "
                "flat, or peaks at both 0 and 1. Pass flips in y, or raise alpha and beta above 1"
            )
        return self._fitted({"theta": float(heads > tails)})

    def _observed(self, data: Flips, values: Values) -> xr.DataArray:
        seen = [data.heads] if data.values is None else data.values[~np.isnan(data.values)]
        return results.dataset({"y": ("flip", np.array(seen, dtype=np.int64))}, self._coords(data))[
            "y"
        ]

    def _pointwise(
        self, data: Flips, values: Values, count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        theta = values["theta"][:, None]
        if data.values is None:
            terms = self._log_likelihoods(data, values, count)[:, None]
            return terms, rng.binomial(data.heads + data.tails, theta)
        heads = data.values[~np.isnan(data.values)] == 1
        terms = np.where(heads, special.xlogy(1, theta), special.xlog1py(1, -theta))
        return terms, (rng.random(terms.shape) < theta).astype(np.int64)

    def _simulate(self, data: Flips, values: Values, rng: np.random.Generator) -> xr.Dataset:
        assert data.values is not None
        assert data.labels is not None
        y = (rng.random(len(data.values)) < values["theta"]).astype(np.int64)
        if (gaps := np.isnan(data.values)).any():
            y = np.where(gaps, np.nan, y)
        return results.dataset({"y": ("flip", y)}, {"flip": data.labels}, portable=False)

    def _predict(
        self,
        data: Flips,
        values: Values,
        count: int,
        rng: np.random.Generator,
        *,
        n: int | None = None,
    ) -> xr.Dataset:
        theta = np.broadcast_to(values["theta"], count)
        if n is None and data.labels is None:
            return xr.Dataset({"y": ("sample", rng.binomial(data.heads + data.tails, theta))})
        labels = data.labels if n is None else pd.RangeIndex(as_count(n, "n", least=1))
        assert labels is not None
        require_room(count * len(labels), "the predicted flips", "thin idata, or ask for fewer")
        flips = (rng.random((count, len(labels))) < theta[:, None]).astype(np.int64)
        return results.dataset({"y": (("sample", "flip"), flips)}, {"flip": labels})

    def _store(self, data: Flips) -> xr.Dataset:
        if data.values is None or data.labels is None:
            return xr.Dataset({"y": data.heads, "flips": data.heads + data.tails})
        return results.dataset({"y": ("flip", data.values)}, {"flip": data.labels})

    def _restore(self, stored: xr.Dataset) -> Flips:
        if "flips" in stored:
            return Flips(int(stored["y"].item()), int(stored["flips"].item() - stored["y"].item()))
        return read_flips(pd.Series(stored["y"].values, decode(stored["flip"])))


class CoinPosterior(ExactPosterior):
    """The exact posterior of a coin, which can also predict and learn from more flips."""

    def __init__(self, answer: Answer, spec: Coin, counts: Flips) -> None:
        super().__init__(answer, {"theta": {}})
        self._spec, self._counts = spec, counts

    def predictive(self, n: int = 1) -> Marginal:
        """The number of heads in the next `n` flips: beta-binomial, under a Beta prior."""
        n, theta = as_count(n, "n", least=1), self["theta"]
        if isinstance(theta, Tabulated):
            return BinomialMixture(n, theta)
        assert isinstance(theta, Family)
        return BetaBinomial(n, *theta.args)

    def update(
        self, y: Any = None, *, heads: int | None = None, tails: int | None = None
    ) -> "CoinPosterior":
        """The posterior after further flips. Its evidence is that of all flips so far."""
        more = read_flips(y, heads, tails)
        return self._spec._posterior(
            Flips(self._counts.heads + more.heads, self._counts.tails + more.tails)
        )

    def _fingerprint(self) -> Fingerprint:
        return Fingerprint.of_counts((0, 1), (self._counts.tails, self._counts.heads))


def draw_theta(theta: Marginal, count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    return {"theta": theta.rvs(count, rng)}
