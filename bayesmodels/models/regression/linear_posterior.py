"""The exact posterior of a linear regression, with the weights integrated out where they can be."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg, stats

from bayesmodels._backend.priors import Prior
from bayesmodels._backend.types import Stacks, Values
from bayesmodels._core import fitting
from bayesmodels._core.fingerprint import Fingerprint
from bayesmodels._core.posterior import Answer, ExactPosterior, with_row_labels
from bayesmodels._input.predictors import read_predictors
from bayesmodels._input.room import require_room
from bayesmodels.exact.marginals import Family, GridMixture, Marginal
from bayesmodels.exact.optimize.maximize import slopes
from bayesmodels.exact.regression import least_squares
from bayesmodels.exact.regression.least_squares import Factor, Weights
from bayesmodels.models.regression.base import Regression, RegressionData
from bayesmodels.models.regression.design import indistinct
from bayesmodels.models.regression.gaussian_weights import GaussianWeights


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
            "apart. Drop columns of x, or use a proper prior (a finite prior_sd) with map or "
            "posterior"
        )
    if "noise_sd" not in priors:
        return
    noise = priors["noise_sd"]
    if not noise.proper and data.count - len(flat) < 2:
        raise ValueError(
            f"{verdict}: a flat prior on noise_sd needs two more rows of y than flat weights"
        )
    left, exact = least_squares.unexplained(data)
    if exact and left > 0 and _reaches_zero(noise, left, least_squares.rough_noise(data)):
        raise ValueError(
            f"{verdict}: x fits y with no error at all, so the density grows without bound as "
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

    def draw(self, draw_scales: Any, count: int, rng: np.random.Generator) -> Stacks:
        z = rng.standard_normal((count, *self.prior.shape))
        if draw_scales is None:
            weights = self.at({})
            return {"weights": weights.mean + z @ weights.root().T}
        scales = draw_scales(count, rng)
        pairs = zip(self.each(scales), z, strict=True)
        drawn = [w.mean + linalg.solve_triangular(w.triangle, row) for w, row in pairs]
        return {**scales, "weights": np.array(drawn)}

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


class RegressionPosterior(ExactPosterior):
    """A linear regression's exact posterior, which can also predict and learn from more rows."""

    def __init__(self, spec: Regression, first: RegressionData, data: Factor) -> None:
        """`spec` has its priors fixed. `first` supplies labels, and `data` all the rows so far."""
        layout = first.summarised(data)
        self._spec, self._layout = spec, layout
        priors, known, guesses = spec._priors(layout), spec._known(), spec._guesses(layout)
        require_proper(data, layout.design.terms, priors)
        prior = GaussianWeights.of(priors["weights"]) if "weights" in priors else None
        self._conjugate = None if prior is None else Conjugate(data, prior, known)
        self._nodes: Stacks = {}
        self._masses, self._wild = np.ones(1), False

        if self._conjugate is None:
            answer = self._integrate(partial(spec._at, layout), priors, guesses)
        elif len(priors) == 1:
            weights = self._conjugate.at({})
            normal = Family(stats.norm(weights.mean, np.linalg.norm(weights.root(), axis=1)))
            draw = partial(self._conjugate.draw, None)
            answer = Answer("closed form", {"weights": normal}, draw, weights.log_evidence)
        else:
            scales = {name: prior for name, prior in priors.items() if name != "weights"}
            answer = self._integrate(self._conjugate.log_evidence, scales, guesses)
            means, sds = self._given_scales(np.eye(len(layout.design.terms)))
            # Where the spread still grows with a scale of infinite variance, so is the weight's.
            unbounded = self._wild & (
                sds.max(axis=0)
                > 1e6 * np.median(sds[self._masses > 1e-3 * self._masses.max()], axis=0)
            )
            marginals = {
                **answer.marginals,
                "weights": GridMixture(self._masses, means, sds, unbounded),
            }
            answer = replace(
                answer, marginals=marginals, draw=partial(self._conjugate.draw, answer.draw)
            )
        flat = [name for name, prior in priors.items() if not prior.proper]
        improper = f"give {flat[0]} one in place of its flat prior" if flat else None
        super().__init__(answer, spec._axes(layout), improper)

    def _integrate(
        self, log_likelihood: fitting.LogLikelihood, priors: Mapping[str, Prior], guesses: Values
    ) -> Answer:
        answer, grid = fitting.integrate(log_likelihood, priors, guesses)
        self._nodes = fitting.split(
            grid.nodes, {name: prior.shape for name, prior in priors.items()}
        )
        self._masses = grid.weights
        self._wild = any(np.isinf(marginal.var()) for marginal in grid.marginals)
        return answer

    def _given_scales(self, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and sd of matrix @ weights at each node of the grid."""
        if self._conjugate is None:
            weights = {**self._spec._known(), **self._nodes}["weights"] * np.ones(
                (len(self._masses), matrix.shape[1])
            )
            return weights @ matrix.T, np.zeros((len(weights), len(matrix)))
        each = self._conjugate.each(self._nodes) if self._nodes else [self._conjugate.at({})]
        means, sds = zip(*((matrix @ w.mean, w.spread(matrix)) for w in each), strict=True)
        return np.array(means), np.array(sds)

    def _mixture(self, x: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """At each node: its mass, the mean and sd of the fit at each row of `x`, and the noise."""
        matrix = self._spec._design(read_predictors(x, self._layout.x.columns)).matrix
        require_room(4 * len(self._masses) * len(matrix), "this predictive", "pass x in parts")
        noise = {**self._spec._known(), **self._nodes}["noise_sd"] * np.ones(len(self._masses))
        return self._masses, *self._given_scales(matrix), noise

    def predictive(self, x: Any = None) -> Marginal:
        """The distribution of y at each row of `x`, noise included. Columns are matched by name."""
        _, means, sds, noise = self._mixture(x)
        sds = np.hypot(sds, noise[:, None])
        if not self._nodes:
            return with_row_labels(Family(stats.norm(means[0], sds[0])), x)
        unbounded = "noise_sd" in self and np.isinf(self["noise_sd"].var())
        return with_row_labels(GridMixture(self._masses, means, sds, unbounded), x)

    def update(self, y: Any, *, x: Any = None) -> "RegressionPosterior":
        """The posterior after further rows, under the priors of the first call."""
        more = self._spec._data(y, {"x": x})
        data = self._layout.factor.with_rows(more.design.matrix[more.seen], more.y[more.seen])
        updated = RegressionPosterior(self._spec, self._layout, data)
        updated._given = Fingerprint(data.count, self._fingerprint().digest_with(more.y))
        return updated

    def _fingerprint(self) -> Fingerprint:
        """The factor holds y's sums, which is all that an older pickle knows of it."""
        factor, digest = self._layout.factor, super()._fingerprint().digest
        ones, y = factor.triangle[:, 0], factor.triangle[:, -1]
        sums = (float(ones @ y), float(linalg.norm(y[1:]))) if self._spec.intercept else ()
        return Fingerprint(factor.count, digest, None, float(linalg.norm(y)), *sums)
