"""The stationary distribution of s[t + 1] = A s[t] + c + noise, by doubling."""

import numpy as np
from numpy import ndarray

from bayesmodels.exact.jit import kernel
from bayesmodels.exact.kalman import algebra as la


@kernel
def stationary(A: ndarray, c: ndarray, Q: ndarray) -> tuple[ndarray, ndarray]:
    """Σ Aᵏ c and Σ Aᵏ Q Aᵏᵀ. Each pass doubles the number of terms.

    If A has an eigenvalue on or outside the unit circle, the covariance is −I, which is no
    covariance: the likelihood is then −inf, and its gradient stays free of NaN.
    """
    m = len(A)
    mean, cov, power = c.copy(), Q.copy(), A.copy()
    earlier, W, Wt = np.empty(m), np.empty((m, m)), np.empty((m, m))
    for _ in range(50):
        for i in range(m):
            earlier[i] = mean[i]
        vanished = True
        for i in range(m):
            mean[i] += la.dot(power, i, earlier)
            for j in range(m):
                vanished &= abs(power[i, j]) < 1e-60
        la.product(W, power, cov, False)
        la.transpose(Wt, W)
        la.product(cov, power, Wt, True)
        la.symmetrise(cov)
        if vanished:
            return mean, cov
        la.product(W, power, power, False)
        la.assign(power, W)
    la.clear(cov)
    for i in range(m):
        mean[i], cov[i, i] = 0.0, -1.0
    return mean, cov
