"""What a model supplies: its data, the slots of its parameters, and its likelihood.

Throughout, `values` holds every parameter. A known one has its own shape, and an unknown one is a
stack of `count` values along one more axis in front. docs/layers.md has a whole example.
"""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import cache
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self

import numpy as np
import xarray as xr

from bayesmodels._backend.types import Stacks, Values
from bayesmodels._core.description import Description
from bayesmodels._core.fingerprint import Fingerprint
from bayesmodels._core.parameters import Slot
from bayesmodels._input.room import MAX_BYTES
from bayesmodels._input.types import Coords, DataLike
from bayesmodels._warnings import warn
from bayesmodels.exact.optimize.maximize import slopes

if TYPE_CHECKING:
    from bayesmodels._backend.scope import Scope

type Keywords = Mapping[str, object]
"""The data other than `y`, as the user passed them: `x=`, `times=` and so on."""


class Data(ABC):
    """Checked observations with their labels."""

    @property
    @abstractmethod
    def n_observed(self) -> int:
        """How many entries of y are not gaps."""

    @abstractmethod
    def coords(self) -> Coords:
        """The labels of its dimensions in the PyMC model."""

    @abstractmethod
    def fingerprint(self) -> Fingerprint:
        """What tells these observations from others, when evidences are compared."""

    @abstractmethod
    def store(self) -> xr.Dataset:
        """The group `constant_data`. Its layout is part of the saved format."""

    @classmethod
    @abstractmethod
    def restore(cls, stored: xr.Dataset, spec: Description) -> Self:
        """The data again, from that group or from what `pm.sample` kept of the model's."""

    @classmethod
    @abstractmethod
    def blank(cls, n: int | None, keywords: Keywords, spec: Description) -> DataLike | None:
        """A `y` to simulate into: all gaps, of `n` rows or as many as the other data have."""

    def implied_keywords(self) -> Keywords:
        """What must be passed beside a bare array `y`, for it to be read as these data were."""
        return {}


class Sampler(NamedTuple):
    """How NUTS should treat a likelihood, unless the user says otherwise."""

    draws: int = 1000
    target_accept: float = 0.8
    correlated: bool = False  # whether warm-up should learn the correlations among the unknowns
    advice: str = (
        "Try more tuning, a higher target_accept or tighter priors, and look at az.plot_trace."
    )


class Likelihood[D: Data](ABC):
    """p(y | parameters), for one set of data."""

    data: D
    sampler = Sampler()
    new_data: tuple[str, ...] = ()  # the keywords that `predict` takes

    @abstractmethod
    def log_density(self, values: Values, count: int) -> np.ndarray:
        """log p(y) at each of the values."""

    @abstractmethod
    def observed(self, values: Values) -> xr.DataArray:
        """The entries of y that have a pointwise term, along one dimension."""

    @abstractmethod
    def pointwise(
        self, values: Values, count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """For those entries, the log density and a predictive draw: both (count, entry)."""

    @abstractmethod
    def simulate(self, values: Values, rng: np.random.Generator) -> xr.Dataset:
        """One data set like this one, at one value of the parameters."""

    @abstractmethod
    def predict(
        self, values: Values, count: int, rng: np.random.Generator, new: Keywords
    ) -> xr.Dataset:
        """Draws of `y` along a first dimension `sample`, for these data or for `new` ones."""

    @abstractmethod
    def add_to(self, scope: "Scope", variables: Values) -> None:
        """Add `y` to the PyMC model. Known parameters come as arrays, the rest as variables."""

    def coords(self) -> Coords:
        """The labels of the data's dimensions, and of any that the model adds."""
        return self.data.coords()

    def value_and_gradient(self, known: Values, around: Stacks) -> tuple[float, np.ndarray]:
        """log p(y) and its gradient, from the unknowns at a point and at its `neighbours`."""
        heights = self.log_density({**known, **around}, len(next(iter(around.values()))))
        return heights[0], slopes(heights)

    def replica(self, values: Values, rng: np.random.Generator) -> tuple[object, Keywords]:
        """A simulated `y` as a bare array, and any other data that change with it."""
        return self.simulate(values, rng)["y"].values, {}

    def record(self) -> dict[str, object]:
        """What it depends on beyond the spec's plain arguments, for a fit to record."""
        return {}

    def pointwise_groups(
        self, values: Values, count: int, rng: np.random.Generator
    ) -> dict[str, xr.Dataset]:
        """The groups `log_likelihood` and `posterior_predictive`, along a dimension `sample`."""
        observed = self.observed(values)
        if (size := 16 * count * observed.size) > MAX_BYTES:
            warn(
                "log_likelihood and posterior_predictive are left out: they would take "
                f"{size / 2**30:,.1f} GiB, over the limit of {MAX_BYTES / 2**30:g} GiB. To keep "
                "them, sample with fewer draws"
            )
            return {}
        stacks = self.pointwise(values, count, rng)
        return {
            group: xr.Dataset({"y": (("sample", *observed.dims), stack)}, observed.coords)
            for group, stack in zip(("log_likelihood", "posterior_predictive"), stacks, strict=True)
        }


class Model[D: Data, L: Likelihood](Description, ABC):
    """The three hooks that every spec fills in."""

    _DATA: ClassVar[type[Data]]  # what `_read` returns

    @abstractmethod
    def _read(self, y: DataLike | None) -> D:
        """Check the data. Further arguments here, and the docstring, become those of every verb."""

    @abstractmethod
    def _slots(self, data: D) -> dict[str, Slot]:
        """Each parameter's shape and default prior."""

    @abstractmethod
    def _likelihood(self, data: D) -> L:
        """The likelihood of these data."""


def data_keywords(spec: Model) -> tuple[str, ...]:
    """The names of the data that a model takes beside `y`."""
    return _names_after_y(type(spec)._read)


@cache
def _names_after_y(read: Callable[..., Data]) -> tuple[str, ...]:
    return tuple(inspect.signature(read).parameters)[2:]
