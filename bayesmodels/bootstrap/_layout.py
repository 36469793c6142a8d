"""What a statistic returns, as one flat row of numbers and back."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesmodels._core import results
from bayesmodels._core.description import require_known
from bayesmodels._core.posterior import scalar_names
from bayesmodels._core.spec import Spec, aligned
from bayesmodels._input.arrays import as_floats, as_labelled
from bayesmodels._runs.repeating import Failed

type AxisLabels = Mapping[str, pd.Index]

type Value = float | np.ndarray | pd.Series | pd.DataFrame
"""Numbers in the form that the statistic gave them. Named entries make a Series or a table."""

UNNAMED = "statistic"


@dataclass(frozen=True, eq=False)
class Layout:
    """The variables of a statistic, each with the labels of its axes."""

    axes: Mapping[Any, AxisLabels]  # by name, which may be anything hashable
    named: bool  # whether values are shown as a Series; if not, there is one variable

    @classmethod
    def of(cls, value: object, name: str) -> "Layout":
        """The layout of a number, an array, a Series, a dict of those, or a fitted spec."""
        parts = _parts(value)
        if parts is None:
            layout = cls({UNNAMED: _axes(UNNAMED, value, name)}, False)
        else:
            layout = cls({key: _axes(key, part, name) for key, part in parts.items()}, True)
        if not layout.size:
            raise ValueError(f"{name} must return at least one number; got {value!r}")
        return layout

    @property
    def shapes(self) -> dict[Hashable, tuple[int, ...]]:
        return {key: tuple(map(len, axes.values())) for key, axes in self.axes.items()}

    @property
    def size(self) -> int:
        return sum(map(math.prod, self.shapes.values()))

    @property
    def labels(self) -> list[Hashable]:
        """A name for each number, as ArviZ writes them."""
        return [
            label
            for key, axes in self.axes.items()
            for label in scalar_names(key, [list(labels) for labels in axes.values()])
        ]

    def columns(self, key: Hashable) -> slice:
        """Where one variable lies in the row."""
        edges = np.cumsum([0, *map(math.prod, self.shapes.values())])
        at = list(self.axes).index(key)
        return slice(edges[at], edges[at + 1])

    def split(self, rows: np.ndarray) -> dict[Hashable, np.ndarray]:
        """A copy of each variable in a row, or in a stack of rows, in its own shape."""
        return {
            key: rows[..., self.columns(key)].reshape(rows.shape[:-1] + shape).copy()
            for key, shape in self.shapes.items()
        }

    def dataset(self, rows: np.ndarray, *dims: str) -> xr.Dataset:
        """The same with labels. `dims` name the axes along which the rows are stacked."""
        coords = {dim: labels for axes in self.axes.values() for dim, labels in axes.items()}
        coords |= zip(dims, map(pd.RangeIndex, rows.shape), strict=False)
        variables = {str(key): ((*dims, *self.axes[key]), x) for key, x in self.split(rows).items()}
        return results.dataset(variables, coords)

    def flat(self, value: object) -> np.ndarray:
        """The row for a value of this layout. Named entries are matched by name."""
        if not self.named:
            if isinstance(value, float) and not next(iter(self.axes.values())):
                return np.array([value])
            parts: Mapping[Hashable, object] = dict.fromkeys(self.axes, value)
        else:
            parts = _parts(value) or {}
        pieces = []
        for key, axes in self.axes.items():
            if key not in parts:
                raise Failed(f"the result had no {key!r}")
            part = parts[key]
            if isinstance(part, pd.Series | pd.DataFrame) and part.ndim == len(axes):
                for axis, labels in enumerate(axes.values()):
                    if not part.axes[axis].equals(labels):
                        part = part.reindex(labels, axis=axis)
            piece = as_floats(part, "the result", gaps=True, infinite=True)
            if piece.shape != tuple(map(len, axes.values())):
                raise Failed("the result changed its shape")
            pieces.append(piece.ravel())
        return np.concatenate(pieces)

    def finite(self, value: object) -> np.ndarray:
        """The row for one replicate, which fails unless all of it is finite."""
        row = self.flat(value)
        if not np.isfinite(row).all():
            raise Failed("the result was not finite")
        return row

    def shaped(self, values: np.ndarray) -> Value:
        """A row, or a stack of rows, in the form that users get."""
        if self.named:
            if values.ndim == 1:
                return pd.Series(values, self.labels, copy=True)
            return pd.DataFrame(values, columns=self.labels, copy=True)
        (array,) = self.split(values).values()
        return array if array.ndim else float(array)


def _parts(value: object) -> Mapping[Any, object] | None:
    """The entries of a value by name, or None if they have no names."""
    if isinstance(value, Spec):
        return require_known(value, "a spec that a statistic returns")
    if isinstance(value, pd.Series):
        return value.to_dict() if value.index.is_unique else None
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return dict(zip(value._fields, value, strict=True))
    return value if isinstance(value, Mapping) else None


def _axes(key: Hashable, value: object, name: str) -> AxisLabels:
    """The labels along each axis of one entry. `name` is the function that returned it."""
    if value is None:
        raise TypeError(f"{name} must return numbers; got None")
    shape = as_floats(value, f"what {name} returns", gaps=True, infinite=True).shape
    table = as_labelled(value)
    labelled = isinstance(table, pd.Series | pd.DataFrame)
    labels = table.axes if labelled else map(pd.RangeIndex, shape)
    return {f"{key}_dim_{axis}": index for axis, index in enumerate(labels)}


def require_callable(function: object, name: str) -> None:
    if not callable(function):
        raise TypeError(f"{name} must be a function; got a {type(function).__name__}")


def read_estimate(value: object, name: str) -> tuple[Layout, np.ndarray]:
    """The layout and row of a statistic on the data themselves."""
    layout = Layout.of(value, name)
    row = layout.flat(value)
    if (broken := np.flatnonzero(~np.isfinite(row))).size:
        where = f" for {layout.labels[broken[0]]}" if len(row) > 1 else ""
        raise ValueError(
            f"{name} must be finite on the data; got {row[broken[0]]}{where}. Missing values "
            "reach it as they are, and a constant column has no correlation"
        )
    return layout, row


def aligned_fit(value: object, reference: object) -> object:
    """Refuse an unconverged fit, and relabel any other like `reference`. Other values pass."""
    if not isinstance(value, Spec):
        return value
    if hasattr(value, "convergence") and not value.convergence.converged:
        raise Failed("the fit did not converge")
    return aligned(value, reference) if isinstance(reference, type(value)) else value
