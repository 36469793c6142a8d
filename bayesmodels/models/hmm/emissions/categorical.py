"""Categorical emissions, and reading labels as categories."""

import numbers
from collections.abc import Collection, Iterator
from functools import partial
from types import MappingProxyType
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
from scipy import special

from bayesmodels._backend.priors import Prior
from bayesmodels._backend.types import Parameter, Tensor, Values
from bayesmodels._core.categories.dirichlet import DirichletRows
from bayesmodels._core.description import declare, parameter, setting
from bayesmodels._core.parameters import Slot
from bayesmodels._input.arrays import as_array, as_labelled, is_missing, place, row_labels
from bayesmodels._input.types import Classes, DataLike
from bayesmodels.exact import observations
from bayesmodels.exact.hmm.emissions import categorical
from bayesmodels.models.hmm.data import Categories, Observations, Point
from bayesmodels.models.hmm.emissions.common.base import MStep, ratio
from bayesmodels.models.hmm.emissions.common.compiled import CompiledEmission
from bayesmodels.models.hmm.emissions.common.conjugate import Conjugate, update_rows
from bayesmodels.models.hmm.emissions.common.per_state import SHARED
from bayesmodels.models.hmm.probabilities import check_rows, rows_slot

if TYPE_CHECKING:
    from bayesmodels.models.hmm._pymc.rows import Rows

_MOST_CODES = 1000  # larger whole numbers are taken for labels, not for positions


def _check_categories(value: DataLike | None, name: str) -> Classes | None:
    if value is None:
        return None
    labels = as_array(list(value) if isinstance(value, str) else value, name)
    if labels.ndim != 1 or pd.isna(labels).any() or not 0 < len(labels) == len({*labels.tolist()}):
        raise ValueError(f"categories must be a list of distinct labels; got {value!r}")
    return tuple(labels.tolist())


class Categorical(CompiledEmission):
    """One of several categories, which may be text.

    In state k, P(y = categories[c]) = probs[k, c].

    Parameters
    ----------
    probs : optional
        (state, category). By default each row is uniform over all probabilities. NaN marks entries
        to learn while the others stay as given.
    categories : list, optional
        What the columns of `probs` stand for. By default they are the columns of a DataFrame
        `probs`, the categories of a pandas categorical `y`, 0 and up for whole numbers, or else
        the distinct values of `y`, sorted. An estimate from `mle` or `map` remembers them.
    shared : list of str
        The parameters that are the same in every state.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> weather = bm.emissions.Categorical([[0.9, 0.1], [0.2, 0.8]], categories=["dry", "wet"])
    >>> bm.Mixture(2, weather, [0.5, 0.5]).decode(["wet", "dry"]).values
    array([1, 0])
    """

    _ARGUMENTS = declare(
        probs=parameter(check_rows, ndim=2),
        categories=setting(_check_categories, recorded=False),
        shared=SHARED,
    )
    _DISTRIBUTION = observations.Categorical
    _KERNELS = categorical
    _ROWS = ("probs",)
    _DIMS = MappingProxyType({"probs": ("category",)})
    _CODED = (0,)

    def __init__(
        self,
        probs: Parameter = None,
        categories: DataLike | None = None,
        *,
        shared: Collection[str] = (),
    ) -> None:
        if categories is None and isinstance(probs, pd.DataFrame):
            categories = probs.columns
        super().__init__(probs=probs, categories=categories, shared=shared)

    def _check_together(self) -> None:
        if self.categories is not None:
            self._require_columns(self.categories)

    def _require_columns(self, categories: Collection[object]) -> None:
        if (shape := self._shapes.get("probs")) and shape[-1] != len(categories):
            raise ValueError(
                f"probs must have a column for each of the categories {list(categories)}; got "
                f"{shape[-1]}. Name all of them with categories="
            )

    def _core_ndim(self, name: str) -> int:
        return 1

    def _columns(self) -> None:
        return None

    def _encode(self, y: DataLike) -> tuple[DataLike, Categories]:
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
        self._require_columns(categories)
        codes = np.full(len(labels), np.nan)
        codes[~gaps] = categories.astype(object).get_indexer(seen.astype(object))
        if (strange := codes < 0).any():
            raise ValueError(
                f"y must hold the categories {categories.tolist()}; got "
                f"{labels[strange].tolist()[0]!r}{place(strange)}. Name them with categories="
            )
        index = row_labels(y)
        return codes if index is None else pd.Series(codes, index), {0: categories}

    def _categories(self, seen: pd.Index, dtype: object) -> pd.Index:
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

    def _distribution(self, values: Values) -> observations.Categorical:
        with np.errstate(divide="ignore"):
            return observations.Categorical(np.log(values["probs"])[..., None, :])

    def _draw_graph(self, rows: "Rows", values: Values, path: Tensor) -> Tensor:
        import pymc as pm

        parts = [pm.Categorical.dist(values["probs"][k]) for k in range(rows.states)]
        return rows.draws_by_state(parts, path)

    def _moments(self, data: Observations, point: Point) -> tuple[np.ndarray, np.ndarray]:
        """Those of the categories if they are numbers, or else of their positions in the list."""
        assert data.categories is not None
        levels = data.categories.to_numpy(float) if data.categories.dtype.kind in "fiu" else None
        return self._distribution(point).moments(levels)

    def _forecast_extras(
        self, point: Point, probabilities: np.ndarray
    ) -> dict[str, tuple[tuple[str, ...], np.ndarray]]:
        return {"y_probability": (("time", "category"), probabilities @ point["probs"])}

    def _m_step(self, step: MStep) -> Point:
        probs, y, extra = step.point["probs"], step.data.y, step.regularize / 2
        # The gradient is each category's count over its probability.
        counts = categorical.pullback(y, step.weights, np.ones(probs.shape))[0] + extra
        return {"probs": ratio(counts, counts.sum(axis=1, keepdims=True), probs)}

    def _partitions(
        self, data: Observations, states: int, rng: np.random.Generator
    ) -> Iterator[np.ndarray]:
        codes = np.nan_to_num(data.y[0]).astype(int)
        while True:
            yield rng.dirichlet(np.full(states, 0.7), codes.max() + 1).T[:, codes]

    def _start_values(self, data: Observations) -> Point:
        assert data.categories is not None
        return {"probs": np.full(len(data.categories), 1 / len(data.categories))}

    def _errors(self, data: Observations, point: Point, counts: np.ndarray) -> Point:
        probs = point["probs"]
        return {"probs": np.sqrt((probs * (1 - probs) + 0.5 / counts) / counts)}

    def _position(self, points: Point, reference: Point) -> np.ndarray:
        return 2 * np.sqrt(points["probs"])

    def _conjugate(self, data: Observations, known: Point, prior: Prior) -> Conjugate | None:
        if not isinstance(prior, DirichletRows):
            return None

        def factorize() -> tuple[np.ndarray, np.ndarray]:
            indicators = np.equal(data.y.T, np.arange(prior.shape[1])) * 1.0
            table = special.xlogy(indicators, prior.simplex.known_factors[:, None]).sum(axis=-1)
            return table, indicators

        return Conjugate(factorize, partial(update_rows, prior))
