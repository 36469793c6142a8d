"""Emissions that have compiled kernels."""

from collections.abc import Collection
from typing import TYPE_CHECKING

import numpy as np

from bayesmodels._backend.types import Tensor, Values
from bayesmodels.exact.hmm import simulation
from bayesmodels.exact.hmm.emissions import Kernels
from bayesmodels.models.hmm.data import Observations, Point
from bayesmodels.models.hmm.emissions.common.base import Emission

if TYPE_CHECKING:
    from bayesmodels.models.hmm._pymc.rows import Rows


class CompiledEmission(Emission):
    """An emission whose density, gradient and draws come from a module of `exact.hmm.emissions`."""

    _KERNELS: Kernels

    def _arrays(self, point: Values) -> list[np.ndarray]:
        return [point[name] for name in self._names]

    def _table(self, data: Observations, point: Point) -> np.ndarray:
        return self._KERNELS.table(data.y, *self._arrays(point))

    def _pullback(
        self, data: Observations, weights: np.ndarray, point: Point, free: Collection[str]
    ) -> Point:
        gradients = self._KERNELS.pullback(data.y, weights, *self._arrays(point))
        return dict(zip(self._names, gradients, strict=True))

    def _draw(
        self, data: Observations, point: Point, path: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        return self._KERNELS.draw(path, rng, *self._arrays(point))

    def _redraw(
        self, data: Observations, point: Point, states: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """For one column; `_one_step` does not need it for several."""
        return self._draw(data, point, np.ascontiguousarray(states[:, 0]), rng)

    def _table_graph(self, rows: "Rows", values: Values) -> Tensor:
        return rows.compiled_table(self._KERNELS, self._arrays(values))

    def _has_closed_step(self, free: Collection[str]) -> bool:
        return not set(free) & set(self._shared)

    def _one_step(
        self, data: Observations, point: Point, predicted: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        return simulation.one_step_for(self._KERNELS)(data.y, predicted, rng, *self._arrays(point))
