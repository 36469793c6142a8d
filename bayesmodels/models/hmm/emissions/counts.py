"""Emissions of counts, waiting times and categories."""

import numbers
from collections.abc import Collection, Iterator
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesmodels._backend.priors import Standard
from bayesmodels._backend.types import Values
from bayesmodels._core.parameters import Slot, check_parameter, data_scale
from bayesmodels._input.arrays import as_array, as_labelled, is_missing, place, row_labels
from bayesmodels.exact.domains import POSITIVE
from bayesmodels.exact.hmm import tables
from bayesmodels.models.hmm.data import Observations
from bayesmodels.models.hmm.emissions.base import Emission, ratio, refuse
from bayesmodels.models.hmm.probabilities import check_rows, rows_slot, stacked

_MOST_CODES = 1000  # larger whole numbers are taken for labels, not for positions


class Poisson(Emission):
    """Counts, with the columns of `y` independent given the state.

    Parameters
    ----------
    rate : optional
        The mean count: (state,), or (state, series). By default a gamma about the data's mean, with
        twice the data's variance or so.
    """

    _PARAMETERS = ("rate",)
    _FAMILY, _DISCRETE = tables.POISSON, True

    def __init__(self, rate: Any = None) -> None:
        super().__init__(rate=rate)

    def _check(self, name: str, value: Any) -> Any:
        return check_parameter(stacked(value), name, POSITIVE, 2)

    def _check_data(self, values: np.ndarray) -> None:
        refuse(values, (values < 0) | (values % 1 > 0), "counts, whole numbers from 0 up")

    def _slots(self, data: Observations, states: int) -> dict[str, Slot]:
        shape, dims = self._layout(data, states)

        def default() -> Standard:
            columns = data.observed_columns()
            mean = np.array(
                [data_scale(x.sum(), "rate", "are not all 0") / len(x) for x in columns]
            )
            variance = np.maximum(data.spread**2, mean)
            alpha = np.maximum(mean**2 / (2 * variance), 1)
            beta = alpha / (mean + variance / mean)
            return Standard(
                "Gamma", shape, alpha=alpha.reshape(shape[1:]), beta=beta.reshape(shape[1:])
            )

        return {"rate": Slot(shape, dims, default, POSITIVE)}

    def _update(
        self, data: Observations, weights: np.ndarray, values: Values, free: Collection[str],
        regularize: bool,
    ) -> dict[str, np.ndarray]:  # fmt: skip
        count, events, _ = tables.moments(data.y, weights, np.zeros(values["rate"].shape))
        return {"rate": ratio(events + regularize / 2, count + regularize * 1e-2, values["rate"])}

    def _features(self, data: Observations) -> np.ndarray:
        return np.sqrt(data.y)

    def _errors(self, values: Values, counts: np.ndarray) -> dict[str, np.ndarray]:
        return {"rate": np.sqrt((values["rate"] + 0.5 / counts) / counts)}

    def _position(self, values: Values, reference: Values) -> np.ndarray:
        return 2 * np.sqrt(values["rate"])

    def _moments(self, values: Values) -> tuple[np.ndarray, np.ndarray]:
        return values["rate"], values["rate"]


class Exponential(Emission):
    """Waiting times, with the columns of `y` independent given the state.

    Parameters
    ----------
    rate : optional
        One over the mean: (state,), or (state, series). By default a gamma that is worth one short
        wait: the data's quantile at 1 / (2 × states).
    """

    _PARAMETERS = ("rate",)
    _FAMILY = tables.EXPONENTIAL

    def __init__(self, rate: Any = None) -> None:
        super().__init__(rate=rate)

    def _check(self, name: str, value: Any) -> Any:
        return check_parameter(stacked(value), name, POSITIVE, 2, open_ends=True)

    def _check_data(self, values: np.ndarray) -> None:
        refuse(values, values < 0, "waiting times, zero or positive")

    def _slots(self, data: Observations, states: int) -> dict[str, Slot]:
        shape, dims = self._layout(data, states)

        def default() -> Standard:
            waits = [data_scale(x, "rate", "are not all 0") for x in _short_waits(data, states)]
            return Standard("Gamma", shape, alpha=1, beta=np.reshape(waits, shape[1:]))

        return {"rate": Slot(shape, dims, default, POSITIVE)}

    def _update(
        self, data: Observations, weights: np.ndarray, values: Values, free: Collection[str],
        regularize: bool,
    ) -> dict[str, np.ndarray]:  # fmt: skip
        rate = values["rate"]
        count, waited, _ = tables.moments(data.y, weights, np.zeros(rate.shape))
        if regularize:
            waits = _short_waits(data, len(rate))
            return {"rate": (count + 1) / (waited + np.where(waits > 0, waits, 1))}
        with np.errstate(over="ignore"):
            return {"rate": ratio(count, waited, np.where(count > 0, np.inf, rate))}

    def _collapsed(self, data: Observations, values: Values) -> np.ndarray:
        return ~(values["rate"] < 1e100).all(axis=1)

    def _features(self, data: Observations) -> np.ndarray:
        return np.log(data.y + 0.1 * _short_waits(data, 2)[:, None] + 1e-300)

    def _errors(self, values: Values, counts: np.ndarray) -> dict[str, np.ndarray]:
        return {"rate": values["rate"] / np.sqrt(counts)}

    def _position(self, values: Values, reference: Values) -> np.ndarray:
        return np.log(values["rate"])

    def _moments(self, values: Values) -> tuple[np.ndarray, np.ndarray]:
        return 1 / values["rate"], 1 / values["rate"] ** 2


def _short_waits(data: Observations, states: int) -> np.ndarray:
    if ("waits", states) not in data.memo:
        waits = [x[x > 0] for x in data.observed_columns()]
        quantiles = [np.quantile(x, 0.5 / states) if len(x) else 0.0 for x in waits]
        data.memo["waits", states] = np.array(quantiles)
    return data.memo["waits", states]


class Categorical(Emission):
    """One of several categories, which may be text.

    Parameters
    ----------
    probs : optional
        (state, category). By default each row is uniform over all probabilities. NaN marks entries
        to learn while the others stay as given.
    categories : list, optional
        What the columns of `probs` stand for. By default they are the columns of a DataFrame
        `probs`, the categories of a pandas categorical `y`, 0 and up for whole numbers, or else
        the distinct values of `y`, sorted. A fitted spec remembers them.
    """

    _PARAMETERS = ("probs",)
    _FAMILY, _DISCRETE = tables.CATEGORICAL, True

    def __init__(self, probs: Any = None, categories: Any = None) -> None:
        if categories is None and isinstance(probs, pd.DataFrame):
            categories = probs.columns
        super().__init__(probs=probs, categories=categories)

    def _check(self, name: str, value: Any) -> Any:
        if name == "probs":
            return check_rows(value, name, 2)
        if value is None:
            return None
        labels = as_array(list(value) if isinstance(value, str) else value, name)
        if labels.ndim != 1 or not len(labels) or pd.isna(labels).any() or not _unique(labels):
            raise ValueError(f"categories must be a list of distinct labels; got {value!r}")
        return tuple(labels.tolist())

    def _check_together(self) -> None:
        if self.categories is not None and (shape := self._shapes.get("probs")):
            _require_columns(shape, self.categories)

    def _core_ndim(self, name: str) -> int:
        return 1

    def _columns(self) -> None:
        return None

    def _encode(self, y: Any) -> tuple[Any, pd.Index | None]:
        y = list(y) if isinstance(y, str) else as_labelled(y)
        if isinstance(y, pd.DataFrame) and y.shape[1] == 1:
            y = y.iloc[:, 0]
        labels = as_array(y, "y")
        if labels.shape[1:] not in ((), (1,)) or labels.ndim == 0:
            raise ValueError(f"y must be one column of categories; got shape {labels.shape}")
        labels = labels.ravel()
        if labels.dtype.kind == "O":
            gaps = np.array([is_missing(label) for label in labels], bool)
        else:
            gaps = pd.isna(labels)
        seen = pd.Index(labels[~gaps]).infer_objects()
        categories = self._categories(seen, getattr(y, "dtype", None))
        if shape := self._shapes.get("probs"):
            _require_columns(shape, categories)
        codes = np.full(len(labels), np.nan)
        codes[~gaps] = categories.astype(object).get_indexer(seen.astype(object))
        if (strange := codes < 0).any():
            raise ValueError(
                f"y must hold the categories {categories.tolist()}; got "
                f"{labels[strange].tolist()[0]!r}{place(strange)}. Name them with categories="
            )
        index = row_labels(y)
        return codes if index is None else pd.Series(codes, index), categories

    def _categories(self, seen: pd.Index, dtype: Any) -> pd.Index:
        if self.categories is not None:
            return pd.Index(self.categories)
        if isinstance(dtype, pd.CategoricalDtype):
            return dtype.categories
        distinct, shape = seen.unique().tolist(), self._shapes.get("probs")
        if any(isinstance(x, float) and not x.is_integer() for x in distinct):
            raise ValueError(
                "y must hold categories: text or whole numbers; got fractions. If those are "
                "labels, name them with categories="
            )
        limit = shape[-1] if shape else _MOST_CODES
        if all(isinstance(x, numbers.Real) and float(x) >= 0 for x in distinct) and (
            shape or max(distinct, default=limit) < limit
        ):
            if distinct and seen.dtype == bool and not shape:
                return pd.Index([False, True])
            return pd.RangeIndex(limit if shape else int(max(distinct)) + 1)
        if not distinct:
            raise ValueError("Categorical needs categories=, probs or observed values of y")
        try:
            return pd.Index(sorted(distinct))
        except TypeError:
            raise TypeError(
                f"y must hold labels of one kind, or have categories= named; got {distinct[:6]}"
            ) from None

    def _for_data(self, data: Observations) -> Self:
        if data.categories is None or data.categories.equals(pd.RangeIndex(len(data.categories))):
            return self
        return self._with({"categories": tuple(data.categories.tolist())})

    def _slots(self, data: Observations, states: int) -> dict[str, Slot]:
        assert data.categories is not None
        return {"probs": rows_slot((states, len(data.categories)), ("component", "category"))}

    def _update(
        self, data: Observations, weights: np.ndarray, values: Values, free: Collection[str],
        regularize: bool,
    ) -> dict[str, np.ndarray]:  # fmt: skip
        probs = values["probs"]
        counts = tables.categorical_pullback(data.y, np.ones(probs.shape), probs, weights)[0]
        counts += regularize / 2
        return {"probs": ratio(counts, counts.sum(axis=1, keepdims=True), probs)}

    def _partitions(
        self, data: Observations, states: int, rng: np.random.Generator
    ) -> Iterator[np.ndarray]:
        codes = np.nan_to_num(data.y[0]).astype(int)
        while True:
            yield rng.dirichlet(np.full(states, 0.7), codes.max() + 1).T[:, codes]

    def _errors(self, values: Values, counts: np.ndarray) -> dict[str, np.ndarray]:
        probs = values["probs"]
        return {"probs": np.sqrt((probs * (1 - probs) + 0.5 / counts) / counts)}

    def _position(self, values: Values, reference: Values) -> np.ndarray:
        return 2 * np.sqrt(values["probs"])

    def _moments(self, values: Values) -> tuple[np.ndarray, np.ndarray]:
        """Those of the category's position in the list."""
        codes = np.arange(values["probs"].shape[-1])
        mean = values["probs"] @ codes[:, None]
        return mean, (values["probs"] * (codes - mean) ** 2).sum(axis=-1, keepdims=True)


def _unique(labels: np.ndarray) -> bool:
    return len(set(labels.tolist())) == len(labels)


def _require_columns(shape: tuple[int, ...], categories: Collection[Any]) -> None:
    if shape[-1] != len(categories):
        raise ValueError(
            f"probs must have a column for each of the categories {list(categories)}; got "
            f"{shape[-1]}. Name all of them with categories="
        )
