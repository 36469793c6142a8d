"""The posterior of coefficients that are scales, for a sampler."""

import numba
import numpy as np
from numpy import ndarray

from bayesmodels.exact import scales
from bayesmodels.exact.addresses import address, array_type, caller
from bayesmodels.exact.jit import part
from bayesmodels.exact.kalman.augmented import likelihood
from bayesmodels.exact.kalman.augmented.system import Layout

_FLOATS = [array_type("float64", ndim) for ndim in (1, 1, 2, 1, 1)]
_ARGUMENTS = (*_FLOATS, *(array_type("int64", ndim) for ndim in (2, 1, 1, 1)), numba.int64)
_call = caller(numba.types.Tuple((numba.float64, *_FLOATS[:2])), _ARGUMENTS)


def arguments(y: ndarray, layout: Layout[ndarray]) -> tuple[ndarray, ...]:
    """What `density` takes as data."""
    return (np.array([address(likelihood.density, _ARGUMENTS)[0]]), y, *layout)


@part
def _likelihood(coefficients: ndarray, data: tuple[ndarray, ...]) -> tuple[float, ndarray]:
    value, _, gradient = _call(data[0][0], (data[1], coefficients, *data[2:], np.int64(1)))
    return value, gradient


density = scales.posterior(_likelihood, "_of_coefficients")
"""Its values are the coefficients."""
