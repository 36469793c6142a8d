"""Regression with Student-t noise: its likelihood, the maximum of that, and the exact posterior."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from bayesmodels._backend.types import Stacks, Tensor, Values
from bayesmodels._core import fitting
from bayesmodels._core.fingerprint import Fingerprint
from bayesmodels._core.parameters import Kind, kind_of
from bayesmodels._core.posterior import ExactPosterior, with_row_labels
from bayesmodels._input.predictors import read_predictors
from bayesmodels._input.room import require_room
from bayesmodels.exact.domains import POSITIVE, Domain, Interval
from bayesmodels.exact.marginals import Marginal
from bayesmodels.exact.regression import least_squares, student
from bayesmodels.exact.regression.student import StudentMixture
from bayesmodels.models.regression.base import Regression, RegressionData
from bayesmodels.models.regression.gaussian_weights import GaussianWeights

_BLOCK_FLOATS = 2_000_000
_TYPICAL_DF = 4.0
_MOST_DF = 1e6  # past this, the search for a maximum gives way to the Gaussian fit


def log_density(z: np.ndarray, df: Any) -> np.ndarray:
    """Of a standard Student-t at z, (count, row), with one df or one for each count."""
    df = np.asarray(df)[..., None]
    with np.errstate(over="ignore"):
        return stats.t.logpdf(0, df) - (df + 1) / 2 * np.log1p(z**2 / df)


def log_likelihoods(data: RegressionData, values: Values, count: int) -> np.ndarray:
    """log p(y) at each of `count` values, taken in blocks of bounded size."""
    matrix, y = data.design.matrix[data.seen], data.y[data.seen]
    weights = np.broadcast_to(values["weights"], (count, matrix.shape[1]))
    scale, df = (np.broadcast_to(values[name], count) for name in ("noise_sd", "noise_df"))
    out, step = np.empty(count), max(1, _BLOCK_FLOATS // max(len(y), 1))
    for start in range(0, count, step):
        part = slice(start, start + step)
        z = (y - weights[part] @ matrix.T) / scale[part, None]
        out[part] = log_density(z, df[part]).sum(axis=1)
    return out - len(y) * np.log(scale)


def reweighted(
    data: RegressionData, spec: Regression, prior: GaussianWeights
) -> tuple[least_squares.Factor, float]:
    """The rows with outliers weighted down, and the noise's scale, to guide searches and NUTS."""
    df = spec.noise_df if kind_of(spec.noise_df) is Kind.KNOWN else _TYPICAL_DF
    scale = spec.noise_sd if kind_of(spec.noise_sd) is Kind.KNOWN else None
    matrix, y = data.design.matrix[data.seen], data.y[data.seen]
    return student.reweighted(matrix, y, df, scale, prior.mean, prior.rows)


def other_starts(data: RegressionData, spec: Regression) -> Stacks:
    """Values of the unknowns at which the fit follows one cluster of rows or another."""
    unknown, known = spec._unknown(), spec._known()
    if "weights" not in unknown:
        return {}
    matrix, y = data.design.matrix[data.seen], data.y[data.seen]
    df = _TYPICAL_DF if "noise_df" in unknown else spec.noise_df
    noise_sd = float(known["noise_sd"]) if "noise_sd" in known else None
    settings = [(df, noise_sd)]
    if "noise_df" in unknown:
        settings.append((1.0, noise_sd))
    if kind_of(spec.noise_sd) is Kind.PRIOR:  # which may hold the scale below what the rows suggest
        settings.append((df, float(spec._priors(data, ["noise_sd"])["noise_sd"].typical())))
    fits = [(*student.local_fits(matrix, y, df, scale), df) for df, scale in settings]
    starts = {
        "weights": np.vstack([weights for weights, _, _ in fits]),
        "noise_sd": np.concatenate([scales for _, scales, _ in fits]),
        "noise_df": np.concatenate([np.full(len(scales), df) for _, scales, df in fits]),
    }
    return {name: stack for name, stack in starts.items() if name in unknown}


def maximum_likelihood(
    data: RegressionData, spec: Regression, gaussian: Values, max_iterations: int
) -> tuple[dict[str, Any], fitting.Convergence]:
    """The highest maximum near `gaussian`, the fit with Gaussian noise, or a cluster of rows."""
    size = len(data.design.terms)
    flat = GaussianWeights(np.zeros(size), np.zeros((size, size)))
    start: dict[str, Tensor] = {**gaussian, "noise_df": _TYPICAL_DF}
    domains: dict[str, Domain] = {"noise_sd": POSITIVE, "noise_df": Interval(0.0, _MOST_DF)}
    if "weights" in (unknown := spec._unknown()):
        factor, start["noise_sd"] = reweighted(data, spec, flat)
        near = least_squares.condition(factor, start["noise_sd"], flat.mean, flat.rows)
        start["weights"], domains["weights"] = near.mean, Whitened(near)
    coordinates = fitting.Coordinates({k: domains[k] for k in unknown if k in domains}, start)
    score, others = partial(spec._score, data), other_starts(data, spec)
    found = fitting.maximize_density(score, {}, coordinates, 1, max_iterations, others)
    if "noise_df" in unknown and gaussian["noise_sd"] > 0:
        limit = data.factor.log_likelihood(gaussian["weights"], gaussian["noise_sd"])
        if limit >= found.value:
            trace = np.append(found.trace, limit)
            return {**gaussian, "noise_df": np.inf}, fitting.Convergence("gradient", True, trace)
    if "noise_sd" in unknown:
        size = np.abs(data.y[data.seen]).max()
        if not coordinates.stacks(found.point[None])["noise_sd"][0] > 1e-11 * size:
            raise ValueError(
                "mle does not exist: so many rows are fitted with no error at all that the density "
                "grows without bound as noise_sd goes to 0. Raise noise_df, or fix noise_sd"
            )
    return fitting.snap_to_bounds(found, partial(spec._at, data), coordinates, "mle", "gradient")


@dataclass(frozen=True)
class Whitened:
    """The weights, in coordinates where a Gaussian near their posterior is standard."""

    near: least_squares.Weights

    def constrain(self, u: np.ndarray) -> np.ndarray:
        return self.near.mean + u @ self.near.root().T

    def unconstrain(self, x: np.ndarray) -> np.ndarray:
        return (x - self.near.mean) @ self.near.triangle.T


class StudentPosterior(ExactPosterior):
    """By quadrature over every unknown, the weights too. It keeps the rows, to `update` with."""

    def __init__(self, spec: Regression, data: RegressionData) -> None:
        """`spec` has its priors fixed."""
        spec._require_posterior(data)
        self._spec, self._rows, priors = spec, data, spec._priors(data)
        answer, grid = fitting.integrate(
            partial(spec._at, data), priors, spec._guesses(data), others=other_starts(data, spec)
        )
        nodes = fitting.split(grid.nodes, {name: prior.shape for name, prior in priors.items()})
        self._masses, self._values = (
            grid.weights,
            {"noise_df": spec.noise_df} | spec._known() | nodes,
        )
        self._least_df = spec.noise_df
        if "noise_df" in priors:
            self._least_df = float(priors["noise_df"].domain.lower)  # type: ignore[attr-defined]
        super().__init__(answer, spec._axes(data), spec._improper(data))

    def predictive(self, x: Any = None) -> Marginal:
        """The distribution of y at each row of `x`, noise included. Columns are matched by name.

        Its variance is infinite if `noise_df` can be as low as 2, and its mean NaN if as low as 1.
        """
        matrix = self._spec._design(read_predictors(x, self._rows.x.columns)).matrix
        count = len(self._masses)
        require_room(4 * count * len(matrix), "this predictive", "pass x in parts")
        centers = np.broadcast_to(self._values["weights"], (count, matrix.shape[1])) @ matrix.T
        df, scales = (np.broadcast_to(self._values[k], count) for k in ("noise_df", "noise_sd"))
        wild = "noise_sd" in self and np.isinf(self["noise_sd"].var())
        least_df = min(self._least_df, 2 if wild else np.inf)
        return with_row_labels(StudentMixture(self._masses, df, centers, scales, least_df), x)

    def update(self, y: Any, *, x: Any = None) -> "StudentPosterior":
        """The posterior after further rows, under the priors of the first call."""
        first, more = self._rows, self._spec._data(y, {"x": x})
        values = np.vstack([first.x.values, more.x.values])
        rows = RegressionData(
            np.concatenate([first.y, more.y]),
            first.x._replace(values=values, labels=pd.RangeIndex(len(values))),
            first.design._replace(matrix=np.vstack([first.design.matrix, more.design.matrix])),
        )
        return StudentPosterior(self._spec, rows)

    def _fingerprint(self) -> Fingerprint:
        return Fingerprint.of_values(self._rows.y)
