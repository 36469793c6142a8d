"""A `StateSpace` bound to its data. NUTS samples its states along with its parameters."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from bayesmodels._backend.sampler import nuts
from bayesmodels._backend.sampler.types import Groups, Options
from bayesmodels._backend.types import Stacks, Values
from bayesmodels._core.contract import Model
from bayesmodels._core.information.charts import chart_of
from bayesmodels._core.information.surface import Surface
from bayesmodels._core.reference.joint import NoReference
from bayesmodels._core.series.data import SeriesData
from bayesmodels._core.series.target import SeriesTarget
from bayesmodels._core.target import Integrand, Simulated
from bayesmodels._input.trees import read_draws
from bayesmodels._input.types import Coords
from bayesmodels.models.state_space.likelihood import PathLikelihood
from bayesmodels.models.state_space.methods import Approximate


class StateTarget(SeriesTarget[SeriesData, PathLikelihood]):
    def with_states(self) -> "JointTarget":
        return JointTarget(self.spec, self.data, self.keywords)

    def integrand(self) -> Integrand:
        if not self.spec._arrays.graphs.linear:
            raise NoReference(
                "with more than three unknowns, or more than one state, the states can be "
                "integrated out only where they are linear and Gaussian. Check with bm.sbc"
            )
        return Integrand(self.priors, self.likelihood.marginal("reference"))

    def surface(self, values: Values) -> Surface:
        marginal = self.likelihood.marginal("mle")
        charts = {
            name: chart_of(self.prior(name).domain, x, np.asarray(marginal.typical[name]))
            for name, x in values.items()
        }
        if marginal.method == "unscented":
            return Surface(charts, marginal, label=partial(Approximate.by, marginal.method))
        return Surface(charts, marginal)

    def sampled_sizes(self) -> dict[str, int]:
        return super().sampled_sizes() | {"state": len(self.data) * self.likelihood.state_size}

    def sample(self, rng: np.random.Generator, options: Options) -> Groups:
        model = self.sampled_model()
        start = {name: self.likelihood.initial_fit.values[name] for name in self.unknown}
        if isinstance(given := options.get("initvals", {}), Mapping):
            options = {**options, "initvals": {**start, **given}}
        return nuts.sample(model, rng, options, jitter=0.5)

    @classmethod
    def values_in(cls, posterior: xr.Dataset, spec: Model) -> dict[str, np.ndarray]:
        values = super().values_in(posterior, spec)
        if "state" in posterior:
            states = read_draws(posterior, "state").transpose(..., "time", "component").values
            values["state"] = states.reshape(-1, *states.shape[2:])
        return values


class JointTarget(StateTarget):
    """The states count as unknowns, so the likelihood is that of y given the path.

    The first, middle and last states are among the quantities of interest.
    """

    @property
    def _rows(self) -> list[int]:
        return sorted({0, len(self.data) // 2, len(self.data) - 1})

    @property
    def axes(self) -> dict[str, Coords]:
        state = {"time": pd.Index(self._rows), "component": self.likelihood.components}
        return super().axes | {"state": state}

    def quantities(self, stacks: Stacks) -> list[np.ndarray]:
        return super().quantities(stacks | {"state": stacks["state"][:, self._rows]})

    def simulate(self, truth: Stacks, rng: np.random.Generator) -> Simulated:
        made = self.likelihood.simulate({**self.known, **truth}, rng)
        return Simulated(made["y"].values, self.keywords, truth | {"state": made["state"].values})

    def log_likelihood(self, stacks: Stacks) -> np.ndarray:
        y, paths = self.data.values, stacks["state"]
        model = self.likelihood.dynamics({**self.known, **stacks}, len(paths))
        total = np.zeros(len(paths))
        for rows in self.data.sequences():
            for t, row in enumerate(rows):
                total += model.log_observation(y[row], paths[:, row, None], t).sum(axis=(1, 2))
        return total
