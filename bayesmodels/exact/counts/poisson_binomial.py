"""The number of successes in independent trials that each have their own chance."""

import numpy as np
from scipy import signal


def pmf(chances: np.ndarray) -> np.ndarray:
    """P(0), ..., P(n): the product of the trials' polynomials, taken in pairs by FFT."""
    factors = np.column_stack([1 - chances, chances])
    while len(factors) > 1:
        if len(factors) % 2:
            factors = np.vstack([factors, np.eye(1, factors.shape[1])])
        factors = signal.fftconvolve(factors[::2], factors[1::2], axes=1)
    masses = np.maximum(factors[0, : len(chances) + 1], 0)  # rounding leaves ±1e-17 for 0
    return masses / masses.sum()


def ppf(chances: np.ndarray, q: np.ndarray) -> np.ndarray:
    """The least count whose cumulative probability exceeds each `q`."""
    return np.searchsorted(np.cumsum(pmf(chances))[:-1], q, side="right")
