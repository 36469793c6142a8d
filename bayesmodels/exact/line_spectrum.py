"""The coefficients of a stationary autoregression, by its line spectral frequencies.

With A(z) = 1 − Σ ar[k] zᵏ, the polynomials A(z) ± zᵖ⁺¹ A(1/z) have their roots on the unit circle,
and in turn, exactly if A is stationary. The cosines of those p roots are the *lines*, which fall
from 1 to −1. The coefficients are linear in each line right up to the edge of the region, where two
lines meet. Partial autocorrelations all bend sharply near a unit root, which NUTS cannot follow.

Reference: Itakura (1975), Journal of the Acoustical Society of America 57, S35.
"""

import numpy as np
from numpy import ndarray

from bayesmodels.exact.jit import kernel


@kernel
def from_lines(lines: ndarray) -> tuple[ndarray, ndarray]:
    """The coefficients, and their Jacobian (coefficient, line)."""
    p = len(lines)
    ar, jacobian, terms = np.zeros(p), np.empty((p, p)), np.empty(p + 2)
    # Each of the two polynomials, and then its derivative in each line, is a product of factors.
    for which in range(-2, p):
        odd = which % 2
        for k in range(p + 2):
            terms[k] = k == 0
        if p % 2 == 0:
            terms[1] = 1 - 2 * odd
        elif odd:
            terms[2] = -1
        for i in range(odd, p, 2):
            ends, middle = (0.0, -2.0) if i == which else (1.0, -2 * lines[i])
            for k in range(p + 1, -1, -1):
                terms[k] *= ends
                terms[k] += middle * terms[k - 1] if k > 0 else 0.0
                terms[k] += ends * terms[k - 2] if k > 1 else 0.0
        for k in range(p):
            if which < 0:
                ar[k] -= terms[k + 1] / 2
            else:
                jacobian[k, which] = -terms[k + 1] / 2
    return ar, jacobian


@kernel
def to_lines(ar: ndarray, halvings: int) -> tuple[ndarray]:
    """The inverse, by bisection, or NaN if `ar` is not stationary. That test needs no halvings."""
    p, partials, lines = len(ar), ar.copy(), np.empty(len(ar))
    inside = True
    for k in range(p - 1, -1, -1):
        r = partials[k]
        inside &= abs(r) < 1
        for i in range((k + 1) // 2):
            low, high = partials[i], partials[k - 1 - i]
            partials[i] = (low + r * high) / (1 - r * r)
            partials[k - 1 - i] = (high + r * low) / (1 - r * r)
    # The phase of A(z) / (zᵖ⁺¹ A(1/z)) rises with the frequency, and is a multiple of π at a line.
    for i in range(p):
        frequency, step = np.pi / 2, np.pi / 4
        for _ in range(halvings):
            phase = frequency
            for r in partials:
                phase += frequency + 2 * np.arctan2(r * np.sin(phase), 1 - r * np.cos(phase))
            frequency, step = frequency + (step if phase < (i + 1) * np.pi else -step), step / 2
        lines[i] = np.cos(frequency) if inside else np.nan
    return (lines,)


def same_polynomial(order: int) -> tuple[ndarray, ndarray]:
    """Pairs of lines. The Jacobian's |det| is the product of their distances, times 2^⌊p²/4⌋."""
    first, second = np.triu_indices(order, 1)
    same = (second - first) % 2 == 0
    return first[same], second[same]
