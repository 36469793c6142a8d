"""The log-likelihood as a function of one displacement from its maximum."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesmodels._backend.types import Stacks
from bayesmodels._core.fitting import LogLikelihood
from bayesmodels._core.information.charts import Chart
from bayesmodels.exact.optimize.maximize import STEP, slopes


@dataclass(frozen=True)
class Surface:
    """A likelihood, with a chart for each parameter that was estimated.

    Without `value_and_gradient`, which is as a target's, slopes come from the values.
    """

    charts: Mapping[str, Chart]
    log_likelihood: LogLikelihood
    value_and_gradient: Callable[[Stacks], tuple[float, np.ndarray]] | None = None
    label: Callable[[float], float] = float  # marks a number, if the likelihood is approximate

    @cached_property
    def places(self) -> dict[str, slice]:
        """Where each parameter's coordinates lie in a displacement."""
        edges = np.cumsum([0, *(len(chart.logs) for chart in self.charts.values())])
        return dict(zip(self.charts, map(slice, edges[:-1], edges[1:]), strict=True))

    @property
    def size(self) -> int:
        """The number of free parameters."""
        return sum(len(chart.logs) for chart in self.charts.values())

    def gathered(self, of: Callable[[Chart], np.ndarray | float]) -> np.ndarray:
        """Something that each chart says of its coordinates, for all of them."""
        return np.concatenate([np.broadcast_to(of(x), len(x.logs)) for x in self.charts.values()])

    def stacks(self, moves: np.ndarray) -> Stacks:
        return {k: chart.values(moves[:, self.places[k]]) for k, chart in self.charts.items()}

    def height(self, move: np.ndarray) -> float:
        """NaN where the model refuses the values."""
        try:
            return float(self.log_likelihood(self.stacks(move[None]))[0])
        except (ValueError, ArithmeticError):
            return np.nan

    def gradient(self, move: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """The change in height over each of `steps`, (step, coordinate), by central differences."""
        around = self.stacks(move + np.vstack([np.zeros(len(move)), steps, -steps]))
        try:
            if self.value_and_gradient is None:
                heights = self.log_likelihood(around)
                value, gradient = heights.sum(), slopes(heights)
            else:
                value, gradient = self.value_and_gradient(around)
        except (ValueError, ArithmeticError):
            value, gradient = np.nan, np.zeros(len(steps))
        return STEP * gradient if np.isfinite(value) else np.full(len(steps), np.nan)
