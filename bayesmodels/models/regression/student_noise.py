"""Regression with Student-t noise: its likelihood, the maximum of that, and the exact posterior."""

from collections.abc import Mapping

import numpy as np

from bayesmodels._backend.priors import Prior
from bayesmodels._backend.types import Stacks, Tensor, Values
from bayesmodels._core import fitting, inference
from bayesmodels._core.fingerprint import Fingerprint
from bayesmodels._core.inference import Estimate, Search
from bayesmodels._core.information.charts import Linear
from bayesmodels._core.information.differences import by_differences
from bayesmodels._core.information.errors import StandardErrors
from bayesmodels._core.information.surface import Surface
from bayesmodels._core.parameters import Kind, kind_of
from bayesmodels._core.posterior import ExactPosterior, with_row_labels
from bayesmodels._core.quadrature import by_quadrature
from bayesmodels._input.room import require_room
from bayesmodels._input.types import DataLike
from bayesmodels.exact.domains import POSITIVE, Domain, Interval
from bayesmodels.exact.marginals import Marginal
from bayesmodels.exact.observations import StudentT
from bayesmodels.exact.regression import least_squares, student
from bayesmodels.exact.regression.student import StudentMixture
from bayesmodels.models.regression.base import flat_prior
from bayesmodels.models.regression.gaussian_weights import GaussianWeights
from bayesmodels.models.regression.normal_noise import AdditiveNoise, NormalTarget
from bayesmodels.models.regression.whitened_weights import Whitened, with_whitened_weights

_TYPICAL_DF = 4.0
_MOST_DF = 1e6  # past this, the search for a maximum gives way to the Gaussian fit


class StudentNoise(AdditiveNoise):
    family, scales = StudentT, ("noise_sd", "noise_df")

    def log_density(self, values: Values, count: int) -> np.ndarray:
        self.require_noise()
        return super().log_density(values, count)


class StudentTarget(NormalTarget):
    """Nothing is conjugate, so reweighted least squares guides searches and NUTS."""

    @property
    def _scales(self) -> tuple[float, float | None]:
        """noise_df or a typical value of it, and noise_sd if it is known."""
        df = _TYPICAL_DF if "noise_df" in self.unknown else self.spec.noise_df
        return df, None if "noise_sd" in self.unknown else self.spec.noise_sd

    def as_if_gaussian(self, prior: GaussianWeights) -> tuple[least_squares.Factor, float]:
        return student.reweighted(*self.data.observed, *self._scales, prior.mean, prior.rows)

    def guesses(self) -> dict[str, np.ndarray]:
        if "weights" not in self.unknown:
            return super().guesses()
        near, noise_sd = self.near_posterior()
        return {"weights": near.mean, "noise_sd": np.array(noise_sd)}

    def other_starts(self) -> Stacks:
        """Values of the unknowns at which the fit follows one cluster of rows or another."""
        if "weights" not in self.unknown:
            return {}
        settings = [self._scales]
        if "noise_df" in self.unknown:
            settings.append((1.0, self._scales[1]))
        if kind_of(self.spec.noise_sd) is Kind.PRIOR:  # it may hold the scale below the rows'
            settings.append((self._scales[0], float(self.prior("noise_sd").typical())))
        fits = [(*student.local_fits(*self.data.observed, df, scale), df) for df, scale in settings]
        starts = {
            "weights": np.vstack([weights for weights, _, _ in fits]),
            "noise_sd": np.concatenate([scales for _, scales, _ in fits]),
            "noise_df": np.concatenate([np.full(len(scales), df) for _, scales, df in fits]),
        }
        return {name: stack for name, stack in starts.items() if name in self.unknown}

    def coordinates(self, priors: Mapping[str, Prior]) -> fitting.Coordinates:
        plain = super().coordinates(priors)
        if not ("weights" in priors and GaussianWeights.of(priors["weights"])):
            return plain
        return with_whitened_weights(plain, self.near_posterior()[0])

    def mode(self, search: Search) -> Estimate:
        self.check_proper()
        return inference.by_gradient(self, search)

    def maximum_likelihood(self, search: Search) -> Estimate:
        """The highest maximum near the fit with Gaussian noise, or near a cluster of rows."""
        unknown, (gaussian, _) = self.unknown, super().maximum_likelihood(search)
        start: dict[str, Tensor] = {**gaussian, "noise_df": _TYPICAL_DF}
        domains: dict[str, Domain] = {"noise_sd": POSITIVE, "noise_df": Interval(0.0, _MOST_DF)}
        if "weights" in unknown:
            factor, start["noise_sd"] = self.as_if_gaussian(
                flat := flat_prior(len(self.data.design.terms))
            )
            near = least_squares.condition(factor, start["noise_sd"], flat.mean, flat.rows)
            start["weights"], domains["weights"] = near.mean, Whitened(near)
        coordinates = fitting.Coordinates({k: domains[k] for k in unknown if k in domains}, start)
        found = fitting.maximize_density(
            self.value_and_gradient, {}, coordinates, 1, search.max_iterations, self.other_starts()
        )
        if "noise_df" in unknown and gaussian["noise_sd"] > 0:
            limit = self.data.factor.log_likelihood(gaussian["weights"], gaussian["noise_sd"])
            if limit >= found.value:
                convergence = fitting.Convergence("gradient", True, np.append(found.trace, limit))
                return {**gaussian, "noise_df": np.inf}, convergence
        if "noise_sd" in unknown:
            noise_sd = coordinates.stacks(found.point[None])["noise_sd"][0]
            if not noise_sd > 1e-11 * np.abs(self.data.observed[1]).max():
                raise ValueError(
                    "mle does not exist: so many rows are fitted with no error at all that the "
                    "density grows without bound as noise_sd goes to 0. Raise noise_df, or fix "
                    "noise_sd"
                )
        return fitting.snap_to_bounds(found, self.log_likelihood, coordinates, "mle", "gradient")

    def surface(self, values: Values) -> Surface:
        """The weights move in the coordinates that whiten least squares."""
        charts = dict(super().surface(values).charts)
        if "weights" in values:
            root = np.linalg.inv(self.data.factor.triangle[:-1, :-1])
            noise_sd = {**self.known, **values}["noise_sd"]
            charts["weights"] = Linear(values["weights"], noise_sd * root)
        return Surface(charts, self.log_likelihood)

    def log_likelihood_at(self, values: Values, surface: Surface) -> float:
        if values.get("noise_df") != np.inf:
            return super().log_likelihood_at(values, surface)
        both = {**self.known, **values}
        weights = both["weights"] * np.ones(len(self.data.design.terms))
        return float(self.data.factor.log_likelihood(weights, both["noise_sd"]))

    def standard_errors(self, values: Values, surface: Surface) -> StandardErrors:
        if values.get("noise_df") == np.inf:
            return super().standard_errors(values, surface)
        return by_differences(surface, values)


class StudentPosterior(ExactPosterior):
    """The exact posterior of a linear regression with Student-t noise.

    Every unknown, the weights too, is integrated by quadrature. It keeps the data for `update`.
    """

    def __init__(self, target: StudentTarget) -> None:
        # `target` has its priors fixed.
        (answer, grid), priors = by_quadrature(target), target.priors
        super().__init__(answer, target.axes, target.why_no_evidence())
        self._spec, self._rows, self._masses = target.spec, target.data, grid.weights
        nodes = fitting.split(grid.nodes, {name: prior.shape for name, prior in priors.items()})
        self._values = {"noise_df": self._spec.noise_df} | target.known | nodes
        self._least_df = self._spec.noise_df
        if "noise_df" in priors and isinstance(support := priors["noise_df"].domain, Interval):
            self._least_df = float(support.lower)

    def predictive(self, x: DataLike | None = None) -> Marginal:
        """The distribution of y at each row of `x`, noise included.

        Its variance is infinite if `noise_df` can be as low as 2, and its mean NaN if as low as 1.
        The same holds if a weight or `noise_sd` has no finite variance, or no finite mean.

        Parameters
        ----------
        x : array-like or table, optional
            The predictors. Columns are matched by name.

        Returns
        -------
        Marginal
            With one entry for each row.
        """
        return with_row_labels(self._mixture(x), x)

    def _fits(self, x: DataLike | None) -> tuple[np.ndarray, np.ndarray]:
        """The fit without noise as (node, row of `x`), and each row's `_tail_df`."""
        matrix, offset = self._rows.at(self._spec, x)
        count = len(self._masses)
        require_room(4 * count * len(matrix), "this predictive", "pass x in parts")
        fits = (
            np.broadcast_to(self._values["weights"], (count, matrix.shape[1])) @ matrix.T + offset
        )
        tails = np.where(matrix != 0, self._tail_df("weights"), np.inf)
        return fits, tails.min(axis=1, initial=np.inf)

    def _tail_df(self, name: str) -> np.ndarray | float:
        """1 if a parameter has no finite mean, 2 if it has no finite variance, and otherwise ∞."""
        if name not in self:
            return np.inf
        return np.select(
            [~np.isfinite(self[name].mean()), np.isinf(self[name].var())], [1, 2], np.inf
        )

    def _mixture(self, x: DataLike | None) -> StudentMixture:
        """A Student-t about the fit, for each node."""
        count, (fits, tails) = len(self._masses), self._fits(x)
        df, scales = (np.broadcast_to(self._values[k], count) for k in ("noise_df", "noise_sd"))
        least_df = np.minimum(tails, np.minimum(self._least_df, self._tail_df("noise_sd")))
        return StudentMixture(self._masses, df, fits, scales, least_df, self.error)

    def update(self, y: DataLike, *, x: DataLike | None = None) -> "StudentPosterior":
        """Learn from further rows, under the priors of the first call.

        Parameters
        ----------
        y, x
            The new rows, as for `posterior`.

        Returns
        -------
        StudentPosterior
            A new one, given all the rows so far.
        """
        more = StudentTarget.read(self._spec, y, {"x": x}).data
        return StudentPosterior(StudentTarget(self._spec, self._rows.followed_by(more)))

    def _fingerprint(self) -> Fingerprint:
        return self._rows.fingerprint()
