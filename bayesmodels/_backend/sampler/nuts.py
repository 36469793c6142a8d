"""NUTS on a model, taking the arguments of `pm.sample`."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from bayesmodels._backend.sampler.diagnostics import with_arviz_names
from bayesmodels._backend.sampler.sampler_options import USUAL, check_initvals
from bayesmodels._backend.sampler.types import ChangedError, Groups, Options, Sampled
from bayesmodels._backend.types import PyMCModel
from bayesmodels._warnings import warn
from bayesmodels.exact.interrupts import raising_interrupts

# What `nutpie.sample` acts on itself. Its other keywords go straight to the sampler's settings.
_NOT_SETTINGS = (
    *("store_", "progress_", "sampler", "init_mean", "zarr_store"),
    *("low_rank_modified_mass_matrix", "transform_adapt", "use_grad_based_mass_matrix"),
)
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
    free = [rv.name for rv in model.free_RVs]

    def compiled() -> Sampled:
        from bayesmodels._backend.sampler.compiled import Compiled

        return Compiled(model, options["initvals"])

    groups = None
    if (
        _suits_direct_route(options)
        and isinstance(initvals, Mapping)
        and all(key in free and not isinstance(v, str) for key, v in initvals.items())
    ):
        groups = _try_directly(compiled, seed, options, jitter, correlated)
    return _with_arviz_names(groups or _run_pymc(model, seed, options))


def sample_arrays(
    posterior: Callable[[], Sampled | None],
    model: Callable[[], PyMCModel],
    rng: np.random.Generator,
    options: Options,
    correlated: bool = False,
) -> Groups:
    """`sample` of a model whose `posterior` may also be had without PyMC, which is then spared."""
    if "initvals" in options or not _suits_direct_route(options) or not (found := posterior()):
        return sample(model(), rng, options, correlated=correlated)
    seed, options = int(rng.integers(2**30)), {**options, "initvals": {}}
    groups = _try_directly(lambda: found, seed, options, 1.0, correlated)
    return _with_arviz_names(groups or _run_pymc(model(), seed, options))


def _with_arviz_names(groups: Groups) -> Groups:
    return {k: with_arviz_names(x) if k.endswith("sample_stats") else x for k, x in groups.items()}


def _suits_direct_route(options: Options) -> bool:
    return (
        not _changes
        and set(options) <= USUAL
        and not any(key.startswith(_NOT_SETTINGS) for key in options["nuts"])
        and options["nuts"].get("adaptation", "diag") in ("diag", "draw_diag", "low_rank")
        and options.get("nuts_sampler", "nutpie") == "nutpie"
    )


def _try_directly(
    posterior: Callable[[], Sampled], seed: int, options: Options, jitter: float, correlated: bool
) -> Groups | None:
    """The groups, or None if a library has changed.

    An error is blamed on a library only if a model that is known to be sound fails too.
    """
    try:
        with raising_interrupts():
            from bayesmodels._backend.sampler import direct

            try:
                return direct.sample(posterior(), seed, options, jitter, correlated)
            except ChangedError:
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
    import pymc as pm

    from bayesmodels._backend.sampler.pytensor_cache import despite_damaged_cache

    options = {**options, "initvals": options["initvals"] or None}
    with raising_interrupts():  # pm.sample would return the draws so far, as if they were all
        tree = despite_damaged_cache(partial(pm.sample, model=model, random_seed=seed, **options))
    made = [group for group in tree.children if group not in ("observed_data", "constant_data")]
    return {group: tree[group].to_dataset() for group in made}
