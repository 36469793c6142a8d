"""Simulation-based calibration (Talts and others; with the log-likelihood, Modrák and others).

If the truth is drawn from the prior and data from the truth, then the truth is one more draw from
the posterior, and its rank among the sampler's draws is uniform. See docs/methods/sbc.md.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor

import numpy as np

from bayesmodels._backend.sampler.types import Options
from bayesmodels._backend.types import PyMCModel
from bayesmodels._checks.sbc.ranks import KEPT, Simulation
from bayesmodels._checks.sbc.report import LEVELS, Report, judge
from bayesmodels._core.contract import Keywords, data_keywords
from bayesmodels._core.description import require_own, require_unknowns
from bayesmodels._core.posterior import scalar_names
from bayesmodels._core.spec import Spec, bind_beside, bind_like
from bayesmodels._core.target import Target
from bayesmodels._input.arrays import Seed, as_count, as_generator
from bayesmodels._input.room import require_room
from bayesmodels._input.types import DataLike
from bayesmodels._runs import repeating

__all__ = ["Report", "sbc"]

_CHAINS, _DRAWS = 2, 300


def sbc(
    model: Spec | PyMCModel,
    n: int | None = None,
    *,
    like: DataLike | None = None,
    simulations: int = 200,
    fit: Spec | Callable[..., object] | None = None,
    var_names: Sequence[str] | None = None,
    random_seed: Seed = None,
    executor: Executor | None = None,
    **options: object,
) -> Report:
    """Test a way of fitting on made-up data, by simulation-based calibration (SBC).

    Each simulation draws true parameters from the prior, simulates data, and fits them. The rank of
    the truth among the posterior draws should then be uniform.

    Each unknown scalar is ranked, and so is the joint log-likelihood. A correct procedure fails at
    most 1 time in 100.

    Parameters
    ----------
    model : spec or pm.Model
        It needs proper priors. A PyMC model's observed values give only their shapes and gaps.
    n, like
        For a spec, the rows to simulate, as in `spec.simulate`. Default priors are fixed once,
        from `like`.
    simulations : int
        How many data sets to simulate and fit.
    fit : spec or callable, optional
        What to test in place of NUTS on `model`: NUTS on another spec, or any procedure
        `fit(y, random_seed=..., **data)` that returns a DataTree or an exact posterior.
    var_names : list of str, optional
        For a PyMC model, the variables and deterministics to rank; by default the free variables.
    executor : concurrent.futures.Executor, optional
        Runs the work in parallel. The ranks are the same with it and without.
    **options
        The spec's other data, such as `x=`, and the options of `spec.sample`. Two chains of 300
        draws are the default, and are lengthened where they hold too few effective draws.

    Returns
    -------
    Report
        With `passed`, `verdict`, `table`, `ranks` and `plot()`.

    References
    ----------
    Talts, Betancourt, Simpson, Vehtari and Gelman (2018), Validating Bayesian inference algorithms
    with simulation-based calibration, arXiv:1804.06788.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> right = lambda y, random_seed: bm.Coin().posterior(y)
    >>> bm.sbc(bm.Coin(), n=10, fit=right, simulations=100, random_seed=0).passed
    True
    >>> blind = lambda y, random_seed: bm.Coin().posterior([])
    >>> bm.sbc(bm.Coin(), n=10, fit=blind, simulations=100, random_seed=0).verdict
    'FAILED in 100 simulations; draws fit too poorly: log_likelihood.'
    """
    simulations, rng = as_count(simulations, "simulations", least=1), as_generator(random_seed)
    repeating.check_executor(executor)
    if not (fit is None or isinstance(fit, Spec) or (callable(fit) and not isinstance(fit, type))):
        raise TypeError(f"fit must be a spec, or a function of y and random_seed; got {fit!r}")
    procedure = None if isinstance(fit, Spec) else fit
    keywords = data_keywords(model) if isinstance(model, Spec) else ()
    if isinstance(model, Spec):
        if var_names is not None:
            raise TypeError("var_names is for a PyMC model; all of a spec's unknowns are ranked")
        data = {key: options.pop(key) for key in keywords if key in options}
        source, fitted = _of_spec(model, fit, n, like, data)
    else:
        source = fitted = _of_model(model, n, like, fit, var_names)
    checked = _sampler_options(options, keywords, executor) if procedure is None else {}
    if procedure is not None and options:
        raise TypeError(f"with a function as fit, sbc takes no {next(iter(options))}=")

    labels = [
        label for k, axes in source.axes.items() for label in scalar_names(k, [*axes.values()])
    ]
    size = simulations * (len(labels) + 4 * LEVELS)
    require_room(size, f"{simulations:,} simulations", "ask for fewer")
    if procedure is None:
        draws = checked["chains"] * checked["draws"]
        require_room(
            draws * (len(labels) + 1), f"a fit of {draws:,} draws", "lower draws or chains"
        )
    truths = source.draw_prior(simulations, rng)
    # A model that cannot be simulated from says so here, and not once for each simulation.
    source.simulate({name: stack[0] for name, stack in truths.items()}, np.random.default_rng(0))
    task = Simulation(source, truths, procedure or fitted, checked)
    refits = repeating.repeat(task, simulations, len(labels) + 3, rng, executor, "simulations")
    refits.warn("simulations")
    return judge(refits, [*labels, "log_likelihood"])


def _of_spec(
    spec: Spec, fit: object, n: int | None, like: object, data: Keywords
) -> tuple[Target, Target]:
    """The target that data come from, and the one that NUTS samples, with their priors fixed."""
    other = fit if isinstance(fit, Spec) else spec
    require_own(spec, "sbc")
    require_own(other, "sbc")
    source = bind_like(spec, n, like, data)
    fitted = source if other is spec else bind_beside(other, source)
    joint = source.with_states() if fit is None or fit is other else None
    if joint is None or fitted.with_states() is None:
        require_unknowns(spec, "sbc")
        joint = source
    if absent := [name for name in source.unknown if name not in fitted.unknown]:
        raise ValueError(f"fit must have the model's unknowns; it has no unknown named {absent[0]}")
    joint = joint.with_fixed_priors()
    return joint, joint if other is spec else fitted.with_fixed_priors()


def _of_model(
    model: PyMCModel, n: int | None, like: object, fit: object, var_names: Sequence[str] | None
) -> Target:
    import pymc as pm

    from bayesmodels._core.model_target import ModelTarget

    if not isinstance(model, pm.Model):
        raise TypeError(f"model must be a spec, such as bm.Coin(), or a pm.Model; got {model!r}")
    if n is not None or like is not None or isinstance(fit, Spec):
        raise TypeError(
            "n, like= and a spec as fit= can be used only when model is a spec; got a pm.Model, "
            "which has its own data"
        )
    target = ModelTarget(model, [var_names] if isinstance(var_names, str) else var_names)
    discrete = [rv.name for rv in model.free_RVs if not rv.dtype.startswith("float")]
    if fit is None and discrete:
        raise ValueError(
            f"NUTS needs continuous unknowns; got {discrete[0]!r}. Sum it out, or pass your own "
            "sampler as fit="
        )
    return target


def _sampler_options(
    options: Options, keywords: tuple[str, ...], executor: Executor | None
) -> Options:
    from bayesmodels._backend.sampler.sampler_options import check_options

    defaults = {"chains": _CHAINS, "draws": _DRAWS, "quiet": True}
    if executor is not None:
        defaults["cores"] = 1  # the workers already fill the machine
    checked = check_options({**defaults, **options}, keywords)
    if (total := checked["chains"] * checked["draws"]) < KEPT:
        raise ValueError(f"chains times draws must be at least {KEPT}; got {total}")
    return checked
