"""An answer key for anyone's own PyMC model."""

from collections.abc import Sequence

import numpy as np

from bayesmodels._backend.types import PyMCModel
from bayesmodels._core.reference.answer import Reference, Solution
from bayesmodels._core.reference.joint import Joint, NoReference
from bayesmodels._core.reference.solving import check_tolerance, solve
from bayesmodels._input.arrays import Seed, as_generator


def reference(
    model: PyMCModel | None = None,
    *,
    var_names: str | Sequence[str] | None = None,
    tolerance: float | None = None,
    random_seed: Seed = None,
) -> Reference:
    """The posterior of a small PyMC model, with no Markov chain, to judge a sampler by.

    Up to three continuous unknowns are integrated by quadrature, which is exact. More, up to 60,
    are integrated by adaptive importance sampling on evenly spread random points (scrambled Sobol
    points), which reports its own error. Discrete unknowns with few values are summed out.

    Parameters
    ----------
    model : pm.Model, optional
        By default, that of the enclosing `with` block. For bambi, `model.backend.model` of a
        model that was made with `center_predictors=False`.
    var_names : list of str, optional
        The Deterministics to include; by default all. The unknowns are always included.
    tolerance : float, optional
        The standard error to reach for every mean, in posterior sds. By default it aims for 0.001
        with up to 131,072 points, and then for 0.005 with up to a million.
    random_seed : int or Generator, optional

    Returns
    -------
    Reference
        With `answer["tau"]`, `summary()`, `sample()`, `correlation()` and `log_evidence`. Its
        `method`, `is_exact` and `error` say how it was reached.

    Raises
    ------
    ValueError
        With the reason and a remedy, if the posterior is improper, the model is too large, or the
        importance weights are too uneven.

    Examples
    --------
    >>> import pymc as pm
    >>> import bayesmodels as bm
    >>> with pm.Model() as model:
    ...     _ = pm.Poisson("y", pm.Gamma("rate", 2, 1), observed=[3, 5, 2])
    >>> answer = bm.reference(model)
    >>> answer.method, round(float(answer["rate"].mean()), 6)
    ('quadrature', 3.0)
    """
    from bayesmodels._backend.joint.variables import is_unnormalised, the_model
    from bayesmodels._core.reference.model_joint import ModelJoint

    model, rng, tolerance = the_model(model), as_generator(random_seed), check_tolerance(tolerance)
    joint = ModelJoint.posterior_of(model, [var_names] if isinstance(var_names, str) else var_names)
    solution, improper = solve(joint, rng, tolerance), None
    if flat := [rv.name for rv in model.free_RVs if is_unnormalised(rv)]:
        improper = f"give {flat[0]} a proper prior in place of its flat or unnormalised prior"
    else:
        try:
            solution = _normalised(solution, joint.restricted_prior(), rng)
        except NoReference:
            improper = (
                "a transform restricts the range of a prior, and the prior's mass within that "
                "range could not be computed"
            )
    derived = [v.name for v in model.deterministics if v.name in joint.axes]
    answer = Reference(solution, joint.axes, improper, derived, joint.whole_numbers)
    answer._given = joint.fingerprint()
    return answer


def _normalised(solution: Solution, prior: Joint | None, rng: np.random.Generator) -> Solution:
    """PyMC leaves an ordered prior with only its share of the mass, which would lower p(y)."""
    if prior is None:
        return solution
    prior.require_small()
    mass = solve(prior, rng, None)
    return solution._replace(
        log_evidence=solution.log_evidence - mass.log_evidence,
        evidence_error=float(np.hypot(solution.evidence_error, mass.evidence_error)),
    )
