"""The regularised horseshoe prior of regression weights. This module does not load PyMC.

Piironen and Vehtari (2017), Sparsity information and regularization in the horseshoe and other
shrinkage priors, Electronic Journal of Statistics 11, 5018–5051.
"""

import numpy as np
from scipy import stats

from bayesmodels._backend.priors import Prior, Standard
from bayesmodels._backend.types import Tensor, Values
from bayesmodels.exact.regression.least_squares import Factor
from bayesmodels.models.regression.gaussian_weights import GaussianWeights

SCALES = ("global_scale", "local_scale")


class HalfCauchy(Standard):
    def __init__(self, beta: float, shape: tuple[int, ...] = ()) -> None:
        super().__init__("HalfCauchy", shape, beta=beta)


class Horseshoe(GaussianWeights):
    """A Gaussian prior, the slab, with each slope's precision raised by (size / spike)².

    spike = noise_sd · global_scale · local_scale, and `sizes` are the features' spreads. An
    intercept comes first, and keeps the slab's prior. `scales` holds each one's value or prior.
    """

    NEEDS = ("noise_sd", *SCALES)

    def __init__(self, slab: GaussianWeights, sizes: np.ndarray, scales: Values) -> None:
        super().__init__(slab.mean, slab.rows)
        self.sizes, self.scales = sizes, scales
        self.first = len(slab.mean) - len(sizes)
        self.ratios = sizes / np.abs(np.diag(slab.rows))[self.first :]

    @classmethod
    def within(
        cls, slab: GaussianWeights, design: np.ndarray, intercept: bool, scales: Values
    ) -> "Horseshoe":
        """With sizes from `design`: each feature's sd or, with no intercept, root mean square."""
        features = design[:, int(intercept) :]
        sizes = np.sqrt(np.mean(features**2, axis=0))
        if intercept:
            sizes = np.where(np.ptp(features, axis=0) > 0, features.std(axis=0), sizes)
        return cls(slab, np.where(sizes > 0, sizes, 1), scales)

    def shrinkage(self, others: Values) -> np.ndarray:
        """Each weight's prior sd as a share of the slab's, along the last axis."""
        values = {**self.scales, **others}
        spike = np.asarray(values["noise_sd"] * values["global_scale"])[..., None]
        spike = spike * values["local_scale"]
        shares = spike / np.hypot(spike, self.ratios)
        return np.concatenate([np.ones((*shares.shape[:-1], self.first)), shares], axis=-1)

    def at(self, others: Values) -> tuple[np.ndarray, np.ndarray]:
        return self.mean, self.shrinkage(others)[..., None]

    def log_density(self, x: np.ndarray, others: Values) -> np.ndarray:
        shares = self.shrinkage(others)
        z = (x - self.mean) @ self.rows.T / shares
        return np.sum(stats.norm.logpdf(z) + np.log(np.abs(np.diag(self.rows)) / shares), axis=-1)

    def draw(self, count: int, rng: np.random.Generator, others: Values) -> np.ndarray:
        missing = {
            name: scale.draw(count, rng, {})
            for name, scale in self.scales.items()
            if isinstance(scale, Prior) and name not in others
        }
        z = rng.standard_normal((count, *self.shape)) * self.shrinkage({**others, **missing})
        return self.mean + z @ self.root().T

    def distribution(self) -> Tensor:
        """With the priors of the scales nested in it, so that its draws are the horseshoe's."""
        if borrowed := [name for name in self.NEEDS if name not in self.scales]:
            raise ValueError(
                f"the horseshoe depends on {borrowed[0]}, a variable of an enclosing model, so "
                "only model() can use it"
            )
        scales = {
            k: x.distribution() if isinstance(x, Prior) else x for k, x in self.scales.items()
        }
        return self.distribution_given(scales, Factor.empty(len(self.mean)))

    def distribution_given(self, scales: Values, data: Factor) -> Tensor:
        """The prior given the scales. `data` serves only the sampler's transform."""
        from bayesmodels.models.regression._pymc.weights_rv import horseshoe_distribution

        needed = [scales[name] for name in self.NEEDS]
        return horseshoe_distribution(self.rows, self.mean, self.ratios, needed, data)

    def textbook(self, others: Values) -> Tensor:
        from bayesmodels.models.regression._pymc import weights_rv

        scales, size = [others[name] for name in self.NEEDS], len(self.mean)
        shares = 1 / weights_rv.horseshoe_factors(self.ratios, scales, size)
        plain = weights_rv.textbook_weights(self.rows, self.mean, shares, self.shape)
        return self.distribution_given(others, Factor.empty(size)) if plain is None else plain

    def __repr__(self) -> str:
        return f"regularised horseshoe, given the scales, within the slab {super().__repr__()}"
