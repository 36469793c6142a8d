"""Mixed models and hierarchies by dense matrices and plain grids."""

import numpy as np
from scipy import linalg, special, stats


def indicators(labels, columns):
    """Z for one factor: a column for each group, in sorted order, and each of its effects."""
    member = np.asarray(labels)[:, None] == np.unique(labels)
    return (member[:, :, None] * np.column_stack(columns)[:, None, :]).reshape(len(member), -1)


def covariance(sds, correlations=()):
    matrix = np.eye(len(sds))
    matrix[np.tril_indices(len(sds), -1)] = correlations if len(correlations) else 0
    return (matrix + np.tril(matrix, -1).T) * np.outer(sds, sds)


def gaussian(y, designs, means, covariances, noise_sd):
    """log p(y), and the posterior mean and covariance of all coefficients."""
    design, mean = np.hstack(designs), np.concatenate(means)
    prior = linalg.block_diag(*covariances)
    total = design @ prior @ design.T + noise_sd**2 * np.eye(len(y))
    gain = np.linalg.solve(total, design @ prior).T
    height = stats.multivariate_normal.logpdf(y, design @ mean, total)
    return height, mean + gain @ (y - design @ mean), prior - gain @ design @ prior


def school_cdf(points, j, y, sd, mu_sd, log_prior_of_tau):
    """P(theta[j] ≤ point), with mu ~ Normal(0, mu_sd) integrated out by formula."""
    logs, cdfs, n = [], [], len(y)
    for tau in (taus := np.exp(np.linspace(-12, 7, 500))):
        prior = mu_sd**2 + tau**2 * np.eye(n)
        total = prior + np.diag(sd**2)
        gain = np.linalg.solve(total, prior).T
        logs.append(stats.multivariate_normal.logpdf(y, np.zeros(n), total))
        cdfs.append(stats.norm.cdf(points, (gain @ y)[j], np.sqrt((prior - gain @ prior)[j, j])))
    return special.softmax(logs + log_prior_of_tau(taus) + np.log(taus)) @ cdfs


def ward_cdf(points, j, y, trials, concentrations):
    """The same for a chance, with a uniform mean and a `concentrations` that is log-normal."""
    mean = ((np.arange(400) + 0.5) / 400)[:, None, None]
    total = concentrations.ppf(stats.norm.cdf(z := np.linspace(-6, 6, 61)))[:, None]
    a, b = mean * total, (1 - mean) * total
    logs = stats.betabinom.logpmf(y, trials, a, b).sum(axis=-1) + stats.norm.logpdf(z)
    cdfs = special.betainc(a + y[j], b + trials[j] - y[j], points)
    return np.tensordot(special.softmax(logs), cdfs, 2), special.logsumexp(logs) + np.log(0.2 / 400)
