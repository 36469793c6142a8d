"""The two halves of the normal-inverse-gamma prior. This module does not load PyMC."""

import numpy as np
from scipy import special, stats

from bayesmodels._backend.priors import Prior
from bayesmodels._backend.types import Tensor, Values
from bayesmodels.exact.domains import POSITIVE, Domain, Interval
from bayesmodels.exact.marginals import Family


class RootInverseGammaMarginal(Family):
    """The sd whose square is InverseGamma(alpha, beta). SciPy misses where its moments end."""

    def __init__(self, alpha: float, beta: float) -> None:
        super().__init__(stats.gengamma(alpha, -2, scale=np.sqrt(beta)))
        self._alpha, self._beta = alpha, beta

    def mean(self) -> np.ndarray:
        if self._alpha <= 0.5:
            return np.array(np.inf)[()]
        return np.sqrt(self._beta) / special.poch(self._alpha - 0.5, 0.5)

    def var(self) -> np.ndarray:
        if self._alpha <= 1:
            return np.array(np.inf)[()]
        return self._beta / (self._alpha - 1) - self.mean() ** 2


class RootInverseGamma(Prior):
    shape = ()

    def __init__(self, alpha: float, beta: float) -> None:
        self.alpha, self.beta, self._marginal = alpha, beta, RootInverseGammaMarginal(alpha, beta)

    @property
    def domain(self) -> Domain:
        return POSITIVE

    def log_density(self, x: np.ndarray, others: Values) -> np.ndarray:
        return self._marginal.logpdf(x)

    def draw(self, count: int, rng: np.random.Generator, others: Values) -> np.ndarray:
        with np.errstate(divide="ignore", over="ignore"):
            return np.sqrt(self.beta / rng.gamma(self.alpha, size=count))

    def typical(self) -> np.ndarray:
        return np.sqrt(np.array(self.beta / self.alpha))

    def distribution(self) -> Tensor:
        from bayesmodels.models.conjugate._pymc.root_inverse_gamma import RootInverseGammaRV

        return RootInverseGammaRV.dist([self.typical(), self.alpha, self.beta])

    def __repr__(self) -> str:
        return f"the square root of InverseGamma(alpha={self.alpha:g}, beta={self.beta:g})"


class MeanGivenSd(Prior):
    """Normal(mean, sd / √count), where `sd` is another unknown with the prior `spread`, if any."""

    shape = ()

    def __init__(self, mean: float, count: float, spread: Prior | None) -> None:
        self.mean, self.count, self.spread = mean, count, spread

    @property
    def domain(self) -> Domain:
        sd = 1.0 if self.spread is None else float(self.spread.typical())
        return Interval(center=self.mean, scale=sd / np.sqrt(self.count))

    def log_density(self, x: np.ndarray, others: Values) -> np.ndarray:
        return stats.norm.logpdf(x, self.mean, others["sd"] / np.sqrt(self.count))

    def draw(self, count: int, rng: np.random.Generator, others: Values) -> np.ndarray:
        return self.mean + others["sd"] / np.sqrt(self.count) * rng.standard_normal(count)

    def typical(self) -> np.ndarray:
        return np.array(self.mean)

    def distribution(self) -> Tensor:
        """By itself, with sd integrated out."""
        import pymc as pm

        if isinstance(spread := self.spread, RootInverseGamma):
            scale = np.sqrt(spread.beta / spread.alpha / self.count)
            return pm.StudentT.dist(2 * spread.alpha, mu=self.mean, sigma=scale)
        if spread is None:
            raise ValueError(
                "mu's prior depends on sd, a variable of an enclosing model, so only model() "
                "can use it"
            )
        return self.textbook({"sd": spread.distribution()})

    def textbook(self, others: Values) -> Tensor:
        import pymc as pm

        from bayesmodels._backend.scope import as_model_input

        return pm.Normal.dist(
            as_model_input(self.mean), others["sd"] / as_model_input(np.sqrt(self.count))
        )

    def __repr__(self) -> str:
        return f"Normal(mu={self.mean:g}, sigma=sd / √{self.count:g})"
