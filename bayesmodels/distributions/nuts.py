"""NUTS on a PyMC model, taking the arguments of `pm.sample`."""

import inspect
import logging
import os
import time
import warnings
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
import nutpie
import pymc as pm
import xarray as xr
from arviz_stats.base import array_stats
from pymc.progress_bar import NutpieProgressBarManager
from threadpoolctl import ThreadpoolController

from bayesmodels._input.arrays import as_count, as_floats, as_number
from bayesmodels.distributions.compiled import Compiled
from bayesmodels.distributions.nutpie_bridge import as_nutpie_model, read_trace

_log = logging.getLogger("bayesmodels")

_DEFAULTS = {"draws": 1000, "chains": 4}
_NUTS_OPTIONS = {"target_accept", "max_treedepth"}
_CORRELATED = {"adaptation": "low_rank", "mass_matrix_eigval_cutoff": 1.5}
_DIRECT = {
    *_DEFAULTS, "tune", "cores", "target_accept", "nuts", "initvals", "nuts_sampler",
    "progressbar", "quiet", "compute_convergence_checks",
}  # fmt: skip


def check_options(options: Mapping[str, Any], data_keywords: tuple[str, ...]) -> dict[str, Any]:
    """Fill in defaults, and refuse what `pm.sample` would refuse only after compiling."""
    allowed = {*inspect.signature(pm.sample).parameters, *_DIRECT, *_NUTS_OPTIONS}
    allowed -= {"kwargs", "model", "return_inferencedata", "var_names"}
    if unknown := [key for key in options if key not in allowed]:
        data = "".join(f"{key}=, " for key in data_keywords)
        raise TypeError(f"sample takes y, {data}and the options of pm.sample; got {unknown[0]}=")
    options = {**_DEFAULTS, **{key: value for key, value in options.items() if value is not None}}
    for key, least in (("draws", 1), ("chains", 1), ("cores", 1), ("tune", 0)):
        if key in options:
            options[key] = as_count(options[key], key, least=least)
    nuts = {**options.get("nuts", {}), **{k: options.pop(k) for k in _NUTS_OPTIONS & set(options)}}
    if "target_accept" in nuts:
        as_number(nuts["target_accept"], "target_accept", above=0, below=1)
    return {**options, "nuts": nuts}


def shows_progress(options: Mapping[str, Any]) -> Any:
    """False, or the kind of progress bar that these options ask for."""
    return not options.get("quiet") and options.get("progressbar", True)


def sample(
    model: Any, rng: np.random.Generator, options: Mapping[str, Any], jitter: float = 1.0,
    correlated: bool = False,
) -> dict[str, xr.Dataset]:  # fmt: skip
    """The groups `posterior` and `sample_stats`, and the warm-up's if it was asked for.

    The usual options go straight to nutpie with a model that is compiled once; any other goes
    through `pm.sample`. Chains start within ±`jitter` of the initial point, unconstrained.
    With `correlated`, nutpie's warm-up also learns the correlations among the unknowns.
    """
    initvals = options.get("initvals", {})
    direct = (
        set(options) <= _DIRECT
        and not any(key.startswith("store_") for key in options["nuts"])
        and options.get("nuts_sampler", "nutpie") == "nutpie"
        and isinstance(initvals, Mapping)
        and all(isinstance(key, str) and not isinstance(v, str) for key, v in initvals.items())
    )
    seed = int(rng.integers(2**30))
    if direct:
        if correlated and "adaptation" not in options["nuts"]:
            options = {**options, "nuts": {**_CORRELATED, **options["nuts"]}}
        return _run_nutpie(model, seed, options, jitter)
    tree = pm.sample(model=model, random_seed=seed, **options)
    made = [group for group in tree.children if group not in ("observed_data", "constant_data")]
    return {group: tree[group].to_dataset() for group in made}


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


def _run_nutpie(
    model: Any, seed: int, options: Mapping[str, Any], jitter: float
) -> dict[str, xr.Dataset]:
    free = [rv.name for rv in model.free_RVs]
    initvals = {k: as_floats(v, f"initvals[{k!r}]") for k, v in options.get("initvals", {}).items()}
    if strangers := [key for key in initvals if key not in free]:
        raise ValueError(f"initvals must name some of {free}; got {strangers[0]!r}")
    compiled = Compiled(model, initvals)
    if not np.isfinite(compiled.start).all():
        raise ValueError(f"initvals must lie inside each prior's support; got {initvals}")

    def start(chain_seed: int) -> np.ndarray:
        return compiled.start + np.random.default_rng(chain_seed).uniform(
            -jitter, jitter, len(compiled.start)
        )

    settings = {("maxdepth" if k == "max_treedepth" else k): v for k, v in options["nuts"].items()}
    chains, draws = options["chains"], options["draws"]
    progressbar = shows_progress(options)
    bars = NutpieProgressBarManager(chains=chains, draws=draws, progressbar=progressbar)
    tune = max(options.get("tune", 400), 1)  # nutpie cannot do without
    began = time.perf_counter()
    with bars, _blas().limit(limits=1):  # each chain has a core already
        running = nutpie.sample(
            as_nutpie_model(compiled, start),
            draws=draws,
            tune=tune,
            chains=chains,
            cores=min(chains, options.get("cores", os.cpu_count() or 1)),
            seed=seed,
            save_warmup=False,
            progress_bar=False,
            progress_callback=bars.update if progressbar else None,
            blocking=False,
            return_raw_trace=True,
            **settings,
        )
        try:
            trace = running.wait()
        except KeyboardInterrupt:
            running.cancel()
            raise
    attrs = {
        "inference_library": "nutpie",
        "inference_library_version": nutpie.__version__,
        "sampling_time": time.perf_counter() - began,
        "tuning_steps": tune,
    }
    points, stats = read_trace(trace, draws)
    variables = {
        name: (
            ("chain", "draw", *model.named_vars_to_dims.get(name, ())),
            stack.reshape(chains, draws, *stack.shape[1:]),
        )
        for name, stack in compiled.expand(points).items()
    }
    coords = {"chain": np.arange(chains), "draw": np.arange(draws)}
    return {
        "posterior": xr.Dataset(variables, coords, attrs),
        "sample_stats": xr.Dataset(stats, coords, attrs),
    }


def report_trouble(posterior: xr.Dataset, stats: xr.Dataset, advice: str, quiet: bool) -> None:
    """Warn if the draws cannot be trusted; log a note if they are merely imperfect."""
    worst, culprit = 1.0, None
    if posterior.sizes["chain"] > 1 and posterior.sizes["draw"] >= 100:
        for name, draws in posterior.data_vars.items():
            values = draws.values.reshape(*draws.shape[:2], -1)
            values = values[..., np.ptp(values, axis=(0, 1)) > 0][..., :200]
            with np.errstate(divide="ignore", invalid="ignore"):
                rhat = (
                    np.max(array_stats.rhat(values, chain_axis=0, draw_axis=1), initial=1)
                    if values.size
                    else 1
                )
            if not rhat <= worst:
                worst, culprit = float(rhat), name
    diverging = stats["diverging"].values
    findings = []
    if not worst <= 1.01:
        findings.append(f"the chains disagree about {culprit} (R-hat {worst:.3f})")
    if diverging.any():
        findings.append(f"{diverging.sum()} of {diverging.size} transitions diverged")
    # Short chains disagree by chance: R-hat² exceeds 1 by about 2 / (effective draws per chain).
    if not worst <= max(1.05, 1 + 30 / posterior.sizes["draw"]) or diverging.mean() > 0.02:
        signs = " and ".join(findings)
        message = f"Sampling has not mixed, so do not trust these draws: {signs}. {advice}"
        warnings.warn(message, RuntimeWarning, stacklevel=3)
    elif findings and not quiet:
        _log.warning(
            "Note: %s. More draws, or a higher target_accept, would help.", " and ".join(findings)
        )
