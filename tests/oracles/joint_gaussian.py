"""A linear Gaussian state-space model as one dense Gaussian over all states and observations.

Diffuse states are regression coefficients under a flat prior, removed by generalised least
squares. There is no recursion over the observations.
"""

from types import SimpleNamespace

import numpy as np
from scipy.linalg import block_diag


def at(piece, t):
    return piece[t if len(piece) > 1 else 0]


def joint(A, c, Q, B, d, R, a0, P0, steps):
    """Mean, covariance and loading on the diffuse states of (all states, all observations)."""
    m = len(a0)
    diffuse = np.isinf(np.diag(P0))
    proper = np.where(diffuse[:, None] | diffuse, 0.0, P0)
    # States are a linear map of the first state and the shocks.
    lift = np.eye(steps * m)
    for t in range(1, steps):
        lift[t * m : (t + 1) * m, : t * m] = at(A, t - 1) @ lift[(t - 1) * m : t * m, : t * m]
    both = np.vstack([lift, block_diag(*(at(B, t) for t in range(steps))) @ lift])
    shock_mean = np.concatenate([a0, *(at(c, t) for t in range(steps - 1))])
    shock_cov = block_diag(proper, *(at(Q, t) for t in range(steps - 1)))
    mean = both @ shock_mean
    mean[steps * m :] += np.concatenate([at(d, t) for t in range(steps)])
    cov = both @ shock_cov @ both.T
    cov[steps * m :, steps * m :] += block_diag(*(at(R, t) for t in range(steps)))
    return mean, cov, both[:, :m][:, diffuse]


def condition(y, A, c, Q, B, d, R, a0, P0):
    """The log-likelihood of y (statsmodels' diffuse convention) and the posterior of the path."""
    steps, m = len(y), len(a0)
    mean, cov, flat = joint(A, c, Q, B, d, R, a0, P0, steps)
    seen = steps * m + np.flatnonzero(~np.isnan(y.ravel()))
    states = np.arange(steps * m)
    residual = y.ravel()[seen - steps * m] - mean[seen]
    X = flat[seen]
    k = X.shape[1]
    bordered = np.block([[cov[np.ix_(seen, seen)], X], [X.T, np.zeros((k, k))]])
    inverse = np.linalg.inv(bordered)
    residual = np.concatenate([residual, np.zeros(k)])
    cross = np.hstack([cov[np.ix_(states, seen)], flat[states]])
    path_cov = cov[np.ix_(states, states)] - cross @ inverse @ cross.T
    quadratic = residual @ inverse @ residual
    return SimpleNamespace(
        log_likelihood=-0.5
        * (len(seen) * np.log(2 * np.pi) + np.linalg.slogdet(bordered)[1] + quadratic),
        mean=(mean[states] + cross @ inverse @ residual).reshape(steps, m),
        cov=np.einsum("titj->tij", path_cov.reshape(steps, m, steps, m)),
        path_cov=path_cov,
        condition_number=np.linalg.cond(bordered) if len(bordered) else 1.0,
    )
