"""Carrying posterior draws on to a longer series, by importance weights."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from bayesmodels._backend.sampler.types import Options
from bayesmodels._backend.types import Stacks
from bayesmodels._core import fits, fitting
from bayesmodels._core.reference.estimates import HEAVY, pareto_shape
from bayesmodels._core.series.target import SeriesTarget

_LEAST_SHARE = 0.3  # of the draws, that the weights must leave effective


class Reweighted(NamedTuple):
    chosen: np.ndarray | None  # which draws to take, chain by chain; None if that will not do
    share: float  # the effective number of distinct draws, as a share of all


def log_posterior(target: SeriesTarget, stacks: Stacks) -> np.ndarray:
    """Up to a constant. The default priors are those of the target's own data."""
    return target.log_likelihood(stacks) + fitting.log_prior(target.priors, stacks)


def reweighted(
    stacks: Stacks, log_ratios: np.ndarray, chains: int, rng: np.random.Generator
) -> Reweighted:
    """Draws of a new posterior from those of an old one, given the log ratios of the densities.

    Each chain is resampled systematically and stays in order, so that R-hat and the effective
    sample size still show repeated draws. Copies left by an earlier update count as one draw.
    """
    by_chain = log_ratios.reshape(chains, -1)
    if not np.isfinite(by_chain.max(axis=1)).all():
        return Reweighted(None, 0.0)
    weights = np.exp(by_chain - by_chain.max())
    points = np.hstack([x.reshape(len(x), -1) for x in stacks.values()])
    copies = np.unique(points, axis=0, return_inverse=True)[1]
    shares = np.bincount(copies, weights.ravel()) / weights.sum()
    share = float(1 / np.sum(shares**2) / weights.size)
    # Weights within a small factor of their mean have no tail to speak of.
    has_tail = weights.max() > 5 * weights.mean()
    if share < _LEAST_SHARE or (has_tail and pareto_shape(weights.ravel()) > HEAVY):
        return Reweighted(None, share)
    draws, chosen = weights.shape[1], []
    for chain, row in enumerate(np.exp(by_chain - by_chain.max(axis=1, keepdims=True))):
        edges = np.cumsum(row)
        places = (rng.random() + np.arange(draws)) * edges[-1] / draws
        chosen.append(chain * draws + np.searchsorted(edges[:-1], places, side="right"))
    return Reweighted(np.concatenate(chosen), share)


def updated(
    fit: fits.Fit[SeriesTarget], longer: SeriesTarget, rng: np.random.Generator, options: Options
) -> xr.DataTree:
    """The fit of the `longer` series, from the draws of `fit` if their weights allow."""
    from bayesmodels._backend.sampler.sampler_options import check_options

    groups = {k: fit.idata[k].to_dataset() for k in ("posterior", "sample_stats") if k in fit.idata}
    sizes = {
        "chains": groups["posterior"].sizes["chain"],
        "draws": groups["posterior"].sizes["draw"],
    }
    asked = check_options({**sizes, **options}, ())
    found = Reweighted(None, 0.0)
    if longer.can_reweight(fit.target) and all(asked[key] == n for key, n in sizes.items()):
        stacks = {name: fit.values[name] for name in longer.unknown}
        before = fit.target.log_likelihood(stacks) + _sampled_log_prior(fit, stacks)
        found = reweighted(stacks, log_posterior(longer, stacks) - before, sizes["chains"], rng)
    if found.chosen is None:
        tree = fits.sample(longer, rng, {**sizes, **options})
        tree["posterior"].attrs["update"] = "refitted"
        return tree
    groups["posterior"] = groups["posterior"][longer.unknown].assign_attrs(
        update="reweighted", effective_share=found.share
    )
    groups = {name: _taken(group, found.chosen) for name, group in groups.items()}
    return fits.completed(
        longer, groups, longer.values_in(groups["posterior"], longer.spec), rng, asked
    )


def _sampled_log_prior(fit: fits.Fit[SeriesTarget], stacks: Stacks) -> np.ndarray:
    """The prior that the draws were made under, which may not be the spec's."""
    if "log_prior" not in fit.idata.children:
        return fitting.log_prior(fit.target.priors, stacks)
    saved = fit.idata["log_prior"].to_dataset()
    draws = {dim: fit.idata["posterior"][dim].values for dim in ("chain", "draw")}
    terms = (saved[name].sel(draws).transpose("chain", "draw", ...).values for name in stacks)
    return np.sum([x.reshape(fit.count, -1).sum(axis=1) for x in terms], axis=0)


def _taken(group: xr.Dataset, chosen: np.ndarray) -> xr.Dataset:
    def take(x: xr.DataArray) -> xr.DataArray:
        x = x.transpose("chain", "draw", ...)
        return x.copy(data=x.values.reshape(len(chosen), -1)[chosen].reshape(x.shape))

    return group.map(take, keep_attrs=True)
