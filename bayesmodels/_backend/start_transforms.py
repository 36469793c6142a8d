"""Transforms that measure distance from a start in rough posterior sds, and their plain forms."""

from types import SimpleNamespace

import numpy as np
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pymc.distributions.transforms import CholeskyCovTransform, Ordered
from pymc.logprob.transforms import (
    ChainedTransform,
    IntervalTransform,
    LogOddsTransform,
    LogTransform,
    Transform,
)

from bayesmodels._backend.types import Tensor
from bayesmodels.exact.domains import Interval
from bayesmodels.exact.hmm.simplex import Simplex


class StartTransform(Transform):
    """A transform that takes 0 to `start`.

    Its `numbers` depend on the data, so they are not built into the graph: they become the last
    inputs of the variable, from which each method reads them back, as `c`.
    """

    start: np.ndarray
    numbers: dict[str, np.ndarray]

    def _read(self, inputs: tuple[Tensor, ...]) -> SimpleNamespace:
        return SimpleNamespace(**dict(zip(self.numbers, inputs[-len(self.numbers) :], strict=True)))

    @property
    def _axes(self) -> tuple[int, ...]:
        return tuple(range(-self.start.ndim, 0))


class Centered(StartTransform):
    """Entries of an interval, about `start` in steps of `spread`.

    The interval is mapped to the whole line as `Interval` maps it. The column `entry`, if any, is
    kept in order by writing it there as its first value and log gaps. Those are mixed linearly, so
    that near `start` each coordinate moves only one state.
    """

    name = "centered"

    def __init__(
        self, interval: Interval, start: np.ndarray, spread: np.ndarray, entry: int | None
    ) -> None:
        self.ndim_supp, self._entry = start.ndim, entry
        ends = {"lower": interval.lower, "upper": interval.upper}
        self.numbers = {k: np.asarray(x, float) for k, x in ends.items() if np.isfinite(x).all()}
        self._below, self._above = (end in self.numbers for end in ends)
        center = interval.unconstrain(start)
        scale = spread / np.exp(interval.log_slope(center))
        if self._below or self._above:
            scale = np.minimum(scale, 1)
        log_volume = np.log(scale).sum()
        if entry is not None:
            keys, widths = self._keys(center), self._keys(scale)
            for k in range(1, len(keys)):  # a start needs room between its states
                keys[k] = max(keys[k], keys[k - 1] + 0.2 * (widths[k] + widths[k - 1]))
            gaps = np.diff(keys)
            units = np.r_[1, np.maximum(gaps, widths[1:] + widths[:-1])]
            mixing = (np.eye(len(keys)) - np.eye(len(keys), k=-1)) * widths / units[:, None]
            log_volume -= np.log(units).sum()
            origin = np.r_[keys[0], np.log(gaps)]
            self.numbers |= {"mixing": mixing, "unmixing": np.linalg.inv(mixing), "origin": origin}
            self._is_gap = np.arange(len(keys)).clip(max=1).astype(float)
        self.start = interval.constrain(center)
        self.numbers |= {"center": center, "scale": scale, "log_volume": log_volume}

    def _keys(self, x: Tensor) -> Tensor:
        """The column that is kept in order."""
        return x if self.ndim_supp == 1 else x[..., self._entry]

    def _with_keys(self, x: Tensor, keys: Tensor) -> Tensor:
        return keys if self.ndim_supp == 1 else x[..., self._entry].set(keys)

    def _steps(self, u: Tensor, c: SimpleNamespace) -> Tensor:
        """That column's first value and log gaps."""
        return c.origin + (c.mixing * self._keys(u)[..., None, :]).sum(-1)

    def _line(self, u: Tensor, c: SimpleNamespace) -> Tensor:
        """The entries on the whole line, before they are mapped to the interval."""
        z = c.center + c.scale * u
        if self._entry is None:
            return z
        steps = self._steps(u, c)
        steps = pt.exp(steps * self._is_gap) * self._is_gap + steps * (1 - self._is_gap)
        return self._with_keys(z, (np.tri(len(self._is_gap)) * steps[..., None, :]).sum(-1))

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        z = self._line(pt.as_tensor(value), c := self._read(inputs))
        if self._below and self._above:
            return c.lower + (c.upper - c.lower) * pt.sigmoid(z)
        return c.lower + pt.exp(z) if self._below else c.upper - pt.exp(-z) if self._above else z

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        z, c = pt.as_tensor(value), self._read(inputs)
        if self._below or self._above:
            below = pt.log(z - c.lower) if self._below else 0
            z = below - pt.log(c.upper - z) if self._above else below
        u = (z - c.center) / c.scale
        if self._entry is None:
            return u
        keys = self._keys(z)
        steps = pt.concatenate([keys[..., :1], pt.log(keys[..., 1:] - keys[..., :-1])], -1)
        return self._with_keys(u, (c.unmixing * (steps - c.origin)[..., None, :]).sum(-1))

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        u, c = pt.as_tensor(value), self._read(inputs)
        z, total = self._line(u, c), c.log_volume
        if self._entry is not None:
            total += (self._steps(u, c) * self._is_gap).sum(-1)
        if self._below and self._above:
            z = pt.log(c.upper - c.lower) - pt.softplus(z) - pt.softplus(-z)
        elif not self._below:
            z = -z if self._above else pt.zeros_like(z)
        return total + z.sum(self._axes)


class LogRatios(StartTransform):
    """Rows of probabilities, by their log ratios to the entry that is largest in `start`.

    The data determine that entry best, so the ratios are nearly independent. `totals` says how many
    observations inform each row.
    """

    name = "ratios"

    def __init__(self, simplex: Simplex, start: np.ndarray, totals: np.ndarray) -> None:
        free, self._simplex, self.ndim_supp, self.start = simplex.free, simplex, start.ndim, start
        pivot = np.argmax(np.where(free, start, -1), axis=-1)[..., None]
        is_pivot = np.arange(start.shape[-1]) == pivot
        moving, safe = free & ~is_pivot, np.where(free, start, 1)
        offset = np.log(safe / np.take_along_axis(safe, pivot, -1))
        scale = moving / np.sqrt(1 + start * totals[..., None])
        self.numbers = {
            "offset": np.where(free | is_pivot, offset, -np.inf),
            "scale": scale,
            "log_volume": np.log((scale * simplex.rest)[moving]).sum(),
            "is_pivot": is_pivot.astype(float),
            "source": (np.cumsum(moving) - 1).clip(0).reshape(start.shape),  # what moves each entry
            "places": np.flatnonzero(moving),
        }

    def _log_shares(self, u: Tensor, c: SimpleNamespace) -> Tensor:
        return pt.special.log_softmax(c.offset + c.scale * pt.as_tensor(u)[..., c.source], axis=-1)

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        shares, simplex = pt.exp(self._log_shares(value, self._read(inputs))), self._simplex
        return shares if simplex.free.all() else simplex.fixed + simplex.rest * shares

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        logs, c = pt.log(pt.switch(self._simplex.free, value, 1)), self._read(inputs)
        u = (logs - (logs * c.is_pivot).sum(-1, keepdims=True) - c.offset) / c.scale
        return u.reshape((*u.shape[: -self.ndim_supp], -1))[..., c.places]

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        logs, free = self._log_shares(value, c := self._read(inputs)), self._simplex.free
        return (logs if free.all() else pt.switch(free, logs, 0)).sum(self._axes) + c.log_volume


class CenteredCholesky(StartTransform):
    """Covariances by their Cholesky factors, about `start`. Each is informed by `counts` rows."""

    name = "cholesky"
    ndim_supp = 3

    def __init__(self, start: np.ndarray, counts: np.ndarray) -> None:
        self._plain, self.start = CholeskyCovTransform(start.shape[-1]), start
        rows, columns = np.tril_indices(start.shape[-1])
        root = np.linalg.cholesky(start)
        center, diagonal = root[:, rows, columns], rows == columns
        center[:, diagonal] = np.log(center[:, diagonal])
        scale = np.where(diagonal, 1, root[:, rows, rows]) / np.sqrt(1 + counts[:, None])
        self.numbers = {"center": center, "scale": scale, "log_volume": np.log(scale).sum()}

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        c = self._read(inputs)
        return self._plain.backward(c.center + c.scale * value)

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        c = self._read(inputs)
        return (self._plain.forward(value) - c.center) / c.scale

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        c = self._read(inputs)
        return self._plain.log_jac_det(c.center + c.scale * value).sum(-1) + c.log_volume


def interval_transform(lower: ArrayLike, upper: ArrayLike) -> Transform | None:
    """PyMC's transform for entries between fixed ends."""
    if np.all(np.equal(lower, 0)) and np.all(np.equal(upper, np.inf)):
        return LogTransform()
    if np.all(np.equal(lower, 0)) and np.all(np.equal(upper, 1)):
        return LogOddsTransform()
    ends = [np.asarray(end, float) for end in (lower, upper)]
    finite = [pt.constant(end) if np.isfinite(end).any() else None for end in ends]
    if all(end is None for end in finite):
        return None
    return IntervalTransform(lambda *_: finite)


class OrderedColumn(Transform):
    """PyMC's `ordered`, down one column of a matrix."""

    name = "ordered"
    ndim_supp = 2

    def __init__(self, ordered: Ordered, entry: int) -> None:
        self._ordered, self._entry = ordered, entry

    def backward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        column = pt.as_tensor(value)[..., self._entry]
        return column.set(self._ordered.backward(column))

    def forward(self, value: Tensor, *inputs: Tensor) -> Tensor:
        column = pt.as_tensor(value)[..., self._entry]
        return column.set(self._ordered.forward(column))

    def log_jac_det(self, value: Tensor, *inputs: Tensor) -> Tensor:
        return self._ordered.log_jac_det(pt.as_tensor(value)[..., self._entry])


def in_order(interval: Interval, tied: Tensor, entry: int) -> tuple[Transform, Tensor]:
    """PyMC's transform for states that rise in the column `entry`, and `tied` spread to suit it."""
    # With only an upper end, PyMC's coordinate is the log distance from it, which falls.
    rises = bool(np.isfinite(interval.lower).any() or not np.isfinite(interval.upper).any())
    ordered: Transform = Ordered(ascending=rises)
    offsets = np.linspace(-0.5, 0.5, tied.type.shape[0]) * (1 if rises else -1)
    if tied.ndim == 2:
        ordered, offsets = OrderedColumn(ordered, entry), offsets[:, None]
    if (to_line := interval_transform(interval.lower, interval.upper)) is None:
        return ordered, tied + offsets
    return ChainedTransform([to_line, ordered]), to_line.backward(to_line.forward(tied) + offsets)
