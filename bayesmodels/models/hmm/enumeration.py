"""The exact posterior under conjugate priors: a sum over paths of the posterior given each."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from bayesmodels._backend.priors import Prior
from bayesmodels._core.categories.dirichlet import DirichletRows, draw_rows
from bayesmodels._core.posterior import Answer, covariance_of
from bayesmodels.exact.hmm.mixture_marginals import (
    Affine,
    Ranking,
    Terms,
    ordered_moments,
    weighted_sum,
)
from bayesmodels.exact.hmm.path_enumeration import sum_paths
from bayesmodels.exact.marginals import Marginal, Stacked
from bayesmodels.models.hmm import labels
from bayesmodels.models.hmm.emissions.common.conjugate import Conjugate, Dirichlets, update_rows
from bayesmodels.models.hmm.labels import Key
from bayesmodels.models.hmm.problem import Problem

_NEGLIGIBLE = 1e-15  # the share of the posterior that is lost by dropping the least probable paths


class ConjugatePriors(NamedTuple):
    chain: dict[str, DirichletRows]
    emission: Conjugate | None  # None if its parameters are all known


def conjugate(problem: Problem, priors: Mapping[str, Prior]) -> ConjugatePriors | None:
    """The priors as conjugate families, or None if one is not."""
    if "transition" in priors and "initial" not in problem.shapes:
        return None  # a stationary start ties the rows together
    own, emission = problem.emission_unknown, problem.emission
    if problem.logistic is not None or emission._memory or set(own) & set(emission._shared):
        return None
    chain = {k: x for k, x in priors.items() if k not in own and isinstance(x, DirichletRows)}
    if len(own) > 1 or len(own) + len(chain) < len(priors):
        return None
    known = problem.point({})
    form = problem.emission._conjugate(problem.data, known, priors[own[0]]) if own else None
    return None if own and form is None else ConjugatePriors(chain, form)


def enumerate_paths(problem: Problem, priors: ConjugatePriors, key: Key | None) -> Answer:
    log_weight, posteriors = _given_paths(problem, priors)
    if not len(log_weight):
        raise ValueError("y is impossible under this spec, so it has no posterior")
    log_evidence = special.logsumexp(log_weight)
    weights = np.exp(log_weight - log_evidence)
    kept = weights > _NEGLIGIBLE / len(weights)
    weights = weights[kept]
    posteriors = {
        name: x[kept] if isinstance(x, Terms) else x._replace(alpha=x.alpha[kept])
        for name, x in posteriors.items()
    }

    # Relabelling a path changes neither its weight nor the sum, so sorting every draw comes to the
    # same as keeping of each path's posterior the part that is in order already.
    ranking, shares = None, weights
    if key is not None:
        ranking = Ranking(_entry(posteriors[key.name], key.entry), weights)
        shares = weights * ranking.chance
    marginals: dict[str, Marginal] = {}
    for name, posterior in posteriors.items():
        ranked = (ranking, key.entry) if ranking and key and key.name == name else None
        if isinstance(posterior, Dirichlets):
            entries = _row_marginals(posterior, shares, ranked)
        else:
            entries = _term_marginals(posterior, shares, ranked)
        marginals[name] = Stacked(entries, problem.shapes[name])
    draw = partial(draw_given_paths, posteriors, weights, dict(problem.shapes), key)
    return Answer("enumeration", marginals, draw, log_evidence)


def _given_paths(
    problem: Problem, priors: ConjugatePriors
) -> tuple[np.ndarray, dict[str, Dirichlets | Terms]]:
    """log p(path, y) for each class of paths, and the posterior given it."""
    K, rows = problem.states, {name: prior.simplex for name, prior in priors.chain.items()}
    point = problem.point({}) | {name: simplex.known_factors for name, simplex in rows.items()}
    if priors.emission is None:
        table, statistics = problem.table(point), np.empty((len(problem.data), 0))
    else:
        table, statistics = priors.emission.factorize()
    counted = [
        rows[name].free if name in rows else np.zeros(shape, bool)
        for name, shape in ((problem.start_name, K), ("transition", (K, K)))
    ]
    paths = sum_paths(table, statistics, *problem.chain(point), *counted)
    updates = {
        name: update_rows(prior, paths.moves if name == "transition" else paths.first)
        for name, prior in priors.chain.items()
    }
    if priors.emission is not None:
        updates[problem.emission_unknown[0]] = priors.emission.update(paths.sums)
    log_weight = paths.log_weight + sum(logs for logs, _ in updates.values())
    return log_weight, {name: posterior for name, (_, posterior) in updates.items()}


def _entry(posterior: Dirichlets | Terms, entry: int) -> Terms:
    """One entry of each state's row, as (path, state)."""
    if isinstance(posterior, Terms):
        return posterior[..., entry]
    own = posterior.alpha[..., entry]
    return Terms("beta", own, posterior.alpha.sum(axis=-1) - own)


def _term_marginals(
    posterior: Terms, shares: np.ndarray, ranked: tuple[Ranking, int] | None
) -> list[Marginal]:
    return [
        ranked[0].marginals[k]
        if ranked and j == ranked[1]
        else weighted_sum(posterior[:, k, j], shares)
        for k, j in np.ndindex(posterior.a.shape[1:])
    ]


def _row_marginals(
    posterior: Dirichlets, shares: np.ndarray, ranked: tuple[Ranking, int] | None
) -> list[Marginal]:
    simplex, marginals = posterior.simplex, list[Marginal]()
    for *row, j in np.ndindex(simplex.free.shape):
        rest = simplex.rest[*row, 0]
        if not simplex.free[*row, j]:
            marginals.append(Affine(simplex.fixed[*row, j]))
        elif ranked is None:
            marginals.append(Affine(0, rest, weighted_sum(_entry(posterior, j)[:, *row], shares)))
        elif j == ranked[1]:
            marginals.append(Affine(0, rest, ranked[0].marginals[row[0]]))
        elif simplex.free[*row].sum() == 2:
            marginals.append(Affine(rest, -rest, ranked[0].marginals[row[0]]))
        else:
            marginals.append(Affine(0, rest, ranked[0].beside(row[0], posterior.alpha[:, *row, j])))
    return marginals


def draw_given_paths(
    posteriors: Mapping[str, Dirichlets | Terms],
    weights: np.ndarray,
    shapes: Mapping[str, tuple[int, ...]],
    key: Key | None,
    count: int,
    rng: np.random.Generator,
) -> dict[str, np.ndarray]:
    paths, stacks = rng.choice(len(weights), count, p=weights / weights.sum()), {}
    for name, posterior in posteriors.items():
        if isinstance(posterior, Terms):
            drawn = posterior[paths].evaluate("rvs", random_state=rng)
        else:
            drawn = draw_rows(posterior.simplex, posterior.alpha[paths], rng)
        stacks[name] = drawn.reshape(count, *shapes[name])
    return stacks if key is None else labels.sorted_by(stacks, key)


class _Factors(NamedTuple):
    """Scalars that are each, given a path, a factor times a multiplier that is independent of it.

    The multiplier is 1 or, in a state whose key is X, X − center, X or 1 − X. Factors of different
    `_Factors` are independent given the path. These have the covariance diag(own) − shared sharedᵀ.
    """

    places: np.ndarray  # among all the scalars
    multiplier: np.ndarray  # its coefficients on 1, and on each state's X − center
    means: np.ndarray  # (path, scalar), like the next two
    own: np.ndarray
    shared: np.ndarray


@covariance_of(draw_given_paths)
def _covariance(
    posteriors: Mapping[str, Dirichlets | Terms],
    weights: np.ndarray,
    _shapes: Mapping[str, tuple[int, ...]],
    key: Key | None,
) -> np.ndarray:
    """From each path's moments, over the part of its posterior that is in order already."""
    moments, center = np.ones((len(weights), 1, 1)), 0.0
    if key is not None:
        ranked = _entry(posteriors[key.name], key.entry)
        center = float(weights @ ranked.evaluate("mean").mean(axis=1))
        moments = ordered_moments(ranked, center)
    moments = moments * (weights / (weights @ moments[:, 0, 0]))[:, None, None]
    basis, size, parts = np.eye(moments.shape[1]), 0, list[_Factors]()
    for name, posterior in posteriors.items():
        entry = key.entry if key and key.name == name else None
        if isinstance(posterior, Terms):
            parts += _term_factors(posterior, size, entry, basis, moments[:, 0, 0])
            size += posterior.a[0].size
        else:
            parts += _row_factors(posterior, size, entry, basis, center)
            size += posterior.alpha[0].size
    first, second = np.zeros(size), np.zeros((size, size))
    for a in parts:
        against = moments @ a.multiplier
        first[a.places] = against[:, 0] @ a.means
        for b in parts:
            second[np.ix_(a.places, b.places)] = (a.means.T * (against @ b.multiplier)) @ b.means
        squares = against @ a.multiplier
        within = np.diag(squares @ a.own) - (a.shared.T * squares) @ a.shared
        second[np.ix_(a.places, a.places)] += within
    return second - np.outer(first, first)


def _certain(place: int, multiplier: np.ndarray, paths: int) -> _Factors:
    """A scalar that is its multiplier."""
    zeros = np.zeros((paths, 1))
    return _Factors(np.array([place]), multiplier, zeros + 1, zeros, zeros)


def _term_factors(
    posterior: Terms, first: int, entry: int | None, basis: np.ndarray, shares: np.ndarray
) -> Iterator[_Factors]:
    """Each scalar less a constant near its mean, so that a large mean costs no digits."""
    means, variances = posterior.evaluate("mean"), posterior.evaluate("var")
    places = first + np.arange(means[0].size).reshape(means.shape[1:])
    loose = np.broadcast_to(np.arange(means.shape[-1]) != entry, places.shape)
    means, variances = means[:, loose], variances[:, loose]
    yield _Factors(places[loose], basis[0], means - shares @ means, variances, 0 * means)
    for k, place in enumerate(places[~loose]):
        yield _certain(place, basis[k + 1], len(shares))


def _row_factors(
    posterior: Dirichlets, first: int, entry: int | None, basis: np.ndarray, center: float
) -> Iterator[_Factors]:
    """Beside a key X, the rest of a row is 1 − X times a Dirichlet that is independent of X."""
    simplex, width = posterior.simplex, posterior.alpha.shape[-1]
    for k, row in enumerate(np.ndindex(simplex.free.shape[:-1])):
        rest, multiplier = simplex.rest[*row, 0], basis[0]
        free = np.flatnonzero(simplex.free[row] & (np.arange(width) != entry))
        if entry is not None:
            x = center * basis[0] + basis[k + 1]
            yield _certain(first + k * width + entry, rest * x, len(posterior.alpha))
            multiplier = basis[0] - x
        if len(free):
            alpha = posterior.alpha[:, *row][:, free]
            total = alpha.sum(axis=1, keepdims=True)
            means = alpha / total
            own, shared = means / (total + 1), means / np.sqrt(total + 1)
            yield _Factors(first + k * width + free, rest * multiplier, means, own, shared)
