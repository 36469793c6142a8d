"""The filter and its adjoint over every sequence, for a model of any size."""

import numpy as np
from numpy import ndarray

from bayesmodels.exact.jit import part
from bayesmodels.exact.kalman.adjoint import adjoint
from bayesmodels.exact.kalman.forward import Tape, forward
from bayesmodels.exact.kalman.system import Arrays


@part
def run(
    y: ndarray, sequences: tuple, system: Arrays, keep: bool, terms: ndarray, out: tuple
) -> float:
    """The log-likelihood, or −inf. `terms`, unless empty, gets each entry's v, F and F∞.

    `sequences` is (order, bounds, the longest's length). `out` is whether to differentiate, and the
    gradients to add to. Those in A and B need `keep`, which stores the filtered moments.
    """
    (order, bounds, n), (differentiate, gradients), (_, p, m) = sequences, out, system[3].shape
    kept = n if keep else 0
    # Pages that are never written, as for the diffuse terms past the start, cost no memory.
    every_step = np.empty(n, np.int64), np.empty((n, p, m)), np.empty((n, p)), np.empty((n, p))
    moments = np.empty((kept, m)), np.empty((kept, m, m))
    diffuse = np.empty((n, p, m)), np.empty((n, p)), np.empty((kept, m, m))
    tape = Tape(*(every_step + moments + diffuse))
    total = 0.0
    for g in range(len(bounds) - 1):
        rows = order[bounds[g] : bounds[g + 1]]
        for copy in range(len(system[6])):
            value, diffuse_steps = forward(y, rows, copy, system, tape, keep, terms)
            if not np.isfinite(value):
                return -np.inf
            total += value
            if differentiate:
                adjoint(y, rows, copy, system, tape, diffuse_steps, gradients)
    return total
