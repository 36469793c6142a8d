"""The Gaussian prior of regression weights. This module does not load PyMC."""

from dataclasses import dataclass, field

import numpy as np
from scipy import linalg

from bayesmodels._backend.priors import Prior, brief
from bayesmodels._backend.types import Operand, Tensor, Values
from bayesmodels.exact.domains import Interval


@dataclass(eq=False)
class GaussianWeights(Prior):
    """rows @ (weights − mean − shift) / scale ~ Normal(0, I).

    `rows` is upper triangular, with a row of zeros for each weight whose prior is flat. The shift
    is 0 and the scale 1, unless `prior_mean` or `prior_sd` is itself an unknown of the model.
    """

    mean: np.ndarray
    rows: np.ndarray
    shifted: bool = False
    scaled: bool = False
    shape: tuple[int, ...] = field(init=False)

    def __post_init__(self) -> None:
        self.shape = self.mean.shape
        self.flat = np.diag(self.rows) == 0
        self.proper = not self.flat.any()

    @classmethod
    def of(cls, prior: Prior) -> "GaussianWeights | None":
        """`prior` in this form, if it is Gaussian or flat."""
        if isinstance(prior, cls):
            return prior
        (size,) = prior.shape
        if prior.named_as("Flat") is not None:
            return cls(np.zeros(size), np.zeros((size, size)))
        if (normal := prior.named_as("Normal")) is not None:
            return cls(normal[0] * np.ones(size), np.diag(np.ones(size) / normal[1]))
        if (joint := prior.named_as("MvNormal")) is not None:
            lower = np.linalg.cholesky(joint[1].reshape(size, size)[::-1, ::-1])
            rows = linalg.solve_triangular(lower[::-1, ::-1], np.eye(size))
            return cls(joint[0].ravel() * np.ones(size), rows)
        return None

    def at(self, others: Values) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the scale, for given values of the unknowns that they depend on."""
        mean = self.mean + others["prior_mean"][..., None] if self.shifted else self.mean
        return mean, others["prior_sd"] if self.scaled else np.ones(())

    def root(self) -> np.ndarray:
        """A square root of the covariance, at a scale of 1."""
        if not self.proper:
            raise ValueError("weights has a flat prior, which has no draws; give a finite prior_sd")
        return linalg.solve_triangular(self.rows, np.eye(len(self.rows)))

    @property
    def domain(self) -> Interval:
        spread = np.linalg.norm(self.root(), axis=1) if self.proper else 1.0
        return Interval(center=self.mean, scale=spread)

    def log_density(self, x: np.ndarray, others: Values) -> np.ndarray:
        mean, scale = self.at(others)
        z = (x - mean) @ self.rows.T / scale[..., None]
        heights = np.log(np.abs(np.diag(self.rows)[~self.flat]) / np.sqrt(2 * np.pi))
        return heights.sum() - len(heights) * np.log(scale) - 0.5 * np.sum(z**2, axis=-1)

    def draw(self, count: int, rng: np.random.Generator, others: Values) -> np.ndarray:
        mean, scale = self.at(others)
        return mean + scale[..., None] * (rng.standard_normal((count, *self.shape)) @ self.root().T)

    def typical(self) -> np.ndarray:
        return self.mean

    def distribution(self) -> Tensor:
        import pymc as pm

        from bayesmodels.models.regression._pymc.weights_rv import weights_distribution

        if self.flat.all():
            return pm.Flat.dist(shape=self.shape)
        if not self.proper or self.shifted or self.scaled:
            return weights_distribution(self.rows, self.mean)
        root = self.root()
        if np.count_nonzero(root) == len(root):
            return pm.Normal.dist(self.mean, np.abs(np.diag(root)))
        lower = np.linalg.qr(root.T, mode="r").T
        return pm.MvNormal.dist(self.mean, chol=lower * np.sign(np.diag(lower)))

    def textbook(self, others: Values) -> Tensor:
        from bayesmodels.models.regression._pymc import weights_rv

        mean, scale = self.in_model(others)
        plain = weights_rv.textbook_weights(self.rows, mean, scale, self.shape)
        if plain is not None:
            return plain
        return weights_rv.weights_distribution(self.rows, mean + np.zeros(self.shape), scale)

    def in_model(self, others: Values) -> tuple[Operand, Operand]:
        """`at`, for the variables of a PyMC model."""
        mean = self.mean
        if self.shifted:
            mean = others["prior_mean"] + mean if mean.any() else others["prior_mean"]
        return mean, others["prior_sd"] if self.scaled else np.ones(())

    def __repr__(self) -> str:
        mean = "prior_mean" if self.shifted else brief(self.mean)
        with np.errstate(divide="ignore"):
            sds = "prior_sd" if self.scaled else brief(1 / np.abs(np.diag(self.rows)))
        if not np.triu(self.rows, 1).any():
            return f"Normal(mu={mean}, sigma={sds})"
        if not np.triu(self.rows, 1)[1:].any():
            return f"Normal(mu={mean}, sigma={sds}), the first sigma for the fit at the mean row"
        return f"MvNormal(mu={mean}) with sds {brief(np.linalg.norm(self.root(), axis=1))}"
