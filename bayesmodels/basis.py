"""Basis functions, which turn the predictors of a regression into its features.

Any callable from an array of predictors to an array of features will do as well. None of these
includes a constant column: the regression adds its own intercept.
"""

import math
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
import pandas as pd
from scipy import special

from bayesmodels._input.arrays import as_count, as_floats, column_labels, require_column_order
from bayesmodels._input.room import require_room
from bayesmodels._input.types import DataLike

__all__ = ["Gaussian", "Polynomial", "Sigmoid"]


@dataclass(frozen=True)
class Polynomial:
    """Polynomial features: x, x², …, x^degree.

    With several predictors, the features are all their products up to that total degree.

    Parameters
    ----------
    degree : int
        The highest power. With 0 there are no features.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> bm.basis.Polynomial(3)([2.0]).tolist()
    [[2.0, 4.0, 8.0]]
    >>> bm.basis.Polynomial(2).names(("a", "b"))
    ['a', 'b', 'a^2', 'a*b', 'b^2']
    """

    degree: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "degree", as_count(self.degree, "degree"))

    def _powers(self, columns: int) -> list[np.ndarray]:
        """For each feature, the exponent of each predictor."""
        return [
            np.bincount(factors, minlength=columns)
            for degree in range(1, self.degree + 1)
            for factors in combinations_with_replacement(range(columns), degree)
        ]

    def __call__(self, x: DataLike) -> np.ndarray:
        """The features of each row of `x`, as (row, feature)."""
        x = _rows(x)
        count = math.comb(x.shape[1] + self.degree, self.degree) - 1
        size = count * (len(x) + x.shape[1])
        require_room(size, f"{count:,} polynomial features", "lower the degree")
        features = [np.prod(x**powers, axis=1) for powers in self._powers(x.shape[1])]
        return np.reshape(features, (len(features), len(x))).T

    def names(self, columns: tuple[str, ...]) -> list[str]:
        """A label for each feature, given the names of the predictors."""
        return [
            "*".join(
                name if k == 1 else f"{name}^{k}"
                for name, k in zip(columns, powers, strict=True)
                if k
            )
            for powers in self._powers(len(columns))
        ]


class _Local:
    """One feature for each center, which changes over a distance of `width`."""

    def __init__(self, centers: DataLike, width: DataLike) -> None:
        self._centers = _rows(centers, "centers")
        self._columns = column_labels(centers, "centers")
        self._width = as_floats(width, "width")
        if not self._centers.size:
            raise ValueError("centers must hold at least one center; got none")
        if self._width.shape not in ((), (len(self._centers),)) or (self._width <= 0).any():
            raise ValueError(
                f"width must be positive, one number or one for each center; got {width!s}"
            )

    @property
    def centers(self) -> np.ndarray:
        """One number for each center or, with several predictors, one row."""
        return (self._centers[:, 0] if self._centers.shape[1] == 1 else self._centers).copy()

    @property
    def width(self) -> np.ndarray | float:
        """One number, or one for each center."""
        return self._width.copy()[()]

    def _offsets(self, x: DataLike) -> np.ndarray:
        """(x − center) / width, as (row, center, predictor)."""
        require_column_order(x, "x", self._columns, "centers")
        x = _rows(x)
        if x.shape[1] != self._centers.shape[1]:
            raise ValueError(
                f"x must have {self._centers.shape[1]} column(s), as the centers do; "
                f"got {x.shape[1]}"
            )
        require_room(len(x) * self._centers.size, "these features", "use fewer centers")
        return (x[:, None] - self._centers) / self._width[..., None]

    def names(self, columns: tuple[str, ...]) -> list[str]:
        """A label for each feature, given the names of the predictors."""
        require_column_order(pd.DataFrame(columns=columns), "x", self._columns, "centers")
        return [f"{type(self).__name__.lower()}{i}" for i in range(len(self._centers))]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self._centers)} centers, width={self._width.tolist()})"


class Gaussian(_Local):
    """Radial basis functions, exp(−‖x − center‖² / (2 width²)): one feature for each center.

    Parameters
    ----------
    centers : array or table
        With several predictors, each center is a row.
    width : float or array
        Positive: one number, or one for each center.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> bm.basis.Gaussian([0, 1], width=1)([0.0]).round(2).tolist()
    [[1.0, 0.61]]
    """

    def __call__(self, x: DataLike) -> np.ndarray:
        """The features of each row of `x`, as (row, feature)."""
        return np.exp(-0.5 * np.sum(self._offsets(x) ** 2, axis=2))


class Sigmoid(_Local):
    """Smooth steps in one predictor, 1 / (1 + exp(−(x − center) / width)): one for each center.

    Parameters
    ----------
    centers : array
        Where each feature is ½.
    width : float or array
        Positive: one number, or one for each center.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> bm.basis.Sigmoid([0, 1], width=1)([0.0]).round(2).tolist()
    [[0.5, 0.27]]
    """

    def __init__(self, centers: DataLike, width: DataLike) -> None:
        super().__init__(centers, width)
        if self._centers.shape[1] != 1:
            raise ValueError(
                f"centers must be one list of numbers; got shape {self._centers.shape}"
            )

    def __call__(self, x: DataLike) -> np.ndarray:
        """The features of each row of `x`, as (row, feature)."""
        return special.expit(self._offsets(x)[..., 0])


def _rows(x: DataLike, name: str = "x") -> np.ndarray:
    x = as_floats(x, name)
    return x if x.ndim == 2 else x.reshape(-1, 1)
