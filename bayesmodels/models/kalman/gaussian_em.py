"""Maximum likelihood by EM for linear Gaussian models, however their pieces are parameterised."""

from collections.abc import Callable
from functools import partial

import numpy as np

from bayesmodels._backend.types import Stacks
from bayesmodels._core.fitting import Coordinates, off_bounds
from bayesmodels.exact.kalman.expectation import (
    Equation,
    expectations,
    expected_log_density,
    moves_without_noise,
)
from bayesmodels.exact.kalman.system import Sequences, System
from bayesmodels.exact.optimize.maximize import Maximum, Objective, maximize, slopes
from bayesmodels.exact.optimize.squarem import accelerate


def run_em(
    systems_at: Callable[[Stacks], System],
    objective: Objective,
    data: Sequences,
    coordinates: Coordinates,
    max_iterations: int,
) -> Maximum:
    """EM from the coordinates' start. The M-step is numerical, on the smoothed moments alone."""

    def smoothed(point: np.ndarray) -> list[Equation]:
        return expectations(next(systems_at(coordinates.stacks(point[None])).unstacked(1)), data)

    def step(point: np.ndarray) -> np.ndarray:
        equations = smoothed(point)

        def expected(u: np.ndarray) -> tuple[float, np.ndarray]:
            values = expected_log_density(equations, systems_at(coordinates.around(u)))
            return values[0], slopes(values)

        return maximize(expected, [point], 50).point

    start = coordinates.start
    with np.errstate(all="ignore"):
        if np.isfinite(objective(start)[0]):
            around = coordinates.around(start)
            stuck = np.atleast_1d(moves_without_noise(smoothed(start), systems_at(around)))
            if stuck[1:].any():
                row = 1 + int(np.argmax(stuck[1:]))
                name = next(
                    name for name, stack in around.items() if np.any(stack[row] != stack[0])
                )
                raise ValueError(
                    f"EM cannot learn {name}: it enters an equation that has no noise, which the "
                    'smoothed states already satisfy exactly. Use method="gradient"'
                )
        search = partial(accelerate, step, objective)
        found = search(start, max_iterations)
        return off_bounds(search, objective, found, coordinates, max_iterations)
