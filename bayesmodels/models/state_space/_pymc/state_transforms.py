"""The coordinates in which NUTS moves a path of states.

Sampling the states themselves makes a funnel with the noise's scale where observations are weak,
and sampling the shocks makes a thin ridge where they are sharp. `Whitened` avoids both: it
samples the path's standardised distance from a Gaussian approximation of its posterior, which
follows the unknowns. Each of these is only a change of coordinates, with its Jacobian: a poor
one makes sampling slower, and leaves the posterior the same.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import pytensor.tensor as pt
from pymc.logprob.transforms import IntervalTransform, Transform

from bayesmodels._backend.scope import as_model_input
from bayesmodels.models.state_space._pymc.banded_op import Banded
from bayesmodels.models.state_space._pymc.state_graphs import StateGraphs, StateLaw
from bayesmodels.models.state_space._pymc.state_path import Path, unpack

__all__ = ["Centered", "Frame", "NonCentered", "Whitened", "WhitenedShocks", "gaussian_rows"]


class Frame(NamedTuple):
    """A path near the posterior's bulk, and the points at which to measure slopes around it."""

    points: Any  # (time, 2m + 1, m), as `exact.nonlinear.stencil` describes them
    points_before: Any  # those of the row before
    packed: Any  # that module's `frame`
    y: Any  # (time, 1, p)


def gaussian_rows(path: Path, frame: Frame) -> list[Any]:
    """The Gaussian of the path's distance from the frame's, as the banded kernels take it."""
    g, t = path.graphs, path.steps[:, None]
    heights = path.at(g.log_observation.sum(), state=frame.points, t=t, y=frame.y)
    moved = path.at(g.moved, state=frame.points_before, t=pt.maximum(t - 1, 0))
    laws = [pt.concatenate([law.center[None], law.inverse_root]) for law in (g.initial, g.noise)]
    return Banded("approximate")(
        pt.second(frame.points[..., 0], heights),  # either may be free of the state
        pt.second(frame.points, moved),
        path.at(pt.stack(laws)),
        frame.packed,
    )


class _Coordinates:
    ndim_supp = 2
    _USES = 0  # how many of the frame's arrays

    def __init__(self, graphs: StateGraphs, grouped: bool, frame: Frame) -> None:
        self._graphs, self._grouped = graphs, grouped
        self.arrays = [as_model_input(array, dynamic_axes=1) for array in frame[: self._USES]]

    def _unpack(self, inputs: Sequence[Any]) -> tuple[Path, Sequence[Any]]:
        return unpack(self._graphs, self._grouped, inputs)

    def _shaped(self, value: Any) -> Any:
        return pt.specify_shape(value, (None, self._graphs.m))


class Centered(_Coordinates):
    """No transform; only a path to start from."""

    _USES = 1

    def start(self, *inputs: Any) -> Any:
        path, (points, *_) = self._unpack(inputs)
        return path.scattered(points[:, 0])


class Whitened(Centered, Transform):
    """path = the frame's + L⁻ᵀ (L⁻¹ b + u), where u is nearly standard normal."""

    name = "whitened"
    _USES = len(Frame._fields)

    def _parts(self, inputs: Sequence[Any]) -> tuple[Path, Any, list[Any]]:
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


class NonCentered(_Coordinates, Transform):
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


class WhitenedShocks(Whitened):
    """The shocks of `Whitened`'s path under the linearised transition, fed to the true one.

    The two agree for a linear transition. This one stays true to a curved transition however
    small the noise, where the other would stray from it by many times the noise; it needs a loop.
    """

    name = "whitened_shocks"

    def start(self, *inputs: Any) -> Any:
        return self.backward(pt.zeros_like(super().start(*inputs)), *inputs)

    def backward(self, value: Any, *inputs: Any) -> Any:
        (path, _, rows), m = self._parts(inputs), self._graphs.m
        shift = Banded("colour")(*rows, value.ravel())[0].reshape((-1, m))
        pairs = pt.concatenate([pt.concatenate([shift[:1], shift[:-1]]), shift], axis=1)
        z = (rows[0][:, :m] * pairs[:, None]).sum(axis=-1) - rows[2][:, :m] / rows[1][:, :m]
        g = self._graphs
        first, later = (
            path.at(_affine(law, "backward", g.state), state=z) for law in (g.initial, g.noise)
        )
        return path.scattered(path.accumulate(path.by_row(first, later, 1)))

    def forward(self, value: Any, *inputs: Any) -> Any:
        (path, _, rows), g, m = self._parts(inputs), self._graphs, self._graphs.m
        shocks = path.shocks(path.gathered(self._shaped(value)))
        first, later = (
            path.at(_affine(law, "forward", g.state), state=shocks) for law in (g.initial, g.noise)
        )
        target = path.by_row(first, later, 1) + rows[2][:, :m] / rows[1][:, :m]
        solve = rows[0][:, :m], pt.ones_like(target), target, pt.zeros_like(target).ravel()
        return Banded("whiten")(*rows, Banded("colour")(*solve)[0]).reshape((-1, m))


def _shock_map(law: StateLaw, verb: str, x: Any) -> Any:
    if law.bounded:
        result = getattr(IntervalTransform(lambda: law.ends), verb)(x)
        return result.sum() if verb == "log_jac_det" else result
    return _affine(law, verb, x)


def _affine(law: StateLaw, verb: str, x: Any) -> Any:
    if verb == "backward":
        return law.center + (law.root * x).sum(axis=-1)
    if verb == "forward":
        return (law.inverse_root * (x - law.center)).sum(axis=-1)
    return pt.log(pt.diagonal(law.root)).sum()
