"""What models of class labels share: their data, and predictions with probabilities."""

from abc import abstractmethod

import numpy as np
import pandas as pd
import xarray as xr

from bayesmodels._backend.types import Values
from bayesmodels._core import results
from bayesmodels._core.contract import Keywords
from bayesmodels._core.rows import IndependentRows, RowData
from bayesmodels._input.classes import labelled, read_classes
from bayesmodels._input.labels import decode
from bayesmodels._input.room import require_room
from bayesmodels._input.types import Classes, Coords
from bayesmodels.exact.observations import Categorical


class LabelData(RowData):
    """Rows whose y is a position in `classes`."""

    classes: Classes

    @property
    def codes(self) -> np.ndarray:
        return self.y[self.seen].astype(np.int64)

    def coords(self) -> Coords:
        return super().coords() | {"label": pd.Index(self.classes)}

    def as_given(self, y: np.ndarray, gaps: np.ndarray) -> np.ndarray:
        return labelled(y, self.classes, gaps)

    def with_classes(self, stored: xr.Dataset) -> xr.Dataset:
        """`constant_data`, with the code that stands for each class in `y`."""
        codes = {"class_code": ("label", np.arange(len(self.classes)))}
        return stored.assign(results.dataset(codes, {"label": pd.Index(self.classes)}))


def stored_classes(stored: xr.Dataset) -> Classes:
    return read_classes(decode(stored["label"]))


class Classifier[D: LabelData](IndependentRows[D]):
    """Each row's label is categorical."""

    discrete = True

    @abstractmethod
    def distribution(self, values: Values, inputs: np.ndarray) -> Categorical: ...

    @property
    def width(self) -> int:
        return len(self.data.classes)

    def probabilities(self, values: Values, count: int, inputs: np.ndarray) -> np.ndarray:
        """Each class's, (count, row, class)."""
        p = np.empty((count, len(inputs), self.width))
        for part, stacks in self.blocks(values, count, inputs):
            p[part] = np.exp(self.distribution(stacks, inputs).log_probs)
        return p

    def predict(
        self, values: Values, count: int, rng: np.random.Generator, new: Keywords
    ) -> xr.Dataset:
        """Draws of `y`, with the probabilities `p` that they were drawn from."""
        inputs, labels = self.new_rows(new)
        size = count * len(labels) * (self.width + 1)
        require_room(size, "the predictions", "thin idata, or pass fewer rows")
        p = np.empty((count, len(labels), self.width))
        y = np.empty(p.shape[:2], np.int64)
        for part, stacks in self.blocks(values, count, inputs):
            law = self.distribution(stacks, inputs)
            p[part], y[part] = np.exp(law.log_probs), law.draw(y[part].shape, rng)
        variables = {"y": (("sample", "obs"), y), "p": (("sample", "obs", "label"), p)}
        return results.dataset(variables, {"obs": labels, "label": pd.Index(self.data.classes)})
