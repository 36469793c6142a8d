"""What SBC needs of the thing under test, and how a spec supplies it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from bayesmodels._backend.types import Stacks
from bayesmodels._core import fitting
from bayesmodels._core.spec import Spec
from bayesmodels._runs.template import Template

type Axes = dict[str, list[Any]]
"""Each ranked variable, with the labels along each of its axes."""


class Subject(ABC):
    """A joint distribution of parameters and data, and a way to sample the posterior."""

    axes: Axes

    @abstractmethod
    def draw_truths(self, count: int, rng: np.random.Generator) -> Stacks:
        """Draws from the prior."""

    @abstractmethod
    def simulate(self, truth: Stacks, rng: np.random.Generator) -> tuple[Any, Stacks]:
        """One data set, in the form that the methods below take, and the whole truth behind it."""

    @abstractmethod
    def sample(
        self, data: Any, rng: np.random.Generator, options: Mapping[str, Any]
    ) -> dict[str, xr.Dataset]:
        """The groups `posterior` and `sample_stats`."""

    @abstractmethod
    def call(self, fit: Callable[..., Any], data: Any, seed: int) -> Any:
        """What the user's own procedure makes of the data."""

    @abstractmethod
    def log_likelihoods(self, data: Any, stacks: Stacks) -> np.ndarray: ...

    @property
    def needed(self) -> list[str]:
        """The variables to read from a posterior."""
        return list(self.axes)

    def ranked(self, stacks: Stacks) -> list[np.ndarray]:
        """The values that `axes` label."""
        return [stacks[name] for name in self.axes]


class SpecSubject(Subject):
    """Data come from `spec`, and `fitted` samples them. Both have their default priors fixed."""

    def __init__(self, spec: Spec[Any], fitted: Spec[Any], template: Template) -> None:
        self._template = template
        self._spec = spec._with_fixed_priors(template.data)
        self._fitted = self._spec if fitted is spec else fitted._with_fixed_priors(template.data)
        self.axes = {name: list(axes.values()) for name, axes in spec._axes(template.data).items()}

    def draw_truths(self, count: int, rng: np.random.Generator) -> Stacks:
        return fitting.draw_priors(self._spec._priors(self._template.data), count, rng)

    def simulate(self, truth: Stacks, rng: np.random.Generator) -> tuple[Any, Stacks]:
        return self._template.simulate(self._spec, truth, rng), truth

    def sample(
        self, data: Any, rng: np.random.Generator, options: Mapping[str, Any]
    ) -> dict[str, xr.Dataset]:
        return self._fitted._run_sampler(self._template.read(self._fitted, *data), rng, options)

    def call(self, fit: Callable[..., Any], data: Any, seed: int) -> Any:
        return fit(data[0], **data[1], random_seed=seed)

    def log_likelihoods(self, data: Any, stacks: Stacks) -> np.ndarray:
        return self._spec._at(self._template.read(self._spec, *data), stacks)


class PathSubject(SpecSubject):
    """A `StateSpace`, whose states NUTS samples too.

    Its first, middle and last states are ranked. The log-likelihood is that of y given the path.
    """

    _spec: Any

    def __init__(self, spec: Any, fitted: Spec[Any], template: Template) -> None:
        super().__init__(spec, fitted, template)
        series = template.data
        self._rows = sorted({0, len(series) // 2, len(series) - 1})
        self.axes["state"] = [self._rows, spec._components(series)]

    def simulate(self, truth: Stacks, rng: np.random.Generator) -> tuple[Any, Stacks]:
        made = self._spec._simulate(self._template.data, {**self._spec._known(), **truth}, rng)
        return (made["y"].values, self._template.companions), truth | {
            "state": made["state"].values
        }

    def ranked(self, stacks: Stacks) -> list[np.ndarray]:
        return super().ranked(stacks | {"state": stacks["state"][:, self._rows]})

    def log_likelihoods(self, data: Any, stacks: Stacks) -> np.ndarray:
        series, paths = self._spec._data(*data), stacks["state"]
        model = self._spec._bound({**self._spec._known(), **stacks}, len(paths))
        total = np.zeros(len(paths))
        for rows in series.sequences():
            for t, row in enumerate(rows):
                terms = model.log_observation(series.values[row], paths[:, row, None], t)
                total += terms.sum(axis=(1, 2))
        return total
