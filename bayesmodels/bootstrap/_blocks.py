"""Blocks of consecutive rows: drawing them, and choosing their length."""

import math

import numpy as np

SCHEMES = ("circular", "moving", "stationary")


def draw_rows(n: int, length: int, scheme: str, rng: np.random.Generator) -> np.ndarray:
    """The row numbers of one resample."""
    steps = np.arange(n)
    if scheme == "stationary":
        is_first = rng.random(n) < 1 / length
        is_first[0] = True
    else:
        is_first = steps % length == 0
    firsts, block = np.flatnonzero(is_first), np.cumsum(is_first) - 1
    starts = rng.integers(n - length + 1 if scheme == "moving" else n, size=len(firsts))
    return (starts[block] + steps - firsts[block]) % n


def best_length(x: np.ndarray, scheme: str) -> int:
    """The length that best estimates the variance of the mean of `x`, in which NaN is a gap.

    This is the plug-in rule of Politis and White, with the constants as corrected by Patton: a
    flat-top window, twice as wide as the last lag before a run of negligible autocorrelations.
    """
    n, seen = len(x), np.isfinite(x)
    if seen.sum() < 2 or np.ptp(x[seen]) == 0:
        return 1
    x = np.where(seen, x - x[seen].mean(), 0) / np.ptp(x[seen])
    run = max(5, math.ceil(math.sqrt(math.log10(n))))
    widest = min(math.ceil(math.sqrt(n)) + run, n - 1)
    spectrum = np.abs(np.fft.rfft(x, 2 * n)) ** 2
    covariances = np.fft.irfft(spectrum)[: min(widest + run + 1, n)]
    rho = covariances[1:] / covariances[0]
    negligible = np.abs(rho) < 2 * math.sqrt(math.log10(n) / n)
    last = next((m for m in range(widest) if negligible[m : m + run].all()), widest)
    width = min(2 * max(last, 1), widest)
    lags = np.arange(1, width + 1)
    weighted = np.minimum(1, 2 * (1 - lags / width)) * rho[:width]
    bias, variance = 2 * lags @ weighted, 1 + 2 * weighted.sum()
    longest = math.ceil(min(3 * math.sqrt(n), n / 3))
    if variance == 0:
        return longest
    best = ((1 if scheme == "stationary" else 1.5) * n * (bias / variance) ** 2) ** (1 / 3)
    return min(max(math.ceil(best), 1), longest)
