"""The likelihood of a `StateSpace` as a deterministic function of its unknowns."""

import numpy as np

from bayesmodels._backend.types import Stacks, Values
from bayesmodels._input.series import Series
from bayesmodels._progress import progress
from bayesmodels.exact.kalman import likelihood
from bayesmodels.exact.kalman.system import Sequences
from bayesmodels.exact.nonlinear import grid, unscented
from bayesmodels.exact.nonlinear.dynamics import Dynamics
from bayesmodels.models.state_space._pymc.state_arrays import StateArrays
from bayesmodels.models.state_space.methods import linear_system


class MarginalLikelihood:
    """log p(y) at stacks of values, by the Kalman, grid or unscented filter.

    Each grid starts from the one that was found at `typical`. Where a grid fails, the value is NaN.
    """

    def __init__(self, arrays: StateArrays, data: Series, method: str, typical: Values) -> None:
        self._arrays, self.method, self.typical = arrays, method, typical
        self._sequences = [data.values[rows] for rows in data.sequences()]
        self._errors: list[tuple[float, float]] = []
        self.refusal: grid.GridError | None = None
        if method == "grid":
            model = arrays.bind(typical)
            self._starts = [grid.solve(model, y).nodes for y in self._sequences]

    def __call__(self, stacks: Stacks) -> np.ndarray:
        count = len(next(iter(stacks.values())))
        if self.method == "unscented":
            model = self._arrays.bind({**self.typical, **stacks}, count)
            runs = (unscented.run_filter(model, y, keep=False) for y in self._sequences)
            return np.sum([run.log_terms().sum(axis=(1, 2)) for run in runs], axis=0)
        one = self._kalman if self.method == "kalman" else self._grid
        points = ({name: stack[i] for name, stack in stacks.items()} for i in range(count))
        models = (self._arrays.bind({**self.typical, **point}) for point in points)
        return np.array([one(model) for model in progress(models, count, "Quadrature")])

    @property
    def error(self) -> float:
        """The grid's largest error so far, at a value that the data do not rule out."""
        best = max((value for value, _ in self._errors), default=0.0)
        return max((error for value, error in self._errors if value > best - 15), default=0.0)

    def _kalman(self, model: Dynamics) -> float:
        return sum(
            likelihood.log_likelihood(linear_system(model, len(y)), Sequences.single(y))
            for y in self._sequences
        )

    def _grid(self, model: Dynamics) -> float:
        try:
            found = [
                grid.solve(model, y, start, most_nodes=max(8 * start.size, 2048))
                for y, start in zip(self._sequences, self._starts, strict=True)
            ]
        except grid.GridError as refusal:
            self.refusal = refusal
            return np.nan
        value = sum(solution.log_likelihood for solution in found)
        self._errors.append((value, sum(solution.error for solution in found)))
        return value
