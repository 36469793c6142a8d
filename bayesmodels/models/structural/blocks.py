"""A model as blocks of states that move independently, and the kernels' layout of them."""

from collections.abc import Sequence
from functools import cached_property
from types import ModuleType
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesmodels._backend.symbolic import is_symbolic
from bayesmodels._backend.types import Operand
from bayesmodels._core.series.covariates import CovariateData
from bayesmodels.exact.kalman.augmented.start import effects_of_start
from bayesmodels.exact.kalman.augmented.system import CONSTANT, Layout


class Entry(NamedTuple):
    """A weight, times one of the block's coefficients unless it is `CONSTANT`."""

    row: int
    column: int
    coefficient: int = CONSTANT
    weight: float = 1.0


class Block(NamedTuple):
    """Some states. Rows, columns and coefficients count from 0 within the block."""

    states: list[str]
    loading: Sequence[float] | None  # on y; None if the covariates are the loadings
    diffuse: Sequence[bool]
    moves: list[Entry]  # of the transition
    shocks: list[Entry]  # of the matrix that takes independent standard normals to the states
    coefficients: int  # how many it has
    lags: int = 0  # how many states, at the end, are the earlier values of y


class Blocks:
    """Named blocks side by side, for some data. Coefficient 0 is the noise's sd."""

    def __init__(self, blocks: dict[str, Block], data: CovariateData) -> None:
        self.blocks, self.data = blocks, data
        self.states = pd.Index([name for x in blocks.values() for name in x.states], dtype=object)
        self.owners = np.repeat(list(blocks), [len(x.states) for x in blocks.values()])
        self.diffuse = np.concatenate([x.diffuse for x in blocks.values()]).astype(bool)
        m = len(self.states)
        self.loading, self.of_x = np.zeros(m), np.zeros((data.x.shape[1], m))
        entries, state, shock, coefficient = [], 0, m, 1
        for block in blocks.values():
            own = slice(state, state + len(block.states))
            if block.loading is None:
                self.of_x[:, own] = np.eye(len(block.states))
            else:
                self.loading[own] = block.loading
            for first, part in ((state, block.moves), (shock, block.shocks)):
                entries += [
                    (state + i, first + j, c if c == CONSTANT else coefficient + c, weight)
                    for i, j, c, weight in part
                ]
            state, coefficient = own.stop, coefficient + block.coefficients
            shock += 1 + max((entry.column for entry in block.shocks), default=-1)
        table = np.array(entries, float).reshape(-1, 4)
        self.entries, self.weights = table[:, :3].astype(np.int64), table[:, 3].copy()

    @cached_property
    def units(self) -> np.ndarray:
        sizes = np.sqrt(np.mean(self.data.x**2, axis=0)) @ self.of_x
        return self.diffuse / np.where(sizes > 0, sizes, 1)

    @cached_property
    def layout(self) -> Layout[np.ndarray]:
        data, lags = self.data, np.array([sum(x.lags for x in self.blocks.values())])
        loadings = self.loading + data.x @ self.of_x if self.of_x.any() else self.loading[None]
        return Layout(
            loadings, self.units, self.weights, self.entries, lags, data.order, data.bounds
        )

    def effects(self, coefficients: np.ndarray) -> np.ndarray:
        """(row, diffuse state): how y moves if that state's start moves by its unit."""
        m, data = len(self.states), self.data
        rows, columns, which = self.entries.T
        values = self.weights * np.where(which == CONSTANT, 1, coefficients[which])
        transition, moves = np.zeros((m, m)), columns < m
        np.add.at(transition, (rows[moves], columns[moves]), values[moves])
        lengths, steps = np.diff(data.bounds), np.empty(len(data), np.int64)
        steps[data.order] = np.arange(len(data)) - np.repeat(data.bounds[:-1], lengths)
        own = np.ix_(self.diffuse, self.diffuse)
        by_step = effects_of_start(transition[own], self.loading[self.diffuse], lengths.max())
        return (by_step[steps] + data.x @ self.of_x[:, self.diffuse]) * self.units[self.diffuse]


def namespace(*values: Operand) -> ModuleType:
    """NumPy or, for variables of a PyMC model, PyTensor."""
    if not is_symbolic(*values):
        return np
    import pytensor.tensor as pt

    return pt


def side_by_side(pieces: Sequence[Operand]) -> Operand:
    """Vectors joined end to end. Any of them may be a stack of vectors."""
    if (xp := namespace(*pieces)) is np:
        lead = np.broadcast_shapes(*(x.shape[:-1] for x in pieces))
        pieces = [np.broadcast_to(x, (*lead, x.shape[-1])) for x in pieces]
    return xp.concatenate(pieces, axis=-1)
