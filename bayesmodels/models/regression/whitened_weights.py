"""Coordinates in which a search or an integral over the weights is well scaled."""

from dataclasses import dataclass

import numpy as np

from bayesmodels._core.fitting import Coordinates
from bayesmodels.exact.regression import least_squares


@dataclass(frozen=True)
class Whitened:
    """The weights, in coordinates where a Gaussian near their posterior is standard."""

    near: least_squares.Weights

    def constrain(self, u: np.ndarray) -> np.ndarray:
        return self.near.mean + u @ self.near.root().T

    def unconstrain(self, x: np.ndarray) -> np.ndarray:
        return (x - self.near.mean) @ self.near.triangle.T

    def log_jacobian(self, u: np.ndarray) -> np.ndarray:
        return np.full(len(u), np.linalg.slogdet(self.near.root())[1])


def with_whitened_weights(plain: Coordinates, near: least_squares.Weights) -> Coordinates:
    """`plain`, from the same start, for weights that may take any value."""
    start = {name: x[0] for name, x in plain.stacks(plain.start[None]).items()}
    return Coordinates({**plain.domains, "weights": Whitened(near)}, start)
