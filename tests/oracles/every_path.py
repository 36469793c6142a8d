"""A hidden Markov model, by listing every path of its states."""

from itertools import product
from types import SimpleNamespace

import numpy as np
from scipy import special, stats


def emission_table(family, y, **p):
    """log p(y[t] | state k) as (time, state), from SciPy, leaving out the gaps."""
    y = np.reshape(y, (len(y), -1))

    def term(row, k):
        seen = ~np.isnan(row)
        if not seen.any():
            return 0.0
        if family == "Categorical":
            return np.log(p["probs"][k][int(row[0])])
        own = {name: np.atleast_1d(x[k])[seen] for name, x in p.items()}
        if family == "MvNormal":
            return stats.multivariate_normal(own["mu"], own["cov"][:, seen]).logpdf(row[seen])
        if family == "Normal":
            return stats.norm.logpdf(row[seen], own["mu"], own["sd"]).sum()
        if family == "Poisson":
            return stats.poisson.logpmf(row[seen], own["rate"]).sum()
        return stats.expon.logpdf(row[seen], scale=1 / own["rate"]).sum()

    return np.array([[term(row, k) for k in range(len(next(iter(p.values()))))] for row in y])


def every_path(table, transition, initial):
    """The likelihood, each path's probability, each state's, and the best path."""
    T, K = table.shape
    transition = np.broadcast_to(transition, (T, K, K))
    paths, steps = np.array(list(product(range(K), repeat=T))), np.arange(T)
    with np.errstate(divide="ignore"):
        joint = np.log(np.asarray(initial)[paths[:, 0]]) + table[steps, paths].sum(axis=1)
        joint += np.log(transition[steps[:-1], paths[:, :-1], paths[:, 1:]]).sum(axis=1)
    chance = special.softmax(joint)
    return SimpleNamespace(
        log_likelihood=special.logsumexp(joint),
        paths=paths,
        chance=chance,
        smoothed=np.einsum("n,ntk->tk", chance, np.eye(K)[paths]),
        best=paths[np.argmax(joint)],
        best_log_joint=joint.max(),
    )


def likelihoods(emitted, transition, initial):
    """p(y) for many sets of parameters at once: (set, time, state), (set, K, K) and (set, K)."""
    _, T, K = emitted.shape
    total = 0.0
    for path in map(np.array, product(range(K), repeat=T)):
        moves = transition[:, path[:-1], path[1:]].prod(axis=1)
        total += initial[:, path[0]] * moves * emitted[:, np.arange(T), path].prod(axis=1)
    return total
