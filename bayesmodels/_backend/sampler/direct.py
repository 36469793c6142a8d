"""Sampling by nutpie without `pm.sample`, from a model that is compiled once for all data."""

import os
import time
from functools import cache

import numpy as np
import nutpie
import pymc as pm
import pytensor
import xarray as xr
from threadpoolctl import ThreadpoolController

from bayesmodels._backend.sampler import internals
from bayesmodels._backend.sampler.compiled import Compiled
from bayesmodels._backend.sampler.sampler_options import (
    TUNE,
    Options,
    require_room_for_draws,
    shows_progress,
)
from bayesmodels._backend.types import PyMCModel

_CORRELATED = {"adaptation": "low_rank", "mass_matrix_eigval_cutoff": 1.5}


def sample(
    model: PyMCModel, seed: int, options: Options, jitter: float, correlated: bool
) -> dict[str, xr.Dataset]:
    """The groups `posterior` and `sample_stats`. The arguments are those of `nuts.sample`."""
    internals.require_known_nutpie()
    initvals = options["initvals"]
    compiled = Compiled(model, initvals)
    size = len(compiled.start)
    require_room_for_draws(options, size)
    if not np.isfinite(compiled.start).all():
        raise ValueError(f"initvals must lie inside each prior's support; got {initvals}")

    def start(chain_seed: int) -> np.ndarray:
        return compiled.start + np.random.default_rng(chain_seed).uniform(-jitter, jitter, size)

    nuts = {("maxdepth" if k == "max_treedepth" else k): v for k, v in options["nuts"].items()}
    if correlated and "adaptation" not in nuts:
        nuts = _CORRELATED | nuts
    chains, draws = options["chains"], options["draws"]
    tune = max(options.get("tune", TUNE), 1)  # nutpie cannot do without
    began = time.perf_counter()
    with _blas().limit(limits=1):  # each chain has a core already
        points, stats = internals.run_nutpie(
            compiled.density,
            compiled.data,
            size,
            start,
            chains=chains,
            draws=draws,
            progressbar=shows_progress(options),
            tune=tune,
            cores=min(chains, options.get("cores", os.cpu_count() or 1)),
            seed=seed,
            **nuts,
        )
        _require_same_density(compiled, points[-1, -1], stats["logp"][-1, -1])
    attrs = {
        "inference_library": "nutpie",
        "inference_library_version": nutpie.__version__,
        "sampling_time": time.perf_counter() - began,
        "tuning_steps": tune,
    }
    variables = {
        name: (_dims(model, name, stack.ndim - 1), stack.reshape(chains, draws, *stack.shape[1:]))
        for name, stack in compiled.expand(points.reshape(-1, size)).items()
    }
    statistics = {name: (("chain", "draw"), values) for name, values in stats.items()}
    coords = {"chain": np.arange(chains), "draw": np.arange(draws)}
    return {
        "posterior": xr.Dataset(variables, coords, attrs),
        "sample_stats": xr.Dataset(statistics, coords, attrs),
    }


def self_check() -> None:
    """Sample a tiny model that has nothing wrong with it, so an error here is a library's."""
    with pm.Model(model=None) as model:
        pm.Normal("x", pytensor.shared(1.0), shape=2)
    options = {"chains": 1, "draws": 2, "tune": 20, "quiet": True, "initvals": {"x": np.zeros(2)}}
    nuts = {"target_accept": 0.8, "max_treedepth": 5}
    sample(model, 0, {**options, "nuts": nuts}, jitter=1.0, correlated=True)


def _require_same_density(compiled: Compiled, point: np.ndarray, logp: float) -> None:
    """Require that what nutpie recorded at a draw is the model's density there.

    It would not be if the data reached the machine code, or the draws left nutpie, in a new order.
    """
    if not np.isclose(compiled.evaluate(point.copy())[0], logp, rtol=1e-7):
        raise internals.ChangedError("nutpie recorded another density than PyTensor computes")


def _dims(model: PyMCModel, name: str, ndim: int) -> list[str]:
    """The dimensions of a variable's draws, with ArviZ's names for any that are unnamed."""
    named = dict(enumerate(model.named_vars_to_dims.get(name) or ()))
    return ["chain", "draw", *(named.get(axis) or f"{name}_dim_{axis}" for axis in range(ndim))]


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
