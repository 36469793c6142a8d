"""The priors and the exact posterior of any regression whose noise is added to its fit."""

from functools import partial

import numpy as np

from bayesmodels._backend.priors import Standard
from bayesmodels._core.parameters import Slot, data_scale
from bayesmodels.exact.domains import POSITIVE
from bayesmodels.exact.regression import least_squares
from bayesmodels.models.regression.base import (
    RegressionData,
    RegressionSpec,
    weights_prior,
    weights_slots,
)
from bayesmodels.models.regression.gaussian_weights import GaussianWeights
from bayesmodels.models.regression.linear_posterior import RegressionPosterior
from bayesmodels.models.regression.normal_noise import NormalTarget
from bayesmodels.models.regression.student_noise import StudentPosterior, StudentTarget


def spread_of_y(spec: RegressionSpec, data: RegressionData, name: str) -> float:
    """About its mean or, with no intercept, about 0. `name` is the parameter that needs it."""
    y = data.observed[1]
    if not len(y) or (spec.intercept and y.min() == y.max()):
        return data_scale(0, name)
    return data_scale(y.std() if spec.intercept else np.sqrt(np.mean(y**2)), name)


def gaussian_prior(spec: RegressionSpec, data: RegressionData) -> GaussianWeights:
    def scale() -> tuple[float, float]:
        spread = spread_of_y(spec, data, "prior_sd")
        return float(data.observed[1].mean()), spread

    return weights_prior(spec, data, scale)


def additive_slots(spec: RegressionSpec, data: RegressionData) -> dict[str, Slot]:
    noise_sd = Slot(
        default=lambda: Standard("HalfNormal", sigma=spread_of_y(spec, data, "noise_sd")),
        domain=POSITIVE,
        guess=lambda: least_squares.rough_noise(data.factor),
    )
    weights = weights_slots(spec, data, partial(gaussian_prior, spec, data))
    return {"noise_df": Slot(), "noise_sd": noise_sd, **weights}


def additive_posterior(target: NormalTarget) -> RegressionPosterior | StudentPosterior:
    fixed = target.with_fixed_priors()
    if isinstance(fixed, StudentTarget):
        return StudentPosterior(fixed)
    return RegressionPosterior(fixed.spec, target.data, target.data.factor)
