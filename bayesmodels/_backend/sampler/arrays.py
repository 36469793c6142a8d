"""A posterior that one kernel computes from arrays, so that sampling it needs no PyMC."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numba
import numpy as np

from bayesmodels._backend.priors import Prior
from bayesmodels._backend.sampler.types import MachineCode
from bayesmodels.exact.addresses import address
from bayesmodels.exact.jit import Kernel
from bayesmodels.exact.scales import scales_at


def half_normal_sigmas(priors: Mapping[str, Prior]) -> dict[str, float] | None:
    """Each prior's sigma, if all are half-normal priors of single numbers."""
    found = {k: None if x.shape else x.named_as("HalfNormal") for k, x in priors.items()}
    # PyTensor's half-normal has a location before its scale.
    sigmas = {k: float(np.squeeze(x[-1])) for k, x in found.items() if x and not np.any(x[:-1])}
    usable = len(sigmas) == len(priors) and all(0 < x < np.inf for x in sigmas.values())
    return sigmas if usable else None


class Scale(NamedTuple):
    """A half-normal unknown, whose coordinate is as `exact.scales` describes."""

    sigma: float
    knee: float = 0.0
    center: float = 0.0


class Scales:
    """The posterior that a kernel from `exact.scales.posterior` computes.

    Each of `values` is a number, or the name of one of the `scales`.
    """

    def __init__(
        self,
        kernel: Kernel,
        scales: Mapping[str, Scale],
        values: Sequence[float | str],
        data: Sequence[np.ndarray],
    ) -> None:
        self._names, self._table = list(scales), np.array(list(scales.values()), float)
        known = np.array([np.nan if isinstance(x, str) else x for x in values], float)
        which = np.array([self._names.index(x) if isinstance(x, str) else -1 for x in values])
        self.data = [np.array(x, order="C") for x in (self._table, known, which, *data)]
        self.start = np.array([0 if x.knee else np.log(x.sigma) for x in scales.values()], float)
        self.dims: dict[str, Sequence[str | None]] = {}
        kinds = tuple(map(numba.typeof, (self.start, *self.data)))
        found = address(kernel, [*kinds[:4], numba.types.Tuple(kinds[4:])])
        self.density = MachineCode(kernel, *found, kinds)

    def expand(self, points: np.ndarray) -> dict[str, np.ndarray]:
        values = scales_at(points, *self._table.T[1:])
        return dict(zip(self._names, np.ascontiguousarray(values.T), strict=True))
