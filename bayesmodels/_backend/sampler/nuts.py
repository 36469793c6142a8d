"""NUTS on a PyMC model, taking the arguments of `pm.sample`."""

import os
import time
from collections.abc import Mapping
from functools import cache, partial
from typing import Any

import numpy as np
import nutpie
import pymc as pm
import xarray as xr
from pymc.progress_bar import NutpieProgressBarManager
from threadpoolctl import ThreadpoolController

from bayesmodels._backend.machine_code import despite_damaged_cache
from bayesmodels._backend.sampler.compiled import Compiled
from bayesmodels._backend.sampler.diagnostics import with_arviz_names
from bayesmodels._backend.sampler.nutpie_bridge import as_nutpie_model, read_trace
from bayesmodels._backend.sampler.sampler_options import (
    TUNE,
    check_initvals,
    require_room_for_draws,
    shows_progress,
)
from bayesmodels.exact.interrupts import raising_interrupts

_CORRELATED = {"adaptation": "low_rank", "mass_matrix_eigval_cutoff": 1.5}
_DIRECT = {
    "draws", "chains", "tune", "cores", "nuts", "initvals", "nuts_sampler", "progressbar", "quiet",
    "compute_convergence_checks",
}  # fmt: skip


def sample(
    model: Any, rng: np.random.Generator, options: Mapping[str, Any], jitter: float = 1.0,
    correlated: bool = False,
) -> dict[str, xr.Dataset]:  # fmt: skip
    """The groups `posterior` and `sample_stats`, and the warm-up's if it was asked for.

    The usual options go straight to nutpie with a model that is compiled once; any other goes
    through `pm.sample`. Chains start within ±`jitter` of the initial point, unconstrained.
    With `correlated`, nutpie's warm-up also learns the correlations among the unknowns.
    """
    initvals = check_initvals(options.get("initvals", {}), model, options["chains"])
    options, free = {**options, "initvals": initvals}, [rv.name for rv in model.free_RVs]
    direct = (
        set(options) <= _DIRECT
        and not any(key.startswith("store_") for key in options["nuts"])
        and options.get("nuts_sampler", "nutpie") == "nutpie"
        and isinstance(initvals, Mapping)
        and all(key in free and not isinstance(v, str) for key, v in initvals.items())
    )
    if direct and correlated and "adaptation" not in options["nuts"]:
        options["nuts"] = {**_CORRELATED, **options["nuts"]}
    seed = int(rng.integers(2**30))
    with raising_interrupts():  # pm.sample would return the draws so far, as if they were all
        groups = (
            _run_nutpie(model, seed, options, jitter) if direct else _run_pymc(model, seed, options)
        )
    return {
        name: with_arviz_names(group) if name.endswith("sample_stats") else group
        for name, group in groups.items()
    }


def _run_pymc(model: Any, seed: int, options: Mapping[str, Any]) -> dict[str, xr.Dataset]:
    options = {**options, "initvals": options["initvals"] or None}
    tree = despite_damaged_cache(partial(pm.sample, model=model, random_seed=seed, **options))
    made = [group for group in tree.children if group not in ("observed_data", "constant_data")]
    return {group: tree[group].to_dataset() for group in made}


def _dims(model: Any, name: str, ndim: int) -> list[str]:
    """A variable's dimensions, with ArviZ's names for those that the model leaves unnamed."""
    named = dict(enumerate(model.named_vars_to_dims.get(name) or ()))
    return [named.get(axis) or f"{name}_dim_{axis}" for axis in range(ndim)]


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


def _run_nutpie(
    model: Any, seed: int, options: Mapping[str, Any], jitter: float
) -> dict[str, xr.Dataset]:
    initvals = options["initvals"]
    compiled = Compiled(model, initvals)
    require_room_for_draws(options, len(compiled.start))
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
    tune = max(options.get("tune", TUNE), 1)  # nutpie cannot do without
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
            ("chain", "draw", *_dims(model, name, stack.ndim - 1)),
            stack.reshape(chains, draws, *stack.shape[1:]),
        )
        for name, stack in compiled.expand(points).items()
    }
    coords = {"chain": np.arange(chains), "draw": np.arange(draws)}
    return {
        "posterior": xr.Dataset(variables, coords, attrs),
        "sample_stats": xr.Dataset(stats, coords, attrs),
    }
