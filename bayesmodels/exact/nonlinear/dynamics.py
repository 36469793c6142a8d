"""A nonlinear state-space model, as functions of arrays.

s[0] ~ initial,    s[t + 1] = transition(s[t], t) + noise,    y[t] ~ observation(s[t], t)

States come as (batch, point, component). The batch runs over the model's `count` parameter
values; where there is one value it may run over steps, with `t` and `y` one for each.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import ndarray

type Steps = int | ndarray  # one time step, or one for each member of the batch


class Law(NamedTuple):
    """The distribution of the first state, or of the noise."""

    center: ndarray  # (count, m): the mean of a Gaussian that is, or resembles, this law
    cov: ndarray  # (count, m, m): that Gaussian's covariance
    log_density: Callable[[ndarray], ndarray]  # values -> (batch, point)
    draw: Callable[[tuple[int, int], np.random.Generator], ndarray]  # (batch, point), rng
    ends: ndarray  # (count, 2, m): the bounds of the support


class Dynamics(NamedTuple):
    initial: Law
    noise: Law
    transition: Callable[[ndarray, Steps], ndarray]  # states, t
    # y, states, t -> (batch, point, term): a term for each independent entry, 0 at a gap
    log_observation: Callable[[ndarray, ndarray, Steps], ndarray]
    draw_observation: Callable[[ndarray, Steps, np.random.Generator], ndarray]
    # states, t -> the mean (batch, point, p) and covariance (batch, point, p, p) of y
    observation_moments: Callable[[ndarray, Steps], tuple[ndarray, ndarray]]

    @property
    def size(self) -> tuple[int, int]:
        """The number of parameter values, and of the state's components."""
        return self.initial.center.shape[0], self.initial.center.shape[1]


class Estimate(NamedTuple):
    """The filtered or smoothed states of one sequence, as weighted points."""

    points: ndarray  # (time, point, m)
    weights: ndarray  # (time, point); each row sums to 1
    log_likelihood: float


def weighted_moments(points: ndarray, weights: ndarray) -> tuple[ndarray, ndarray]:
    """The mean and covariance over the axis of points."""
    mean = (weights[..., None, :] @ points)[..., 0, :]
    offsets = points - mean[..., None, :]
    cov = (offsets * weights[..., None]).mT @ offsets
    return mean, (cov + cov.mT) / 2


def square_root(cov: ndarray) -> ndarray:
    """Cholesky factors, with a zero column for each direction that has no variance."""
    root, rest = np.zeros(cov.shape), np.array(cov)
    for j in range(cov.shape[-1]):
        pivot = np.where(rest[:, j, j] <= 1e-14 * cov[:, j, j], np.inf, rest[:, j, j])
        root[:, j:, j] = rest[:, j:, j] / np.sqrt(pivot)[:, None]
        rest -= root[:, :, j, None] * root[:, None, :, j]
    return root


def propagate(
    model: Dynamics, before: ndarray | None, first: int, steps: int, rng: np.random.Generator
) -> ndarray:
    """One path (count, steps, m) for each parameter value, from step `first` on.

    `before`, (count, m), is the state at step `first` − 1; None starts from the initial law.
    """
    count = model.size[0]
    path = np.array(model.noise.draw((count, steps), rng))
    if before is None:
        path[:, :1] = model.initial.draw((count, 1), rng)
    else:
        path[:, :1] += model.transition(before[:, None], first - 1)
    for k in range(1, steps):
        path[:, k : k + 1] += model.transition(path[:, k - 1 : k], first + k - 1)
    return path
