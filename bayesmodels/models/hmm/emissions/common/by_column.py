"""A dict of emissions, one for each column of y, as one emission."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import cycle
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
from numpy import ndarray

from bayesmodels._backend.types import Tensor, Values
from bayesmodels._core.description import declare, setting
from bayesmodels._core.parameters import Slot, describe
from bayesmodels._core.series.data import Variables
from bayesmodels._input.arrays import as_array, as_floats, as_labelled, column_labels
from bayesmodels._input.types import Coords, DataLike
from bayesmodels.exact.domains import Domain
from bayesmodels.models.hmm.covariates import Chosen, together
from bayesmodels.models.hmm.data import Categories, Observations, Point
from bayesmodels.models.hmm.emissions.common.base import Emission, MStep, Outlook

if TYPE_CHECKING:
    from bayesmodels.models.hmm._pymc.rows import Rows


class ByColumn(Emission):
    """The columns are independent given the state. A parameter's name has its column's in front."""

    _ARGUMENTS = declare(parts=setting(lambda value, name: value, recorded=False))

    def __init__(self, parts: Mapping[str, Emission]) -> None:
        super().__init__(parts=dict(parts))

    def __repr__(self) -> str:
        return describe(self.parts)

    def _prefixed(self, attribute: str) -> tuple[str, ...]:
        parts = self.parts.items()
        return tuple(f"{key}_{name}" for key, part in parts for name in getattr(part, attribute))

    _SCALES = cached_property(lambda self: self._prefixed("_SCALES"))
    _ROWS = cached_property(lambda self: self._prefixed("_ROWS"))
    _ANGLES = cached_property(lambda self: self._prefixed("_ANGLES"))
    _shared = cached_property(lambda self: self._prefixed("_shared"))

    @cached_property
    def _CODED(self) -> tuple[int, ...]:  # type: ignore[override]
        return tuple(j for j, part in enumerate(self.parts.values()) if part._CODED)

    @cached_property
    def _SLOW_MOMENTS(self) -> bool:  # type: ignore[override]
        return any(part._SLOW_MOMENTS for part in self.parts.values())

    @cached_property
    def _covariates(self) -> Chosen:
        return together(part._covariates for part in self.parts.values())

    @cached_property
    def _lags(self) -> tuple[int, ...]:
        lags = tuple(sum(part._lags) for part in self.parts.values())
        return lags if any(lags) else ()

    @cached_property
    def _memory(self) -> int:
        return max(part._memory for part in self.parts.values())

    @property
    def _discrete(self) -> bool:
        return all(part._discrete for part in self.parts.values())

    @property
    def _family(self) -> str | None:
        families = {part._family for part in self.parts.values()}
        return families.pop() if len(families) == 1 else None

    # Handing each part its share.

    def _values(self, values: Values) -> list[Point]:
        parts = self.parts.items()
        return [{k: values[f"{key}_{k}"] for k in part._names} for key, part in parts]

    def _each(
        self, data: Observations, point: Point
    ) -> Iterator[tuple[Emission, Observations, Point]]:
        return zip(self.parts.values(), data.by_column, self._values(point), strict=True)

    def _free(self, free: Collection[str]) -> list[list[str]]:
        parts = self.parts.items()
        return [[k for k in part._names if f"{key}_{k}" in free] for key, part in parts]

    def _joined[T](self, found: Iterable[Mapping[str, T]]) -> dict[str, T]:
        pairs = zip(self.parts, found, strict=True)
        return {f"{key}_{name}": x for key, theirs in pairs for name, x in theirs.items()}

    def _count_of_states(self, point: Point) -> int:
        return len(point[self._names[0]])

    def _narrowed(self, weights: ndarray, part: Emission, point: Point) -> ndarray:
        """Weights of histories, summed over the states that are older than `part` remembers."""
        size = min(len(weights), self._count_of_states(point) ** (part._memory + 1))
        return (
            weights if size == len(weights) else weights.reshape(-1, size, weights.shape[1]).sum(0)
        )

    def _widened(self, x: ndarray, point: Point, axis: int) -> ndarray:
        """An array over a part's histories, for the longest ones."""
        size = self._count_of_states(point) ** (self._memory + 1)
        return x if x.shape[axis] == size else x.take(np.arange(size) % x.shape[axis], axis)

    # The shapes.

    @property
    def _shapes(self) -> dict[str, tuple[int, ...]]:
        return self._joined(part._shapes for part in self.parts.values())

    @property
    def _DIMS(self) -> dict[str, tuple[str, ...]]:  # type: ignore[override]
        return self._joined(part._DIMS for part in self.parts.values())

    def _columns(self) -> int:
        return len(self.parts)

    def _core_ndim(self, name: str) -> int:
        each = ({k: part._core_ndim(k) for k in part._names} for part in self.parts.values())
        return self._joined(each)[name]

    def _check_states(self, states: int) -> None:
        for key, part in self.parts.items():
            try:
                part._check_states(states)
            except ValueError as error:
                raise ValueError(f"in the emission for {key!r}, {error}") from None

    def _slots(self, data: Observations, states: int) -> dict[str, Slot]:
        slots = {}
        for (key, part), column in zip(self.parts.items(), data.by_column, strict=True):
            for name, slot in part._slots(column, states).items():
                dims = (slot.dims[0], *(f"{key}_{dim}" for dim in slot.dims[1:]))
                slots[f"{key}_{name}"] = slot._replace(dims=dims)
        return slots

    def _coords(self, data: Observations) -> Coords:
        return self._joined(part._coords(column) for part, column in self._with_data(data))

    def _with_data(self, data: Observations) -> Iterator[tuple[Emission, Observations]]:
        return zip(self.parts.values(), data.by_column, strict=True)

    # The data.

    def _encode(self, y: DataLike) -> tuple[DataLike, Categories]:
        table, columns = self._matched(y), {}
        coded: dict[int, pd.Index] = {}
        for j, (key, part) in enumerate(self.parts.items()):
            try:
                column, categories = part._encode(table[key])
            except ValueError as error:
                raise ValueError(f"in the column {key!r}, {error}") from None
            columns[key] = as_floats(column, f"y's column {key!r}", gaps=True)
            coded |= dict.fromkeys([j], categories[0]) if categories else {}
        return pd.DataFrame(columns, table.index), coded

    def _matched(self, y: DataLike) -> pd.DataFrame:
        """y with the emissions' keys as its columns: by name or, if it has none, by position."""
        keys, table = list(self.parts), as_labelled(y)
        if isinstance(table, pd.Series):
            table = table.to_frame(keys[0] if len(keys) == 1 else table.name)
        if (labels := column_labels(table, "y")) is None:
            values = as_array(table, "y")
            table = pd.DataFrame(values.reshape(len(values), -1) if values.ndim == 1 else values)
            table, labels = table.infer_objects(), table.columns
        names = list(map(str, labels))
        if labels.equals(pd.RangeIndex(len(keys))) and set(names) != set(keys):
            names = keys
        if absent := [key for key in keys if key not in names]:
            raise ValueError(
                f"y must have a column for each of the emissions {keys}; it lacks {absent[0]!r}, "
                f"and has {names}"
            )
        if spare := [name for name in names if name not in keys]:
            raise ValueError(
                f"y has the column {spare[0]!r}, for which there is no emission. Pass y[{keys}], "
                "and any covariates as x="
            )
        return table.set_axis(names, axis=1)

    def _check_data(self, data: Observations) -> None:
        if data.columns is None or list(map(str, data.columns)) != list(self.parts):
            raise ValueError(
                f"idata must be a fit with emissions for {list(self.parts)}, in that order"
            )
        for part, column in self._with_data(data):
            part._check_data(column)

    def _check_rows(self, data: Observations) -> None:
        for part, column in self._with_data(data):
            part._check_rows(column)

    def _for_data(self, data: Observations) -> Self:
        parts = (part._for_data(column) for part, column in self._with_data(data))
        return type(self)(dict(zip(self.parts, parts, strict=True)))

    def _collapsible(self, data: Observations) -> list[ndarray]:
        return [
            x for part, y in self._with_data(data) if part._SCALES for x in part._collapsible(y)
        ]

    def _record(self, data: Observations) -> str:
        return "; ".join(
            filter(None, (part._record(column) for part, column in self._with_data(data)))
        )

    # The distribution.

    def _log_densities(self, data: Observations, point: Point) -> ndarray:
        tables = (part._table(y, own) for part, y, own in self._each(data, point))
        return np.array([self._widened(table, point, 0) for table in tables])

    def _draw(
        self, data: Observations, point: Point, path: ndarray, rng: np.random.Generator
    ) -> ndarray:
        return np.hstack(
            [part._draw(y, own, path, rng) for part, y, own in self._each(data, point)]
        )

    def _redraw(
        self, data: Observations, point: Point, states: ndarray, rng: np.random.Generator
    ) -> ndarray:
        K, each = self._count_of_states(point), enumerate(self._each(data, point))
        draws = np.empty(states.shape)
        for j, (part, y, own) in each:
            recent = states[:, [j]] % K ** (part._memory + 1) if self._memory else states[:, [j]]
            draws[:, j] = part._redraw(y, own, recent, rng)[:, 0]
        return draws

    def _log_cuts(self, data: Observations, point: Point) -> ndarray:
        cuts = (part._log_cuts(y, own) for part, y, own in self._each(data, point))
        return np.concatenate([self._widened(x, point, 2) for x in cuts], axis=3)

    def _y_moments(
        self, data: Observations, point: Point, outlook: Outlook
    ) -> tuple[ndarray, ndarray]:
        found = [
            part._y_moments(
                y, own, outlook._replace(weights=self._narrowed(outlook.weights.T, part, point).T)
            )
            for part, y, own in self._each(data, point)
        ]
        mean, sd = np.concatenate(found, axis=-1)
        return mean, sd

    def _law(self, data: Observations, point: Point) -> dict[str, ndarray]:
        laws = [part._law(y, own) for part, y, own in self._each(data, point)]
        return {
            name: np.concatenate(np.broadcast_arrays(*(np.atleast_2d(x[name]) for x in laws)), -1)
            for name in laws[0]
        }

    def _forecast_extras(self, point: Point, probabilities: ndarray) -> Variables:
        extras: Variables = {}
        for (key, part), own in zip(self.parts.items(), self._values(point), strict=True):
            for name, (dims, x) in part._forecast_extras(own, probabilities).items():
                extras[f"{key}_{name.removeprefix('y_')}"] = (dims[0], f"{key}_{dims[1]}"), x
        return extras

    def _table_graph(self, rows: "Rows", values: Values) -> Tensor:
        tables = []
        for j, (part, own) in enumerate(
            zip(self.parts.values(), self._values(values), strict=True)
        ):
            table, size = part._table_graph(rows.column(j), own), rows.states ** (part._memory + 1)
            histories = np.arange(rows.states ** (self._memory + 1))
            tables.append(table if size == len(histories) else table[:, histories % size])
        return sum(tables[1:], tables[0])

    def _draw_graph(self, rows: "Rows", values: Values, path: Tensor) -> Tensor:
        pairs = enumerate(zip(self.parts.values(), self._values(values), strict=True))
        return rows.side_by_side(
            [part._draw_graph(rows.column(j), own, path) for j, (part, own) in pairs]
        )

    # Fitting.

    def _has_closed_step(self, free: Collection[str]) -> bool:
        pairs = zip(self.parts.values(), self._free(free), strict=True)
        return all(part._has_closed_step(own) for part, own in pairs if own)

    def _start_values(self, data: Observations) -> Point:
        return self._joined(part._start_values(column) for part, column in self._with_data(data))

    def _features(self, data: Observations) -> ndarray:
        return np.vstack([part._features(column) for part, column in self._with_data(data)])

    def _partitions(
        self, data: Observations, states: int, rng: np.random.Generator
    ) -> Iterator[ndarray]:
        """By all the columns together, and by each one alone, in turn."""
        alone = [x._partitions(y, states, rng) for x, y in self._with_data(data) if y.n_observed]
        return map(next, cycle([super()._partitions(data, states, rng), *alone]))

    def _m_step(self, step: MStep) -> Point:
        data, weights, point, free, regularize = step
        return self._joined(
            part._m_step(
                MStep(column, self._narrowed(weights, part, point), own, names, regularize)
            )
            if names
            else {}
            for (part, column, own), names in zip(
                self._each(data, point), self._free(free), strict=True
            )
        )

    def _pullback(
        self, data: Observations, weights: ndarray, point: Point, free: Collection[str]
    ) -> Point:
        return self._joined(
            part._pullback(column, self._narrowed(weights, part, point), own, names)
            if names
            else {}
            for (part, column, own), names in zip(
                self._each(data, point), self._free(free), strict=True
            )
        )

    def _errors(self, data: Observations, point: Point, counts: ndarray) -> Point:
        return self._joined(
            part._errors(y, own, counts) for part, y, own in self._each(data, point)
        )

    def _domains(self, data: Observations, states: int) -> dict[str, Domain]:
        return self._joined(part._domains(column, states) for part, column in self._with_data(data))

    def _has_collapsed(self, data: Observations, point: Point, free: Collection[str]) -> bool:
        pairs = zip(self._each(data, point), self._free(free), strict=True)
        return any(part._has_collapsed(y, own, names) for (part, y, own), names in pairs if names)

    def _position(self, points: Point, reference: Point) -> ndarray:
        each = zip(self.parts.values(), self._values(points), self._values(reference), strict=True)
        return np.concatenate([part._position(own, theirs) for part, own, theirs in each], axis=-1)
