"""Models in which each group has effects of its own, drawn from a population.

Like a series' states, effects are no parameters: a spec cannot be given them. But they are few, so
fits and posteriors hold them beside the parameters. Where they are conjugate, NUTS and quadrature
see only the parameters, and the effects are drawn exactly afterwards.
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Protocol

import numpy as np
import pandas as pd
import xarray as xr

from bayesmodels._backend.priors import Prior
from bayesmodels._backend.sampler.types import Groups, Options
from bayesmodels._backend.types import Stacks, Values
from bayesmodels._core import fitting, results
from bayesmodels._core.contract import Data, Likelihood, Model
from bayesmodels._core.description import require_own, require_unknowns
from bayesmodels._core.posterior import Answer, ExactPosterior
from bayesmodels._core.quadrature import integrate
from bayesmodels._core.reference.joint import NoReference, scalar_count
from bayesmodels._core.target import Integrand, Simulated, SpecTarget
from bayesmodels._input.trees import read_draws
from bayesmodels.exact.marginals import Marginal, covariance

_MOST_SHOWN = 20  # scalars of one effect, in a printed table
_MOST_WEIGHED = 2000  # scalars that importance sampling keeps for each of its points


class Conditional(Protocol):
    """The posterior of what was integrated out, given `count` values of the other unknowns."""

    def draw(self, stacks: Stacks, count: int, rng: np.random.Generator) -> Stacks: ...

    def means(self, stacks: Stacks, count: int) -> Stacks: ...

    def covariance(self, stacks: Stacks, masses: np.ndarray) -> np.ndarray:
        """Scalars by scalars, averaged over the values."""


class EffectsTarget[D: Data, L: Likelihood](SpecTarget[D, L]):
    """A target with `effects`. Its spec lists their names in `_effect_names`."""

    @abstractmethod
    def from_population(self, values: Values, rng: np.random.Generator) -> Stacks:
        """Effects for all groups, at one value of the parameters."""

    @abstractmethod
    def unpooled(self, values: Values) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """By effect: what each group's own data say of it, or NaN, and how much data that is."""

    def population_mean(self, values: Values) -> float:
        """Where a group with no data would be."""
        return 0.0

    def require_unknowns(self, verb: str) -> None:
        require_own(self.spec, verb)

    def simulate(self, truth: Stacks, rng: np.random.Generator) -> Simulated:
        return super().simulate(truth | self.from_population({**self.known, **truth}, rng), rng)

    @classmethod
    def values_in(cls, posterior: xr.Dataset, spec: Model[D, L]) -> dict[str, np.ndarray]:
        drawn = {k: read_draws(posterior, k).values for k in spec._effect_names if k in posterior}
        effects = {name: x.reshape(-1, *x.shape[2:]) for name, x in drawn.items()}
        return super().values_in(posterior, spec) | effects


class ConjugateTarget[D: Data, L: Likelihood](EffectsTarget[D, L]):
    """Its effects, and perhaps some parameters, are integrated out of `upper_log_likelihood`."""

    @property
    @abstractmethod
    def conditional(self) -> Conditional: ...

    @abstractmethod
    def marginals(self, nodes: Stacks, masses: np.ndarray, upper: Answer) -> dict[str, Marginal]:
        """Those of what was integrated out, from the quadrature of the rest."""

    @property
    def upper_priors(self) -> dict[str, Prior]:
        """The priors of the unknowns that are left."""
        return self.priors

    def upper_log_likelihood(self, stacks: Stacks) -> np.ndarray:
        return self.log_likelihood(stacks)

    def posterior(self) -> "EffectsPosterior":
        self.check_proper()
        if priors := self.upper_priors:
            starts = self.guesses()
            upper, grid = integrate(
                self.upper_log_likelihood, priors, starts, 0, self.other_starts()
            )
            nodes = fitting.split(grid.nodes, {name: x.shape for name, x in priors.items()})
            masses = grid.weights
        else:
            evidence = float(self.upper_log_likelihood({})[0])
            upper, nodes, masses = Answer("closed form", {}, dict, evidence), {}, np.ones(1)  # type: ignore[arg-type]
        draw = partial(draw_with_effects, upper.draw if priors else None, self.conditional)
        marginals = upper.marginals | self.marginals(nodes, masses, upper)
        answer = replace(upper, marginals=marginals, draw=draw)
        exact = EffectsPosterior(answer, self.axes, self.why_no_evidence())
        exact._conditional, exact._nodes, exact._masses = self.conditional, nodes, masses
        return exact

    def integrand(self) -> Integrand:
        if (size := sum(map(scalar_count, self.axes.values()))) > _MOST_WEIGHED:
            raise NoReference(
                f"the model has {size:,} unknowns, effects included, and importance sampling takes "
                f"at most {_MOST_WEIGHED:,}. Check the sampler on fewer groups, or use bm.sbc"
            )
        priors = self.upper_priors
        coordinates = self.coordinates_of(priors, priors)

        def complete(stacks: Stacks, rng: np.random.Generator) -> Stacks:
            return self.conditional.draw(stacks, len(next(iter(stacks.values()))), rng)

        return Integrand(priors, self.upper_log_likelihood, 1, dict, coordinates, complete)

    def sample(self, rng: np.random.Generator, options: Options) -> Groups:
        require_unknowns(self.spec, "sample")
        groups = super().sample(rng, options)
        posterior = groups["posterior"]
        count, sampled = results.count_draws(posterior), set(self.unknown) & set(posterior)
        draws = {name: read_draws(posterior, name).values for name in sampled}
        stacks = {name: x.reshape(count, *x.shape[2:]) for name, x in draws.items()}
        drawn = {
            name: (("sample", *self.axes[name]), x)
            for name, x in self.conditional.draw(stacks, count, rng).items()
        }
        more = results.by_chain(xr.Dataset(drawn), posterior)
        return groups | {"posterior": posterior.assign(more.data_vars)}

    def effects_at(self, values: Values) -> Values:
        means = self.conditional.means({name: np.asarray(x)[None] for name, x in values.items()}, 1)
        return {name: means[name][0] for name in self.effects}


class EffectsPosterior(ExactPosterior):
    """The exact posterior of a model's parameters and of its groups' effects."""

    _conditional: Conditional
    _nodes: Stacks
    _masses: np.ndarray

    def _covariance(self) -> np.ndarray:
        """That of the nodes and the conditional means there, plus the conditional covariance."""
        count = len(self._masses)
        stacks = self._nodes | self._conditional.means(self._nodes, count)
        total = covariance(np.hstack([stacks[k].reshape(count, -1) for k in self]), self._masses)
        within = self._conditional.covariance(self._nodes, self._masses)
        total[-len(within) :, -len(within) :] += within
        return total

    def _long(self) -> list[str]:
        long = [name for name in self._effects if scalar_count(self._axes[name]) > _MOST_SHOWN]
        return long if len(long) < len(self) else []

    def _shown(self) -> pd.DataFrame:
        return self._table({name: x for name, x in self.items() if name not in self._long()})

    def _heading(self) -> str:
        long = ", ".join(self._long())
        return super()._heading() + f"; summary() also has {long}" * bool(long)


def draw_with_effects(
    upper: Callable[[int, np.random.Generator], Stacks] | None,
    conditional: Conditional,
    count: int,
    rng: np.random.Generator,
) -> Stacks:
    stacks = {} if upper is None else upper(count, rng)
    return stacks | conditional.draw(stacks, count, rng)
