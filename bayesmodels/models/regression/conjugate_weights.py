"""Gaussian weights integrated out of a linear regression, and when that leaves no posterior."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesmodels._backend.priors import Prior
from bayesmodels._backend.types import Stacks, Values
from bayesmodels._core import fitting
from bayesmodels.exact.optimize.maximize import slopes
from bayesmodels.exact.regression import least_squares
from bayesmodels.exact.regression.least_squares import Factor, Weights
from bayesmodels.models.regression.design import indistinct
from bayesmodels.models.regression.gaussian_weights import GaussianWeights

_BATCH_FLOATS = 100_000


def require_proper(
    data: Factor,
    terms: pd.Index,
    priors: Mapping[str, Prior],
    verdict: str = "the posterior is improper",
) -> None:
    """Refuse data that leave a weight with a flat prior, or the noise, undetermined."""
    if "weights" not in priors:
        return
    prior = GaussianWeights.of(priors["weights"])
    flat = np.flatnonzero(prior.flat if prior else [not priors["weights"].proper] * len(terms))
    if cause := indistinct(data, terms, flat, f"y has {data.count} observed row(s)"):
        raise ValueError(
            f"{verdict}: {cause}, so with a flat prior or none the data cannot tell the weights "
            "apart. Drop some terms, or use a proper prior (a finite prior_sd) with map or "
            "posterior"
        )
    if "noise_sd" not in priors:
        return
    noise = priors["noise_sd"]
    if not noise.proper and data.count - len(flat) < 2:
        raise ValueError(
            f"{verdict}: a flat prior on noise_sd needs at least two more observed rows of y than "
            "there are weights with a flat prior"
        )
    left, exact = least_squares.unexplained(data)
    if exact and left > 0 and _reaches_zero(noise, left, least_squares.rough_noise(data)):
        raise ValueError(
            f"{verdict}: the terms fit y with no error, so the density grows without bound as "
            "noise_sd goes to 0. Give noise_sd a value, or a prior that vanishes there (LogNormal)"
        )


def _reaches_zero(noise: Prior, left: int, size: float) -> bool:
    """Whether the prior times noise_sd^−left fails to be integrable at 0."""
    small = size * np.array([1e-30, 1e-60])
    try:
        heights = noise.log_density(small, {}) - (left - 1) * np.log(small)
    except ValueError:  # the prior hangs on an enclosing model, which alone can tell
        return False
    return bool(np.isfinite(heights[1]) and heights[1] > heights[0] - 1e-6)


@dataclass(frozen=True)
class Conjugate:
    """The weights given the scales: `noise_sd`, and `prior_sd` and `prior_mean` if unknown."""

    data: Factor
    prior: GaussianWeights
    known: Values

    def at(self, scales: Values) -> Weights:
        values = {**self.known, **{name: np.asarray(value) for name, value in scales.items()}}
        mean, scale = self.prior.at(values)
        return least_squares.condition(
            self.data, float(values["noise_sd"]), mean, self.prior.rows / scale
        )

    def each(self, stacks: Stacks) -> Iterator[Weights]:
        for row in zip(*stacks.values(), strict=True):
            yield self.at(dict(zip(stacks, row, strict=True)))

    def log_evidence(self, stacks: Stacks) -> np.ndarray:
        return np.array([weights.log_evidence for weights in self.each(stacks)])

    def draw(
        self,
        draw_scales: Callable[[int, np.random.Generator], Stacks] | None,
        count: int,
        rng: np.random.Generator,
    ) -> Stacks:
        z = rng.standard_normal((count, *self.prior.shape))
        if draw_scales is None:
            weights = self.at({})
            return {"weights": weights.mean + z @ weights.root().T}
        scales = draw_scales(count, rng)
        drawn, step = np.empty(z.shape), 1 + _BATCH_FLOATS // z.shape[1] ** 2
        for part in (slice(first, first + step) for first in range(0, count, step)):
            values = {**self.known, **{name: x[part] for name, x in scales.items()}}
            (mean, scale), size = self.prior.at(values), len(z[part])
            if "prior_sd" in scales:
                scale = np.expand_dims(scale, tuple(range(1, 4 - scale.ndim)))
            rows = np.broadcast_to(self.prior.rows / scale, (size, *self.prior.rows.shape))
            noise_sd = np.broadcast_to(values["noise_sd"], size)
            drawn[part] = least_squares.draw_each(self.data, noise_sd, mean, rows, z[part])
        return {**scales, "weights": drawn}

    def mode(
        self, priors: Mapping[str, Prior], guesses: Values, max_iterations: int
    ) -> tuple[dict[str, np.ndarray], fitting.Convergence]:
        """The scales at the joint mode of scales and weights."""

        def peaks(stacks: Stacks) -> np.ndarray:
            scales = [stack for name, stack in stacks.items() if name != "prior_mean"]
            if not all(np.all((stack > 1e-100) & (stack < 1e100)) for stack in scales):
                return np.full(len(scales[0]), -np.inf)
            return np.array([weights.log_peak for weights in self.each(stacks)])

        def score(stacks: Stacks) -> tuple[float, np.ndarray]:
            heights = peaks(stacks)
            return heights[0], slopes(heights)

        start = {name: guesses.get(name, prior.typical()) for name, prior in priors.items()}
        coordinates = fitting.Coordinates(
            {name: prior.domain for name, prior in priors.items()}, start
        )
        found = fitting.maximize_density(score, priors, coordinates, 3, max_iterations)
        return fitting.snap_to_bounds(
            found, lambda s: peaks(s) + fitting.log_prior(priors, s), coordinates, "map", "gradient"
        )
