"""What `HMM` and `Mixture` need of an emission."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from bayesmodels._backend.types import Values
from bayesmodels._core.description import Description
from bayesmodels._core.parameters import Slot
from bayesmodels._input.arrays import place
from bayesmodels.exact.domains import Domain
from bayesmodels.models.hmm.data import Observations
from bayesmodels.models.hmm.probabilities import given_shape


class Emission(Description, ABC):
    """The distribution of an observation given its state.

    In these methods, `values` hold each parameter as (state, entry), which is how the kernels take
    it, and `weights` are the states' probabilities, (state, step).
    """

    _FAMILY: ClassVar[int]  # its number in exact.hmm.tables
    _DISCRETE: ClassVar[bool] = False

    @abstractmethod
    def _slots(self, data: Observations, states: int) -> dict[str, Slot]: ...

    @abstractmethod
    def _update(
        self, data: Observations, weights: np.ndarray, values: Values, free: Collection[str],
        regularize: bool,
    ) -> dict[str, np.ndarray]:  # fmt: skip
        """The M-step for the `free` parameters. A state with no data keeps its values.

        If `gentle`, a little imagined data keeps each value off its bounds.
        """

    @abstractmethod
    def _errors(self, values: Values, counts: np.ndarray) -> dict[str, np.ndarray]:
        """Rough standard errors, were each state seen `counts` times, (state, 1)."""

    @abstractmethod
    def _position(self, values: Values, reference: Values) -> np.ndarray:
        """Each state as a point, (..., state, entry), near those whose data look alike."""

    @abstractmethod
    def _moments(self, values: Values) -> tuple[np.ndarray, np.ndarray]:
        """The mean and variance of each series in each state."""

    def _collapsed(self, data: Observations, values: Values) -> np.ndarray:
        """Whether each state has shrunk onto a point, where the likelihood has no bound."""
        return np.zeros(1, bool)

    def _domains(self, data: Observations) -> dict[str, Domain]:
        """Where `mle` searches, for the parameters whose slots leave that to the data."""
        return {}

    def _encode(self, y: Any) -> tuple[Any, pd.Index | None]:
        """y as numbers, and the categories that those stand for, if any."""
        return y, None

    def _check_data(self, values: np.ndarray) -> None:
        """Refuse observations, (row, series), that no state could emit."""

    def _for_data(self, data: Observations) -> Self:
        """This emission, remembering what it needs in order to read other data the same way."""
        return self

    def _features(self, data: Observations) -> np.ndarray:
        """y on a scale where distance tells states apart."""
        return data.y

    def _partitions(
        self, data: Observations, states: int, rng: np.random.Generator
    ) -> Iterator[np.ndarray]:
        """Endless first guesses at the weights: by level, by distance out, then about seeds."""
        columns = np.ma.masked_invalid(self._features(data)).T
        x = ((columns - columns.mean(axis=0)) / columns.std(axis=0)).filled(0)
        seen = np.flatnonzero(data.seen)
        lead = np.linalg.eigh(x.T @ x)[1][:, -1]
        for measure in (x @ (lead * np.sign(lead[0] or 1)), (x**2).sum(axis=1)):
            edges = np.quantile(measure[seen], np.arange(1, states) / states)
            yield np.eye(states)[:, np.searchsorted(edges, measure)]
        while True:
            for power in (1.0, 0.5):  # far seeds find small clusters, but outliers too
                gaps = [((x - x[rng.choice(seen)]) ** 2).sum(axis=1)]
                while len(gaps) < states:
                    chance = np.min(gaps, axis=0)[seen] ** power + 1e-12
                    gaps.append(((x - x[rng.choice(seen, p=chance / chance.sum())]) ** 2).sum(1))
                yield np.eye(states)[:, np.argmin(gaps, axis=0)]

    @cached_property
    def _shapes(self) -> dict[str, tuple[int, ...]]:
        """The shapes of the parameters that were given."""
        shapes = {name: given_shape(value) for name, value in self.parameters.items()}
        return {name: shape for name, shape in shapes.items() if shape is not None}

    def _with(self, values: Any, **extras: Any) -> Self:
        emission = super()._with(values, **extras)
        emission.__dict__.pop("_shapes", None)
        return emission

    def _core_ndim(self, name: str) -> int:
        """How many axes a parameter may have and yet be the same for all states."""
        return 0

    def _columns(self) -> int | None:
        """How many columns of y the parameters describe; None for a plain vector, or if unsaid."""
        return max((shape[1] for shape in self._shapes.values() if len(shape) == 2), default=None)

    def _check_states(self, states: int) -> None:
        for name, shape in self._shapes.items():
            if len(shape) > self._core_ndim(name) and shape[0] not in (1, states):
                raise ValueError(
                    f"{name} must have one row for each of the {states} states; got shape {shape}"
                )

    def _layout(self, data: Observations, states: int) -> tuple[tuple[int, ...], tuple[str, ...]]:
        """The shape and dims of a parameter with one entry for each state and series."""
        if data.columns is None:
            return (states,), ("component",)
        wanted = (states, len(data.columns))
        for name, shape in self._shapes.items():
            if len(shape) == 1 == self._core_ndim(name) + 1 and shape[0] > 1:
                raise ValueError(
                    f"{name} must have shape {wanted}, a row for each state and a column for each "
                    f"of y's, or broadcast to that from two axes; got {shape}"
                )
            if len(shape) > 0 and shape[-1] not in (1, wanted[1]):
                raise ValueError(
                    f"y must have {shape[-1]} columns, as {name} of shape {shape} says; "
                    f"got {wanted[1]}"
                )
        return wanted, ("component", "series")

    def _pair(self, values: Values) -> tuple[Any, Any]:
        """The kernels' `a` and `b`."""
        a, *b = (values[name] for name in self._PARAMETERS)
        return a, b[0] if b else np.empty((len(a), 0))


def refuse(values: np.ndarray, wrong: np.ndarray, needs: str) -> None:
    if wrong.any():
        where = place(wrong[:, 0] if wrong.shape[1] == 1 else wrong)
        raise ValueError(f"y must hold {needs}; got {values[wrong][0]:g}{where}")


def ratio(top: np.ndarray, bottom: np.ndarray, otherwise: Any) -> np.ndarray:
    """top / bottom, but `otherwise` where the bottom is 0."""
    return np.where(bottom > 0, top / np.where(bottom > 0, bottom, 1), otherwise)
