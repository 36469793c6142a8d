"""Repairs: rescaling a trained classifier's logits, and softening the labels it trains on."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesmodels._core.parameters import frozen
from bayesmodels._input.arrays import as_count, as_flag, as_number, column_labels
from bayesmodels._input.classes import find_classes, read_classes, read_labels
from bayesmodels._input.probabilities import Paired, match_classes, pair_labels
from bayesmodels._input.room import require_room
from bayesmodels._input.types import Classes, DataLike
from bayesmodels._stored import Stored
from bayesmodels._warnings import warn
from bayesmodels.calibration._classified import Classified
from bayesmodels.calibration._report import of_classes
from bayesmodels.calibration._weighting import GIVEN
from bayesmodels.exact.regression import scaling
from bayesmodels.models.regression.logits import Validation, read_more

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from bayesmodels.plots._style import AxesLike


@dataclass(frozen=True, eq=False)
class Scaler(Stored, ABC):
    """A map from a classifier's output to calibrated probabilities."""

    classes: Classes = field(repr=False)
    probabilities: bool | None = field(repr=False)  # whether it was fitted to those, not logits
    _columns: pd.Index | None = field(default=None, repr=False, kw_only=True)  # of those logits

    @abstractmethod
    def _scaled(self, logits: np.ndarray) -> np.ndarray: ...

    def __call__(self, logits: DataLike, *, probabilities: bool | None = None) -> np.ndarray:
        """Calibrated probabilities for new rows.

        Parameters
        ----------
        logits : array
            The classifier's output, with the columns that the scaler was fitted to.
        probabilities : bool, optional
            Whether `logits` holds probabilities. By default as in the fit.

        Returns
        -------
        ndarray
            P(y = 1) for one column, and otherwise one column for each class.
        """
        z = self._read(logits, probabilities)
        p = _softmax(self._scaled(z))
        return p[:, 1].copy() if z.ndim == 1 else p

    def plot(
        self,
        logits: DataLike,
        labels: DataLike,
        *,
        bins: int = 15,
        strategy: str = "uniform",
        ax: "AxesLike | None" = None,
    ) -> "list[Axes]":
        """Draw reliability diagrams before and after scaling.

        Parameters
        ----------
        logits, labels : array
            Rows that the scaler was not fitted to.
        bins, strategy
            As for `ece`.
        ax : list of two Axes, optional
            By default a new figure is made.

        Returns
        -------
        list of Axes
        """
        z = self._read(logits, None)
        paired = labelled_rows(logits, z, "logits", labels, self.classes)
        z = z[paired.rows]
        versions = map(_softmax, (z, self._scaled(z)))
        return draw_before_and_after(versions, paired, z.ndim == 1, bins, strategy, ax)

    def _read(self, logits: DataLike, probabilities: bool | None) -> np.ndarray:
        told = self.probabilities if probabilities is None else _flag(probabilities)
        order = self.classes if self._columns is None else self._columns
        return read_more(logits, told, order)


@dataclass(frozen=True, eq=False)
class TemperatureScaler(Scaler):
    """The recalibration that `fit_temperature` returns: softmax(logits / temperature)."""

    temperature: float

    def _scaled(self, logits: np.ndarray) -> np.ndarray:
        return np.divide(logits, self.temperature, dtype=np.float64)


@dataclass(frozen=True, eq=False)
class VectorScaler(Scaler):
    """The recalibration that `fit_vector` returns: softmax(weights · logits + biases).

    For one column, the sigmoid takes the place of the softmax.
    """

    weights: np.ndarray | float
    biases: np.ndarray | float

    def _scaled(self, logits: np.ndarray) -> np.ndarray:
        if logits.ndim != 1 + np.ndim(self.weights):
            needs = "a column for each class" if np.ndim(self.weights) else "one column"
            raise ValueError(f"logits must have {needs}, as in the fit; got shape {logits.shape}")
        weights, biases = np.asarray(self.weights), np.asarray(self.biases)
        return scaling.vector_logits(logits.astype(np.float64), weights, biases)


def fit_temperature(
    logits: DataLike,
    labels: DataLike,
    *,
    probabilities: bool | None = None,
    classes: DataLike | None = None,
) -> TemperatureScaler:
    """Recalibrate a classifier by temperature scaling, which changes no predicted class.

    It finds the temperature T > 0 that minimises the NLL of softmax(logits / T).

    If the NLL has no minimum, as when every row is classified correctly, there is a warning. Then
    log T is set to its posterior mode under a standard normal prior.

    Parameters
    ----------
    logits : array
        On validation rows: one column for each class or, for two, the log odds of the second.
    labels : array
        Those rows' classes. Missing labels are left out.
    probabilities : bool, optional
        Whether `logits` holds probabilities. If this is left out, rows that look like probabilities
        are refused.
    classes : sequence, optional
        The label of each column, if labels are neither column numbers nor column names.

    Returns
    -------
    TemperatureScaler
        It holds `temperature`. Call it on new logits for their probabilities.

    References
    ----------
    Guo, Pleiss, Sun and Weinberger (2017), On calibration of modern neural networks, ICML.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> scaler = bm.calibration.fit_temperature([4.0, 4.0, 4.0, 4.0], [1, 1, 1, 0])
    >>> round(scaler.temperature, 3), scaler([4.0, -4.0]).round(3).tolist()
    (3.641, [0.75, 0.25])
    """
    data = _validation(logits, labels, probabilities, classes)
    best = scaling.fit_temperature(data.labelled_logits, data.codes)
    if best.trouble:
        warn(
            f"No temperature minimises the NLL: {best.trouble}. T = {best.value:.3g} depends "
            "heavily on a LogNormal(0, 1) prior; use BayesianTemperature to see how uncertain it "
            "is",
            RuntimeWarning,
        )
    columns = fitted_columns(logits, data.logits, "logits")
    return TemperatureScaler(data.classes, probabilities, best.value, _columns=columns)


def fit_vector(
    logits: DataLike,
    labels: DataLike,
    *,
    probabilities: bool | None = None,
    classes: DataLike | None = None,
) -> VectorScaler:
    """Recalibrate a classifier by vector scaling: a weight and a bias for each class.

    It finds those that minimise the NLL of softmax(weights · logits + biases).

    For one column this is Platt scaling. Unlike a temperature it can change the predicted class.
    If the NLL has no minimum there is a warning, and a normal prior around temperature scaling
    determines the fit.

    Parameters
    ----------
    logits, labels, probabilities, classes
        As for `fit_temperature`.

    Returns
    -------
    VectorScaler
        It holds `weights` and `biases`. Call it on new logits for their probabilities.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> scaler = bm.calibration.fit_vector([4.0] * 4 + [-4.0] * 2, [1, 1, 1, 0, 1, 0])
    >>> scaler([4.0, -4.0]).round(3).tolist()
    [0.75, 0.5]
    """
    data = _validation(logits, labels, probabilities, classes)
    count = len(data.classes)
    require_room(32 * count**2, f"vector scaling of {count:,} classes", "use fit_temperature")
    best = scaling.fit_vector(data.labelled_logits, data.codes)
    if not best.determined:
        warn(
            "No weights and biases minimise the NLL: a class is absent from labels, or the logits "
            "separate it perfectly. This fit depends heavily on a prior centred on temperature "
            "scaling; use more validation rows, or fit_temperature",
            RuntimeWarning,
        )
    weights, biases = frozen(best.weights), frozen(best.biases)
    columns = fitted_columns(logits, data.logits, "logits")
    return VectorScaler(data.classes, probabilities, weights, biases, _columns=columns)


def smooth_labels(
    labels: DataLike,
    n_classes: int | None = None,
    epsilon: float = 0.1,
    *,
    classes: DataLike | None = None,
) -> np.ndarray:
    """Soft targets for training: (1 − epsilon) · one-hot + epsilon / n_classes.

    Parameters
    ----------
    labels : array
        One class for each row.
    n_classes : int, optional
        By default, as many as `classes` or `labels` has.
    epsilon : float
        From 0 to 1: the share of each row that is spread evenly over all classes.
    classes : sequence, optional
        The label of each column.

    Returns
    -------
    ndarray
        (row, class). A missing label gives a row of NaN.

    References
    ----------
    Szegedy, Vanhoucke, Ioffe, Shlens and Wojna (2016), Rethinking the Inception architecture for
    computer vision, CVPR.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> bm.calibration.smooth_labels([2], n_classes=4, epsilon=0.2).round(2).tolist()
    [[0.05, 0.05, 0.85, 0.05]]
    """
    if not 0 <= (epsilon := as_number(epsilon, "epsilon")) <= 1:
        raise ValueError(f"epsilon must be between 0 and 1; got {epsilon:g}")
    read = read_labels(labels, "labels")
    if n_classes is not None:
        count = as_count(n_classes, "n_classes", least=2)
    else:
        bare = read._replace(dictionary=None)  # its order is warned of below
        count = len(find_classes(bare, None) if classes is None else read_classes(classes))
    require_room(
        count * (len(read.positions) + 16),  # each class also takes room in a table of codes
        f"smoothed labels of {count:,} classes",
        "pass the labels in parts, or use fewer classes",
    )
    if classes is None and len(declared := read.declared or ()) == count:
        # No classifier's columns are at hand, so only column numbers can contradict the order.
        classes = None if set(declared) == set(range(count)) else declared
    codes = read.codes(match_classes(read, count, None, classes))[:, None]
    smooth = (1 - epsilon) * (codes == np.arange(count)) + epsilon / count
    smooth[np.isnan(codes[:, 0])] = np.nan
    return smooth


def fitted_columns(given: DataLike, checked: np.ndarray, name: str) -> pd.Index | None:
    """The names that new rows must have, if `given` is a table with a column for each class."""
    return column_labels(given, name) if checked.ndim == 2 else None


def labelled_rows(
    given: DataLike, checked: np.ndarray, name: str, labels: DataLike, classes: object
) -> Paired:
    """`pair_labels`, with at least one label."""
    paired = pair_labels(given, checked, name, labels, classes)
    if not len(paired.codes):
        raise ValueError("labels must have an observed value; got none")
    return paired


def draw_before_and_after(
    versions: Iterable[np.ndarray],
    paired: Paired,
    event: bool,
    bins: int,
    strategy: str,
    ax: "AxesLike | None",
) -> "list[Axes]":
    """Reliability diagrams of two versions of the labelled rows' (row, class) probabilities."""
    from bayesmodels.plots._style import panels

    rng = np.random.default_rng(0)
    reports = [
        of_classes(Classified(p, paired.codes, event, paired.gaps, GIVEN), bins, strategy, 0.9, rng)
        for p in versions
    ]
    axes = panels(ax, 2, 2, (4.2, 4.2))
    for panel, when, found in zip(axes, ("Before", "After"), reports, strict=True):
        found.plot(ax=panel)
        nll = found.table.loc["nll", "value"]
        panel.set_title(f"{when}: NLL {nll:.3f}\n{panel.get_title()}", size="medium")
    return axes


def _flag(probabilities: bool | None) -> bool | None:
    return None if probabilities is None else as_flag(probabilities, "probabilities")


def _validation(
    logits: DataLike, labels: DataLike, probabilities: bool | None, classes: DataLike | None
) -> Validation:
    data = Validation.read(logits, labels, _flag(probabilities), classes)
    if not len(data.codes):
        raise ValueError("labels must have an observed value; got none")
    return data


def _softmax(logits: np.ndarray) -> np.ndarray:
    p = scaling.gaps(logits)
    np.exp(p, out=p)
    p /= p.sum(axis=1, keepdims=True)
    return p
