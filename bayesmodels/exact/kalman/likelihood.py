"""The log-likelihood of a linear Gaussian model with its gradient, as one compiled kernel."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numba.core.dispatcher import Dispatcher
from numpy import ndarray

from bayesmodels.exact.jit import helper, kernel, part
from bayesmodels.exact.kalman import general, one_series
from bayesmodels.exact.kalman.algebra import factorise
from bayesmodels.exact.kalman.system import Sequences, System, checked_rows

_SYSTEM = 0b111111110  # bit 0 asks for the gradient in y, and bits 1 to 8 for those in the system
TERMS = 1 << 9
_NEEDS_MOMENTS = 0b10010  # the gradients in A and B


class OneStep(NamedTuple):
    """Each entry of y given the earlier rows and the entries to its left. All are (T, k·p)."""

    error: ndarray  # the entry less its predicted mean
    variance: ndarray  # inf where the prediction is diffuse; 0 at a gap or where it is certain
    diffuse_variance: ndarray  # the factor of κ in an infinite variance, else 0


def log_likelihood(system: System[ndarray], data: Sequences) -> float:
    """log p(y), or −inf if the system is impossible. Diffuse entries count as in statsmodels."""
    return _run(system, data, 0)[0]


def gradient(system: System[ndarray], data: Sequences) -> tuple[float, System[ndarray]]:
    """The log-likelihood, and its gradient in each array of the system."""
    results = _run(system, data, _SYSTEM)
    return results[0], System(*results[2:10])


def one_step(system: System[ndarray], data: Sequences) -> OneStep:
    """The one-step-ahead predictions, whose densities multiply to the likelihood."""
    return OneStep(*_run(system, data, TERMS)[10])


def _run(system: System[ndarray], data: Sequences, wanted: int) -> tuple:
    _, series, states = system.observation.shape
    return kernel_for(states, series)(data.y, *system, data.order, data.bounds, wanted)


def kernel_for(states: int | None, series: int | None) -> Dispatcher:
    """The kernel for these sizes. Each costs seconds to compile, so few have one of their own."""
    return _build(states if series == 1 and states and states <= one_series.MOST_STATES else 0)


@helper
def _are_covariances(covs: ndarray, root: ndarray, rest: ndarray, finite: bool) -> bool:
    for t in range(len(covs)):
        for i in range(covs.shape[1] if finite else 0):
            if covs[t, i, i] == np.inf:
                return False
        if factorise(covs, t, root, rest) < 0:
            return False
    return True


@part
def _zeros(like: ndarray, wanted: int, nothing: ndarray) -> ndarray:
    return np.zeros(like.shape) if wanted else nothing


@cache
def _build(states: int) -> Dispatcher:
    """For one series of that many states or, with 0, for any model."""
    run = one_series.build(states) if states else general.run

    def kalman(
        y: ndarray,
        A: ndarray,
        c: ndarray,
        Q: ndarray,
        B: ndarray,
        d: ndarray,
        R: ndarray,
        a0: ndarray,
        P0: ndarray,
        order: ndarray,
        bounds: ndarray,
        wanted: int,
    ) -> tuple:
        """The log-likelihood, its gradients in y and in the system, and the one-step terms.

        What the bits of `wanted` do not ask for comes back empty.
        """
        system = (A, c, Q, B, d, R, a0, P0)
        _, p, m = B.shape
        order, bounds = checked_rows(y, system, order, bounds)
        if states and (m != states or p != 1):
            raise ValueError("this kernel was built for a state-space model of other sizes")
        scratch = np.empty((2, max(m, p), max(m, p)))
        root, rest, flat, deep = scratch[0], scratch[1], scratch[0, :0], scratch[:0]
        gy, gA = _zeros(y, wanted & 1, flat), _zeros(A, wanted & 2, deep)
        gc, gQ = _zeros(c, wanted & 4, flat), _zeros(Q, wanted & 8, deep)
        gB, gd = _zeros(B, wanted & 16, deep), _zeros(d, wanted & 32, flat)
        gR, ga0 = _zeros(R, wanted & 64, deep), _zeros(a0, wanted & 128, flat)
        out = (gy, gA, gc, gQ, gB, gd, gR, ga0, _zeros(P0, wanted & 256, deep))
        terms = np.zeros((3, *y.shape)) if wanted & TERMS else deep
        if not (
            _are_covariances(Q, root, rest, True)
            and _are_covariances(R, root, rest, True)
            and _are_covariances(P0, root, rest, False)
        ):
            return (-np.inf, *out, terms)

        n = 0
        for g in range(len(bounds) - 1):
            n = max(n, bounds[g + 1] - bounds[g])
        keep, pull = wanted & _NEEDS_MOMENTS != 0, (wanted & ~TERMS != 0, out)
        return (run(y, (order, bounds, n), system, keep, terms, pull), *out, terms)

    return kernel(kalman, f"_{states}")
