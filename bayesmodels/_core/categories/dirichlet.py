"""The Dirichlet prior of rows of probabilities. This module does not load PyMC."""

import numpy as np
from scipy import special

from bayesmodels._backend.priors import Prior, brief
from bayesmodels._backend.types import Tensor, Values
from bayesmodels.exact.domains import Domain
from bayesmodels.exact.hmm.simplex import Simplex


class DirichletRows(Prior):
    """Independent Dirichlet rows. An entry whose `alpha` is 0 is not learned, but `fixed`."""

    def __init__(self, alpha: np.ndarray, fixed: np.ndarray | float = 0.0) -> None:
        self.shape, free = alpha.shape, alpha > 0
        given = Simplex(free, np.where(free, 0.0, fixed))
        # One free entry in a row is no unknown, and nor are entries with nothing left to share.
        free = free & (free.sum(-1, keepdims=True) > 1) & (given.rest > 1e-12)
        settled = np.where(given.free & (given.rest <= 1e-12), 0, given.share(np.ones(self.shape)))
        self.alpha, self.simplex = alpha * free, Simplex(free, np.where(free, 0.0, settled))

    @property
    def domain(self) -> Domain:
        return self.simplex

    def log_density(self, x: np.ndarray, others: Values) -> np.ndarray:
        free, total = self.simplex.free, self.alpha.sum(-1, keepdims=True)
        alpha, rest, total = self.alpha[free], self.simplex.rest[total > 0], total[total > 0]
        constant = np.sum(special.gammaln(total) - (total - 1) * np.log(rest))
        return constant + np.sum(special.xlogy(alpha - 1, x[:, free]) - special.gammaln(alpha), 1)

    def draw(self, count: int, rng: np.random.Generator, others: Values) -> np.ndarray:
        return draw_rows(self.simplex, np.broadcast_to(self.alpha, (count, *self.shape)), rng)

    def typical(self) -> np.ndarray:
        return self.simplex.share(self.alpha)

    def distribution(self) -> Tensor:
        import pymc as pm

        from bayesmodels._backend.started_priors import partial_dirichlet

        if self.simplex.free.all():
            return pm.Dirichlet.dist(self.alpha)
        return partial_dirichlet(self.alpha, self.simplex.fixed)

    def textbook(self, others: Values) -> Tensor:
        """PyMC has no transform for rows with fixed entries, so those get plain log ratios."""
        from bayesmodels._backend.start_transforms import LogRatios
        from bayesmodels._backend.started_priors import with_start

        if self.simplex.free.all():
            return self.distribution()
        even, no_data = self.simplex.share(np.ones(self.shape)), np.zeros(self.shape[:-1])
        return with_start(self.distribution(), LogRatios(self.simplex, even, no_data))

    def __repr__(self) -> str:
        if self.simplex.free.all():
            return f"Dirichlet(a={brief(self.alpha)})"
        fixed = np.where(self.simplex.free, np.nan, self.simplex.fixed)
        return f"Dirichlet(a={brief(self.alpha)}, fixed={brief(fixed)})"


def draw_rows(simplex: Simplex, alpha: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One Dirichlet draw for each row of `alpha`, in logarithms so that a small one is safe."""
    alpha = np.where(simplex.free, alpha, 1)
    return simplex.share_logs(np.log(rng.gamma(alpha + 1)) - rng.exponential(1 / alpha))
