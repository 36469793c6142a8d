"""The point estimates of any target, where they have no closed form."""

from typing import NamedTuple

import numpy as np

from bayesmodels._backend.types import Stacks, Values
from bayesmodels._core import fitting
from bayesmodels._core.target import SpecTarget

type Estimate = tuple[Values, fitting.Convergence]
"""The values of the unknowns at a maximum, and how they were found."""


class Search(NamedTuple):
    """What `mle` or `map` was asked for."""

    verb: str
    max_iterations: int
    method: str | None = None  # the user's choice, if this model's `mle` offers one
    starts: int = 5


def closed_form(values: Values) -> Estimate:
    return values, fitting.Convergence("closed form", True, np.empty(0))


def by_gradient(target: SpecTarget, search: Search) -> Estimate:
    """The maximum of the likelihood or, for `map`, of the posterior, from several starts."""
    priors = target.priors if search.verb == "map" else {}
    coordinates = target.coordinates(priors)
    found = fitting.maximize_density(
        target.value_and_gradient,
        priors,
        coordinates,
        search.starts,
        search.max_iterations,
        target.other_starts(),
        None if priors else target.likelihood_of_scales(),
    )

    def height(stacks: Stacks) -> np.ndarray:
        return target.log_likelihood(stacks) + fitting.log_prior(priors, stacks)

    return fitting.snap_to_bounds(found, height, coordinates, search.verb, "gradient")
