"""Data that leave a weight of a model of counts free to grow without bound."""

import numpy as np

from bayesmodels._backend.priors import Prior
from bayesmodels._warnings import warn
from bayesmodels.exact.regression import glm
from bayesmodels.exact.regression.families import Binomial
from bayesmodels.models.regression.conjugate_weights import require_proper
from bayesmodels.models.regression.formula.likelihood import FormulaLikelihood
from bayesmodels.models.regression.gaussian_weights import GaussianWeights


def _cause(likelihood: FormulaLikelihood, columns: np.ndarray) -> str | None:
    data, y = likelihood.data, likelihood.y
    bounded = isinstance(likelihood.family, Binomial)
    can_rise = y < (data.trials_in(data.inputs[data.seen]) if bounded else np.inf)
    if not (len(y) and len(columns)):
        return None
    found = glm.separating(data.observed[0][:, columns], y > 0, can_rise)
    if not len(found):
        return None
    rows = "only successes or only failures" if bounded else "only zeros"
    return (
        f"the data show separation: the terms {list(data.design.terms[columns[found]])} pick out "
        f"rows with {rows}, so the likelihood keeps rising as their weights grow"
    )


def require_determined(likelihood: FormulaLikelihood, prior: Prior, verdict: str) -> None:
    """Refuse data that leave weights with a flat prior free to wander, or to grow for ever."""
    if prior.proper:
        return
    data = likelihood.data
    require_proper(data.factor, data.design.terms, {"weights": prior}, verdict)
    gaussian = GaussianWeights.of(prior)
    flat = np.arange(prior.shape[0]) if gaussian is None else np.flatnonzero(gaussian.flat)
    if likelihood.discrete and (cause := _cause(likelihood, flat)):
        raise ValueError(
            f"{verdict}: {cause}. Use a proper prior (the default, or a finite prior_sd) with map, "
            "sample or posterior"
        )


def warn_of_separation(likelihood: FormulaLikelihood) -> None:
    if likelihood.discrete and (
        cause := _cause(likelihood, np.arange(len(likelihood.data.design.terms)))
    ):
        warn(
            f"{cause}. Only the prior limits the size of those weights: report them as bounded on "
            "one side, or try another prior_sd to see how much it matters"
        )
