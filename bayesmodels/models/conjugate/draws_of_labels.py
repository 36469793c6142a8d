"""The data and the likelihood of labels that are drawn with the same chances each time."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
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
from bayesmodels._input.arrays import as_column, as_count, as_floats, place, row_labels
from bayesmodels._input.classes import brief, find_classes, read_classes, read_labels
from bayesmodels._input.labels import decode
from bayesmodels._input.room import require_room
from bayesmodels._input.types import Classes, Coords, DataLike
from bayesmodels._warnings import warn
from bayesmodels.exact.observations import Categorical

if TYPE_CHECKING:
    from bayesmodels._backend.scope import Scope


@dataclass(frozen=True, eq=False)
class LabelDraws(LabelData):
    y: np.ndarray
    classes: Classes
    index: pd.Index

    @classmethod
    def read(cls, y: object, counts: object, classes: Classes | None, size: int | None) -> Self:
        """`classes` are the categories and `size` their number, where the spec knows them."""
        if (y is None) == (counts is None):
            raise TypeError(
                "pass either y, one label for each row, or counts=; got both or neither"
            )
        if y is None:
            return cls._of_counts(counts, classes)
        labels = read_labels(y, "y")
        if classes is None:
            classes = find_classes(labels, size)
            once_each = len(labels.found) == len(labels.positions) > 1 and not labels.within(
                len(classes)
            )
            if all(isinstance(x, int) for x in classes) and (
                once_each or getattr(y, "name", "") == "count"
            ):
                warn(
                    f"y is taken as one label for each row, of the categories {brief(classes)}. If "
                    "it says how often each category came up, pass it as counts=. To confirm the "
                    "categories, list them as classes="
                )
        index = row_labels(y)
        return cls(
            labels.codes(classes),
            classes,
            pd.RangeIndex(len(labels.positions)) if index is None else index,
        )

    @classmethod
    def _of_counts(cls, counts: object, classes: Classes | None) -> Self:
        """A row for each label, in the order of the categories."""
        counts = as_column(pd.Series(counts) if isinstance(counts, Mapping) else counts)
        times = as_floats(counts, "counts")
        if times.ndim != 1:
            raise ValueError(
                f"counts must have one entry for each category; got shape {times.shape}"
            )
        if (wrong := (times < 0) | (times % 1 > 0)).any():
            raise ValueError(
                f"counts must be whole numbers from 0 up; got {times[wrong][0]:g}{place(wrong)}"
            )
        require_room(
            2 * times.sum(), f"{times.sum():,.0f} labels", "add the counts to alpha instead"
        )
        names = row_labels(counts)
        if names is None or (classes and isinstance(names, pd.RangeIndex)):
            if classes and len(classes) != len(times):
                raise ValueError(
                    f"counts must have {len(classes)} entries, one for each category; got "
                    f"{len(times)}"
                )
            names = classes or range(len(times))
        classes = classes or read_classes(list(names))
        codes = read_labels(list(names), "counts").codes(classes)
        y = np.sort(np.repeat(codes, times.astype(np.int64)))
        return cls(y, classes, pd.RangeIndex(len(y)))

    @property
    def labels(self) -> pd.Index:
        return self.index

    @property
    def inputs(self) -> np.ndarray:
        return np.empty((len(self.y), 0))

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.codes, minlength=len(self.classes))

    def coords(self) -> Coords:
        return super().coords() | {"category": pd.Index(self.classes)}

    def fingerprint(self) -> Fingerprint:
        return Fingerprint.of_codes(self.classes, self.y)

    def store(self) -> xr.Dataset:
        return self.with_classes(results.dataset({"y": ("obs", self.y)}, {"obs": self.index}))

    @classmethod
    def restore(cls, stored: xr.Dataset, spec: Description) -> Self:
        return cls(stored["y"].values.astype(float), stored_classes(stored), decode(stored["obs"]))

    @classmethod
    def blank(cls, n: int | None, keywords: Keywords, spec: Description) -> DataLike | None:
        if n is None and keywords.get("counts") is None:
            raise TypeError("simulate takes n, the number of labels, or like=, a sequence of them")
        require_room(2 * (n or 0), f"{n or 0:,} labels", "simulate fewer")
        return None if n is None else np.full(n, np.nan)


class LabelLikelihood(Classifier[LabelDraws]):
    new_data = ("n",)

    def stacked(self, values: Values, count: int) -> Values:
        return {"probs": np.broadcast_to(values["probs"], (count, self.width))}

    def distribution(self, values: Values, inputs: np.ndarray) -> Categorical:
        with np.errstate(divide="ignore"):
            return Categorical(np.log(values["probs"])[:, None])

    def log_density(self, values: Values, count: int) -> np.ndarray:
        return special.xlogy(self.data.counts, self.stacked(values, count)["probs"]).sum(axis=1)

    def replica(self, values: Values, rng: np.random.Generator) -> tuple[object, Keywords]:
        return super().replica(values, rng)[0], {"counts": None}

    def new_rows(self, new: Keywords) -> tuple[np.ndarray, pd.Index]:
        if new.get("n") is None:
            return super().new_rows(new)
        n = as_count(new["n"], "n", least=1)
        return np.empty((n, 0)), pd.RangeIndex(n)

    def add_to(self, scope: "Scope", variables: Values) -> None:
        scope.data("class_code", np.arange(self.width), ("label",))
        scope.observe("Categorical", {"p": scope.input(variables["probs"])}, self.y, ("obs",))
