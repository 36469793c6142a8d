"""Integrating an emission's parameter out, given a path of states, under a conjugate prior."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from bayesmodels._backend.priors import Prior
from bayesmodels._core.categories.dirichlet import DirichletRows
from bayesmodels.exact.hmm.mixture_marginals import Terms
from bayesmodels.exact.hmm.simplex import Simplex
from bayesmodels.models.hmm.data import Observations


class Dirichlets(NamedTuple):
    simplex: Simplex
    alpha: np.ndarray  # with one more axis in front


type Update = tuple[np.ndarray, Dirichlets | Terms]
"""For each path, the log of the integral over a parameter, and that parameter's posterior."""


class Conjugate(NamedTuple):
    """How the likelihood depends on the one unknown parameter of an emission."""

    # The part of the table that is free of the parameter, and the (step, statistic) array.
    factorize: Callable[[], tuple[np.ndarray, np.ndarray]]
    update: Callable[[np.ndarray], Update]  # from their sums, as (path, state, statistic)


def by_state(arguments: list[np.ndarray], prior: Prior) -> list[np.ndarray]:
    """A prior's arguments as (state, entry)."""
    return [np.broadcast_to(x, prior.shape).reshape(prior.shape[0], -1) for x in arguments]


def counts_and_totals(y: np.ndarray) -> np.ndarray:
    """Statistics that sum to the number of observed values in each series, then their totals."""
    return np.hstack([~np.isnan(y.T), np.nan_to_num(y.T)])


def gamma_rate(data: Observations, prior: Prior, counts: bool) -> Conjugate | None:
    """For the likelihood rate^events · exp(−rate · exposure), if the prior is a gamma.

    y holds `counts` of events in a unit of exposure each, or else the exposure until each event.
    """
    if given := prior.named_as("Exponential"):
        a0, b0 = by_state([np.ones(()), given[0]], prior)
    elif given := prior.named_as("Gamma"):
        a0, b0 = by_state(given, prior)
    else:
        return None

    def factorize() -> tuple[np.ndarray, np.ndarray]:
        table = np.zeros((len(a0), len(data)))
        if counts:
            table -= special.gammaln(np.nan_to_num(data.y) + 1).sum(axis=0)
        return table, counts_and_totals(data.y)

    def update(sums: np.ndarray) -> Update:
        seen, total = np.split(sums, 2, axis=-1)
        a, b = (a0 + total, b0 + seen) if counts else (a0 + seen, b0 + total)
        logs = special.gammaln(a) - a * np.log(b) - special.gammaln(a0) + a0 * np.log(b0)
        return logs.sum(axis=(1, 2)), Terms("gamma", a, b)

    return Conjugate(factorize, update)


def update_rows(prior: DirichletRows, counts: np.ndarray) -> Update:
    """For the likelihood Π p^counts, over the free entries of each row as shares of their sum."""
    alpha = prior.alpha + counts * prior.simplex.free
    return _log_beta(alpha) - _log_beta(prior.alpha[None]), Dirichlets(prior.simplex, alpha)


def _log_beta(alpha: np.ndarray) -> np.ndarray:
    def log_gammas(x: np.ndarray) -> np.ndarray:
        return special.gammaln(np.where(x > 0, x, 1)).sum(axis=tuple(range(1, x.ndim)))

    return log_gammas(alpha) - log_gammas(alpha.sum(axis=-1))
