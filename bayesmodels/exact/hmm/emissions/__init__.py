"""The compiled kernels of the built-in emissions, one module for each.

Each is a faster twin of a distribution in `exact.observations`. Its parameters are arrays with one
row for each state, (K, entry), and are the last arguments of every kernel.
"""

from collections.abc import Hashable
from typing import Protocol

import numpy as np

type Arrays = tuple[np.ndarray, ...]


class Kernels(Hashable, Protocol):
    """What each module here defines."""

    __name__: str

    def table(self, y: np.ndarray, *parameters: np.ndarray) -> np.ndarray:
        """log p(y[t] | state k). Parameters out of range give NaN, which scores as impossible."""

    def pullback(self, y: np.ndarray, weights: np.ndarray, *parameters: np.ndarray) -> Arrays:
        """The gradient of Σ weights · table in each parameter."""

    def draw(
        self, path: np.ndarray, rng: np.random.Generator, *parameters: np.ndarray
    ) -> np.ndarray:
        """Observations for a path of states, as (step, series)."""

    def prepare(self, *parameters: np.ndarray) -> Arrays:
        """The parameters as `entry` takes them, with any logarithms and scratch space."""

    def entry(
        self,
        y: np.ndarray,
        j: int,
        t: int,
        logs: np.ndarray,
        state: int,
        rng: np.random.Generator,
        prepared: Arrays,
    ) -> float:
        """Add each state's log density of y[j, t] to `logs`, and draw that entry in `state`.

        Both are given the entries before j. It is called for every observed entry, in order.
        """


def variant(kernels: Kernels) -> str:
    """What sets apart the names of the kernels that are specialised on these."""
    return "_" + kernels.__name__.rpartition(".")[2]
