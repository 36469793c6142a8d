"""The exact posterior of a linear regression, with the weights integrated out where they can be."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import linalg, stats

from bayesmodels._backend.priors import Prior
from bayesmodels._backend.types import Stacks, Values
from bayesmodels._core import fitting
from bayesmodels._core.contract import Model
from bayesmodels._core.description import known_values
from bayesmodels._core.fingerprint import Fingerprint
from bayesmodels._core.posterior import Answer, ExactPosterior, with_row_labels
from bayesmodels._core.quadrature import integrate
from bayesmodels._input.room import require_room
from bayesmodels._input.types import DataLike
from bayesmodels.exact.marginals import Family, GridMixture, Marginal, covariance
from bayesmodels.exact.regression.least_squares import Factor
from bayesmodels.models.regression.base import RegressionData
from bayesmodels.models.regression.conjugate_weights import Conjugate
from bayesmodels.models.regression.gaussian_weights import GaussianWeights
from bayesmodels.models.regression.normal_noise import NormalTarget


class RegressionPosterior(ExactPosterior):
    """A linear regression's exact posterior, which can also predict and learn from more rows."""

    def __init__(self, spec: Model, first: RegressionData, data: Factor) -> None:
        # `spec` has its priors fixed. `first` supplies labels, and `data` all the rows so far.
        layout = first.summarised(data)
        self._spec, self._layout = spec, layout
        target = NormalTarget(spec, layout)
        priors, known, guesses = target.priors, target.known, target.guesses()
        target.check_proper()
        prior = GaussianWeights.of(priors["weights"]) if "weights" in priors else None
        self._conjugate = None if prior is None else Conjugate(data, prior, known)
        self._nodes: Stacks = {}
        self._masses, self._wild = np.ones(1), False

        if self._conjugate is None:
            answer = self._integrate(target.log_likelihood, priors, guesses)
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
            mixture = GridMixture.of(self._masses, means, sds, 1e6 if self._wild else np.inf)
            marginals = {**answer.marginals, "weights": mixture}
            answer = replace(
                answer, marginals=marginals, draw=partial(self._conjugate.draw, answer.draw)
            )
        super().__init__(answer, target.axes, target.why_no_evidence())

    def _integrate(
        self, log_likelihood: fitting.LogLikelihood, priors: Mapping[str, Prior], guesses: Values
    ) -> Answer:
        answer, grid = integrate(log_likelihood, priors, guesses)
        self._nodes = fitting.split(
            grid.nodes, {name: prior.shape for name, prior in priors.items()}
        )
        self._masses = grid.weights
        self._wild = any(np.isinf(marginal.var()) for marginal in grid.marginals)
        return answer

    def _given_scales(self, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and sd of matrix @ weights at each node of the grid."""
        if self._conjugate is None:
            weights = {**known_values(self._spec), **self._nodes}["weights"] * np.ones(
                (len(self._masses), matrix.shape[1])
            )
            return weights @ matrix.T, np.zeros((len(weights), len(matrix)))
        each = self._conjugate.each(self._nodes) if self._nodes else [self._conjugate.at({})]
        means, sds = zip(*((matrix @ w.mean, w.spread(matrix)) for w in each), strict=True)
        return np.array(means), np.array(sds)

    def _covariance(self) -> np.ndarray:
        """That of the scales and the weights' means at the nodes, plus the weights' own there."""
        if self._conjugate is None:
            return super()._covariance()
        size = len(self._conjugate.prior.mean)
        each = self._conjugate.each(self._nodes) if self._nodes else [self._conjugate.at({})]
        means, within = [], np.zeros((size, size))
        for mass, weights in zip(self._masses, each, strict=True):
            root = np.sqrt(mass) * weights.root()
            within += root @ root.T
            means.append(weights.mean)
        total = covariance(np.column_stack([*self._nodes.values(), means]), self._masses)
        total[-size:, -size:] += within
        return total

    def _mixture(self, x: DataLike | None) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """At each node: its mass, the mean and sd of the fit at each row of `x`, and the noise."""
        matrix, offset = self._layout.at(self._spec, x)
        require_room(4 * len(self._masses) * len(matrix), "this predictive", "pass x in parts")
        noise = {**known_values(self._spec), **self._nodes}["noise_sd"] * np.ones(len(self._masses))
        means, sds = self._given_scales(matrix)
        return self._masses, means + offset, sds, noise

    def predictive(self, x: DataLike | None = None) -> Marginal:
        """The distribution of y at each row of `x`, noise included.

        Parameters
        ----------
        x : array-like or table, optional
            The predictors. Columns are matched by name.

        Returns
        -------
        Marginal
            With one entry for each row.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> exact = bm.LinearRegression(1, prior_sd=100).posterior([1, 3, 5], x=[0, 1, 2])
        >>> exact.predictive([3]).mean().round(2)
        array([7.])
        """
        _, means, sds, noise = self._mixture(x)
        sds = np.hypot(sds, noise[:, None])
        if not self._nodes:
            return with_row_labels(Family(stats.norm(means[0], sds[0])), x)
        unbounded = "noise_sd" in self and np.isinf(self["noise_sd"].var())
        return with_row_labels(GridMixture(self._masses, means, sds, unbounded), x)

    def update(self, y: DataLike, *, x: DataLike | None = None) -> "RegressionPosterior":
        """Learn from further rows, under the priors of the first call.

        Parameters
        ----------
        y, x
            The new rows, as for `LinearRegression.posterior`.

        Returns
        -------
        RegressionPosterior
            A new one, given all the rows so far.

        Examples
        --------
        >>> import bayesmodels as bm
        >>> exact = bm.LinearRegression(1, prior_sd=100).posterior([1, 3], x=[0, 1])
        >>> exact.update([5], x=[2])["weights"].mean().round(2)
        array([1., 2.])
        """
        more = NormalTarget.read(self._spec, y, {"x": x}).data
        data = self._layout.factor.with_rows(*more.observed)
        updated = RegressionPosterior(self._spec, self._layout, data)
        updated._given = Fingerprint(data.count, self._fingerprint().digest_with(more.y))
        return updated

    def _fingerprint(self) -> Fingerprint:
        """The factor holds y's sums, which is all that an older pickle knows of it."""
        if not isinstance(self._layout.offset, float):  # the sums are of y less its offset
            return super()._fingerprint()
        factor, digest = self._layout.factor, super()._fingerprint().digest
        ones, y = factor.triangle[:, 0], factor.triangle[:, -1]
        sums = (float(ones @ y), float(linalg.norm(y[1:]))) if self._spec.intercept else ()
        return Fingerprint(factor.count, digest, None, float(linalg.norm(y)), *sums)
