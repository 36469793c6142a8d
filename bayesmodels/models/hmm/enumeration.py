"""The exact posterior under conjugate priors: a sum over paths of the posterior given each."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from bayesmodels._backend.priors import Prior, Standard
from bayesmodels._core.posterior import Answer
from bayesmodels.exact.hmm import tables
from bayesmodels.exact.hmm.mixture_marginals import Affine, Ranking, Terms, blend
from bayesmodels.exact.hmm.path_enumeration import sum_paths
from bayesmodels.exact.hmm.simplex import Simplex
from bayesmodels.exact.marginals import Marginal, Stacked
from bayesmodels.models.hmm import labels
from bayesmodels.models.hmm.array_priors import DirichletRows, draw_rows
from bayesmodels.models.hmm.labels import Key
from bayesmodels.models.hmm.problem import Point, Problem

_NEGLIGIBLE = 1e-15  # the share of the posterior that the lightest paths may take with them


class Dirichlets(NamedTuple):
    simplex: Simplex
    alpha: np.ndarray  # with one more axis in front


def conjugate(
    problem: Problem, priors: Mapping[str, Prior]
) -> dict[str, DirichletRows | Terms] | None:
    """The priors as conjugate families, or None if one is not."""
    if "transition" in priors and "initial" not in problem.shapes:
        return None  # a stationary start ties the rows together
    forms: dict[str, DirichletRows | Terms] = {}
    for name, prior in priors.items():
        if isinstance(prior, DirichletRows):
            forms[name] = prior
        elif name == "mu" and "sd" in problem.known and (given := prior.named_as("Normal")):
            forms[name] = Terms("normal", *_by_state(given, prior))
        elif name == "rate" and (given := prior.named_as("Exponential")):
            forms[name] = Terms("gamma", *_by_state([np.ones(()), 1 / given[0]], prior))
        elif name == "rate" and (given := prior.named_as("Gamma")):
            rate = given[1] if isinstance(prior, Standard) else 1 / given[1]  # PyMC keeps a scale
            forms[name] = Terms("gamma", *_by_state([given[0], rate], prior))
        else:
            return None
    return forms


def _by_state(arguments: list[np.ndarray], prior: Prior) -> list[np.ndarray]:
    return [np.broadcast_to(x, prior.shape).reshape(prior.shape[0], -1) for x in arguments]


def enumerate_paths(
    problem: Problem, priors: Mapping[str, DirichletRows | Terms], key: Key | None
) -> Answer:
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
        each = _row_marginals if isinstance(posterior, Dirichlets) else _term_marginals
        marginals[name] = Stacked(each(posterior, shares, ranked), problem.shapes[name])  # type: ignore[arg-type]
    draw = partial(draw_given_paths, posteriors, weights, dict(problem.shapes), key)
    return Answer("enumeration", marginals, draw, log_evidence)


def _given_paths(
    problem: Problem, priors: Mapping[str, DirichletRows | Terms]
) -> tuple[np.ndarray, dict[str, Dirichlets | Terms]]:
    """log p(path, y) for each class of paths, and the posterior given it."""
    y, K, family = problem.data.y.T, problem.states, problem.emission._FAMILY
    seen, point = ~np.isnan(y), problem.point({})
    rows = {
        name: prior.simplex for name, prior in priors.items() if isinstance(prior, DirichletRows)
    }
    point |= {name: np.where(x.free, x.rest, x.fixed) for name, x in rows.items()}

    statistics, origin = np.empty((len(y), 0)), np.zeros(y.shape[1])
    if "probs" in priors:
        statistics = (y == np.arange(point["probs"].shape[1])) * 1.0
        table = special.xlogy(statistics, point["probs"][:, None]).sum(axis=-1)
    elif "rate" in priors:
        constant = special.gammaln(np.nan_to_num(y) + 1).sum(axis=1) * (family == tables.POISSON)
        table = np.tile(-constant, (K, 1))
    else:
        if "mu" in priors:
            origin = np.array(
                [x.mean() if len(x) else 0.0 for x in problem.data.observed_columns()]
            )
            point["mu"] = np.tile(origin, (K, 1))
        table = problem.table(point)
    if "rate" in priors or "mu" in priors:
        statistics = np.hstack([seen, np.nan_to_num(y - origin)])

    start = "weights" if problem.independent else "initial"
    counted = [
        rows[name].free if name in rows else np.zeros(shape, bool)
        for name, shape in ((start, K), ("transition", (K, K)))
    ]
    paths = sum_paths(table, statistics, *problem.chain(point), *counted)
    log_weight, posteriors = paths.log_weight, dict[str, Dirichlets | Terms]()
    for name, prior in priors.items():
        if isinstance(prior, DirichletRows):
            counts = {start: paths.first, "transition": paths.moves}.get(name, paths.sums)
            alpha = prior.alpha + counts * prior.simplex.free
            log_weight = log_weight + _log_beta(alpha) - _log_beta(prior.alpha[None])
            posteriors[name] = Dirichlets(prior.simplex, alpha)
        else:
            count, total = np.split(paths.sums, 2, axis=-1)
            gain, posteriors[name] = _updated(prior, family, count, total, origin, point)
            log_weight = log_weight + gain.sum(axis=(1, 2))
    return log_weight, posteriors


def _log_beta(alpha: np.ndarray) -> np.ndarray:
    def log_gammas(x: np.ndarray) -> np.ndarray:
        return special.gammaln(np.where(x > 0, x, 1)).sum(axis=tuple(range(1, x.ndim)))

    return log_gammas(alpha) - log_gammas(alpha.sum(axis=-1))


def _updated(
    prior: Terms,
    family: int,
    count: np.ndarray,
    total: np.ndarray,
    origin: np.ndarray,
    point: Point,
) -> tuple[np.ndarray, Terms]:
    """The log of what integrating a parameter out multiplies a path by, and its posterior."""
    if prior.family == "normal":
        offset, precision = prior.a - origin, prior.b**-2 + count / point["sd"] ** 2
        shift = (offset / prior.b**2 + total / point["sd"] ** 2) / precision
        gain = shift**2 * precision - (offset / prior.b) ** 2 - np.log(precision * prior.b**2)
        return gain / 2, Terms("normal", origin + shift, precision**-0.5)
    events, exposure = (total, count) if family == tables.POISSON else (count, total)
    a, b = prior.a + events, prior.b + exposure
    gain = special.gammaln(a) - a * np.log(b) - special.gammaln(prior.a) + prior.a * np.log(prior.b)
    return gain, Terms("gamma", a, b)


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
        ranked[0].marginals[k] if ranked and j == ranked[1] else blend(posterior[:, k, j], shares)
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
            marginals.append(Affine(0, rest, blend(_entry(posterior, j)[:, *row], shares)))
        elif j == ranked[1]:
            marginals.append(Affine(0, rest, ranked[0].marginals[row[0]]))
        elif simplex.free[*row].sum() == 2:
            marginals.append(Affine(rest, -rest, ranked[0].marginals[row[0]]))
        else:
            marginals.append(Affine(0, rest, ranked[0].beside(row[0], posterior.alpha[:, *row, j])))
    return marginals


def draw_given_paths(
    posteriors: Mapping[str, Dirichlets | Terms], weights: np.ndarray,
    shapes: Mapping[str, tuple[int, ...]], key: Key | None, count: int, rng: np.random.Generator,
) -> dict[str, np.ndarray]:  # fmt: skip
    paths, stacks = rng.choice(len(weights), count, p=weights / weights.sum()), {}
    for name, posterior in posteriors.items():
        if isinstance(posterior, Terms):
            drawn = posterior[paths].frozen().rvs(posterior.a[paths].shape, random_state=rng)
        else:
            drawn = draw_rows(posterior.simplex, posterior.alpha[paths], rng)
        stacks[name] = drawn.reshape(count, *shapes[name])
    return stacks if key is None else labels.sorted_by(stacks, key)
