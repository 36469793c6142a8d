"""The filter at many values of the parameters, with no return to Python between them."""

import numba
import numpy as np
from numpy import ndarray

from bayesmodels.exact.addresses import address, array_type, caller
from bayesmodels.exact.jit import kernel
from bayesmodels.exact.kalman.likelihood import TERMS, kernel_for
from bayesmodels.exact.kalman.system import NDIMS, Arrays, Sequences, System

_FLOATS = tuple(array_type("float64", ndim) for ndim in (2, *NDIMS))
_ARGUMENTS = (*_FLOATS, array_type("int64", 1), array_type("int64", 1), numba.int64)
_RESULT = numba.types.Tuple((numba.float64, *_FLOATS, array_type("float64", 3)))
_call = caller(_RESULT, _ARGUMENTS)


def log_likelihoods(systems: System[ndarray], count: int, data: Sequences) -> ndarray:
    """log p(y) under each of a stack of systems, in which any array may have one more axis."""
    return _run(systems, count, data, np.empty(0, np.int64))[0]


def one_steps(
    systems: System[ndarray], count: int, data: Sequences, places: ndarray
) -> tuple[ndarray, ndarray]:
    """The one-step-ahead errors and variances of y.ravel()[places]: both (count, place)."""
    _, errors, variances = _run(systems, count, data, places)
    return errors, variances


def _run(systems: System[ndarray], count: int, data: Sequences, places: ndarray) -> Arrays:
    pieces = [x if x.ndim > n else x[None] for x, n in zip(systems.packed(), NDIMS, strict=True)]
    if any(len(piece) not in (1, count) for piece in pieces):
        raise ValueError(f"a stack of {count} systems needs one value of a piece, or {count}")
    series, states = systems.observation.shape[-2:]
    location, result = address(kernel_for(states, series), _ARGUMENTS)
    assert result == _RESULT
    return _each(location, count, tuple(pieces), tuple(data), places)


@kernel
def _each(location: int, count: int, systems: Arrays, data: Arrays, places: ndarray) -> Arrays:
    A, c, Q, B, d, R, a0, P0 = systems
    y, order, bounds = data
    values, wanted = np.empty(count), np.int64(TERMS if len(places) else 0)
    errors, variances = np.empty((count, len(places))), np.empty((count, len(places)))
    for i in range(count):
        transition = A[i % len(A)], c[i % len(c)], Q[i % len(Q)]
        observation = B[i % len(B)], d[i % len(d)], R[i % len(R)]
        start = a0[i % len(a0)], P0[i % len(P0)]
        out = _call(location, (y, *transition, *observation, *start, order, bounds, wanted))
        values[i], terms = out[0], out[10].reshape(-1)
        for j in range(len(places)):
            errors[i, j], variances[i, j] = terms[places[j]], terms[y.size + places[j]]
    return values, errors, variances
