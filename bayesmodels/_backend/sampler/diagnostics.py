"""What the sampler's statistics say of whether its draws can be trusted."""

import logging
from typing import NamedTuple

import numpy as np
import xarray as xr
from arviz_stats.base import array_stats

from bayesmodels._warnings import warn

_log = logging.getLogger("bayesmodels")

_ARVIZ_NAMES = {
    "logp": "lp",
    "depth": "tree_depth",
    "maxdepth_reached": "reached_max_treedepth",
    "mean_tree_accept": "acceptance_rate",
}


def with_arviz_names(stats: xr.Dataset) -> xr.Dataset:
    """nutpie's statistics, also under the names that ArviZ and PyMC look for."""
    named = stats.variables
    return stats.assign({new: named[old] for old, new in _ARVIZ_NAMES.items() if old in named})


class Mixing(NamedTuple):
    r_hat: float  # the largest
    whose: str | None
    diverged: int
    mixed: bool  # False if the draws cannot be trusted


def mixing(posterior: xr.Dataset, stats: xr.Dataset) -> Mixing:
    (worst, whose), diverging = _largest_rhat(posterior), stats["diverging"].values
    # Short chains disagree by chance: R-hat² exceeds 1 by about 2 / (effective draws per chain).
    mixed = worst <= max(1.05, 1 + 30 / posterior.sizes["draw"]) and diverging.mean() <= 0.02
    return Mixing(worst, whose, int(diverging.sum()), bool(mixed))


def report_trouble(posterior: xr.Dataset, stats: xr.Dataset, advice: str, quiet: bool) -> None:
    """Warn if the draws cannot be trusted; log a note if they are merely imperfect."""
    found, findings = mixing(posterior, stats), []
    if not found.r_hat <= 1.01:
        findings.append(f"the chains disagree about {found.whose} (R-hat {found.r_hat:.3f})")
    if found.diverged:
        findings.append(f"{found.diverged} of {stats['diverging'].size} transitions diverged")
    summary = " and ".join(findings)

    saturated = (
        float(stats["reached_max_treedepth"].mean()) if "reached_max_treedepth" in stats else 0
    )
    depth_note = (
        f"{saturated:.0%} of transitions stopped at the maximum tree depth, so the chains move "
        "slowly. Raise max_treedepth, or tune for longer."
    )
    if not found.mixed:
        advice += f" Also, {depth_note}" * (saturated > 0.01)
        warn(
            f"Sampling has not mixed, so do not trust these draws: {summary}. {advice}",
            RuntimeWarning,
        )
        return
    if saturated > 0.25:
        warn(depth_note, RuntimeWarning)
    elif saturated > 0.01 and not quiet:
        _log.warning("Note: %s", depth_note)
    if findings and not quiet:
        _log.warning("Note: %s. More draws, or a higher target_accept, would help.", summary)


def _largest_rhat(posterior: xr.Dataset) -> tuple[float, str | None]:
    """The largest R-hat, and whose it is. Too few draws to tell give 1."""
    worst, worst_name = 1.0, None
    if posterior.sizes["chain"] < 2 or posterior.sizes["draw"] < 100:
        return worst, worst_name
    for name, draws in posterior.data_vars.items():
        values = draws.values.reshape(*draws.shape[:2], -1)
        values = values[..., np.ptp(values, axis=(0, 1)) > 0][..., :200]
        if not values.size:
            continue
        with np.errstate(divide="ignore", invalid="ignore"):
            rhat = np.max(array_stats.rhat(values, chain_axis=0, draw_axis=1))
        if not rhat <= worst:
            worst, worst_name = float(rhat), str(name)
    return worst, worst_name
