"""The coordinates in which NUTS moves a path of states.

Sampling the states themselves makes a funnel with the noise's scale where observations are weak,
and sampling the shocks makes a thin ridge where they are sharp. `Whitened` avoids both: it
samples the path's standardised distance from a Gaussian approximation of its posterior, which
follows the unknowns. Each of these is only a change of coordinates, with its Jacobian: a poor
one makes sampling slower, and leaves the posterior the same.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.transforms import IntervalTransform, Transform

from bayesmodels.distributions.banded_op import Banded
from bayesmodels.distributions.scope import swappable
from bayesmodels.distributions.state_graphs import StateGraphs, StateLaw
from bayesmodels.distributions.state_path import Path, unpack

__all__ = ["Centered", "Frame", "NonCentered", "Whitened", "gaussian_rows"]


class Frame(NamedTuple):
    """A path near the posterior's bulk, and the steps by which to measure slopes around it."""

    points: Any  # (time, 2m + 1, m): the path, then plus each of m steps, then minus each
    duals: Any  # (time, m, m): duals[t, i] · step j is 1 if i = j, and otherwise 0
    points_before: Any  # the same for the row before; its duals are 0 at a first row
    duals_before: Any
    trust: Any  # (time, m): below 1 where a shock lies in a heavy tail
    y: Any  # (time, p)


def gaussian_rows(path: Path, frame: Frame) -> tuple[Any, Any, Any]:
    """The Gaussian of the path's distance from the frame's, as `exact.nonlinear.banded` takes it."""
    g, m, t = path.graphs, path.graphs.m, path.steps[:, None]
    heights = path.at(g.log_observation, state=frame.points, t=t, y=frame.y[:, None]).sum(axis=-1)
    heights += pt.zeros_like(frame.points[..., 0])
    up, down = heights[:, 1 : m + 1], heights[:, m + 1 :]
    bend = 2 * heights[:, :1] - up - down
    usable = pt.abs(bend) < np.inf
    bend, slope = pt.switch(usable, pt.maximum(bend, 0), 0), pt.switch(usable, (up - down) / 2, 0)

    moved = path.at(g.moved, state=frame.points_before, t=pt.maximum(t - 1, 0))
    moved += pt.zeros_like(frame.points)
    change = (moved[:, 1 : m + 1] - moved[:, m + 1 :]) / 2
    jacobian = _times(change.mT, frame.duals_before)
    first, later = (path.at([law.center, law.inverse_root]) for law in (g.initial, g.noise))
    shock = frame.points[:, 0] - path.by_row(first[0], moved[:, 0] + later[0], 1)
    scale = path.by_row(first[1], later[1], 2)

    prior = pt.concatenate([-_times(scale, jacobian), scale], axis=-1)
    seen = pt.concatenate([pt.zeros_like(frame.duals), frame.duals], axis=-1)
    pull = -frame.trust * (scale * shock[:, None]).sum(axis=-1)
    parts = ([prior, seen], [frame.trust, bend], [pull, slope])
    rows, weights, pulls = (pt.concatenate(part, axis=1) for part in parts)
    return rows, weights, pulls


def _times(a: Any, b: Any) -> Any:
    """Products of stacks of small matrices, without a call to BLAS for each."""
    return (a[:, :, :, None] * b[:, None]).sum(axis=2)


class _PathTransform(Transform):
    ndim_supp = 2
    arrays: Sequence[Any] = ()

    def __init__(self, graphs: StateGraphs, grouped: bool) -> None:
        self._graphs, self._grouped = graphs, grouped

    def _unpack(self, inputs: Sequence[Any]) -> tuple[Path, Sequence[Any]]:
        return unpack(self._graphs, self._grouped, inputs)

    def _shaped(self, value: Any) -> Any:
        return pt.specify_shape(value, (None, self._graphs.m))


class Centered(_PathTransform):
    """No transform; only a path to start from."""

    def __init__(self, graphs: StateGraphs, grouped: bool, frame: Frame) -> None:
        super().__init__(graphs, grouped)
        self.arrays = [swappable(frame.points, dynamic_axes=1)]

    def start(self, *inputs: Any) -> Any:
        path, (points, *_) = self._unpack(inputs)
        return path.scattered(points[:, 0])


class Whitened(Centered):
    """path = the frame's + L⁻ᵀ (L⁻¹ b + u), where u is nearly standard normal."""

    name = "whitened"

    def __init__(self, graphs: StateGraphs, grouped: bool, frame: Frame) -> None:
        super().__init__(graphs, grouped, frame)
        self.arrays = [swappable(array, dynamic_axes=1) for array in frame]

    def _parts(self, inputs: Sequence[Any]) -> tuple[Path, Any, tuple[Any, Any, Any]]:
        path, rest = self._unpack(inputs)
        frame = Frame(*rest[: len(Frame._fields)])
        return path, frame.points[:, 0], gaussian_rows(path, frame)

    def backward(self, value: Any, *inputs: Any) -> Any:
        path, anchor, rows = self._parts(inputs)
        shift, _ = Banded("colour")(*rows, value.ravel())
        return path.scattered(anchor + shift.reshape((-1, self._graphs.m)))

    def forward(self, value: Any, *inputs: Any) -> Any:
        path, anchor, rows = self._parts(inputs)
        shift = path.gathered(self._shaped(value)) - anchor
        return Banded("whiten")(*rows, shift.ravel()).reshape((-1, self._graphs.m))

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return Banded("colour")(*self._parts(inputs)[2], value.ravel())[1][0]


class NonCentered(_PathTransform):
    """The path's shocks: standardised, or unconstrained where they have bounds."""

    name = "shocks"

    def _each(self, verb: str, path: Path, value: Any, ndim: int) -> Any:
        g = self._graphs
        first, later = (
            path.at(_shock_map(law, verb, g.state), state=value) for law in (g.initial, g.noise)
        )
        return path.by_row(first, later, ndim)

    def start(self, *inputs: Any) -> Any:
        steps = self._unpack(inputs)[0].steps
        return self.backward(pt.zeros((steps.shape[0], self._graphs.m)), *inputs)

    def backward(self, value: Any, *inputs: Any) -> Any:
        path, _ = self._unpack(inputs)
        shocks = self._each("backward", path, self._shaped(value), 1)
        return path.scattered(path.accumulate(shocks))

    def forward(self, value: Any, *inputs: Any) -> Any:
        path, _ = self._unpack(inputs)
        return self._each("forward", path, path.shocks(path.gathered(self._shaped(value))), 1)

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return self._each("log_jac_det", self._unpack(inputs)[0], self._shaped(value), 0).sum()


def _shock_map(law: StateLaw, verb: str, x: Any) -> Any:
    if law.bounded:
        result = getattr(IntervalTransform(lambda: law.ends), verb)(x)
        return result.sum() if verb == "log_jac_det" else result
    if verb == "backward":
        return law.center + (law.root * x).sum(axis=-1)
    if verb == "forward":
        return (law.inverse_root * (x - law.center)).sum(axis=-1)
    return pt.log(pt.diagonal(law.root)).sum()
