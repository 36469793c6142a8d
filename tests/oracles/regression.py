"""Linear regression from the textbook formulas, and posteriors by brute force."""

import numpy as np
from scipy import integrate, stats


def textbook(X, y, noise_sd, prior_mean, prior_sd):
    """Posterior mean, covariance and log evidence, by the normal equations."""
    prior_mean, prior_sd = np.broadcast_arrays(prior_mean, prior_sd, X[:0].sum(axis=0))[:2]
    cov = np.linalg.inv(np.diag(prior_sd**-2.0) + X.T @ X / noise_sd**2)
    mean = cov @ (prior_mean / prior_sd**2 + X.T @ y / noise_sd**2)
    marginal_cov = X @ np.diag(prior_sd**2) @ X.T + noise_sd**2 * np.eye(len(y))
    return mean, cov, stats.multivariate_normal(X @ prior_mean, marginal_cov).logpdf(y)


def brute_force(log_density, *axes):
    """Log normaliser, and each axis's mean and sd, by Simpson's rule on an even grid."""
    grids = np.meshgrid(*axes, indexing="ij")
    values = np.vectorize(log_density)(*grids)
    density = np.exp(values - values.max())

    def total(f):
        for axis in axes[::-1]:
            f = integrate.simpson(f, x=axis)
        return f

    mass = total(density)
    means = [total(density * grid) / mass for grid in grids]
    sds = [np.sqrt(total(density * (g - m) ** 2) / mass) for g, m in zip(grids, means, strict=True)]
    return np.log(mass) + values.max(), means, sds
