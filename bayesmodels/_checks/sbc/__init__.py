"""Simulation-based calibration (Talts and others; with the log-likelihood, Modrák and others).

If the truth is drawn from the prior and data from the truth, then the truth is one more draw from
the posterior, and its rank among the sampler's draws is uniform. docs/sbc.md has the method.
"""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np

from bayesmodels._checks.sbc.ranks import KEPT, Simulation
from bayesmodels._checks.sbc.report import LEVELS, Report, judge
from bayesmodels._checks.sbc.subjects import PathSubject, SpecSubject, Subject
from bayesmodels._core.posterior import scalar_names
from bayesmodels._core.spec import Spec
from bayesmodels._input.arrays import Seed, as_count, as_generator
from bayesmodels._input.room import require_room
from bayesmodels._runs import repeating
from bayesmodels._runs.template import Template

__all__ = ["Report", "sbc"]

_CHAINS, _DRAWS = 2, 300


def sbc(
    model: Any, n: int | None = None, *, like: Any = None, simulations: int = 200,
    fit: Spec[Any] | Callable[..., Any] | None = None, var_names: Sequence[str] | None = None,
    random_seed: Seed = None, executor: Executor | None = None, **options: Any,
) -> Report:  # fmt: skip
    """Draw from the prior, simulate, sample, and test that the truth's rank is uniform.

    Each unknown scalar is ranked, and so is the joint log-likelihood. A right procedure fails at
    most 1 time in 100. The report has `passed`, `table`, `ranks` and `plot()`.

    Parameters
    ----------
    model : spec or pm.Model
        It needs proper priors. A PyMC model's observed values give only their shapes and gaps.
    n, like
        For a spec, the rows to simulate, as in `spec.simulate`. Default priors are fixed once,
        from `like`.
    fit : spec or callable, optional
        What to test in place of NUTS on `model`: NUTS on another spec, or any procedure
        `fit(y, random_seed=..., **data)` that returns a DataTree or an exact posterior.
    var_names : list of str, optional
        For a PyMC model, the variables and deterministics to rank; by default the free variables.
    executor : concurrent.futures.Executor, optional
        Shares out the work. The ranks are the same with it and without.
    **options
        The spec's other data, such as `x=`, and the options of `spec.sample`. Two chains of 300
        draws are the default, and are lengthened where they hold too few effective draws.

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
    subject: Subject
    if isinstance(model, Spec):
        keywords = model._data_keywords()
        data = {key: options.pop(key) for key in keywords if key in options}
        subject = _of_spec(model, fit, n, like, data, var_names)
    else:
        keywords, subject = (), _of_model(model, n, like, fit, var_names)
    if procedure is None:
        options = _sampler_options(options, keywords, executor)
    elif options:
        raise TypeError(f"with a function as fit, sbc takes no {next(iter(options))}=")

    labels = [label for key, axes in subject.axes.items() for label in scalar_names(key, axes)]
    size = simulations * (len(labels) + 4 * LEVELS)
    require_room(size, f"{simulations:,} simulations", "ask for fewer")
    if procedure is None:
        draws = options["chains"] * options["draws"]
        require_room(
            draws * (len(labels) + 1), f"a fit of {draws:,} draws", "lower draws or chains"
        )
    truths = subject.draw_truths(simulations, rng)
    # A model that cannot be simulated from says so here, and not once for each simulation.
    subject.simulate({name: stack[0] for name, stack in truths.items()}, np.random.default_rng(0))
    task = Simulation(subject, truths, procedure, options)
    refits = repeating.repeat(task, simulations, len(labels) + 3, rng, executor, "simulations")
    refits.warn("simulations")
    return judge(refits, [*labels, "log_likelihood"])


def _of_spec(
    spec: Spec[Any], fit: Any, n: int | None, like: Any, data: Mapping[str, Any],
    var_names: Any,
) -> Subject:  # fmt: skip
    if var_names is not None:
        raise TypeError("var_names is for a PyMC model; all of a spec's unknowns are ranked")
    fitted, kind = fit if isinstance(fit, Spec) else spec, SpecSubject
    if fit is None or fit is fitted:
        from bayesmodels.models.state_space.sampling import SampledStates

        if isinstance(spec, SampledStates) and isinstance(fitted, SampledStates):
            kind = PathSubject
    for each in (spec, fitted):
        each._require_own("sbc")
    if kind is not PathSubject:
        spec._require_unknowns("sbc")
    if absent := [name for name in spec._unknown() if name not in fitted._unknown()]:
        raise ValueError(f"fit must have the model's unknowns; got none named {absent[0]}")
    return kind(spec, fitted, Template(spec, n, like, data))


def _of_model(model: Any, n: Any, like: Any, fit: Any, var_names: Any) -> Subject:
    import pymc as pm

    from bayesmodels._checks.sbc.user_model import ModelSubject

    if not isinstance(model, pm.Model):
        raise TypeError(f"model must be a spec, such as bm.Coin(), or a pm.Model; got {model!r}")
    if n is not None or like is not None or isinstance(fit, Spec):
        raise TypeError("n, like= and a spec as fit= are for a spec; a pm.Model has its own data")
    return ModelSubject(
        model, [var_names] if isinstance(var_names, str) else var_names, fit is None
    )


def _sampler_options(
    options: Mapping[str, Any], keywords: tuple[str, ...], executor: Executor | None
) -> dict[str, Any]:
    from bayesmodels._backend.sampler.sampler_options import check_options

    defaults = {"chains": _CHAINS, "draws": _DRAWS, "quiet": True}
    if executor is not None:
        defaults["cores"] = 1  # the workers already fill the machine
    checked = check_options({**defaults, **options}, keywords)
    if (total := checked["chains"] * checked["draws"]) < KEPT:
        raise ValueError(f"chains times draws must be at least {KEPT}; got {total}")
    return checked
