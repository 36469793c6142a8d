"""PPCA by the full covariance matrix of each row."""

import numpy as np
from scipy import stats


def row_densities(y, loadings, mu, noise_sd):
    cov = loadings @ loadings.T + noise_sd**2 * np.eye(len(mu))
    return np.array([
        stats.multivariate_normal(mu[seen], cov[np.ix_(seen, seen)]).logpdf(row[seen])
        if seen.any() else 0.0
        for row, seen in zip(y, ~np.isnan(y), strict=True)
    ])  # fmt: skip


def conditional(row, loadings, mu, noise_sd):
    """The mean and covariance of (scores, row) given the row's observed entries."""
    d, k = loadings.shape
    mixing = np.block([[np.eye(k), np.zeros((k, d))], [loadings, noise_sd * np.eye(d)]])
    mean, cov = np.append(np.zeros(k), mu), mixing @ mixing.T
    seen = k + np.flatnonzero(~np.isnan(row))
    gain = cov[:, seen] @ np.linalg.inv(cov[np.ix_(seen, seen)])
    return mean + gain @ (row[seen - k] - mean[seen]), cov - gain @ cov[seen]
