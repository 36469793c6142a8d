"""Transforms of a column that learn constants from the fitted rows, and reuse them on new ones.

The constants are plain numbers, so a saved fit predicts the same under any version of formulae.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.polynomial import polynomial
from scipy import interpolate

from bayesmodels._input.arrays import as_count, as_floats
from bayesmodels._warnings import warn


def _varying(x: object, least: int = 2) -> np.ndarray:
    values = as_floats(x, "its column")
    if len(np.unique(values)) < least:
        raise ValueError(f"its column must have at least {least} distinct values")
    return values


def _learn_center(x: object) -> tuple[float, float]:
    return float(as_floats(x, "its column").mean()), 1.0


def _learn_scale(x: object) -> tuple[float, float]:
    """The sd divides by n − 1, as R's does."""
    values = _varying(x)
    return float(values.mean()), float(values.std(ddof=1))


def _standardized(x: np.ndarray, center: float, scale: float) -> np.ndarray:
    return (x - center) / scale


def _learn_spline(x: object, df: int | None = None, degree: int = 3) -> tuple[np.ndarray, int]:
    """As R's `bs`: inner knots at quantiles, and one function left out for the intercept."""
    degree = as_count(degree, "degree", least=1)
    df = degree if df is None else as_count(df, "df", least=degree)
    knots = np.quantile(_varying(x, df + 1), np.linspace(0, 1, df - degree + 2))
    if not np.diff(knots).all():
        raise ValueError(f"its column has too many ties for df={df}: knots coincide")
    return np.pad(knots, degree, mode="edge"), degree


def _spline(x: np.ndarray, knots: np.ndarray, degree: int) -> np.ndarray:
    x = as_floats(x, "its column")
    if (outside := (x < knots[0]) | (x > knots[-1])).any():
        warn(
            f"bs() was fitted from {knots[0]:g} to {knots[-1]:g}, and {x[outside][0]:g} is beyond "
            "that. There it goes on as a polynomial, which the data do not support"
        )
    return interpolate.BSpline.design_matrix(x, knots, degree, extrapolate=True).toarray()[:, 1:]


def _learn_polynomial(x: object, degree: int = 1, raw: bool = False) -> tuple[Any, ...]:
    """As R's `poly`: columns that are orthonormal in the fitted rows, unless `raw`."""
    degree = as_count(degree, "degree", least=1)
    if raw:
        return 0.0, 1.0, np.eye(degree + 1)
    center, scale = _learn_scale(values := _varying(x, degree + 1))
    triangle = np.linalg.qr(polynomial.polyvander((values - center) / scale, degree), mode="r")
    return center, scale, np.linalg.inv(triangle) * np.sign(np.diag(triangle))


def _polynomial(x: np.ndarray, center: float, scale: float, weights: np.ndarray) -> np.ndarray:
    return polynomial.polyvander((x - center) / scale, len(weights) - 1) @ weights[:, 1:]


LEARNED: dict[str, tuple[Callable[..., tuple[Any, ...]], Callable[..., np.ndarray]]] = {
    "bs": (_learn_spline, _spline),
    "center": (_learn_center, _standardized),
    "poly": (_learn_polynomial, _polynomial),
    "scale": (_learn_scale, _standardized),
}
