"""The filter and smoother of a one-dimensional state, by quadrature on an adaptive grid.

The grid widens until no filtered or smoothed mass is near its ends, and is refined until every
other node alone gives the same likelihood, means and standard deviations. That last difference
is reported as the error, which overstates it. Where it cannot get there, it refuses.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from bayesmodels.exact.nonlinear import lattice
from bayesmodels.exact.nonlinear.dynamics import Dynamics, Estimate, Law

_GOAL = 1e-5  # the error aimed for with half the nodes; with all, it is 2 ** ORDER times less
_TOLERATED = 1e-3  # the same, once no more nodes are allowed
_NEGLIGIBLE = 1e-9  # the mass allowed in the outer eighth of the grid
_FEWEST_NODES, _MOST_NODES, _MOST_CELLS, _MOST_WORK = 128, 2**15, 2e7, 2e10
_POINTS, _WEIGHTS = np.polynomial.legendre.leggauss(8)


class GridError(ValueError):
    """The grid cannot reach the accuracy that is required."""


class Nodes(NamedTuple):
    low: float
    high: float
    size: int

    @property
    def step(self) -> float:
        return (self.high - self.low) / self.size

    def values(self) -> ndarray:
        return self.low + self.step * np.arange(self.size)

    def widened(self, sides: ndarray) -> "Nodes":
        """Half as wide again on each of the two `sides` that is true."""
        below, above = sides * (self.high - self.low) / 2
        return Nodes(self.low - below, self.high + above, self.size)


class Solution(NamedTuple):
    nodes: Nodes
    filtered: ndarray  # (time, node)
    smoothed: ndarray
    log_likelihood: float  # NaN if the nodes are too coarse to tell
    lost: ndarray  # see `lattice.forward`
    error: float = np.inf

    def estimate(self, smoothed: bool) -> Estimate:
        weights = self.smoothed if smoothed else self.filtered
        points = np.broadcast_to(self.nodes.values()[:, None], (*weights.shape, 1))
        return Estimate(points, weights, self.log_likelihood)


def solve(
    model: Dynamics,
    y: ndarray,
    start: Nodes | None = None,
    most_nodes: int = _MOST_NODES,
    emphasis: Callable[[ndarray], ndarray] | None = None,
) -> Solution:
    """Filter and smooth one sequence (time, p), at one parameter value.

    `start` is a grid that served for a similar model. `emphasis` maps the nodes to positive
    values (time, node) whose filtered means must be right too.
    """
    most_nodes = min(most_nodes, _MOST_NODES, int(_MOST_CELLS / len(y)))
    center, reach = model.initial.center[0, 0], 10 * np.sqrt(model.initial.cov[0, 0, 0])
    reach += 10 * np.sqrt(model.noise.cov[0, 0, 0])
    if not 0 < reach < np.inf:
        raise GridError(
            "the grid filter needs initial and state_noise to have finite variances that are not "
            "both 0"
        )
    nodes = start or Nodes(center - reach, center + reach, _FEWEST_NODES)
    trims, why = 0 if start else 4, "the state's mass kept reaching the ends of the grid"
    for _ in range(60):
        with np.errstate(all="ignore"):
            table, images = _tables(model, y, nodes)
            fine = _run(model, nodes, table, images)
            half = nodes._replace(size=nodes.size // 2)
            coarse = _run(model, half, table[:, ::2], images[:, ::2])
            integrand = None if emphasis is None else emphasis(nodes.values())
            error = _difference(fine, coarse, integrand)
            sides = _mass_at_ends(fine, integrand)
            sides |= _rises_beyond_ends(model, y, fine, table, (center, reach))
            smaller = _trimmed(fine, table) if trims else None
        last = 2 * nodes.size > most_nodes
        if sides.any() and (error < 1 or nodes.size > _FEWEST_NODES or not trims):
            nodes = nodes.widened(sides)
        elif error < (_TOLERATED if last else _GOAL):
            return fine._replace(error=error)
        elif smaller is not None:
            nodes, trims = smaller, trims - 1
        elif last:
            why = f"{nodes.size:,} nodes from {nodes.low:.3g} to {nodes.high:.3g} do not resolve it"
            break
        else:
            nodes = nodes._replace(size=2 * nodes.size)
    raise GridError(
        f"the grid cannot represent the state's distribution accurately: {why}. Its tails may be "
        "too heavy, its peaks too narrow for its range, or y almost impossible under the model"
    )


def _tables(model: Dynamics, y: ndarray, nodes: Nodes) -> tuple[ndarray, ndarray]:
    """Each row's log-likelihood at each node, and where the transition takes each node."""
    t = np.arange(len(y))
    states = np.broadcast_to(nodes.values()[:, None], (len(y), nodes.size, 1))
    table = np.fmax(model.log_observation(y, states, t).sum(axis=-1), -np.inf)
    return table, model.transition(states[1:], t[:-1])[..., 0]


def _masses(law: Law, origin: float, step: float, size: int) -> ndarray:
    """A law on the nodes origin + step · k, by Gauss-Legendre between nodes and about its peak."""
    center, scale = law.center[0, 0], np.sqrt(law.cov[0, 0, 0])
    edges = origin + step * np.arange(size)
    distances = scale * np.concatenate(
        [2.0 ** np.arange(-4, 0), np.arange(1, 8), 2.0 ** np.arange(3, 80)]
    )
    extra = [center - distances, [center], center + distances]
    for end in law.ends[0, :, 0][np.isfinite(law.ends[0, :, 0])]:  # a density may be infinite there
        extra += [[end], end + np.sign(center - end) * scale * 2.0 ** -np.arange(60)]
    cuts = np.concatenate(extra)
    edges = np.union1d(edges, cuts[(edges[0] < cuts) & (cuts < edges[-1])])
    halves = np.diff(edges)[:, None] / 2
    points = edges[:-1, None] + halves * (1 + _POINTS)
    density = np.exp(law.log_density(points.reshape(1, -1, 1))).reshape(points.shape)
    masses = np.where(np.isfinite(density), density, 0) * halves * _WEIGHTS
    return lattice.share((points.ravel() - origin) / step, masses.ravel(), size)


def _run(model: Dynamics, nodes: Nodes, table: ndarray, images: ndarray) -> Solution:
    size, step, drift = nodes.size, nodes.step, model.noise.center[0, 0]
    noise = _masses(model.noise, drift - size * step, step, 2 * size + 1)
    used = np.flatnonzero(np.abs(noise) > 1e-100)
    first, last = (used[0], used[-1]) if len(used) else (size, size)
    noise, offset = noise[first : last + 1], int(first - size)
    if table.size * min(len(noise), size) > _MOST_WORK:
        raise GridError(
            f"the grid would need over {size // 2:,} nodes, too many for so long a series"
        )
    top = table.max(axis=1)
    likelihood, places = np.exp(table - top[:, None]), (images + drift - nodes.low) / step
    likelihood, places = np.ascontiguousarray(likelihood), np.ascontiguousarray(places)
    initial = _masses(model.initial, nodes.low, step, size)
    filtered, evidence, lost = lattice.forward(initial, places, noise, offset, likelihood)
    if not (evidence > 0).all():
        filtered[np.argmin(evidence > 0) :] = 0
        return Solution(nodes, filtered, filtered, np.nan, lost)
    smoothed = lattice.backward(filtered, evidence, places, noise[::-1].copy(), offset, likelihood)
    return Solution(nodes, filtered, smoothed, float(np.sum(np.log(evidence) + top)), lost)


def _moments(masses: ndarray, nodes: Nodes) -> tuple[ndarray, ndarray]:
    """Means and standard deviations, measured from the first node."""
    x = nodes.step * np.arange(nodes.size)
    mean = masses @ x
    return mean, np.sqrt(np.sum(masses * (x - mean[:, None]) ** 2, axis=1))


def _difference(fine: Solution, coarse: Solution, integrand: ndarray | None) -> float:
    """The largest change in the log-likelihood, or in a mean or sd as a share of that sd."""
    changes = [abs(fine.log_likelihood - coarse.log_likelihood)]
    for ours, theirs in zip(fine[1:3], coarse[1:3], strict=True):
        a, b = np.array(_moments(ours, fine.nodes)), np.array(_moments(theirs, coarse.nodes))
        changes.append(np.max(np.abs(a - b) / a[1]))
    if integrand is not None:
        total = _weighted(fine.filtered, integrand).sum(1)
        ratio = _weighted(coarse.filtered, integrand[:, ::2]).sum(1) / total
        changes.append(np.max(np.abs(ratio - 1)))
    return float(np.nan_to_num(np.max(changes), nan=np.inf))


def _weighted(masses: ndarray, integrand: ndarray) -> ndarray:
    return np.where(masses != 0, masses * integrand, 0)


def _mass_at_ends(found: Solution, integrand: ndarray | None) -> ndarray:
    """Whether the lower and the upper end hold, or lose, more than a negligible mass."""
    outer = found.nodes.size // 8
    masses = np.abs(found.filtered) + np.abs(found.smoothed)
    if integrand is not None:
        weighted = _weighted(masses, integrand)
        masses += np.nan_to_num(weighted / weighted.sum(axis=1, keepdims=True), nan=0)
    ends = np.array([masses[:, :outer].sum(axis=1).max(), masses[:, -outer:].sum(axis=1).max()])
    return np.maximum(ends, found.lost[:, :2].max(axis=0)) > _NEGLIGIBLE


def _rises_beyond_ends(
    model: Dynamics, y: ndarray, found: Solution, table: ndarray, prior: tuple[float, float]
) -> ndarray:
    """Whether some row's likelihood rises again beyond each end, at a step that loses mass."""
    rows = np.flatnonzero((found.lost[:, 2] > _NEGLIGIBLE) | np.isneginf(table).all(axis=1))
    if not len(rows):
        return np.zeros(2, bool)
    low, high, _ = found.nodes
    farthest = max(1e3 * (high - low), abs(prior[0] - low) + prior[1])
    out = np.append(0, np.geomspace((high - low) / 100, farthest, 127))
    probes = np.broadcast_to(np.concatenate([low - out, high + out])[:, None], (len(rows), 256, 1))
    beyond = np.fmax(model.log_observation(y[rows], probes, rows).sum(axis=-1), -np.inf)
    beyond = beyond.reshape(len(rows), 2, -1)
    rises = beyond[..., 1:] > beyond[..., :-1] + 1e-6 + 1e-9 * np.abs(beyond[..., 1:])
    return rises.any(axis=(0, 2))


def _trimmed(found: Solution, table: ndarray) -> Nodes | None:
    """A grid at most half as wide that should hold all the mass, if there is one."""
    nodes = found.nodes
    masses = np.abs(found.filtered) + np.abs(found.smoothed)
    if np.isnan(found.log_likelihood):  # too coarse to filter, so go by each row's likelihood
        masses = np.exp(table - table.max(axis=1, keepdims=True))[np.ptp(table, axis=1) > 0]
    used = np.flatnonzero((masses > _NEGLIGIBLE / 100).any(axis=0))
    if not len(used):
        return None
    margin = 2 + (used[-1] - used[0]) / 5
    low, high = nodes.low + nodes.step * np.array([used[0] - margin, used[-1] + margin])
    return Nodes(low, high, nodes.size) if high - low < 0.6 * (nodes.high - nodes.low) else None
