"""A check for other packages' test suites: does this model's sampler give the right answer?"""

from collections.abc import Callable, Mapping

import xarray as xr

from bayesmodels._backend.types import PyMCModel
from bayesmodels._checks.reference import reference
from bayesmodels._checks.verify import verify
from bayesmodels._checks.verify.report import Verification
from bayesmodels._core.posterior import Posterior
from bayesmodels._input.arrays import Seed, as_generator

__all__ = ["assert_samples_correctly"]


def assert_samples_correctly(
    model: PyMCModel,
    answer: "Posterior | PyMCModel | xr.DataTree | Mapping[str, object] | None" = None,
    *,
    sampler: Callable[..., xr.DataTree] | None = None,
    names: Mapping[str, str] | None = None,
    random_seed: Seed = 0,
    **options: object,
) -> Verification:
    """Sample a PyMC model, and raise an `AssertionError` with the report if `bm.verify` fails.

    Parameters
    ----------
    model : pm.Model
    answer : posterior, pm.Model, DataTree or dict, optional
        As for `bm.verify`. By default it is `bm.reference(model)`, which tests the sampler alone.
        An answer that was reached another way tests the model too.
    sampler : callable, optional
        In place of `pm.sample`. It is called inside the model's `with` block, as
        `sampler(random_seed=seed, **options)`, and returns a DataTree.
    names : dict, optional
        From a variable's name in `model` to its name in `answer`, where those differ.
    random_seed : int or Generator
        Fixed by default, so that a test gives the same result each time.
    **options
        For the sampler. `pm.sample` runs four quiet chains unless these say otherwise.

    Returns
    -------
    Verification
        The report, if it passed.

    Examples
    --------
    >>> import pymc as pm
    >>> import bayesmodels as bm
    >>> with pm.Model() as model:
    ...     _ = pm.Poisson("y", pm.Gamma("rate", 2, 1), observed=[3, 5, 2])
    >>> bm.testing.assert_samples_correctly(model).passed
    True
    """
    __tracebackhide__ = True  # pytest then points at the caller's line
    import pymc as pm

    from bayesmodels._backend.joint.variables import the_model

    model, rng = the_model(model), as_generator(random_seed)
    seed = int(rng.integers(2**30))
    if answer is None:
        answer = reference(model, random_seed=rng)
    if sampler is None:
        sampler, options = pm.sample, {"chains": 4, "quiet": "progressbar" not in options} | options
    with model:
        draws = sampler(random_seed=seed, **options)
    if not (report := verify(draws, answer, names=names)):
        raise AssertionError(f"the draws do not agree with the answer:\n{report}")
    return report
