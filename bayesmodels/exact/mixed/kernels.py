"""The LDLᵀ factorisation of a mixed model's equations, and what follows from it.

The matrix is A = Σₜ coefficients[t] · scales[i] · scales[j] at entry e, for each row (e, i, j) of
`terms`, plus 1 on the diagonal of each effect, and priorᵀ prior in the last block. Its last
unknowns are held at `given`, and the others, z, are integrated out of exp(−zᵀAz / 2). `prior` has
a column for each weight and for y, and no rows if the weights are given.
"""

import numpy as np
from numpy import ndarray

from bayesmodels.exact.jit import helper, inlined, kernel

_LEAST_PIVOT = 1e-11  # a pivot below this share of its diagonal has fewer than five digits left


# Places are unsigned, which spares each access Numba's test for an index from the end.
_at, _ONE = np.uint64, np.uint64(1)


@inlined
def _find(rows: ndarray, at: np.uint64, end: np.uint64, size: int, row: int) -> np.uint64:
    """The place of `row` in a column, from `at` on. If the rest is full, that is known."""
    guess = np.int64(end) - size + row
    if guess >= np.int64(at) and rows[_at(guess)] == row:
        return _at(guess)
    while rows[at] != row:
        at += _ONE
    return at


@helper
def _assemble(
    a: ndarray, scales: ndarray, coefficients: ndarray, terms: ndarray, starts: ndarray, last: int
) -> None:
    """A, but for the prior of the `last` block."""
    for e in range(len(a)):
        a[e] = 0.0
    for t in range(len(terms)):
        a[_at(terms[t, 0])] += coefficients[t] * scales[_at(terms[t, 1])] * scales[_at(terms[t, 2])]
    for j in range(len(starts) - 1 - last):
        a[_at(starts[j])] += 1.0


@helper
def _add_prior(a: ndarray, prior: ndarray, starts: ndarray, row: ndarray) -> None:
    """Rotate each row of `prior` into the last block of L and D (Gentleman 1973).

    Adding its squares to A would lose the data's digits beside a tight prior.
    """
    last = prior.shape[1]
    for k in range(len(prior)):
        weight = 1.0
        for j in range(last):
            row[j] = prior[k, j]
        for j in range(last):
            first, gain = starts[len(starts) - 1 - last + j], weight * row[j]
            if gain * row[j] > 0:
                pivot = a[first] + gain * row[j]
                kept, a[first] = a[first] / pivot, pivot
                weight *= kept
                for i in range(j + 1, last):
                    entry = a[first + i - j]
                    a[first + i - j] = kept * entry + gain / pivot * row[i]
                    row[i] -= row[j] * entry


@helper
def _factor(
    a: ndarray, prior: ndarray, given: ndarray, starts: ndarray, rows: ndarray, work: ndarray
) -> float:
    """Put L and D in place of A. Returns −(log det D + the least zᵀAz) / 2, or NaN."""
    size = len(starts) - 1
    free = size - len(given)
    for j in range(size):
        work[j] = a[_at(starts[j])]
    for j in range(free):
        first, end = _at(starts[j]), _at(starts[j + 1])
        a[first] = max(a[first], 0.0)  # rounding may leave less, where the data say nothing
        inverse = 1 / a[first] if a[first] > 0 else 0.0
        for p in range(first + _ONE, end):
            row, ratio = _at(rows[p]), a[p] * inverse
            at, stop = _at(starts[row]), _at(starts[row + _ONE])
            same_rows = stop - at == end - p
            for q in range(p, end):
                at = at if same_rows else _find(rows, at, stop, size, rows[q])
                a[at] -= ratio * a[q]
                at += _ONE
            a[p] = ratio
    _add_prior(a, prior, starts, work[size:])

    total, product, squares, largest = 0.0, 1.0, 0.0, 0.0
    for j in range(free):
        pivot = a[_at(starts[j])]
        if not pivot > _LEAST_PIVOT * work[j]:
            return np.nan
        if 1e-100 < product < 1e100 and 1e-100 < pivot < 1e100:  # one logarithm serves many
            product *= pivot
        else:
            total, product = total + np.log(product) + np.log(pivot), 1.0
    for j in range(len(given)):
        largest += work[free + j] * given[j] ** 2
        for i in range(j, len(given)):
            squares += (1 + (i > j)) * a[starts[free + j] + i - j] * given[i] * given[j]
    if not 1 + squares > _LEAST_PIVOT * largest:
        return np.nan
    return -(total + np.log(product) + squares) / 2


@helper
def _moments(s: ndarray, a: ndarray, given: ndarray, starts: ndarray, rows: ndarray) -> None:
    """E[z zᵀ] at the entries of the pattern, by Takahashi's recursion."""
    size = len(starts) - 1
    free = size - len(given)
    for e in range(len(s)):
        s[e] = 0.0
    for j in range(len(given)):
        for i in range(j, len(given)):
            s[starts[free + j] + i - j] = given[i] * given[j]
    for j in range(free - 1, -1, -1):
        first, end = _at(starts[_at(j)]), _at(starts[_at(j + 1)])
        diagonal = 1 / a[first]
        for p in range(first + _ONE, end):
            row, ratio = _at(rows[p]), a[p]
            at, stop = _at(starts[row]), _at(starts[row + _ONE])
            same_rows, own = stop - at == end - p, s[p] - s[at] * ratio
            for q in range(p + _ONE, end):
                at = at + _ONE if same_rows else _find(rows, at, stop, size, rows[q])
                own -= s[at] * a[q]
                s[q] -= s[at] * ratio
            s[p] = own
            diagonal -= own * ratio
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
    _assemble(a, scales, coefficients, terms, starts, prior.shape[1])
    value = _factor(a, prior, given, starts, rows, s)
    if not wanted or np.isnan(value):
        return value, by_scale, by_prior, by_given
    _moments(s, a, given, starts, rows)
    size, last = len(starts) - 1, prior.shape[1]
    for k in range(len(prior)):
        for j in range(last):
            for i in range(last):
                by_prior[k, j] -= prior[k, i] * s[starts[size - last + min(i, j)] + abs(i - j)]
    for j in range(size):  # the derivative in an entry of A; one below the diagonal counts twice
        s[_at(starts[j])] /= 2
    t = 0
    while t < len(terms):  # terms with the same two scales come together
        i, j, weight = terms[t, 1], terms[t, 2], 0.0
        while t < len(terms) and terms[_at(t), 1] == i and terms[_at(t), 2] == j:
            weight += s[_at(terms[_at(t), 0])] * coefficients[_at(t)]
            t += 1
        by_scale[i] -= weight * scales[j]
        by_scale[j] -= weight * scales[i]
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
        _assemble(a, scales[n], coefficients, terms, starts, priors.shape[2])
        values[n] = _factor(a, priors[n], givens[n], starts, rows, s)
        for j in range(free - 1, -1, -1):
            first, end = _at(starts[_at(j)]), _at(starts[_at(j + 1)])
            total = z[n, _at(j)] / np.sqrt(a[first])
            for p in range(first + _ONE, end):
                row = rows[p]
                total -= a[p] * (z[n, _at(row)] if row < free else givens[n, _at(row - free)])
            z[n, _at(j)] = total
        if len(places):
            _moments(s, a, zeros, starts, rows)
            for k in range(len(places)):
                covariances[n, k] = s[places[k]]
    return values, covariances
