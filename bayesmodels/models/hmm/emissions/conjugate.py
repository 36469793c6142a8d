"""Integrating an emission's parameter out, given a path of states, under a conjugate prior."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from bayesmodels._backend.priors import Prior, Standard
from bayesmodels.exact.hmm.mixture_marginals import Terms
from bayesmodels.exact.hmm.simplex import Simplex
from bayesmodels.models.hmm.array_priors import DirichletRows
from bayesmodels.models.hmm.data import Observations


class Dirichlets(NamedTuple):
    simplex: Simplex
    alpha: np.ndarray  # with one more axis in front


type Update = tuple[np.ndarray, Dirichlets | Terms]
"""For each path, the log of the integral over a parameter, and that parameter's posterior."""


@dataclass(frozen=True)
class Conjugate(ABC):
    """The one unknown parameter of an emission, with its prior."""

    name: str
    data: Observations

    @abstractmethod
    def factorize(self) -> tuple[np.ndarray, np.ndarray]:
        """The part of the table that is free of the parameter, and the (step, statistic) array."""

    @abstractmethod
    def update(self, sums: np.ndarray) -> Update:
        """From the statistics summed over each state's steps, (path, state, statistic)."""


def by_state(arguments: list[np.ndarray], prior: Prior) -> list[np.ndarray]:
    """A prior's arguments as (state, entry)."""
    return [np.broadcast_to(x, prior.shape).reshape(prior.shape[0], -1) for x in arguments]


def counts_and_totals(y: np.ndarray) -> np.ndarray:
    """Statistics that sum to the number of observed values in each series, then their totals."""
    return np.hstack([~np.isnan(y.T), np.nan_to_num(y.T)])


def as_gamma(prior: Prior) -> Terms | None:
    """A gamma or exponential prior by its shape and rate; None for any other."""
    if given := prior.named_as("Exponential"):
        return Terms("gamma", *by_state([np.ones(()), 1 / given[0]], prior))
    if given := prior.named_as("Gamma"):
        rate = given[1] if isinstance(prior, Standard) else 1 / given[1]  # PyMC keeps a scale
        return Terms("gamma", *by_state([given[0], rate], prior))
    return None


def update_gamma(prior: Terms, events: np.ndarray, exposure: np.ndarray) -> Update:
    """For the likelihood rate^events · exp(−rate · exposure)."""
    a, b = prior.a + events, prior.b + exposure
    logs = special.gammaln(a) - a * np.log(b) - special.gammaln(prior.a) + prior.a * np.log(prior.b)
    return logs.sum(axis=(1, 2)), Terms("gamma", a, b)


def update_rows(prior: DirichletRows, counts: np.ndarray) -> Update:
    """For the likelihood Π p^counts, over the free entries of each row as shares of their sum."""
    alpha = prior.alpha + counts * prior.simplex.free
    return _log_beta(alpha) - _log_beta(prior.alpha[None]), Dirichlets(prior.simplex, alpha)


def _log_beta(alpha: np.ndarray) -> np.ndarray:
    def log_gammas(x: np.ndarray) -> np.ndarray:
        return special.gammaln(np.where(x > 0, x, 1)).sum(axis=tuple(range(1, x.ndim)))

    return log_gammas(alpha) - log_gammas(alpha.sum(axis=-1))
