"""The shapes of an emission's parameters: a value for each state, or one that all share."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from types import MappingProxyType

from bayesmodels._core.description import Argument, Description, setting
from bayesmodels._core.parameters import Slot
from bayesmodels.models.hmm.covariates import check_names
from bayesmodels.models.hmm.data import Observations
from bayesmodels.models.hmm.priors.sharing import shared_slot
from bayesmodels.models.hmm.probabilities import given_shape

SHARED: Argument = setting(lambda value, name: check_names(value, name) or (), recorded=False)
"""The entry in `_ARGUMENTS` for `shared`."""


class PerState(Description, ABC):
    """Parameters whose first axis is for the states, unless they are shared."""

    _DIMS: Mapping[str, tuple[str, ...]] = MappingProxyType(
        {}
    )  # of one state's, if not y's columns

    def __setstate__(self, state: bytes | dict[str, object]) -> None:
        super().__setstate__(state)
        self._arguments.setdefault("shared", ())  # which format 1 did not have

    @cached_property
    def _names(self) -> tuple[str, ...]:
        """Those of its parameters."""
        return tuple(self.parameters)

    @property
    def _shared(self) -> tuple[str, ...]:
        return self._arguments.get("shared", ())

    def _accept(self, values: Mapping[str, object]) -> None:
        super()._accept(values)
        if strangers := [name for name in self._shared if name not in self._names]:
            raise ValueError(f"shared must name some of {list(self._names)}; got {strangers[0]!r}")
        for name in self._shared:
            if len(self._shapes.get(name, ())) > 1 + len(self._DIMS.get(name, ("series",))):
                raise ValueError(
                    f"{name} is shared, so it must have no axis for the states; got shape "
                    f"{self._shapes[name][1:]}"
                )

    @abstractmethod
    def _slots(self, data: Observations, states: int) -> dict[str, Slot]:
        """Each parameter's shape, default prior and range. One without a range is a location."""

    def _own_slots(self, data: Observations, states: int) -> dict[str, Slot]:
        """The same, without the axis for the states in those that are shared."""
        pooled = self._slots(data, 1) if self._shared else {}
        return self._slots(data, states) | {k: shared_slot(pooled[k]) for k in self._shared}

    @cached_property
    def _shapes(self) -> dict[str, tuple[int, ...]]:
        """The shapes of the parameters that were given. A shared array gets an axis in front."""
        shapes = {name: given_shape(value) for name, value in self.parameters.items()}
        return {
            name: (1, *shape) if shape and name in self._shared else shape
            for name, shape in shapes.items()
            if shape is not None
        }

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
                    f"column of y, or have two axes that broadcast to that shape; got {shape}"
                )
            if len(shape) > 0 and shape[-1] not in (1, wanted[1]):
                if name in self._shared:
                    raise ValueError(
                        f"{name} is shared, so it must be one number, or one for each of y's "
                        f"{wanted[1]} column(s); got {shape[-1]}"
                    )
                raise ValueError(
                    f"y must have {shape[-1]} columns, as {name} of shape {shape} says; "
                    f"got {wanted[1]}"
                )
        return wanted, ("component", "series")

    def _require_one_column(self, data: Observations) -> None:
        if (count := data.values.shape[1]) > 1:
            raise ValueError(
                f"{type(self).__name__} is for one column of y; got {count}. Pass covariates as "
                "x=, or use a dict with an emission for each column"
            )
