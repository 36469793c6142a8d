"""Repairs: rescaling a trained classifier's logits, and softening the labels it trains on."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bayesmodels._core.parameters import frozen
from bayesmodels._input.arrays import as_count, as_flag, as_number, column_labels
from bayesmodels._input.classes import find_classes, read_classes, read_labels
from bayesmodels._input.probabilities import match_classes, pair_labels
from bayesmodels._input.room import require_room
from bayesmodels._stored import Stored
from bayesmodels._warnings import warn
from bayesmodels.calibration._classified import Classified
from bayesmodels.calibration._report import of_classes
from bayesmodels.calibration._weighting import GIVEN
from bayesmodels.exact.regression import scaling
from bayesmodels.models.regression.temperature import Validation, read_more, read_validation


@dataclass(frozen=True, eq=False)
class Scaler(Stored, ABC):
    """A map from a classifier's output to calibrated probabilities."""

    classes: tuple[Any, ...] = field(repr=False)
    probabilities: bool | None = field(repr=False)  # whether it was fitted to those, not logits
    _columns: Any = field(default=None, repr=False, kw_only=True)  # of the table it was fitted to

    @abstractmethod
    def _scaled(self, logits: np.ndarray) -> np.ndarray: ...

    def __call__(self, logits: Any, *, probabilities: bool | None = None) -> np.ndarray:
        """Calibrated probabilities: P(y = 1) for one column, else one column for each class.

        It takes what it was fitted to, logits or probabilities, unless `probabilities` says.
        """
        z = self._read(logits, probabilities)
        p = _softmax(self._scaled(z))
        return p[:, 1].copy() if z.ndim == 1 else p

    def plot(
        self, logits: Any, labels: Any, *, bins: int = 15, strategy: str = "uniform", ax: Any = None
    ) -> list[Any]:
        """Reliability diagrams before and after. Pass rows that the scaler was not fitted to."""
        from bayesmodels.plots._style import panels

        z = self._read(logits, None)
        paired = pair_labels(logits, z, "logits", labels, self.classes)
        if not len(paired.codes):
            raise ValueError("labels must have an observed value; got none")
        z, rng, reports = z[paired.rows], np.random.default_rng(0), []
        for version in (z, self._scaled(z)):
            data = Classified(_softmax(version), paired.codes, z.ndim == 1, paired.gaps, GIVEN)
            reports.append(of_classes(data, bins, strategy, 0.9, rng))
        axes = panels(ax, 2, 2, (4.2, 4.2))
        for panel, when, found in zip(axes, ("Before", "After"), reports, strict=True):
            found.plot(ax=panel)
            nll = found.table.loc["nll", "value"]
            panel.set_title(f"{when}: NLL {nll:.3f}\n{panel.get_title()}", size="medium")
        return axes

    def _read(self, logits: Any, probabilities: bool | None) -> np.ndarray:
        told = self.probabilities if probabilities is None else _flag(probabilities)
        order = self.classes if self._columns is None else self._columns
        return read_more(logits, told, order)


@dataclass(frozen=True, eq=False)
class TemperatureScaler(Scaler):
    """softmax(logits / temperature)."""

    temperature: float

    def _scaled(self, logits: np.ndarray) -> np.ndarray:
        return np.divide(logits, self.temperature, dtype=np.float64)


@dataclass(frozen=True, eq=False)
class VectorScaler(Scaler):
    """softmax(weights · logits + biases) or, for one column, the sigmoid of that."""

    weights: Any
    biases: Any

    def _scaled(self, logits: np.ndarray) -> np.ndarray:
        if logits.ndim != 1 + np.ndim(self.weights):
            needs = "a column for each class" if np.ndim(self.weights) else "one column"
            raise ValueError(f"logits must have {needs}, as in the fit; got shape {logits.shape}")
        return scaling.vector_logits(logits.astype(np.float64), self.weights, self.biases)


def fit_temperature(
    logits: Any, labels: Any, *, probabilities: bool | None = None, classes: Any = None
) -> TemperatureScaler:
    """The T > 0 that minimises the NLL of softmax(logits / T). It changes no predicted class.

    If no T does, as when every row is classified correctly, there is a warning, and T is the
    mode of log T under a standard normal prior.

    Parameters
    ----------
    logits : array
        On validation rows: one column for each class or, for two, the log odds of the second.
    labels : array
        Those rows' classes. Missing labels are left out.
    probabilities : bool, optional
        Whether `logits` holds probabilities. Rows that look like them are refused unless you say.
    classes : sequence, optional
        The label of each column, if labels are neither column numbers nor column names.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> scaler = bm.calibration.fit_temperature([4.0, 4.0, 4.0, 4.0], [1, 1, 1, 0])
    >>> round(scaler.temperature, 3), scaler([4.0, -4.0]).round(3).tolist()
    (3.641, [0.75, 0.25])
    """
    data = _validation(logits, labels, probabilities, classes)
    best = scaling.fit_temperature(data.seen, data.labels.codes)
    if best.trouble:
        warn(
            f"No temperature minimises the NLL: {best.trouble}. T = {best.value:.3g} owes much to "
            "a LogNormal(0, 1) prior; BayesianTemperature shows how little the data say",
            RuntimeWarning,
        )
    columns = column_labels(logits, "logits")
    return TemperatureScaler(data.labels.classes, probabilities, best.value, _columns=columns)


def fit_vector(
    logits: Any, labels: Any, *, probabilities: bool | None = None, classes: Any = None
) -> VectorScaler:
    """The `weights` and `biases` that minimise the NLL of softmax(weights · logits + biases).

    For one column this is Platt scaling. Unlike a temperature it can change the predicted class.
    If the NLL has no minimum there is a warning, and a normal prior around temperature scaling
    settles the fit. Arguments are those of `fit_temperature`.
    """
    data = _validation(logits, labels, probabilities, classes)
    count = len(data.labels.classes)
    require_room(32 * count**2, f"vector scaling of {count:,} classes", "use fit_temperature")
    best = scaling.fit_vector(data.seen, data.labels.codes)
    if not best.determined:
        warn(
            "No weights and biases minimise the NLL: a class is absent from labels, or the logits "
            "separate it perfectly. This fit owes much to a prior around temperature scaling; "
            "use more validation rows, or fit_temperature",
            RuntimeWarning,
        )
    return VectorScaler(
        data.labels.classes, probabilities, frozen(best.weights), frozen(best.biases),
        _columns=column_labels(logits, "logits"),
    )  # fmt: skip


def smooth_labels(
    labels: Any, n_classes: int | None = None, epsilon: float = 0.1, *, classes: Any = None
) -> np.ndarray:
    """One-hot rows with `epsilon` of each spread evenly over all classes. A gap gives NaN.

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


def _flag(probabilities: Any) -> bool | None:
    return None if probabilities is None else as_flag(probabilities, "probabilities")


def _validation(logits: Any, labels: Any, probabilities: Any, classes: Any) -> Validation:
    data = read_validation(logits, labels, _flag(probabilities), classes)
    if not len(data.labels.codes):
        raise ValueError("labels must have an observed value; got none")
    return data


def _softmax(logits: np.ndarray) -> np.ndarray:
    p = scaling.gaps(logits)
    np.exp(p, out=p)
    p /= p.sum(axis=1, keepdims=True)
    return p
