"""Names for what the sampler takes and gives. Importing them does not load PyMC."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
import xarray as xr

if TYPE_CHECKING:
    from numba.core import types

type Options = Mapping[str, Any]
"""The options of `pm.sample`, by name."""

type Groups = dict[str, xr.Dataset]
"""The groups of a fit, by name."""


class ChangedError(Exception):
    """A library no longer works as the direct route to nutpie expects."""


class MachineCode(NamedTuple):
    """A compiled function of C-ordered arrays."""

    function: Callable[..., Sequence[np.ndarray]]  # for Python to call; it keeps the code alive
    address: int
    result_type: "types.Type"
    argument_types: "tuple[types.Array, ...]"


class Sampled(Protocol):
    """A posterior over one flat, unconstrained vector."""

    density: MachineCode  # from (point, *data) to the log-density and its gradient
    data: list[np.ndarray]
    start: np.ndarray
    dims: dict[str, Sequence[str | None]]  # of the variables that have any

    def expand(self, points: np.ndarray) -> dict[str, np.ndarray]:
        """The named variables at a stack of points."""
