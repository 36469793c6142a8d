"""Emissions that have compiled kernels."""

from collections.abc import Collection

import numpy as np

from bayesmodels.exact.hmm import simulation
from bayesmodels.exact.hmm.emissions import Kernels
from bayesmodels.models.hmm.data import Observations, Point
from bayesmodels.models.hmm.emissions.base import Emission


class CompiledEmission(Emission):
    """An emission whose density, gradient and draws come from a module of `exact.hmm.emissions`."""

    _KERNELS: Kernels

    def _arrays(self, point: Point) -> list[np.ndarray]:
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

    def _one_step(
        self, data: Observations, point: Point, predicted: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        return simulation.one_step_for(self._KERNELS)(data.y, predicted, rng, *self._arrays(point))
