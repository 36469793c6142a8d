"""Priors for a direction, and the window of width 2π in which its draws are reported."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from bayesmodels._backend.priors import Prior, brief
from bayesmodels._backend.types import Tensor, Values
from bayesmodels.exact.domains import REAL, Interval


def wrapped(angles: np.ndarray, center: np.ndarray | float = 0.0) -> np.ndarray:
    """The same directions, within π of `center`. Those that are there already keep every digit."""
    return angles - 2 * np.pi * np.round((angles - center) / (2 * np.pi))


class Circle(Prior):
    """Von Mises, and uniform if `kappa` is 0. Its density is defined at every angle.

    With a `center`, its support is the window around that, so a sampler meets no cut near it.
    """

    def __init__(
        self,
        shape: tuple[int, ...],
        mu: ArrayLike = 0,
        kappa: ArrayLike = 0,
        center: np.ndarray | None = None,
    ) -> None:
        self.shape, self.center = shape, center
        self.mu, self.kappa = np.asarray(mu, float), np.asarray(kappa, float)

    def around(self, center: np.ndarray) -> Self:
        return type(self)(self.shape, self.mu, self.kappa, center)

    @property
    def domain(self) -> Interval:
        return REAL if self.center is None else Interval(self.center - np.pi, self.center + np.pi)

    def log_density(self, x: np.ndarray, others: Values) -> np.ndarray:
        logs = self.kappa * (np.cos(x - self.mu) - 1) - np.log(2 * np.pi * special.i0e(self.kappa))
        return logs.reshape(len(x), -1).sum(axis=1)

    def draw(self, count: int, rng: np.random.Generator, others: Values) -> np.ndarray:
        return wrapped(rng.vonmises(self.mu, self.kappa, (count, *self.shape)), self.typical())

    def typical(self) -> np.ndarray:
        return np.broadcast_to(self.mu if self.center is None else self.center, self.shape)

    def distribution(self) -> Tensor:
        from bayesmodels.models.hmm._pymc.priors import on_circle

        return on_circle(self.typical(), self.mu, self.kappa)

    def __repr__(self) -> str:
        if self.kappa.any():
            return f"VonMises(mu={brief(self.mu)}, kappa={brief(self.kappa)})"
        return "uniform on the circle"


def as_circle(prior: Prior) -> Prior:
    """A prior that goes once round the circle as a `Circle`; any other as it is."""
    if (arguments := prior.named_as("VonMises")) is not None:
        return Circle(prior.shape, *arguments)
    ends = prior.named_as("Uniform")
    if ends is not None and np.allclose(ends[1] - ends[0], 2 * np.pi, rtol=1e-6):
        return Circle(prior.shape)
    return prior
