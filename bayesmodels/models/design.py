"""The design matrix of a regression, and the Gaussian prior on its weights."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesmodels._input.arrays import as_floats, column_labels
from bayesmodels._input.predictors import Predictors
from bayesmodels.distributions.gaussian_weights import GaussianWeights
from bayesmodels.exact.least_squares import Factor, dependent_columns

_DEFAULT_WIDTH = 2.5  # prior sds of a weight, where y and its feature each have a spread of 1


def indistinct(factor: Factor, terms: pd.Index, flat: np.ndarray, rows: str) -> str | None:
    """Why the data cannot tell the `flat` terms' weights apart, if so. `rows` counts the data."""
    if not len(dependent := dependent_columns(factor, flat)):
        return None
    if factor.count < len(flat):
        return f"{rows} for {len(flat)} terms"
    return f"the terms {list(terms[dependent])} of x are collinear"


class Design(NamedTuple):
    matrix: np.ndarray  # (row, term), the intercept's column of ones first
    terms: pd.Index


def build_design(x: Predictors, intercept: bool, basis: Callable[..., Any] | None) -> Design:
    """The features of `x`. A basis gets one predictor as a vector, and several as a matrix."""
    features, names = x.values, list(x.columns.names)
    if basis is not None:
        if not names:
            raise TypeError("x is needed, for the basis to act on; got None")
        with np.errstate(all="ignore"):  # what goes wrong shows as NaN or infinity, refused below
            made = basis((features[:, 0] if len(names) == 1 else features).copy())
        features = as_floats(made, "the features that basis made of x")
        features = features[:, None] if features.ndim == 1 else features
        if features.ndim != 2 or len(features) != len(x.values):
            raise ValueError(
                f"basis must return one row of features for each of x's {len(x.values)}; "
                f"got shape {features.shape}"
            )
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
    return Design(features, pd.Index(names, dtype=object))


def per_term(value: Any, name: str, terms: pd.Index) -> np.ndarray:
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
    return GaussianWeights(mean, rows / (_DEFAULT_WIDTH * spread))


def _size(column: np.ndarray, mean: float) -> float:
    """A feature's spread about `mean` or, if it has none, its magnitude."""
    if column.min() == column.max():
        return abs(column[0]) or 1.0
    return float(np.sqrt(np.mean((column - mean) ** 2)))
