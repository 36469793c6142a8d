"""The coefficients of a stationary autoregression, by their partial autocorrelations.

The Durbin-Levinson recursion maps the cube (−1, 1)^p one to one onto the stationary region
(Barndorff-Nielsen and Schou, 1973). A moving average is invertible if its coefficients, with their
signs changed, are stationary.
"""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray
from scipy import special


def from_partials(partials: ndarray) -> ndarray:
    """Coefficients, along the last axis."""
    ar = np.array(partials, float)
    for k in range(1, ar.shape[-1]):
        ar[..., :k] -= ar[..., k, None] * ar[..., k - 1 :: -1]
    return ar


def to_partials(ar: ndarray) -> ndarray:
    """The inverse. Outside the stationary region, some entry is not between −1 and 1."""
    partials = np.array(ar, float)
    with np.errstate(all="ignore"):
        for k in range(partials.shape[-1] - 1, 0, -1):
            last = partials[..., k, None]
            partials[..., :k] = (partials[..., :k] + last * partials[..., k - 1 :: -1]) / (
                1 - last**2
            )
    return partials


def is_stationary(ar: ndarray) -> ndarray:
    return np.all(np.abs(to_partials(ar)) < 1, axis=-1)


def uniform_shapes(order: int) -> tuple[ndarray, ndarray]:
    """(r + 1) / 2 is Beta with these shapes, for each partial r, if the coefficients are uniform.

    Reference: Jones (1987), Applied Statistics 36, 134–138.
    """
    lags = np.arange(1, order + 1)
    return (lags + 1) // 2 * 1.0, lags // 2 + 1.0


def log_volume(order: int) -> float:
    """Of the stationary region."""
    a, b = uniform_shapes(order)
    return float(np.sum(special.betaln(a, b) + (a + b - 1) * np.log(2)))


@dataclass(frozen=True)
class StationaryRegion:
    """A `Domain`: `sign` times stationary coefficients, by the logits of their partials."""

    sign: float

    def constrain(self, u: ndarray) -> ndarray:
        return self.sign * from_partials(np.tanh(u / 2))

    def unconstrain(self, x: ndarray) -> ndarray:
        with np.errstate(all="ignore"):
            return 2 * np.arctanh(to_partials(self.sign * x))

    def log_jacobian(self, u: ndarray) -> ndarray:
        a, b = uniform_shapes(u.shape[-1])
        logs = a * special.log_expit(u) + b * special.log_expit(-u) + (a + b - 1) * np.log(2)
        return logs.sum(axis=-1)
