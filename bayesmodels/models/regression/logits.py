"""A frozen classifier's logits with their labels, and their likelihood under a temperature."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from bayesmodels._backend.types import Values
from bayesmodels._core import results
from bayesmodels._core.categories.classifier import Classifier, LabelData, stored_classes
from bayesmodels._core.contract import Keywords
from bayesmodels._core.description import Description
from bayesmodels._core.fingerprint import Fingerprint
from bayesmodels._input.arrays import as_array, column_labels, require_column_order, row_labels
from bayesmodels._input.label_order import require_label_order
from bayesmodels._input.labels import decode
from bayesmodels._input.probabilities import pair_labels, read_logits
from bayesmodels._input.types import Classes, DataLike
from bayesmodels.exact.observations import Categorical
from bayesmodels.exact.regression import scaling

if TYPE_CHECKING:
    from bayesmodels._backend.scope import Scope


@dataclass(frozen=True, eq=False)
class Validation(LabelData):
    y: np.ndarray
    logits: np.ndarray  # of every row, labelled or not
    classes: Classes
    index: pd.Index

    @classmethod
    def read(
        cls, logits: object, labels: object, probabilities: bool | None, classes: object
    ) -> Self:
        """Check logits and labels, and that no label has been given no chance at all."""
        if logits is None:
            raise TypeError("logits is needed: the classifier's output for each label; got None")
        checked = read_logits(logits, probabilities)
        paired = pair_labels(logits, checked, "logits", labels, classes)
        if (barred := np.isinf(scaling.label_gaps(checked[paired.rows], paired.codes))).any():
            row = np.arange(len(checked))[paired.rows][np.argmax(barred)]
            raise ValueError(
                "logits must give each row's label a positive probability; got probability 0 in "
                f"row {row} ({barred.sum()} such row(s) in all), which no scaling can repair. Use "
                "bm.calibration.fit_isotonic, which takes zeros, or mix in a little of the uniform "
                "distribution first"
            )
        y, index = np.full(len(checked), np.nan), row_labels(labels)
        y[paired.rows] = paired.codes
        return cls(y, checked, paired.classes, pd.RangeIndex(len(y)) if index is None else index)

    @property
    def labels(self) -> pd.Index:
        return self.index

    @property
    def inputs(self) -> np.ndarray:
        return scaling.gaps(self.logits)

    @property
    def labelled_logits(self) -> np.ndarray:
        return self.logits[self.seen]

    def fingerprint(self) -> Fingerprint:
        return Fingerprint.of_codes(self.classes, self.y)

    def implied_keywords(self) -> Keywords:
        return {"classes": self.classes}  # a bare array has lost a categorical's order

    def store(self) -> xr.Dataset:
        variables = {"y": ("obs", self.y), "logits": (("obs", "label"), self.inputs)}
        return self.with_classes(results.dataset(variables, {"obs": self.index}))

    @classmethod
    def restore(cls, stored: xr.Dataset, spec: Description) -> Self:
        data = cls.read(stored["logits"].values, stored["y"].values, False, None)
        return cls(data.y, data.logits, stored_classes(stored), decode(stored["obs"]))

    @classmethod
    def blank(cls, n: int | None, keywords: Keywords, spec: Description) -> DataLike:
        if keywords.get("logits") is None:
            raise TypeError("simulate needs logits=, one row for each label to make")
        return np.full(n or len(as_array(keywords["logits"], "logits")), np.nan)


def read_more(logits: object, probabilities: bool | None, order: Classes | pd.Index) -> np.ndarray:
    """Further logits from the classifier that was calibrated, whose columns were `order`."""
    require_column_order(logits, "logits", order, "the fit")
    require_label_order(column_labels(logits, "logits"), order, "logits", "the fitted columns")
    z, n_classes = read_logits(logits, probabilities, least_telling=10), len(order)
    if (z.shape[1] if z.ndim == 2 else 2) != n_classes:
        raise ValueError(
            f"logits must have one column for each of the {n_classes} classes; got shape {z.shape}"
        )
    return z


def tempered(gaps: np.ndarray, temperatures: np.ndarray) -> Categorical:
    """Each row's label at each temperature, given the `scaling.gaps` of its logits."""
    return Categorical(special.log_softmax(gaps / temperatures[:, None, None], axis=-1))


class TemperatureLikelihood(Classifier[Validation]):
    new_data = ("logits",)

    def __init__(self, data: Validation, probabilities: bool | None) -> None:
        self.data, self._probabilities = data, probabilities

    def distribution(self, values: Values, inputs: np.ndarray) -> Categorical:
        return tempered(inputs, values["temperature"])

    def log_density(self, values: Values, count: int) -> np.ndarray:
        temperatures = np.broadcast_to(values["temperature"], count)
        return scaling.log_likelihoods(self.data.labelled_logits, self.data.codes, temperatures)

    def new_rows(self, new: Keywords) -> tuple[np.ndarray, pd.Index]:
        if (given := new.get("logits")) is None:
            return super().new_rows(new)
        logits, index = read_more(given, self._probabilities, self.data.classes), row_labels(given)
        return scaling.gaps(logits), pd.RangeIndex(len(logits)) if index is None else index

    def add_to(self, scope: "Scope", variables: Values) -> None:
        import pytensor.tensor as pt

        logits = scope.data("logits", scaling.gaps(self.data.labelled_logits), ("obs", "label"))
        scope.data("class_code", np.arange(self.width), ("label",))
        barred = pt.isinf(logits)  # kept out of the division, whose gradient would be NaN
        scaled = pt.switch(barred, 0, logits) / scope.input(variables["temperature"])
        self.observe(scope, Categorical(pt.switch(barred, -np.inf, scaled)))
