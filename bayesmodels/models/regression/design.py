"""The design matrix of a regression, and the Gaussian prior on its weights."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesmodels._core.provenance import digest
from bayesmodels._input.arrays import as_floats, column_labels
from bayesmodels._input.predictors import Predictors
from bayesmodels._input.types import DataLike
from bayesmodels._warnings import warn
from bayesmodels.exact.regression.least_squares import Factor, dependent_columns
from bayesmodels.models.regression.gaussian_weights import GaussianWeights

type Basis = Callable[[np.ndarray], DataLike]

DEFAULT_WIDTH = 2.5  # prior sds of a weight, where y and its feature each have a spread of 1


def indistinct(factor: Factor, terms: pd.Index, flat: np.ndarray, rows: str) -> str | None:
    """Why the data cannot tell the `flat` terms' weights apart, if so. `rows` counts the data."""
    if not len(dependent := dependent_columns(factor, flat)):
        return None
    if factor.count < len(flat):
        return f"{rows} for {len(flat)} terms"
    return f"the terms {list(terms[dependent])} are collinear"


class Design(NamedTuple):
    matrix: np.ndarray  # (row, term), the intercept's column of ones first
    terms: pd.Index
    depends_on_rows: bool = False  # whether the basis gives a row other features among other rows


def build_design(x: Predictors, intercept: bool, basis: Basis | None) -> Design:
    """The features of `x`. A basis gets one predictor as a vector, and several as a matrix."""
    features, names, by_rows = x.values, list(x.columns.names), False
    if basis is not None:
        if not names:
            raise TypeError("x is needed, for the basis to act on; got None")
        samples = {tuple(rows): _try_basis(basis, features[rows]) for rows in _samples(features)}
        made = _apply(basis, features)  # last, so that a basis that learns is left with all rows
        features = as_floats(made, "the features that basis made of x")
        features = features[:, None] if features.ndim == 1 else features
        if features.ndim != 2 or len(features) != len(x.values):
            raise ValueError(
                f"basis must return one row of features for each of x's {len(x.values)}; "
                f"got shape {features.shape}"
            )
        by_rows = not all(_agree(some, features, rows) for rows, some in samples.items())
        if hasattr(basis, "names"):
            names = basis.names(x.columns.names)
        elif (labels := column_labels(made, "basis")) is not None:
            names = list(map(str, labels))
        else:
            names = [f"basis{j}" for j in range(features.shape[1])]
    if intercept:
        if "intercept" in names:
            raise ValueError("x has a column named 'intercept'; drop it, or pass intercept=False")
        features, names = np.column_stack([np.ones(len(features)), features]), ["intercept", *names]
    if not names:
        raise ValueError("x is needed: with intercept=False and no predictors there are no weights")
    return Design(features, pd.Index(names, dtype=object), by_rows)


def _apply(basis: Basis, rows: np.ndarray) -> DataLike:
    with np.errstate(all="ignore"):  # what goes wrong shows as NaN or infinity, which is refused
        return basis((rows[:, 0] if rows.shape[1] == 1 else rows).copy())


def _samples(rows: np.ndarray) -> list[np.ndarray]:
    """Some rows from each end of the first column, so that their mean and range differ."""
    if len(rows) < 3:
        return []
    order, count = np.argsort(rows[:, 0], kind="stable"), min(max(2, len(rows) // 3), 50)
    return [order[:count], order[: -count - 1 : -1]]


def _try_basis(basis: Basis, rows: np.ndarray) -> np.ndarray | None:
    try:
        return np.asarray(_apply(basis, rows), dtype=float).reshape(len(rows), -1)
    except Exception:  # a basis that fails on a few rows depends on having the others
        return None


def _agree(some: np.ndarray | None, features: np.ndarray, rows: tuple[int, ...]) -> bool:
    """Whether some rows alone have the features that they have among all, up to rounding."""
    among = features[list(rows)]
    if some is None or some.shape != among.shape:
        return False
    slack = 1e-5 * np.ptp(features, axis=0) + 1e-6 * np.abs(among)
    return bool((np.abs(some - among) <= slack).all())


def review_fitted(x: Predictors, design: Design, intercept: bool) -> Predictors:
    """Warn of a second intercept. Return `x`, marked if its features hold only for these rows."""
    matrix = design.matrix
    if intercept and len(matrix) > 2:
        suspects = np.flatnonzero((matrix[0] == matrix[-1]) & (matrix[0] != 0))[1:]
        if len(matrix) < matrix.shape[1]:  # in so few rows, a predictor can be constant by chance
            suspects = suspects[matrix[0, suspects] == 1]
        if constant := [design.terms[j] for j in suspects if np.ptp(matrix[:, j]) == 0]:
            warn(
                f"x's term {constant[0]!r} is the same in every row, so it is a second intercept, "
                "and only the prior tells the two apart. Drop it, or pass intercept=False"
            )
    return marked(x, design)


def marked(x: Predictors, design: Design) -> Predictors:
    """`x`, whose columns remember these rows if the basis depends on them."""
    if not design.depends_on_rows:
        return x
    return x._replace(columns=x.columns._replace(basis_rows=digest(x.values)))


def review_later(x: Predictors, design: Design) -> None:
    """Warn if these rows' features are not those that the weights were fitted to."""
    fitted = x.columns.basis_rows
    if (design.depends_on_rows or fitted is not None) and fitted != digest(x.values):
        warn(
            "basis makes a row's features depend on the other rows of x, as happens when it "
            "centres, scales or places knots. So the fitted weights do not apply to these rows, "
            "and results for them are wrong. Work out the basis's constants once, outside the "
            "function"
        )


class ByTerm(dict[str, float]):
    """Numbers for some of the terms, by name."""

    def places(self, name: str, terms: pd.Index) -> np.ndarray:
        if strangers := [key for key in self if key not in terms]:
            raise ValueError(
                f"{name} must name some of the terms {list(terms)}; got {strangers[0]!r}"
            )
        return terms.get_indexer(list(self))


def per_term(value: ArrayLike, name: str, terms: pd.Index) -> np.ndarray:
    """One number for each term, from one for all or from a full vector."""
    if np.shape(value) not in ((), (len(terms),)):
        raise ValueError(
            f"{name} must have one entry for each of the terms {list(terms)}; got {np.size(value)}"
        )
    return np.broadcast_to(np.asarray(value, dtype=float), len(terms))


def default_prior(
    matrix: np.ndarray, intercept: bool, center: float, spread: float
) -> GaussianWeights:
    """Independent normals for the slopes and for the fit at the mean row, scaled to the data.

    `center` and `spread` describe the linear predictor. Shifting a feature, if there is an
    intercept, or rescaling one changes no prediction.
    """
    means = matrix.mean(axis=0) if intercept else np.zeros(matrix.shape[1])
    sizes = np.array([_size(column, mean) for column, mean in zip(matrix.T, means, strict=True)])
    rows, mean = np.diag(sizes), np.zeros(len(sizes))
    if intercept:
        rows[0], mean[0] = means, center
    return GaussianWeights(mean, rows / (DEFAULT_WIDTH * spread))


def _size(column: np.ndarray, mean: float) -> float:
    """A feature's spread about `mean` or, if it has none, its magnitude."""
    if column.min() == column.max():
        return abs(column[0]) or 1.0
    return float(np.sqrt(np.mean((column - mean) ** 2)))
