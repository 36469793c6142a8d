"""A model in the layout that the kernels take."""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from bayesmodels.exact.jit import part
from bayesmodels.exact.kalman.augmented.rows import padded
from bayesmodels.exact.kalman.stationary import stationary

CONSTANT = -1
"""The coefficient of an entry that is its weight alone."""


class Layout[T](NamedTuple):
    """All of a model of m states but its *coefficients*, a vector whose first is the noise's sd.

    An entry of the matrix [A | G] is a weight times a coefficient, and entries at one place add up.
    No state that starts stationary may depend on one that starts diffuse.
    """

    loadings: T  # z: (1 or T, m)
    units: T  # (m,): 0 for a stationary state; for a diffuse one, a size that moves y by about 1
    weights: T  # (entries,)
    entries: T  # (entries, 3): row, column and coefficient. G's columns count on from m
    lags: T  # (1,): how many states, at the end, are only the earlier values of y
    order: T  # row numbers, sequence by sequence; empty for one sequence of any length
    bounds: T  # sequence g is the rows order[bounds[g]:bounds[g + 1]]


class System(NamedTuple):
    """The first m states of a layout, at one value of the coefficients."""

    m: int
    k: int  # how many start diffuse
    noise: float  # the variance of y's own noise
    unit: float  # a typical variance; 0 if the model is impossible
    moves: ndarray  # for each entry of A: row, column, and its number in the layout
    a: ndarray
    pairs: ndarray  # for each term of Q = G Gᵀ: row, column, and the numbers of its two entries
    q: ndarray
    start: ndarray  # [P | X] at first: k columns for the diffuse states, then one for the data
    settled: ndarray  # the stationary states
    settled_transition: ndarray
    settled_cov: ndarray


@part
def checked_rows(y: ndarray, layout: Layout) -> tuple[ndarray, ndarray]:
    """Refuse a y that does not fit, since kernels check no index. Returns (order, bounds)."""
    n = len(y)
    if len(layout.loadings) not in (1, n) or len(layout.order) not in (0, n):
        raise ValueError("y must have one row for each row of the model's x and groups")
    if len(layout.order):
        return layout.order, layout.bounds
    order, bounds = np.empty(n, np.int64), np.empty(2, np.int64)
    for t in range(n):
        order[t] = t
    bounds[0], bounds[1] = 0, n
    return order, bounds


@part
def taken(y: ndarray, rows: ndarray) -> ndarray:
    series = np.empty(len(rows))
    for t in range(len(rows)):
        series[t] = y[rows[t]]
    return series


@part
def entry_values(coefficients: ndarray, layout: Layout) -> ndarray:
    values = np.empty(len(layout.weights))
    for e in range(len(values)):
        which = layout.entries[e, 2]
        values[e] = layout.weights[e] * (1.0 if which == CONSTANT else coefficients[which])
    return values


@part
def assemble(coefficients: ndarray, layout: Layout, m: int) -> System:
    """The sparse matrices and the start.

    A diffuse state also starts with a finite variance. Added to a flat prior that changes nothing,
    and it keeps the variance of each prediction above zero when y has no noise of its own.
    """
    entries, units, values = layout.entries, layout.units, entry_values(coefficients, layout)
    count, states = len(values), len(units)
    most = 0
    for e in range(count):
        for f in range(count):
            most += entries[e, 1] == entries[f, 1]
    moves, a = np.empty((count, 3), np.int64), np.empty(count)
    pairs, q = np.empty((most, 4), np.int64), np.empty(most)
    n_moves = n_pairs = 0
    unit = noise = coefficients[0] ** 2
    for e in range(count):
        i, j = entries[e, 0], entries[e, 1]
        if j >= states:
            unit += (values[e] / (units[i] or 1.0)) ** 2
            for f in range(count):
                if entries[f, 1] == j:
                    pairs[n_pairs, 0], pairs[n_pairs, 1] = i, entries[f, 0]
                    pairs[n_pairs, 2], pairs[n_pairs, 3], q[n_pairs] = e, f, values[e] * values[f]
                    n_pairs += 1
        elif i < m:
            moves[n_moves, 0], moves[n_moves, 1], moves[n_moves, 2], a[n_moves] = i, j, e, values[e]
            n_moves += 1

    settled, place, s = np.empty(m, np.int64), np.empty(m, np.int64), 0
    for i in range(m):
        settled[s], place[i] = i, s
        s += units[i] == 0
    size, k = padded(m), m - s
    start = np.zeros((size, size + padded(k + 1)))
    for i in range(m):
        start[i, i], start[i, size + i - place[i]] = unit * units[i] ** 2, units[i]

    A, cov = np.zeros((s, s)), np.zeros((s, s))
    for e in range(n_moves):
        if units[moves[e, 0]] == 0:
            A[place[moves[e, 0]], place[moves[e, 1]]] += a[e]
    for e in range(n_pairs):
        if units[pairs[e, 0]] == 0:
            cov[place[pairs[e, 0]], place[pairs[e, 1]]] += q[e]
    if s:
        cov = stationary(A, np.zeros(s), cov)[1]
    for i in range(s):
        if not cov[i, i] >= 0:
            unit = 0.0
        for j in range(s):
            start[settled[i], settled[j]] = cov[i, j]
    unit = unit if unit < np.inf else 0.0
    moves, a, pairs, q = moves[:n_moves], a[:n_moves], pairs[:n_pairs], q[:n_pairs]
    return System(m, k, noise, unit, moves, a, pairs, q, start, settled[:s], A, cov)
