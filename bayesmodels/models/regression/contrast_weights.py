"""The Gaussian prior of weights that compare several classes with the first. Loads no PyMC."""

import numpy as np
from scipy import linalg

from bayesmodels._backend.priors import Prior
from bayesmodels._backend.types import Tensor, Values
from bayesmodels.exact.domains import Interval
from bayesmodels.models.regression.gaussian_weights import GaussianWeights


class ContrastWeights(Prior):
    """A matrix (term, contrast) whose columns each have the prior `column`, with correlation ½.

    That is what independent weights for every class give when the first class's are subtracted,
    so it does not matter which class comes first.
    """

    def __init__(self, column: GaussianWeights, contrasts: int) -> None:
        self._column, self.proper = column, column.proper
        self.shape = (len(column.mean), contrasts)
        self._correlation = (np.eye(contrasts) + 1) / 2
        rows = np.kron(column.rows, linalg.cholesky(np.linalg.inv(self._correlation)))
        mean = np.repeat(column.mean, contrasts)
        self.flattened = GaussianWeights(mean, rows, column.shifted, column.scaled)

    @property
    def domain(self) -> Interval:
        column = self._column.domain
        return Interval(center=self.typical(), scale=np.reshape(column.scale, (-1, 1)))

    def log_density(self, x: np.ndarray, others: Values) -> np.ndarray:
        return self.flattened.log_density(x.reshape(len(x), -1), others)

    def draw(self, count: int, rng: np.random.Generator, others: Values) -> np.ndarray:
        return self.flattened.draw(count, rng, others).reshape(count, *self.shape)

    def typical(self) -> np.ndarray:
        return self.flattened.mean.reshape(self.shape)

    def distribution(self) -> Tensor:
        from bayesmodels.models.regression._pymc.weights_rv import weights_distribution

        return weights_distribution(self.flattened.rows, self.typical())

    def textbook(self, others: Values) -> Tensor:
        from bayesmodels.models.regression._pymc import weights_rv

        (mean, scale), rows = self._column.in_model(others), self._column.rows
        mean = mean[..., None] if mean.ndim else mean
        plain = weights_rv.textbook_weights(rows, mean, scale, self.shape, self._correlation)
        if plain is not None:
            return plain
        mean = mean + np.zeros(self.shape)
        return weights_rv.weights_distribution(self.flattened.rows, mean, scale)

    def __repr__(self) -> str:
        return f"{self._column!r}, for each contrast, with correlation 0.5 between contrasts"


def as_gaussian(prior: Prior) -> GaussianWeights | None:
    """`prior` as a Gaussian over the flattened weights, if it is one or is flat."""
    if isinstance(prior, ContrastWeights):
        return prior.flattened
    if len(prior.shape) == 1:
        return GaussianWeights.of(prior)
    normal = [0, np.inf] if prior.named_as("Flat") is not None else prior.named_as("Normal")
    if normal is None:
        return None
    mean, sd = (np.broadcast_to(part, prior.shape).astype(float).ravel() for part in normal)
    return GaussianWeights(mean, np.diag(1 / sd))


def gaussian_approximation(prior: Prior) -> GaussianWeights:
    """A Gaussian of about the same place and spread, to guide searches and the sampler."""
    size = int(np.prod(prior.shape))
    try:
        draws = prior.draw(99, np.random.default_rng(0), {}).reshape(99, size)
    except ValueError:  # it is improper, or depends on an enclosing model: any wide one will do
        return GaussianWeights(np.zeros(size), 1e-6 * np.eye(size))
    low, middle, high = np.quantile(draws, [0.16, 0.5, 0.84], axis=0)
    if np.any(high == low):
        prior.require_density()
    return GaussianWeights(middle, np.diag(2 / (high - low)))
