"""Isotonic calibration: the non-decreasing map from a claimed probability to how often it held."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import optimize

from bayesmodels._core.parameters import frozen
from bayesmodels._input.arrays import column_labels, require_column_order
from bayesmodels._input.classes import brief
from bayesmodels._input.label_order import require_label_order
from bayesmodels._input.probabilities import read_probabilities
from bayesmodels._input.types import Classes, DataLike
from bayesmodels._stored import Stored
from bayesmodels._warnings import warn
from bayesmodels.calibration._repair import draw_before_and_after, fitted_columns, labelled_rows

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from bayesmodels.plots._style import AxesLike


@dataclass(frozen=True, eq=False, repr=False)
class IsotonicScaler(Stored):
    """The recalibration that `fit_isotonic` returns.

    It holds non-decreasing curves: one for the second of two classes, and otherwise one for each
    class.

    A curve is straight between its knots, and level beyond the first and the last.

    Attributes
    ----------
    knots : tuple of ndarray
        For each curve, the classifier's probabilities at which it bends.
    values : tuple of ndarray
        For each curve, the calibrated probabilities at those knots.
    """

    classes: Classes
    knots: tuple[np.ndarray, ...]
    values: tuple[np.ndarray, ...]
    _columns: pd.Index | None = field(default=None, kw_only=True)  # of the fitted probabilities

    def __call__(self, probabilities: DataLike) -> np.ndarray:
        """Calibrated probabilities for new rows. They can be exactly 0 or 1.

        Parameters
        ----------
        probabilities : array
            The classifier's output, with the columns that the scaler was fitted to.

        Returns
        -------
        ndarray
            P(y = 1) for one column, and otherwise one column for each class.
        """
        return self._calibrated(self._read(probabilities))

    def plot(
        self,
        probabilities: DataLike,
        labels: DataLike,
        *,
        bins: int = 15,
        strategy: str = "uniform",
        ax: "AxesLike | None" = None,
    ) -> "list[Axes]":
        """Draw reliability diagrams before and after calibration.

        Parameters
        ----------
        probabilities, labels : array
            Rows that the scaler was not fitted to.
        bins, strategy
            As for `ece`.
        ax : list of two Axes, optional
            By default a new figure is made.

        Returns
        -------
        list of Axes
        """
        p = self._read(probabilities)
        paired = labelled_rows(probabilities, p, "probabilities", labels, self.classes)
        p = p[paired.rows]
        versions = [_both(q) if p.ndim == 1 else q for q in (p, self._calibrated(p))]
        return draw_before_and_after(versions, paired, p.ndim == 1, bins, strategy, ax)

    def __repr__(self) -> str:
        levels = [len(np.unique(values)) for values in self.values]
        return f"IsotonicScaler(levels={levels[0] if len(levels) == 1 else brief(levels)})"

    def _read(self, probabilities: DataLike) -> np.ndarray:
        order = self.classes if self._columns is None else self._columns
        require_column_order(probabilities, "probabilities", order, "the fit")
        columns = column_labels(probabilities, "probabilities")
        require_label_order(columns, order, "probabilities", "the fitted columns")
        p = read_probabilities(probabilities)
        if (p.shape[1] if p.ndim == 2 else 2) != len(self.classes):
            raise ValueError(
                f"probabilities must have one column for each of the {len(self.classes)} classes; "
                f"got shape {p.shape}"
            )
        return p

    def _calibrated(self, p: np.ndarray) -> np.ndarray:
        curves = zip(_claims(p).values(), self.knots, self.values, strict=True)
        rates = np.column_stack([_interpolate(*curve) for curve in curves])
        if len(self.classes) == 2:
            return rates[:, 0] if p.ndim == 1 else _both(rates[:, 0])
        rates[~rates.any(axis=1)] = 1  # no class is preferred where every curve gives 0
        return rates / rates.sum(axis=1, keepdims=True)


def fit_isotonic(
    probabilities: DataLike, labels: DataLike, *, classes: DataLike | None = None
) -> IsotonicScaler:
    """Recalibrate a classifier's probabilities by isotonic regression.

    It finds the non-decreasing map of the probabilities that minimises the Brier score.

    Equal probabilities are pooled. With three or more classes, each is fitted against the rest
    and each row is divided by its sum; a row whose classes all get 0 becomes uniform.

    It takes exact zeros and ones, as a random forest gives, and can return them. A new row's NLL
    can then be infinite. It needs more rows than `fit_temperature` does.

    Parameters
    ----------
    probabilities : array
        On validation rows: one column for each class or, for two, the probability of the second.
    labels, classes
        As for `fit_temperature`.

    Returns
    -------
    IsotonicScaler
        It holds `knots` and `values`. Call it on new probabilities for their calibrated ones.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> scaler = bm.calibration.fit_isotonic([0, 0, 0, 0, 1, 1], [0, 0, 0, 1, 1, 1])
    >>> scaler, scaler([0, 0.5, 1]).tolist()
    (IsotonicScaler(levels=2), [0.25, 0.625, 1.0])
    """
    p = read_probabilities(probabilities)
    codes, rows, _, order = labelled_rows(probabilities, p, "probabilities", labels, classes)
    if (absent := np.flatnonzero(np.bincount(codes, minlength=len(order)) == 0)).size:
        warn(
            f"labels have no row of the class(es) {brief(order[k] for k in absent)}, so the fit "
            "gives them no chance. Use more validation rows",
            RuntimeWarning,
        )
    curves = [_fit_curve(claims, codes == k) for k, claims in _claims(p[rows]).items()]
    knots, values = zip(*curves, strict=True)
    columns = fitted_columns(probabilities, p, "probabilities")
    return IsotonicScaler(order, knots, values, _columns=columns)


def _claims(p: np.ndarray) -> dict[int, np.ndarray]:
    """The probabilities of each class that has a curve, by its number."""
    if p.ndim == 1:
        return {1: p}
    return {1: p[:, 1]} if p.shape[1] == 2 else dict(enumerate(p.T))


def _both(p: np.ndarray) -> np.ndarray:
    return np.column_stack([1 - p, p])


def _fit_curve(claims: np.ndarray, hits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The knots, which are the two ends of each level stretch, and the values there."""
    distinct, which, counts = np.unique(claims, return_inverse=True, return_counts=True)
    fit = optimize.isotonic_regression(np.bincount(which, hits) / counts, weights=counts)
    ends = np.union1d(fit.blocks[:-1], fit.blocks[1:] - 1)
    return frozen(distinct[ends]), frozen(fit.x[ends])


def _interpolate(claims: np.ndarray, knots: np.ndarray, values: np.ndarray) -> np.ndarray:
    """As `np.interp`, whose slopes overflow between knots as small as naive Bayes gives."""
    above = np.searchsorted(knots, claims, side="right")
    low, high = np.maximum(above - 1, 0), np.minimum(above, len(knots) - 1)
    share = np.zeros(len(claims))
    np.divide(claims - knots[low], knots[high] - knots[low], out=share, where=high > low)
    return values[low] + share * (values[high] - values[low])
