"""The moments of y, from those of the states, and the scores of its one-step predictions."""

import numpy as np
from numpy import ndarray

from bayesmodels.exact.kalman import likelihood, square_root
from bayesmodels.exact.kalman.square_root import States
from bayesmodels.exact.kalman.system import Sequences, System

type Moments = tuple[ndarray, ndarray]


def standardised_errors(system: System[ndarray], data: Sequences) -> ndarray:
    """Each entry's one-step error over its sd, (T, k·p); NaN if that sd is 0 or infinite."""
    step = likelihood.one_step(system, data)
    usable = (step.variance > 0) & (step.variance < np.inf)
    return step.error / np.sqrt(np.where(usable, step.variance, np.nan))


def through(system: System[ndarray], mean: ndarray, cov: ndarray) -> Moments:
    """The mean and sd of y, (T, k·p), from states that are not diffuse."""
    B = system.observation
    return _with_noise(system, mean @ B.mT, np.sum((B[:, None] @ cov) * B[:, None], axis=-1))


def y_moments(system: System[ndarray], data: Sequences, states: States, smoothed: bool) -> Moments:
    """The mean and sd of a new observation at each row, (T, k·p); NaN and inf if it is diffuse.

    With filtered `states` it is given the earlier rows, and with `smoothed` ones all of them.
    """
    mean, cov = states.mean, np.where(np.isinf(states.cov), 0, states.cov)
    diffuse = np.isinf(np.linalg.diagonal(states.cov))
    if not smoothed:
        mean, cov, diffuse = _predicted(system, data, mean, cov, diffuse)
    y_mean, y_sd = through(system, mean, cov)
    # A diffuse state may yet cancel out of y, which the states' own moments cannot show.
    if (unsure := (diffuse @ (system.observation != 0).mT).any(axis=(1, 2))).any():
        rows, signal_mean, variance = _signal(system, data, unsure, smoothed)
        found = _with_noise(_at(system, rows), signal_mean, variance)
        y_mean[rows], y_sd[rows] = found
    return np.where(np.isinf(y_sd), np.nan, y_mean), y_sd


def _with_noise(system: System[ndarray], mean: ndarray, variance: ndarray) -> Moments:
    """From the moments of B·state, (T, k, p), whose variance only rounding can make negative."""
    mean = mean + system.observation_offset[:, None]
    variance = np.maximum(variance, 0) + np.linalg.diagonal(system.observation_cov)[:, None]
    return mean.reshape(len(mean), -1), np.sqrt(variance).reshape(len(mean), -1)


def _at(system: System[ndarray], rows: ndarray) -> System[ndarray]:
    return System._make([*(x[rows] if len(x) > 1 else x for x in system[:6]), *system[6:]])


def _predicted(
    system: System[ndarray], data: Sequences, mean: ndarray, cov: ndarray, diffuse: ndarray
) -> tuple[ndarray, ndarray, ndarray]:
    """Filtered moments, moved on to each next row. `diffuse` marks the states that may be so."""
    before, firsts = np.zeros(len(mean), np.int64), data.order[data.bounds[:-1]]
    before[data.order[1:]] = data.order[:-1]
    A, c, Q = _at(system, before)[:3]
    mean, diffuse = mean[before] @ A.mT + c[:, None], diffuse[before] @ (A != 0).mT
    cov = A[:, None] @ cov[before] @ A.mT[:, None] + Q[:, None]
    start = system.initial_cov
    mean[firsts], cov[firsts] = system.initial_mean, np.where(np.isinf(start), 0, start)
    diffuse[firsts] = np.isinf(np.linalg.diagonal(start))
    return mean, cov, diffuse


def _signal(
    system: System[ndarray], data: Sequences, wanted: ndarray, smoothed: bool
) -> tuple[ndarray, ndarray, ndarray]:
    """Rows that include the `wanted` ones, with the mean and variance of B·state at each.

    The signal is made a part of the state, and each row becomes three: one from which the signal
    is formed, one at which it is read, and one at which y is observed.
    """
    parts = [rows for rows in np.split(data.order, data.bounds[1:-1]) if wanted[rows].any()]
    if not smoothed:
        parts = [rows[: np.flatnonzero(wanted[rows])[-1] + 1] for rows in parts]
    rows = np.concatenate(parts)
    (_, p, m), n, own = system.observation.shape, len(rows), _at(system, rows)
    A, Q = np.zeros((2, n, 3, m + p, m + p))
    A[:, :2, :m, :m], A[:, 2, :m, :m] = np.eye(m), own.transition
    A[:, 0, m:, :m], Q[:, 2, :m, :m] = own.observation, own.transition_cov
    c, y = np.zeros((n, 3, m + p)), np.full((n, 3, data.y.shape[1]), np.nan)
    c[:, 2, :m], y[:, 2] = own.transition_offset, data.y[rows]

    def padded(x: ndarray, axes: int) -> ndarray:
        return np.pad(x, [(0, 0)] * (x.ndim - axes) + [(0, p)] * axes)

    observing = padded(own.observation, 1), own.observation_offset, own.observation_cov
    pieces = [x.reshape(3 * n, *x.shape[2:]) for x in (A, c, Q)]
    pieces += [x.repeat(3, axis=0) if len(x) > 1 else x for x in observing]
    larger: System[ndarray] = System._make(
        [*pieces, padded(own.initial_mean, 1), padded(own.initial_cov, 2)]
    )
    bounds = 3 * np.cumsum([0, *map(len, parts)])
    run = square_root.smooth_states if smoothed else square_root.filter_states
    states = run(larger.packed(), Sequences(y.reshape(3 * n, -1), np.arange(3 * n), bounds))
    return rows, states.mean[1::3, :, m:], np.linalg.diagonal(states.cov[1::3])[..., m:]


def score_and_draw(
    y: ndarray,
    errors: ndarray,
    variances: ndarray,
    rng: np.random.Generator,
    terms: ndarray,
    draws: ndarray,
) -> None:
    """Fill in the log density of each normal prediction of y, and a draw from it.

    There are millions, so this works in place, and overwrites `errors` and `variances`.
    """
    np.multiply(np.sqrt(variances, out=terms), rng.standard_normal(out=draws), out=draws)
    draws += np.subtract(y, errors, out=terms)
    np.divide(np.square(errors, out=errors), variances, out=terms)
    terms += np.log(np.multiply(2 * np.pi, variances, out=variances), out=variances)
    terms *= -0.5
