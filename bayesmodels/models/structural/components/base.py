"""What a component supplies, and the scales of its default priors."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayesmodels._backend.priors import Standard
from bayesmodels._backend.types import Operand, Values
from bayesmodels._core.description import Description
from bayesmodels._core.parameters import Slot, data_scale
from bayesmodels._core.series.covariates import CovariateData
from bayesmodels.exact.domains import POSITIVE
from bayesmodels.models.structural.blocks import Block
from bayesmodels.models.structural.lags import Lags


class Scales(NamedTuple):
    """What the data say of units. The functions are called only if a default is needed."""

    data: CovariateData
    spread: Callable[[], float]  # of what a fixed trend, season and regression leave unexplained
    leftover: Callable[[], np.ndarray]  # that itself, in the longest sequence

    def slot(self, name: str, share: float | np.ndarray = 1.0, dims: tuple[str, ...] = ()) -> Slot:
        """A scale, whose default prior is half-normal with this `share` of the spread."""

        def default() -> Standard:
            sigma = share * data_scale(
                self.spread(),
                name,
                "are not fitted exactly by a fixed trend, season and regression",
            )
            return Standard("HalfNormal", np.shape(share), sigma=sigma)

        def guess() -> float | np.ndarray:
            return share * (self.spread() or np.nan) / 2

        return Slot(np.shape(share), dims, default, POSITIVE, guess)


class Component(Description, ABC):
    """One term of a structural model's sum."""

    @property
    def _name(self) -> str:
        """What `decompose` calls its part of y."""
        return type(self).__name__.lower()

    @abstractmethod
    def _block(self, data: CovariateData) -> Block:
        """Its states, and where its coefficients go."""

    @abstractmethod
    def _coefficients(self, values: Values, data: CovariateData) -> list[Operand]:
        """Those coefficients, as vectors to join, from the values of all the model's parameters."""

    @abstractmethod
    def _slots(self, scales: Scales) -> dict[str, Slot]:
        """Its parameters, by their names in the model."""

    def _lags(self) -> Lags:
        return {}

    def _shape(self) -> str:
        """Its class, with the settings that the likelihood depends on."""
        return type(self).__name__
