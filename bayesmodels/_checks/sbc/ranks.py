"""One simulation: data from a known truth, a posterior, and the truth's rank among its draws."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import xarray as xr
from arviz_stats.base import array_stats

from bayesmodels._backend.sampler.types import Options
from bayesmodels._backend.types import Stacks
from bayesmodels._core.posterior import Posterior
from bayesmodels._core.target import Target
from bayesmodels._input.trees import read_draws, read_group
from bayesmodels._runs.repeating import Failed

KEPT = 99
"""How many draws the truth is ranked among, so that ranks run from 0 to 99."""

_MOST_GROWTH = 16  # how much longer than the first the chains may be run, to reach that many
_MOST_WATCHED = 30  # scalars of one variable whose effective sample size is measured


@dataclass(frozen=True)
class Simulation:
    """Its row holds the ranks, the log-likelihood's last; the least ESS; and the divergences."""

    source: Target  # which the truths and the data come from
    truths: Stacks
    fit: Target | Callable[..., object]  # what to run NUTS on, or the user's own procedure
    options: Options

    def __call__(self, number: int, rng: np.random.Generator) -> np.ndarray:
        data = self.source.simulate({name: x[number] for name, x in self.truths.items()}, rng)
        truth, target = data.truth, self.source.with_data(data)
        if isinstance(self.fit, Target):
            fitted = target if self.fit is self.source else self.fit.with_data(data)
            draws, ess, divergences = self._sample(fitted, rng)
        else:
            answer = self.fit(data.y, **data.keywords, random_seed=int(rng.integers(2**30)))
            draws, ess, divergences = self._read(_groups(answer, rng))
        stacks = {}
        for name, values in draws.items():
            if values.shape[2:] != truth[name].shape:
                raise Failed(f"{name} must have shape {truth[name].shape}; got {values.shape[2:]}")
            stacks[name] = np.concatenate([truth[name][None], thinned(values)])
        with np.errstate(all="ignore"):
            heights = target.log_likelihood(stacks)
        if np.isnan(heights).any():
            raise Failed("the log-likelihood was NaN")
        columns = [stack.reshape(KEPT + 1, -1) for stack in target.quantities(stacks)]
        table = np.column_stack([*columns, heights])
        return np.append(rank(table[0], table[1:], rng), [ess, divergences])

    def _sample(self, target: Target, rng: np.random.Generator) -> tuple[Stacks, float, float]:
        """Sample again with longer chains, until they hold enough effective draws."""
        length = self.options["draws"]
        longest = _MOST_GROWTH * length
        while True:
            groups = target.sample(rng, {**self.options, "draws": length})
            draws, ess, divergences = self._read(groups)
            if ess >= KEPT or length == longest:
                return draws, ess, divergences
            length = min(longest, math.ceil(2 * length * KEPT / max(ess, 1)))

    def _read(self, groups: Mapping[str, xr.Dataset]) -> tuple[Stacks, float, float]:
        draws = {name: read_draws(groups["posterior"], name).values for name in self.source.sampled}
        for name, values in draws.items():
            if (count := values.shape[0] * values.shape[1]) < KEPT:
                raise Failed(f"a fit must give at least {KEPT} draws; got {count}")
            if not np.isfinite(values).all():
                raise Failed(f"the draws of {name} were not finite")
        stats = groups.get("sample_stats", xr.Dataset())
        # The log density mixes as the log-likelihood does, and costs nothing more to watch.
        watched = [
            *draws.values(),
            *(read_draws(stats, k).values for k in ("logp", "lp") if k in stats),
        ]
        ess = np.inf if groups["posterior"].attrs.get("independent") else min(map(_ess, watched))
        return draws, ess, float(stats["diverging"].sum()) if "diverging" in stats else 0.0


def _groups(answer: object, rng: np.random.Generator) -> dict[str, xr.Dataset]:
    if isinstance(answer, Posterior):
        posterior = read_group(answer.sample(KEPT, random_seed=rng), "posterior")
        return {"posterior": posterior.assign_attrs(independent=True)}
    if not isinstance(answer, xr.DataTree):
        raise Failed(
            f"fit must return a DataTree or an exact posterior; got {type(answer).__name__}"
        )
    names = ["posterior", *{"sample_stats"} & set(answer.children)]
    return {name: read_group(answer, name) for name in names}


def _ess(draws: np.ndarray) -> float:
    """The least effective sample size for the share of draws below three quantiles of any entry."""
    columns = draws.reshape(*draws.shape[:2], -1).astype(float)
    columns = columns[..., np.ptp(columns, axis=(0, 1)) > 0]
    columns = columns[..., :: max(1, math.ceil(columns.shape[-1] / _MOST_WATCHED))]
    cuts = np.quantile(columns, [0.1, 0.5, 0.9], axis=(0, 1)) if columns.size else np.empty(0)
    below = [x for cut in cuts for x in np.moveaxis(columns <= cut, -1, 0) if not x.all()]
    if not below or draws.shape[1] < 8:
        return float(draws.shape[0] * draws.shape[1])
    with np.errstate(divide="ignore", invalid="ignore"):
        sizes = array_stats.ess(np.array(below, float), chain_axis=1, draw_axis=2, method="mean")
    return float(np.min(np.nan_to_num(sizes)))


def thinned(draws: np.ndarray) -> np.ndarray:
    """`KEPT` draws, as far apart as (chain, draw, ...) allows."""
    flat = draws.reshape(-1, *draws.shape[2:])
    return flat[(2 * np.arange(KEPT) + 1) * len(flat) // (2 * KEPT)]


def rank(truth: np.ndarray, draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """How many draws are below the truth, with its place among equal ones drawn at random."""
    return np.sum(draws < truth, axis=0) + rng.integers(np.sum(draws == truth, axis=0) + 1)
