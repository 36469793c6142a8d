"""The unscented Kalman filter and its Rauch-Tung-Striebel smoother, for Gaussian noises.

Each Gaussian is carried through the functions by 2m + 1 points. They lie √(m + κ) standard
deviations out, with κ = max(3 − m, 0), so that no weight is negative and covariances stay
positive semi-definite. For linear functions this is the Kalman filter.
"""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from bayesmodels.exact.nonlinear.dynamics import Dynamics, square_root, weighted_moments


class Filtered(NamedTuple):
    mean: ndarray  # (count, time, m); empty along time unless asked for
    cov: ndarray  # (count, time, m, m)
    error: ndarray  # (count, time, p): y less its mean given all earlier entries
    variance: ndarray  # (count, time, p): the variance of that error

    def log_terms(self) -> ndarray:
        """log p(entry | earlier entries): 0 at a gap, and −inf where the model breaks down."""
        with np.errstate(all="ignore"):
            terms = -0.5 * (self.error**2 / self.variance + np.log(2 * np.pi * self.variance))
        return np.where(np.isnan(terms), -np.inf, terms)


def sigma_points(mean: ndarray, cov: ndarray) -> tuple[ndarray, ndarray]:
    """Points (batch, 2m + 1, m) and weights (2m + 1,) with this mean and covariance."""
    m = mean.shape[-1]
    radius_squared = max(3.0, m)
    steps = np.sqrt(radius_squared) * square_root(cov).mT
    points = mean[:, None] + np.concatenate([0 * steps[:, :1], steps, -steps], axis=1)
    return points, np.array([1 - m / radius_squared, *[0.5 / radius_squared] * (2 * m)])


def run_filter(model: Dynamics, y: ndarray, keep: bool = True) -> Filtered:
    """Filter one sequence (time, p). At a gap the error is 0 and its log term is 0."""
    (count, m), (steps, p) = model.size, y.shape
    kept = steps if keep else 0
    out = Filtered(
        np.empty((count, kept, m)),
        np.empty((count, kept, m, m)),
        np.zeros((count, steps, p)),
        np.full((count, steps, p), 1 / (2 * np.pi)),
    )
    mean, cov = model.initial.center, model.initial.cov
    with np.errstate(all="ignore"):  # a value at which the filter overflows scores −inf
        for t in range(steps):
            if t:
                mean, cov, _ = _predict(model, mean, cov, t - 1)
            if len(seen := np.flatnonzero(~np.isnan(y[t]))):
                points, weights = sigma_points(mean, cov)
                expected, noise = model.observation_moments(points, t)
                mean, cov = weighted_moments(np.concatenate([points, expected], axis=-1), weights)
                cov[:, m:, m:] += np.einsum("n,bnij->bij", weights, noise)
                for j in seen:  # condition the joint Gaussian on one entry at a time
                    error, variance = y[t, j] - mean[:, m + j], cov[:, m + j, m + j]
                    out.error[:, t, j], out.variance[:, t, j] = error, variance
                    gain = cov[:, m + j] / variance[:, None]
                    mean = mean + gain * error[:, None]
                    cov = cov - gain[:, :, None] * gain[:, None] * variance[:, None, None]
                mean, cov = mean[:, :m], cov[:, :m, :m]
            if keep:
                out.mean[:, t], out.cov[:, t] = mean, cov
    return out


def smooth(model: Dynamics, filtered: Filtered) -> tuple[ndarray, ndarray]:
    """The smoothed means (time, m) and covariances (time, m, m), at one parameter value."""
    mean, cov = filtered.mean[0].copy(), filtered.cov[0].copy()
    if len(mean) == 1:
        return mean, cov
    ahead, spread, cross = _predict(model, mean[:-1], cov[:-1], np.arange(len(mean) - 1))
    variances = np.einsum("bii->bi", spread)
    scale = np.sqrt(np.where(variances > 0, variances, 1))
    correlation = spread / scale[:, None] / scale[:, :, None]
    gains = (cross / scale[:, None]) @ np.linalg.pinv(correlation, hermitian=True) / scale[:, None]
    for t in reversed(range(len(gains))):
        mean[t] += gains[t] @ (mean[t + 1] - ahead[t])
        cov[t] += gains[t] @ (cov[t + 1] - spread[t]) @ gains[t].T
    return mean, (cov + cov.mT) / 2


def _predict(
    model: Dynamics, mean: ndarray, cov: ndarray, t: int | ndarray
) -> tuple[ndarray, ndarray, ndarray]:
    """The next state's mean and covariance, and this state's covariance with it."""
    m = mean.shape[-1]
    points, weights = sigma_points(mean, cov)
    both = np.concatenate([points, model.transition(points, t)], axis=-1)
    mean, cov = weighted_moments(both, weights)
    return mean[:, m:] + model.noise.center, cov[:, m:, m:] + model.noise.cov, cov[:, :m, m:]
