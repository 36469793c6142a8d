"""Sampling by nutpie without `pm.sample`, from machine code that serves all data."""

import os
import time
from functools import cache

import numpy as np
import xarray as xr
from threadpoolctl import ThreadpoolController

from bayesmodels._backend.sampler import nutpie_bridge
from bayesmodels._backend.sampler.bars import Bars
from bayesmodels._backend.sampler.sampler_options import TUNE, require_room_for_draws
from bayesmodels._backend.sampler.types import ChangedError, Groups, Options, Sampled

_CORRELATED = {"adaptation": "low_rank", "mass_matrix_eigval_cutoff": 1.5}


def sample(
    posterior: Sampled, seed: int, options: Options, jitter: float, correlated: bool
) -> Groups:
    """The groups `posterior` and `sample_stats`. The arguments are those of `nuts.sample`."""
    nutpie_bridge.require_known_nutpie()
    size = len(posterior.start)
    require_room_for_draws(options, size)
    if not np.isfinite(posterior.start).all():
        initvals = options["initvals"]
        raise ValueError(f"initvals must lie inside each prior's support; got {initvals}")

    def start(chain_seed: int) -> np.ndarray:
        return posterior.start + np.random.default_rng(chain_seed).uniform(-jitter, jitter, size)

    nuts = {("maxdepth" if k == "max_treedepth" else k): v for k, v in options["nuts"].items()}
    if correlated and "adaptation" not in nuts:
        nuts = _CORRELATED | nuts
    chains, draws = options["chains"], options["draws"]
    tune = max(options.get("tune", TUNE), 1)  # nutpie cannot do without
    began = time.perf_counter()
    with _blas().limit(limits=1):  # each chain has a core already
        points, stats = nutpie_bridge.run_nutpie(
            posterior.density,
            posterior.data,
            size,
            start,
            Bars(options),
            chains=chains,
            draws=draws,
            tune=tune,
            cores=min(chains, options.get("cores", os.cpu_count() or 1)),
            seed=seed,
            **nuts,
        )
        _require_same_density(posterior, points[-1, -1], stats["logp"][-1, -1])
    attrs = {
        "inference_library": "nutpie",
        "inference_library_version": nutpie_bridge.core.__version__,
        "sampling_time": time.perf_counter() - began,
        "tuning_steps": tune,
    }
    variables = {
        name: (_dims(posterior, name, x.ndim - 1), x.reshape(chains, draws, *x.shape[1:]))
        for name, x in posterior.expand(points.reshape(-1, size)).items()
    }
    statistics = {name: (("chain", "draw"), values) for name, values in stats.items()}
    coords = {"chain": np.arange(chains), "draw": np.arange(draws)}
    return {
        "posterior": xr.Dataset(variables, coords, attrs),
        "sample_stats": xr.Dataset(statistics, coords, attrs),
    }


def self_check() -> None:
    """Sample a tiny model that has nothing wrong with it, so an error here is a library's."""
    import pymc as pm
    import pytensor

    from bayesmodels._backend.sampler.compiled import Compiled

    with pm.Model(model=None) as model:
        pm.Normal("x", pytensor.shared(1.0), shape=2)
    nuts = {"target_accept": 0.8, "max_treedepth": 5}
    options = {"chains": 1, "draws": 2, "tune": 20, "quiet": True, "nuts": nuts}
    sample(Compiled(model, {"x": np.zeros(2)}), 0, options, jitter=1.0, correlated=True)
    with Bars(options).of_pymc() as bars:
        bars.update([])


def _require_same_density(posterior: Sampled, point: np.ndarray, logp: float) -> None:
    """Require that what nutpie recorded at a draw is the model's density there.

    It would not be if the data reached the machine code, or the draws left nutpie, in a new order.
    """
    computed = posterior.density.function(point.copy(), *posterior.data)[0]
    if not np.isclose(computed, logp, rtol=1e-7):
        raise ChangedError("nutpie recorded another density than the model has")


def _dims(posterior: Sampled, name: str, ndim: int) -> list[str]:
    """The dimensions of a variable's draws, with ArviZ's names for any that are unnamed."""
    named = dict(enumerate(posterior.dims.get(name) or ()))
    return ["chain", "draw", *(named.get(axis) or f"{name}_dim_{axis}" for axis in range(ndim))]


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
