"""The mean of scores from forecasts that overlap, with its standard error.

Neighbouring origins forecast some of the same rows, so their scores are correlated. The variance of
the mean is estimated from the slowest cosines of the scores, which that correlation barely
distorts. It cannot be negative, and the mean over its standard error follows Student's t.

Reference: Lazarus, Lewis, Stock and Watson (2018), HAR inference: recommendations for practice,
Journal of Business and Economic Statistics 36, 541–559.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import fft, special


class Mean(NamedTuple):
    value: float
    standard_error: float
    p_value: float  # two-sided, of a true mean of 0


def mean_with_error(scores: np.ndarray, overlap: int) -> Mean:
    """`scores` is (origin, horizon), with NaN for none. Each origin overlaps the next `overlap`.

    A poor model's errors are correlated beyond the overlap too, so the cosines are always few.
    """
    counts = np.count_nonzero(~np.isnan(scores), axis=1)
    if not counts.any():
        return Mean(np.nan, np.nan, np.nan)
    with np.errstate(invalid="ignore"):  # a log score can be infinite
        mean = np.nansum(scores) / counts.sum()
    scored = int(np.count_nonzero(counts))
    cosines = min(scored - 1, int(scored / (1 + 1.5 * overlap)), math.ceil(0.4 * scored ** (2 / 3)))
    if cosines < 1 or not np.isfinite(mean):
        return Mean(mean, np.nan, np.nan)
    shares = np.nansum(scores - mean, axis=1)[counts > 0] / counts.sum()
    error = np.sqrt(scored * np.mean(fft.dct(shares, norm="ortho")[1 : cosines + 1] ** 2))
    p_value = 2 * special.stdtr(cosines, -abs(mean) / error) if error else np.nan
    return Mean(mean, error, p_value)
