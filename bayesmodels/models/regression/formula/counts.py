"""Responses that count: the values that they may take, and their weights' default prior."""

from dataclasses import replace

import numpy as np
from scipy import special

from bayesmodels.models.regression.base import RegressionSpec, weights_prior
from bayesmodels.models.regression.formula.data import FormulaData
from bayesmodels.models.regression.gaussian_weights import GaussianWeights

_OF_SUCCESSES = ("bernoulli", "binomial")


def require_counts(data: FormulaData, family: str) -> None:
    y, name = data.y, data.coding.formula.response
    most = data.trials_in(data.inputs) if family in _OF_SUCCESSES else np.inf
    if (wrong := (y < 0) | (y > most) | (y % 1 > 0)).any():
        needs = {
            "bernoulli": f"0 or 1, or two labels. Otherwise write I({name} == value) ~ ...",
            "binomial": "a count of successes, from 0 to its row's trials",
        }.get(family, "a count: a whole number from 0 up. For a rate, use offset(log(exposure))")
        raise ValueError(
            f"the response {name} is {y[wrong][0]:g} in row {data.labels[wrong][0]!r}, and in the "
            f"{family} family it must be {needs}"
        )


def link_prior(spec: RegressionSpec, data: FormulaData) -> GaussianWeights:
    """By default it is centred on even odds, or on the rate of all rows together."""

    def scale() -> tuple[float, float]:
        offset = data.offset_in(data.fitted)
        center = -offset.mean()
        if spec.family not in _OF_SUCCESSES:
            events = np.nansum(data.y) + 0.5 if data.n_observed else len(offset)
            center = np.log(events) - special.logsumexp(offset)
        return center, 1.0 if spec.intercept else np.hypot(1, center)

    return weights_prior(
        spec, data if data.n_observed else replace(data, y=np.zeros(len(data.y))), scale
    )
