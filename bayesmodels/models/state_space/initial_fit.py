"""A quick, rough fit of a `StateSpace`, from which the sampler and the grids start.

A particle filter picks among draws from the priors and gives a path. Newton's steps on the path
then alternate with a simplex search of the unknowns under the Laplace approximation. The fit
affects how long an answer takes, and not the answer.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
import pytensor.tensor as pt
from scipy import optimize

from bayesmodels._backend.graphs import ArrayFunction, numpy_function
from bayesmodels._backend.priors import Prior, brief
from bayesmodels._backend.types import Values
from bayesmodels._core import fitting
from bayesmodels._input.series import Series
from bayesmodels.exact.domains import Interval
from bayesmodels.exact.nonlinear import banded, particles
from bayesmodels.exact.nonlinear.dynamics import Dynamics, square_root
from bayesmodels.models.state_space._pymc.state_arrays import StateArrays
from bayesmodels.models.state_space._pymc.state_path import Path
from bayesmodels.models.state_space._pymc.state_transforms import Frame, gaussian_rows

CANDIDATES = 32
_PARTICLES, _LONGEST_TRIAL = 128, 300


class InitialFit(NamedTuple):
    values: dict[str, np.ndarray]  # of every parameter
    frame: Frame  # its rows run sequence by sequence
    misfits: Callable[[], tuple[float, float]]  # see `_Laplace.misfits`


def steps_of(data: Series) -> np.ndarray:
    """The step of each row within its sequence, for the rows in `data.order`."""
    return np.arange(len(data)) - np.repeat(data.bounds[:-1], np.diff(data.bounds))


def find_initial_fit(
    arrays: StateArrays, data: Series, candidates: Values, priors: Mapping[str, Prior]
) -> InitialFit:
    """Find values of the parameters, and a path of states, near the posterior's mode.

    Each of `candidates` is a known value, or a stack to choose from. Those with `priors` are then
    refined.
    """
    rng, graphs = np.random.default_rng(0), arrays.graphs
    values = _best_candidate(arrays, data, candidates, rng)
    model = arrays.bind(values)
    for name, law in (("initial", model.initial), ("state_noise", model.noise)):
        if not (np.isfinite(law.cov).all() and np.all(np.diag(square_root(law.cov)[0]) > 0)):
            raise ValueError(
                f"{name} needs a positive spread in every direction, or the states have no "
                f"density to sample; got the covariance {brief(law.cov[0])}"
            )
    paths = [
        particles.likeliest_path(model, data.values[rows], 4 * _PARTICLES, rng)
        for rows in data.sequences()
    ]
    with np.errstate(all="ignore"):
        laplace = _Laplace(arrays, data, np.concatenate(paths), model)
        laplace.move_to_mode(values)
        if priors and sum(int(np.prod(graphs.unknowns[k].type.shape)) for k in priors) <= 12:
            for _ in range(6):
                values, gain = _refined(laplace.evidence, values, priors)
                laplace.move_to_mode(values)
                if not gain > 0.5:
                    break
    if not all(np.isfinite(array).all() for array in laplace.frame[:-1]):
        raise ValueError(
            "found no path of states under which y is possible. Check that the observation's "
            "parameters are valid at every state (for example, use exp to keep a rate positive), "
            "and that the priors allow y"
        )
    return InitialFit(values, laplace.frame, partial(laplace.misfits, values))


def _best_candidate(
    arrays: StateArrays, data: Series, candidates: Values, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """The candidate under which a particle filter finds the first rows most likely."""
    stacked = [k for k, x in arrays.graphs.unknowns.items() if np.ndim(candidates[k]) > x.ndim]
    if not stacked:
        return dict(candidates)
    model, scores = arrays.bind(candidates, CANDIDATES), np.zeros(CANDIDATES)
    left = _LONGEST_TRIAL
    for rows in data.sequences():
        for cloud in particles.run_filter(model, data.values[rows[:left]], _PARTICLES, rng):
            scores += np.fmax(cloud.log_term, -1e30)
        left = max(left - len(rows), 0)
    return {**candidates, **{name: candidates[name][np.argmax(scores)] for name in stacked}}


def _refined(
    evidence: Callable[[Values], float], values: dict[str, np.ndarray], priors: Mapping[str, Prior]
) -> tuple[dict[str, np.ndarray], float]:
    """Values nearer the mode in unconstrained coordinates, and the gain in log density."""
    domains = {name: prior.domain for name, prior in priors.items()}
    coordinates = fitting.Coordinates(domains, values)

    def loss(point: np.ndarray) -> float:
        stacks = coordinates.stacks(point[None])
        height = fitting.log_prior(priors, stacks)[0]
        for name, domain in domains.items():
            if isinstance(domain, Interval):
                height += np.sum(domain.log_slope(domain.unconstrain(stacks[name])))
        if np.isfinite(height):
            height += evidence({**values, **{name: x[0] for name, x in stacks.items()}})
        return -height if np.isfinite(height) else 1e300

    start = coordinates.start
    simplex = np.vstack([start, start + 0.5 * np.eye(len(start))])
    options = {"initial_simplex": simplex, "xatol": 0.2, "fatol": 0.05, "maxfev": 40 * len(start)}
    found = optimize.minimize(loss, start, method="Nelder-Mead", options=options)
    best = {name: x[0] for name, x in coordinates.stacks(found.x[None]).items()}
    return {**values, **best}, loss(start) - found.fun


class _Laplace:
    """A frame around a path, which moves towards the mode of the states."""

    def __init__(
        self, arrays: StateArrays, data: Series, path: np.ndarray, model: Dynamics
    ) -> None:
        self._arrays, self._y, self._steps = arrays, data.values[data.order], steps_of(data)
        sd = np.sqrt(np.diag(model.noise.cov[0])) + np.zeros_like(path)
        self.frame = self._frame(model, path, sd / 10)
        g = arrays.graphs
        inputs = Frame(
            *(pt.tensor(dtype="float64", shape=(None, *x.shape[1:])) for x in self.frame)
        )
        steps, states = pt.lvector(), pt.tensor(dtype="float64", shape=(None, g.m))
        unknowns = [x.type() for x in g.unknowns.values()]
        graph = Path(g, unknowns, steps)
        joint = graph.log_density(states)
        joint += graph.at(g.log_observation, state=states, t=steps, y=inputs.y[:, 0]).sum()
        self._gaussian, self._density = arrays.remember(
            "laplace",
            lambda: (
                numpy_function([*unknowns, steps, *inputs], gaussian_rows(graph, inputs)),
                numpy_function([*unknowns, steps, states, inputs.y], [joint]),
            ),
        )

    def _call(
        self, function: ArrayFunction, values: Values, *arrays: np.ndarray
    ) -> list[np.ndarray]:
        unknowns = [np.asarray(values[name]) for name in self._arrays.graphs.unknowns]
        return [np.ascontiguousarray(x) for x in function(*unknowns, self._steps, *arrays)]

    def _log_joint(self, values: Values, path: np.ndarray) -> float:
        (density,) = self._call(self._density, values, path, self.frame.y)
        return float(np.fmax(density.item(), -np.inf))

    def evidence(self, values: Values) -> float:
        """log p(y), up to a constant, by one Newton step from the frame."""
        reference = self.frame.points[:, 0]
        rows = self._call(self._gaussian, values, *self.frame)
        shift, log_det = banded.colour(*rows, np.zeros(reference.size))
        return self._log_joint(values, reference + shift.reshape(reference.shape)) + log_det[0]

    def misfits(self, values: Values) -> tuple[float, float]:
        """How far the posterior is from standard normal under `Whitened` and `WhitenedShocks`.

        Each is the typical change, in nats, of their log ratio between the center and a draw.
        """
        model, reference = self._arrays.bind(values), self.frame.points[:, 0]
        (n, m), later = reference.shape, self._steps > 0
        rows, weights, pulls = self._call(self._gaussian, values, *self.frame)
        normals = np.random.default_rng(0).normal(size=(10, n * m)) * (np.arange(10) > 0)[:, None]
        shifts = np.array(
            [banded.colour(rows, weights, pulls, u)[0].reshape(n, m) for u in normals]
        )
        pairs = np.concatenate([np.roll(shifts, 1, axis=1), shifts], axis=-1)
        z = np.einsum("tij,ktj->kti", rows[:, :m], pairs) - pulls[:, :m] / weights[:, :m]
        from_shocks = reference + shifts
        root = square_root(model.noise.cov)[0]
        from_shocks[:, later] = model.noise.center + z[:, later] @ root.T
        for row in np.flatnonzero(later):
            before = from_shocks[None, :, row - 1]
            from_shocks[:, row] += model.transition(before, self._steps[row] - 1)[0]

        def misfit(paths: np.ndarray) -> float:
            ratios = [self._log_joint(values, x) for x in paths] + 0.5 * (normals**2).sum(axis=1)
            with np.errstate(invalid="ignore"):
                return float(np.median(np.nan_to_num(np.abs(ratios[1:] - ratios[0]), nan=np.inf)))

        return misfit(reference + shifts), misfit(from_shocks)

    def move_to_mode(self, values: Values) -> None:
        """Move the frame to the mode of the states at `values`, by damped Newton steps."""
        model, path = self._arrays.bind(values), self.frame.points[:, 0]
        height = self._log_joint(values, path)
        normals = np.random.default_rng(0).normal(size=(24, path.size))
        for _ in range(40):
            rows = self._call(self._gaussian, values, *self.frame)
            shift, *draws = (banded.colour(*rows, u)[0] for u in (0 * normals[0], *normals))
            sd = np.sqrt(np.mean((draws - shift) ** 2, axis=0)).reshape(path.shape)
            if not np.isfinite(sd).all():
                return
            before = height
            for share in 0.5 ** np.arange(12):
                trial = path + share * shift.reshape(path.shape)
                if (reached := self._log_joint(values, trial)) > height:
                    path, height = trial, reached
                    break
            self.frame = self._frame(model, path, sd)
            if not height - before > 0.01:
                return

    def _frame(self, model: Dynamics, path: np.ndarray, sd: np.ndarray) -> Frame:
        """Steps of about `sd`, along the axes of each row's log-likelihood."""
        (n, m), later = path.shape, self._steps > 0
        eye = np.eye(m)
        corners = np.array([a * eye[:, None] + b * eye for a in (1, -1) for b in (1, -1)])
        sd = sd.copy()
        for _ in range(8):  # shrink where a step leaves the states at which y is possible
            points = path[:, None] + sd[:, None] * corners.reshape(-1, m) / 2
            heights = model.log_observation(self._y, points, self._steps).sum(axis=-1)
            sd[(outside := ~np.isfinite(heights).all(axis=1))] /= 2
            if not outside.any():
                break
        curvature = np.einsum("k,tkij->tij", [1, -1, -1, 1], heights.reshape(n, 4, m, m))
        curvature[outside[:, None, None] | (np.abs(curvature) < 1e-9)] = 0
        axes = np.linalg.eigh(curvature)[1].mT
        steps, duals = axes * sd[:, None], axes / sd[:, None]
        points = path[:, None] + np.concatenate([0 * steps[:, :1], steps, -steps], axis=1)
        before = np.maximum(np.arange(n) - 1, 0)
        weights = np.ones((n, m))
        if later.any() and not self._arrays.graphs.noise.gaussian:
            moved = model.transition(path[before][later][:, None], self._steps[later] - 1)
            weights[later] = _shock_weights(model, path[later] - moved[:, 0])
        last = np.stack([weights, np.broadcast_to(later[:, None], (n, m))], axis=1)
        packed = np.concatenate([path[:, None], duals, duals[before], last], axis=1)
        return Frame(points, points[before], packed, self._y[:, None])


def _shock_weights(model: Dynamics, shocks: np.ndarray) -> np.ndarray:
    """The slope of the noise's log-density at each large shock, as a share of a Gaussian's."""
    root = np.linalg.cholesky(model.noise.cov[0])
    z = np.linalg.solve(root, (shocks - model.noise.center).T).T
    up, down = (model.noise.log_density(shocks[:, None] + h * root.T) for h in (1e-3, -1e-3))
    share = np.nan_to_num((down - up) / 2e-3 / z, nan=1)
    return np.where(np.abs(z) > 1, np.clip(share, 1e-6, 1), 1)
