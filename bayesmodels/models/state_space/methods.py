"""The ways to filter a `StateSpace` whose parameters are known, and the choice among them."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from bayesmodels._input.arrays import Seed, as_count, as_generator
from bayesmodels._input.room import require_room
from bayesmodels._input.series import Series
from bayesmodels._warnings import warn
from bayesmodels.exact.kalman import observed, square_root
from bayesmodels.exact.kalman.system import Sequences, System
from bayesmodels.exact.nonlinear import grid, particles, unscented
from bayesmodels.exact.nonlinear.dynamics import Dynamics, weighted_moments
from bayesmodels.models.state_space._pymc.state_graphs import StateGraphs

_NAMES = {
    "kalman": "Kalman filter",
    "grid": "grid filter",
    "unscented": "unscented Kalman filter",
    "particle": "particle filter",
}
COLLAPSED = 20  # effective particles, at which a mean is off by about a quarter of its sd
_FORECAST_DRAWS = 100_000
PARTICLES = 4000


class Approximate(float):
    """A number that says, when shown, how it was approximated."""

    method: str

    @classmethod
    def by(cls, method: str, value: float) -> Self:
        number = cls(value)
        number.method = method
        return number

    def __repr__(self) -> str:
        return f"{float(self)!r} (approximate, by the {_NAMES[self.method]})"


class Result(NamedTuple):
    """Arrays over the rows of a series, in the user's order."""

    method: str
    log_likelihood: float
    error: float  # the grid filter's estimate of its own error
    arrays: dict[str, np.ndarray]

    @property
    def exact(self) -> bool:
        return self.method in ("kalman", "grid")


def usable(graphs: StateGraphs) -> dict[str, str | None]:
    """Each method, best first, with what it needs that this model lacks."""
    normal = (
        "initial, state_noise and observation to be pm.Normal or pm.MvNormal, with scales that do "
        "not depend on the state"
    )
    return {
        "kalman": None if graphs.linear else f"{normal} and means linear in the state",
        "grid": None
        if graphs.m == 1
        else f"a one-dimensional state, and this one has {graphs.m} dimensions",
        "unscented": None if graphs.gaussian else normal,
        "particle": None,
    }


class Method:
    """A checked `method=`, with the particle filter's settings."""

    def __init__(
        self, graphs: StateGraphs, method: object, count: object, random_seed: Seed
    ) -> None:
        lacks = usable(graphs)
        if not isinstance(method, str) or method not in ("auto", *lacks):
            raise ValueError(f"method must be one of {['auto', *lacks]}; got {method!r}")
        if lacks.get(method):
            raise ValueError(f'method="{method}" needs {lacks[method]}')
        if count is not None and method not in ("auto", "particle"):
            raise ValueError(f'particles is for method="particle"; got method="{method}"')
        if count is not None:
            method = "particle"
        self._choices = [k for k, lack in lacks.items() if not lack and method in ("auto", k)]
        self._particles = PARTICLES if count is None else as_count(count, "particles", least=2)
        self._graphs, self._rng = graphs, as_generator(random_seed)

    def run(
        self, model: Dynamics, data: Series, smoothed: bool, first: int | None = None
    ) -> Result:
        """The states' moments, and y's from row `first` on, by the first method that works.

        The Kalman filter gives y's at every row.
        """
        for method in self._choices[:-1]:
            try:
                return self._run(method, model, data, smoothed, first)
            except grid.GridError:
                continue
        return self._run(self._choices[-1], model, data, smoothed, first)

    def _run(
        self, method: str, model: Dynamics, data: Series, smoothed: bool, first: int | None
    ) -> Result:
        arrays: dict[str, np.ndarray] = {}
        total, worst = 0.0, 0.0
        for rows in data.sequences():
            y = data.values[rows]
            ahead = np.flatnonzero(rows >= (len(data) if first is None else first))
            run = self._gaussian if method in ("kalman", "unscented") else self._weighted
            part = run(method, model, y, smoothed, ahead)
            total, worst = total + part.log_likelihood, max(worst, part.error)
            for name, values in part.arrays.items():
                blank = np.full((len(data), *values.shape[1:]), np.nan)
                covered = rows if len(values) == len(rows) else rows[ahead]
                arrays.setdefault(name, blank)[covered] = values
        if method == "particle" and total > -np.inf:
            self._warn_of_collapse(arrays["effective_particles"], data)
        return Result(method, total, worst, arrays)

    def _gaussian(
        self, method: str, model: Dynamics, y: np.ndarray, smoothed: bool, ahead: np.ndarray
    ) -> Result:
        if method == "kalman":
            run = square_root.smooth_states if smoothed else square_root.filter_states
            system, rows = linear_system(model, len(y)), Sequences.single(y)
            states = run(system, rows)
            arrays = {"state_mean": states.mean[:, 0], "state_cov": states.cov[:, 0]}
            if states.log_likelihood > -np.inf:
                found = observed.y_moments(system, rows, states, smoothed)
                arrays["y_mean"], arrays["y_sd"] = found
            return Result(method, float(states.log_likelihood), 0.0, arrays)
        filtered = unscented.run_filter(model, y)
        mean, cov, value = filtered.mean[0], filtered.cov[0], filtered.log_terms().sum()
        if smoothed and value > -np.inf:
            mean, cov = unscented.smooth(model, filtered)
        arrays = {"state_mean": mean, "state_cov": cov}
        if len(ahead) and value > -np.inf:
            arrays |= _y_moments(model, *unscented.sigma_points(mean[ahead], cov[ahead]), ahead)
        return Result(method, float(value), 0.0, arrays)

    def _weighted(
        self, method: str, model: Dynamics, y: np.ndarray, smoothed: bool, ahead: np.ndarray
    ) -> Result:
        formula, arrays, error = self._graphs.moments is not None, {}, 0.0

        def y_squared(nodes: np.ndarray) -> np.ndarray:
            states = np.broadcast_to(nodes[:, None], (len(ahead), len(nodes), 1))
            mean, cov = model.observation_moments(states, ahead)
            out = np.ones((len(y), len(nodes)))
            own = np.einsum("bnii->bni", cov)
            out[ahead] = np.sum(mean**2 + np.where(np.isinf(own), 1, own), axis=-1)
            return out

        if method == "grid":
            solution = grid.solve(model, y, emphasis=y_squared if formula and len(ahead) else None)
            found, error = solution.estimate(smoothed), solution.error
        else:
            size = len(y) * self._particles * (2 * self._graphs.m + 4)
            require_room(2 * size, "the particles", "ask for fewer with particles=")
            found, arrays["effective_particles"] = particles.estimate(
                model, y, self._particles, self._rng, smoothed
            )
        with np.errstate(invalid="ignore"):  # a particle with no weight may be anywhere
            points = np.where(found.weights[..., None] != 0, found.points, 0)
            arrays["state_mean"], arrays["state_cov"] = weighted_moments(points, found.weights)
        if len(ahead) and found.log_likelihood > -np.inf:
            points, weights = found.points[ahead], found.weights[ahead]
            if formula:
                arrays |= _y_moments(model, points, weights, ahead)
            else:
                draws = np.array(list(self._draw_y(model, points, weights, ahead)))
                arrays |= {"y_mean": draws[:, 0], "y_sd": draws[:, 1]}
        return Result(method, found.log_likelihood, error, arrays)

    def _draw_y(
        self, model: Dynamics, points: np.ndarray, weights: np.ndarray, steps: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The mean and sd of y at each step, from draws."""
        for states, masses, t in zip(points, np.maximum(weights, 0), steps, strict=True):
            places = particles.resample(masses[None] / masses.sum(), _FORECAST_DRAWS, self._rng)
            draws = model.draw_observation(states[places], t, self._rng)[0]
            yield draws.mean(axis=0), draws.std(axis=0)

    def _warn_of_collapse(self, effective: np.ndarray, data: Series) -> None:
        if (few := effective < COLLAPSED).any():
            worst = int(np.argmin(effective))
            warn(
                f"The particles collapsed at {few.sum()} of {len(few)} steps, down to "
                f"{effective[worst]:.1f} effective of {self._particles:,} at time "
                f"{data.labels[worst]}, so do not trust these estimates. An observation there is "
                "much more precise than the model's forecast of it, or far from that forecast: "
                "raise particles=, or try another method=",
                RuntimeWarning,
            )


def _y_moments(
    model: Dynamics, points: np.ndarray, weights: np.ndarray, steps: np.ndarray
) -> dict[str, np.ndarray]:
    """The mean and sd of y, over weighted states."""
    mean, cov = model.observation_moments(points, steps)
    used = np.broadcast_to(weights, points.shape[:2])[..., None] != 0
    mean, spread = weighted_moments(np.where(used, mean, 0), weights)
    own = np.where(used, np.einsum("bnii->bni", cov), 0)
    infinite = np.isinf(own).any(axis=1)
    within = (weights[..., None, :] @ np.where(np.isinf(own), 0, own))[:, 0]
    variance = within + np.einsum("bii->bi", spread)
    return {"y_mean": mean, "y_sd": np.where(infinite, np.inf, np.sqrt(variance))}


def linear_system(model: Dynamics, steps: int) -> System:
    """The matrices of a linear model at one parameter value, read off its functions."""
    m, t = model.size[1], np.arange(steps)
    far = 2.0**100  # offsets round away at this size, and a power of two divides exactly
    probes = np.broadcast_to(far * np.eye(m + 1, m, -1), (steps, m + 1, m))
    moved = np.zeros((steps, m + 1, m))
    if steps > 1:
        moved[:-1] = model.transition(probes[1:], t[:-1])
    expected, noise = model.observation_moments(probes, t)
    return System(
        transition=(moved[:, 1:] - moved[:, :1]).mT / far,
        transition_offset=moved[:, 0] + model.noise.center,
        transition_cov=model.noise.cov,
        observation=(expected[:, 1:] - expected[:, :1]).mT / far,
        observation_offset=expected[:, 0],
        observation_cov=noise[:, 0],
        initial_mean=model.initial.center,
        initial_cov=model.initial.cov,
    ).packed()
