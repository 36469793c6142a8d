"""Each built-in emission's table of log-likelihoods, and the gradient of Σ weights · table.

A family's parameters come as two arrays with one row for each state, `a` and `b`:

normal       mu (K, series)         sd (K, series)
mvnormal     mu (K, series)         cov (K, series²)
poisson      rate (K, series)       (K, 0)
exponential  rate (K, series)       (K, 0)
categorical  probs (K, categories)  (K, 0)

Parameters out of range put NaN in the table, which the recursions score as impossible.
"""

import math

import numpy as np

from bayesmodels.exact.hmm.vectors import summing, total
from bayesmodels.exact.jit import helper, inlined, kernel

NORMAL, MVNORMAL, POISSON, EXPONENTIAL, CATEGORICAL = range(5)
LOG_ROOT_TAU = 0.5 * math.log(2 * math.pi)
SUM_TOLERANCE = 1e-5  # how far from 1 a tensor's probabilities may sum, as in pm.Categorical
_LOG_FACTORIALS = np.array([math.lgamma(n + 1) for n in range(256)])

type Pair = tuple[np.ndarray, np.ndarray]


@helper
def is_distribution(p: np.ndarray) -> bool:
    for k in range(len(p)):
        if not p[k] >= 0:
            return False
    return abs(total(p) - 1) <= SUM_TOLERANCE


@inlined
def log_factorial(count: float) -> float:
    """Infinite for what is not a count."""
    if count < 0 or count != np.floor(count):
        return np.inf
    return _LOG_FACTORIALS[int(count)] if count < 256 else math.lgamma(count + 1)


@summing
def weighted_moments(
    y: np.ndarray, weights: np.ndarray, center: float, factor: float
) -> tuple[float, float, float]:
    """Σ w, Σ w z and Σ w z² over the observed steps, for z = (y − center) · factor."""
    count = first = second = 0.0
    for t in range(len(y)):
        used = (y[t] == y[t]) & (weights[t] != 0)
        z = _standardized(y[t], center, factor) if used else 0.0
        count += weights[t] if used else 0.0
        first += weights[t] * z
        second += weights[t] * z * z
    return count, first, second


@inlined
def _standardized(y: float, center: float, factor: float) -> float:
    return (y - center) * factor  # kept apart so that `summing` may not rearrange it


@kernel
def moments(y: np.ndarray, weights: np.ndarray, centers: np.ndarray) -> np.ndarray:
    """`weighted_moments` about `centers`, for each state and series: (3, K, series)."""
    out = np.empty((3, len(weights), len(y)))
    for k in range(len(weights)):
        for j in range(len(y)):
            sums = weighted_moments(y[j], weights[k], centers[k, j], 1.0)
            out[0, k, j], out[1, k, j], out[2, k, j] = sums
    return out


@kernel
def normal(y: np.ndarray, mu: np.ndarray, sd: np.ndarray) -> np.ndarray:
    table = np.zeros((len(mu), y.shape[1]))
    for k in range(len(mu)):
        for j in range(len(y)):
            center, factor, height = mu[k, j], 1 / sd[k, j], -np.log(sd[k, j]) - LOG_ROOT_TAU
            for t in range(y.shape[1]):
                z = (y[j, t] - center) * factor
                table[k, t] += height - 0.5 * z * z if y[j, t] == y[j, t] else 0.0
    return table


@kernel
def normal_pullback(y: np.ndarray, mu: np.ndarray, sd: np.ndarray, weights: np.ndarray) -> Pair:
    d_mu, d_sd = np.empty(mu.shape), np.empty(sd.shape)
    for k in range(len(mu)):
        for j in range(len(y)):
            count, first, second = weighted_moments(y[j], weights[k], mu[k, j], 1 / sd[k, j])
            d_mu[k, j], d_sd[k, j] = first / sd[k, j], (second - count) / sd[k, j]
    return d_mu, d_sd


@kernel
def poisson(y: np.ndarray, rate: np.ndarray, _: np.ndarray) -> np.ndarray:
    table, base = np.zeros((len(rate), y.shape[1])), np.empty(y.shape[1])
    for j in range(len(y)):
        for t in range(y.shape[1]):
            base[t] = log_factorial(y[j, t]) if y[j, t] == y[j, t] else 0.0
        for k in range(len(rate)):
            mean, log_mean = rate[k, j], np.log(rate[k, j])
            at_zero = 0.0 if mean >= 0 else np.nan
            for t in range(y.shape[1]):
                term = (y[j, t] * log_mean if y[j, t] > 0 else at_zero) - mean - base[t]
                table[k, t] += term if y[j, t] == y[j, t] else 0.0
    return table


@kernel
def poisson_pullback(y: np.ndarray, rate: np.ndarray, b: np.ndarray, weights: np.ndarray) -> Pair:
    d_rate = np.empty(rate.shape)
    for k in range(len(rate)):
        for j in range(len(y)):
            count, events, _ = weighted_moments(y[j], weights[k], 0.0, 1.0)
            d_rate[k, j] = (events / rate[k, j] if events else 0.0) - count
    return d_rate, np.empty(b.shape)


@kernel
def exponential(y: np.ndarray, rate: np.ndarray, _: np.ndarray) -> np.ndarray:
    table = np.zeros((len(rate), y.shape[1]))
    for k in range(len(rate)):
        for j in range(len(y)):
            speed, height = rate[k, j], np.log(rate[k, j])
            for t in range(y.shape[1]):
                term = height - speed * y[j, t] if y[j, t] >= 0 else -np.inf
                table[k, t] += term if y[j, t] == y[j, t] else 0.0
    return table


@kernel
def exponential_pullback(
    y: np.ndarray, rate: np.ndarray, b: np.ndarray, weights: np.ndarray
) -> Pair:
    d_rate = np.empty(rate.shape)
    for k in range(len(rate)):
        for j in range(len(y)):
            count, waited, _ = weighted_moments(y[j], weights[k], 0.0, 1.0)
            d_rate[k, j] = count / rate[k, j] - waited
    return d_rate, np.empty(b.shape)


@kernel
def categorical(y: np.ndarray, probs: np.ndarray, _: np.ndarray) -> np.ndarray:
    table, logs = np.zeros((len(probs), y.shape[1])), np.empty(probs.shape[1])
    for k in range(len(probs)):
        valid = is_distribution(probs[k])
        for c in range(len(logs)):
            logs[c] = np.log(probs[k, c]) if valid else np.nan
        for t in range(y.shape[1]):
            code = y[0, t]
            if code == code:
                known = 0 <= code < len(logs) and code == int(code)
                table[k, t] = logs[int(code)] if known else -np.inf
    return table


@kernel
def categorical_pullback(
    y: np.ndarray, probs: np.ndarray, b: np.ndarray, weights: np.ndarray
) -> Pair:
    d_probs = np.zeros(probs.shape)
    for k in range(len(probs)):
        for t in range(y.shape[1]):
            if weights[k, t] > 0 and 0 <= y[0, t] < probs.shape[1]:
                d_probs[k, int(y[0, t])] += weights[k, t] / probs[k, int(y[0, t])]
    return d_probs, np.empty(b.shape)


@helper
def whiten(y: np.ndarray, t: int, cov: np.ndarray, root: np.ndarray, white: np.ndarray) -> float:
    """Factor the covariance of the entries seen at step t; return the log density at the mean.

    `root` gets the Cholesky factor and `white` its inverse, both zero in the rows of gaps.
    """
    P, height = len(y), 0.0
    for i in range(P):
        for j in range(P):
            root[i, j] = white[i, j] = 0.0
        if y[i, t] != y[i, t]:
            continue
        for j in range(i + 1):
            if y[j, t] == y[j, t]:
                left = 0.5 * (cov[i * P + j] + cov[j * P + i])
                for m in range(j):
                    left -= root[i, m] * root[j, m]
                root[i, j] = np.sqrt(left) if i == j else left / root[j, j]
        white[i, i] = 1 / root[i, i]
        for j in range(i):
            for m in range(j, i):
                white[i, j] -= root[i, m] * white[m, j] * white[i, i]
        height -= np.log(root[i, i]) + LOG_ROOT_TAU
    return height


@inlined
def new_gaps(y: np.ndarray, t: int) -> bool:
    """Whether step t is the first, or has other gaps than the step before."""
    changed = t == 0
    for j in range(len(y) if t else 0):
        changed |= (y[j, t] == y[j, t]) != (y[j, t - 1] == y[j, t - 1])
    return changed


@inlined
def score(y: np.ndarray, t: int, mu: np.ndarray, white: np.ndarray, i: int) -> float:
    """Entry i of step t, in sds from its mean given the entries before it."""
    z = 0.0
    for j in range(i + 1):
        z += white[i, j] * (y[j, t] - mu[j]) if y[j, t] == y[j, t] else 0.0
    return z


@kernel
def mvnormal(y: np.ndarray, mu: np.ndarray, cov: np.ndarray) -> np.ndarray:
    P, T = y.shape
    table, root, white, height = np.empty((len(mu), T)), np.empty((P, P)), np.empty((P, P)), 0.0
    for k in range(len(mu)):
        center = mu[k]
        for t in range(T):
            if new_gaps(y, t):
                height = whiten(y, t, cov[k], root, white)
            table[k, t] = height
            for i in range(P):
                table[k, t] -= 0.5 * score(y, t, center, white, i) ** 2
    return table


@kernel
def mvnormal_pullback(y: np.ndarray, mu: np.ndarray, cov: np.ndarray, weights: np.ndarray) -> Pair:
    P, T = y.shape
    d_mu, d_cov = np.zeros(mu.shape), np.zeros(cov.shape)
    root, white, pulled = np.empty((P, P)), np.empty((P, P)), np.empty(P)
    for k in range(len(mu)):
        center, count = mu[k], 0.0
        for t in range(T + 1):
            if t == T or new_gaps(y, t):
                for i in range(P if count else 0):  # the precision's part, once for a run of steps
                    for j in range(P):
                        for m in range(P):
                            d_cov[k, i * P + j] -= 0.5 * count * white[m, i] * white[m, j]
                if t == T:
                    break
                whiten(y, t, cov[k], root, white)
                count = 0.0
            if weights[k, t] == 0:
                continue
            count += weights[k, t]
            for i in range(P):
                z, pulled[i] = score(y, t, center, white, i), 0.0
                for j in range(i + 1):
                    pulled[j] += white[i, j] * z
            for i in range(P):
                d_mu[k, i] += weights[k, t] * pulled[i]
                for j in range(P):
                    d_cov[k, i * P + j] += 0.5 * weights[k, t] * pulled[i] * pulled[j]
    return d_mu, d_cov


TABLES = (normal, mvnormal, poisson, exponential, categorical)
PULLBACKS = (
    normal_pullback, mvnormal_pullback, poisson_pullback, exponential_pullback,
    categorical_pullback,
)  # fmt: skip
