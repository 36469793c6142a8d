"""The coordinates in which NUTS moves a path of states.

Sampling the states themselves makes a funnel with the noise's scale where observations are weak,
and sampling the shocks makes a thin ridge where they are sharp. `Whitened` avoids both: it
samples the path's standardised distance from a Gaussian approximation of its posterior, which
follows the unknowns. Each of these is only a change of coordinates, with its Jacobian: a poor
one makes sampling slower, and leaves the posterior the same.
"""

from collections.abc import Callable
from typing import NamedTuple

import pytensor.tensor as pt
from pymc.logprob.transforms import IntervalTransform, Transform

from bayesmodels._backend.graphs import Tensors
from bayesmodels._backend.types import Operand, Tensor
from bayesmodels.models.state_space._pymc.banded_op import Banded
from bayesmodels.models.state_space._pymc.state_graphs import StateLaw
from bayesmodels.models.state_space._pymc.state_path import Parameterization, Path


class Frame(NamedTuple):
    """A path near the posterior's bulk, and the points at which to measure slopes around it."""

    points: Operand  # (time, 2m + 1, m), as `exact.nonlinear.stencil` describes them
    points_before: Operand  # those of the row before
    packed: Operand  # that module's `frame`
    y: Operand  # (time, 1, p)


def gaussian_rows(path: Path, frame: Frame) -> list[Tensor]:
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


class Textbook(Parameterization):
    """No transform, and a start that knows nothing of the data: each shock is at its center."""

    def start(self, *inputs: Tensor) -> Tensor:
        path, _ = self._unpack(inputs)
        first, later = path.at([path.graphs.initial.center, path.graphs.noise.center])
        return self._shaped(path.scattered(path.accumulate(path.by_row(first, later, 1))))


class Centered(Parameterization):
    """No transform; only a path to start from."""

    _USES = 1

    def start(self, *inputs: Tensor) -> Tensor:
        path, (points, *_) = self._unpack(inputs)
        return path.scattered(points[:, 0])


class Whitened(Centered, Transform):
    """path = the frame's + L⁻ᵀ (L⁻¹ b + u), where u is nearly standard normal."""

    name = "whitened"
    _USES = len(Frame._fields)

    def _parts(self, inputs: Tensors) -> tuple[Path, Tensor, list[Tensor]]:
        path, rest = self._unpack(inputs)
        frame = Frame(*rest[: len(Frame._fields)])
        return path, frame.points[:, 0], gaussian_rows(path, frame)

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        path, reference, rows = self._parts(inputs)
        shift, _ = Banded("colour")(*rows, value.ravel())
        return path.scattered(reference + shift.reshape((-1, self._graphs.m)))

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        path, reference, rows = self._parts(inputs)
        shift = path.gathered(self._shaped(value)) - reference
        return Banded("whiten")(*rows, shift.ravel()).reshape((-1, self._graphs.m))

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return Banded("colour")(*self._parts(inputs)[2], value.ravel())[1][0]


class NonCentered(Parameterization, Transform):
    """The path's shocks: standardised, or unconstrained where they have bounds."""

    name = "shocks"

    def start(self, *inputs: Tensor) -> Tensor:
        steps = self._unpack(inputs)[0].steps
        return self.backward(pt.zeros((steps.shape[0], self._graphs.m)), *inputs)

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        path, _ = self._unpack(inputs)
        shocks = _by_law(path, _shock_map, "backward", self._shaped(value))
        return path.scattered(path.accumulate(shocks))

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        path, _ = self._unpack(inputs)
        return _by_law(path, _shock_map, "forward", path.shocks(path.gathered(self._shaped(value))))

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        path, _ = self._unpack(inputs)
        return _by_law(path, _shock_map, "log_jac_det", self._shaped(value)).sum()


class WhitenedShocks(Whitened):
    """The shocks of `Whitened`'s path under the linearised transition, fed to the true one.

    The two agree for a linear transition. With a curved one and little noise, `Whitened`'s paths
    miss the transition by many times the noise. These do not, at the price of a loop.
    """

    name = "whitened_shocks"

    def start(self, *inputs: Tensor) -> Tensor:
        return self.backward(pt.zeros_like(super().start(*inputs)), *inputs)

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        (path, _, rows), m = self._parts(inputs), self._graphs.m
        shift = Banded("colour")(*rows, value.ravel())[0].reshape((-1, m))
        pairs = pt.concatenate([pt.concatenate([shift[:1], shift[:-1]]), shift], axis=1)
        z = (rows[0][:, :m] * pairs[:, None]).sum(axis=-1) - rows[2][:, :m] / rows[1][:, :m]
        return path.scattered(path.accumulate(_by_law(path, _affine, "backward", z)))

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        (path, _, rows), m = self._parts(inputs), self._graphs.m
        shocks = path.shocks(path.gathered(self._shaped(value)))
        target = _by_law(path, _affine, "forward", shocks) + rows[2][:, :m] / rows[1][:, :m]
        solve = rows[0][:, :m], pt.ones_like(target), target, pt.zeros_like(target).ravel()
        return Banded("whiten")(*rows, Banded("colour")(*solve)[0]).reshape((-1, m))


def _by_law(path: Path, mapping: Callable[..., Tensor], method: str, rows: Tensor) -> Tensor:
    """`mapping` under the initial law at each sequence's first row, and the noise's elsewhere."""
    g = path.graphs
    first, later = (
        path.at(mapping(law, method, g.state), state=rows) for law in (g.initial, g.noise)
    )
    return path.by_row(first, later, int(method != "log_jac_det"))


def _shock_map(law: StateLaw, method: str, x: Tensor) -> Tensor:
    """One shock's transform, by the name of its method: forward, backward or log_jac_det."""
    if law.bounded:
        result = getattr(IntervalTransform(lambda: law.ends), method)(x)
        return result.sum() if method == "log_jac_det" else result
    return _affine(law, method, x)


def _affine(law: StateLaw, method: str, x: Tensor) -> Tensor:
    """The same for the transform that standardises a shock, whatever its bounds."""
    if method == "backward":
        return law.center + (law.root * x).sum(axis=-1)
    if method == "forward":
        return (law.inverse_root * (x - law.center)).sum(axis=-1)
    return pt.log(pt.diagonal(law.root)).sum()
