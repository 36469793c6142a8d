"""The LDLᵀ factorisation of a mixed model's equations, and what follows from it.

The matrix is A = Σₜ coefficients[t] · scales[i] · scales[j] at entry e, for each row (e, i, j) of
`terms`, plus 1 on the diagonal of each effect and `prior` in the last block. Its last unknowns are
held at `given`, and the others, z, are integrated out of exp(−zᵀAz / 2).
"""

import numpy as np
from numpy import ndarray

from bayesmodels.exact.jit import helper, inlined, kernel

_LEAST_PIVOT = 1e-11  # a pivot below this share of its diagonal has fewer than five digits left


@inlined
def _find(rows: ndarray, at: int, end: int, size: int, row: int) -> int:
    """The place of `row` in a column, from `at` on. If the column is full below it, that is known."""
    guess = end - size + row
    if guess >= at and rows[guess] == row:
        return guess
    while rows[at] != row:
        at += 1
    return at


@helper
def _assemble(
    a: ndarray,
    scales: ndarray,
    prior: ndarray,
    coefficients: ndarray,
    terms: ndarray,
    starts: ndarray,
) -> None:
    for e in range(len(a)):
        a[e] = 0.0
    for t in range(len(terms)):
        a[terms[t, 0]] += coefficients[t] * scales[terms[t, 1]] * scales[terms[t, 2]]
    effects = len(starts) - 1 - len(prior)
    for j in range(effects):
        a[starts[j]] += 1.0
    for j in range(len(prior)):
        for i in range(j, len(prior)):
            a[starts[effects + j] + i - j] += prior[i, j]


@helper
def _factor(a: ndarray, given: ndarray, starts: ndarray, rows: ndarray, work: ndarray) -> float:
    """Put L and D in place of A. Returns −(log det D + the least zᵀAz) / 2, or NaN if that is lost."""
    size = len(starts) - 1
    free, total = size - len(given), 0.0
    for j in range(free):
        work[j] = a[starts[j]]
    for j in range(free):
        pivot, end = a[starts[j]], starts[j + 1]
        if not pivot > _LEAST_PIVOT * work[j]:
            return np.nan
        total += np.log(pivot)
        for p in range(starts[j] + 1, end):
            ratio, at, stop = a[p] / pivot, starts[rows[p]], starts[rows[p] + 1]
            for q in range(p, end):
                at = _find(rows, at, stop, size, rows[q])
                a[at] -= ratio * a[q]
            a[p] = ratio
    for j in range(len(given)):
        for i in range(j, len(given)):
            total += (1 + (i > j)) * a[starts[free + j] + i - j] * given[i] * given[j]
    return -total / 2


@helper
def _moments(s: ndarray, a: ndarray, given: ndarray, starts: ndarray, rows: ndarray) -> None:
    """E[z zᵀ] at the entries of the pattern, by Takahashi's recursion."""
    size = len(starts) - 1
    free = size - len(given)
    for j in range(len(given)):
        for i in range(j, len(given)):
            s[starts[free + j] + i - j] = given[i] * given[j]
    for j in range(free - 1, -1, -1):
        first, end = starts[j], starts[j + 1]
        for p in range(first + 1, end):
            s[p] = 0.0
        diagonal = 1 / a[first]
        for p in range(first + 1, end):
            at, stop = starts[rows[p]], starts[rows[p] + 1]
            own = s[p] - s[at] * a[p]
            for q in range(p + 1, end):
                at = _find(rows, at, stop, size, rows[q])
                own -= s[at] * a[q]
                s[q] -= s[at] * a[p]
            s[p] = own
            diagonal -= own * a[p]
        s[first] = diagonal


@kernel
def density(
    scales: ndarray,
    prior: ndarray,
    given: ndarray,
    coefficients: ndarray,
    terms: ndarray,
    starts: ndarray,
    rows: ndarray,
    wanted: int,
) -> tuple[float, ndarray, ndarray, ndarray]:
    """The log of the integral, less its constants, with its gradients in the first three."""
    a, s = np.empty(len(rows)), np.empty(len(rows))
    by_scale, by_prior, by_given = (
        np.zeros(len(scales)),
        np.zeros(prior.shape),
        np.zeros(len(given)),
    )
    _assemble(a, scales, prior, coefficients, terms, starts)
    value = _factor(a, given, starts, rows, s)
    if not wanted or np.isnan(value):
        return value, by_scale, by_prior, by_given
    _moments(s, a, given, starts, rows)
    size = len(starts) - 1
    for j in range(size):  # the derivative in an entry of A; one below the diagonal counts twice
        s[starts[j]] /= 2
    for t in range(len(terms)):
        weight = s[terms[t, 0]] * coefficients[t]
        by_scale[terms[t, 1]] -= weight * scales[terms[t, 2]]
        by_scale[terms[t, 2]] -= weight * scales[terms[t, 1]]
    for j in range(len(prior)):
        for i in range(j, len(prior)):
            by_prior[i, j] = -s[starts[size - len(prior) + j] + i - j]
    for j in range(len(given)):
        for i in range(len(given)):
            by_given[j] -= a[starts[size - len(given) + min(i, j)] + abs(i - j)] * given[i]
    return value, by_scale, by_prior, by_given


@kernel
def solve(
    scales: ndarray,
    priors: ndarray,
    givens: ndarray,
    coefficients: ndarray,
    terms: ndarray,
    starts: ndarray,
    rows: ndarray,
    z: ndarray,
    places: ndarray,
) -> tuple[ndarray, ndarray]:
    """For each of a stack: `density`'s value, and the covariance of z at `places` in the pattern.

    Unless it has no columns, `z` holds standard normals, and is overwritten with draws. Zeros give
    the mean.
    """
    a, s, zeros = np.empty(len(rows)), np.empty(len(rows)), np.zeros(givens.shape[1])
    values, covariances = np.empty(len(scales)), np.empty((len(scales), len(places)))
    free = z.shape[1]
    for n in range(len(scales)):
        _assemble(a, scales[n], priors[n], coefficients, terms, starts)
        values[n] = _factor(a, givens[n], starts, rows, s)
        for j in range(free - 1, -1, -1):
            total = z[n, j] / np.sqrt(a[starts[j]])
            for p in range(starts[j] + 1, starts[j + 1]):
                total -= a[p] * (z[n, rows[p]] if rows[p] < free else givens[n, rows[p] - free])
            z[n, j] = total
        if len(places):
            _moments(s, a, zeros, starts, rows)
            for k in range(len(places)):
                covariances[n, k] = s[places[k]]
    return values, covariances
