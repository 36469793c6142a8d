"""NUTS on a PyMC model, taking the arguments of `pm.sample`."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pymc as pm

from bayesmodels._backend.sampler.diagnostics import with_arviz_names
from bayesmodels._backend.sampler.pytensor_cache import despite_damaged_cache
from bayesmodels._backend.sampler.sampler_options import Options, check_initvals
from bayesmodels._backend.sampler.types import Groups
from bayesmodels._backend.types import PyMCModel
from bayesmodels._warnings import warn
from bayesmodels.exact.interrupts import raising_interrupts

_DIRECT_OPTIONS = {"draws", "chains", "tune", "cores", "nuts", "initvals", "nuts_sampler"}
_REPORTING_OPTIONS = {"progressbar", "quiet", "compute_convergence_checks"}
_changes: set[str] = set()  # what has shown that the direct route no longer works


def sample(
    model: PyMCModel,
    rng: np.random.Generator,
    options: Options,
    jitter: float = 1.0,
    correlated: bool = False,
) -> Groups:
    """The groups `posterior` and `sample_stats`, and the warm-up's if it was asked for.

    The usual options go directly to nutpie, with a model that is compiled once. There, chains start
    within ±`jitter` of the unconstrained initial point, and with `correlated` the warm-up also
    learns the correlations among the unknowns.

    Any other option goes through `pm.sample`. So does every call, after one warning, if a library
    has changed what the direct route relies on.
    """
    initvals = check_initvals(options.get("initvals", {}), model, options["chains"])
    options = {**options, "initvals": initvals}
    seed = int(rng.integers(2**30))
    groups = None
    if not _changes and _suits_direct_route(model, options):
        groups = _try_directly(model, seed, options, jitter, correlated)
    return {
        name: with_arviz_names(group) if name.endswith("sample_stats") else group
        for name, group in (groups or _run_pymc(model, seed, options)).items()
    }


def _suits_direct_route(model: PyMCModel, options: Options) -> bool:
    initvals, free = options["initvals"], [rv.name for rv in model.free_RVs]
    return (
        set(options) <= _DIRECT_OPTIONS | _REPORTING_OPTIONS
        and not any(key.startswith("store_") for key in options["nuts"])
        and options.get("nuts_sampler", "nutpie") == "nutpie"
        and isinstance(initvals, Mapping)
        and all(key in free and not isinstance(v, str) for key, v in initvals.items())
    )


def _try_directly(
    model: PyMCModel, seed: int, options: Options, jitter: float, correlated: bool
) -> Groups | None:
    """The groups, or None if a library has changed.

    An error is blamed on a library only if a model that is known to be sound fails too.
    """
    try:
        with raising_interrupts():
            from bayesmodels._backend.sampler import direct, internals

            try:
                return direct.sample(model, seed, options, jitter, correlated)
            except internals.ChangedError:
                raise
            except Exception as error:
                own_error = error
            direct.self_check()
    except Exception as error:
        is_first = not _changes
        _changes.add(change := f"{type(error).__name__}: {error}")
        if is_first:
            warn(
                "sample now goes through pm.sample, which compiles again on every call, because a "
                f"library is not what bayesmodels expects ({change}). Upgrade bayesmodels, or "
                "install earlier versions of nutpie and PyMC."
            )
        return None
    raise own_error


def _run_pymc(model: PyMCModel, seed: int, options: Options) -> Groups:
    options = {**options, "initvals": options["initvals"] or None}
    with raising_interrupts():  # pm.sample would return the draws so far, as if they were all
        tree = despite_damaged_cache(partial(pm.sample, model=model, random_seed=seed, **options))
    made = [group for group in tree.children if group not in ("observed_data", "constant_data")]
    return {group: tree[group].to_dataset() for group in made}
