"""Data and likelihoods of models whose rows are independent given the parameters."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayesmodels._backend.types import Values
from bayesmodels._core import results
from bayesmodels._core.contract import Data, Keywords, Likelihood
from bayesmodels._core.description import Description
from bayesmodels._core.fingerprint import Fingerprint
from bayesmodels._input.arrays import as_column, as_floats, place, require_same_rows, row_labels
from bayesmodels._input.labels import decode
from bayesmodels._input.predictors import read_response
from bayesmodels._input.room import require_room
from bayesmodels._input.types import Coords, DataLike
from bayesmodels.exact.observations import Distribution

if TYPE_CHECKING:
    from bayesmodels._backend.scope import Scope

_BLOCK = 2**18  # entries of y that are worked on at a time, so that little is held at once


class RowData(Data):
    """One observation for each row. Rows whose y is NaN are kept, and say nothing."""

    dim: ClassVar[str] = "obs"
    y: np.ndarray

    @property
    @abstractmethod
    def labels(self) -> pd.Index:
        """One for each row."""

    @property
    @abstractmethod
    def inputs(self) -> np.ndarray:
        """What each row's distribution depends on, with the rows along the first axis."""

    @cached_property
    def seen(self) -> np.ndarray | slice:
        """An index of the observed rows that does not copy if all are."""
        gaps = np.isnan(self.y)
        return ~gaps if gaps.any() else slice(None)

    @property
    def n_observed(self) -> int:
        return int(np.count_nonzero(~np.isnan(self.y)))

    def coords(self) -> Coords:
        return {self.dim: self.labels[self.seen]}

    def fingerprint(self) -> Fingerprint:
        return Fingerprint.of_values(self.y)

    def as_given(self, y: np.ndarray, gaps: np.ndarray) -> np.ndarray:
        """Simulated values in the form that users pass, with NaN at the `gaps`."""
        return np.where(gaps, np.nan, y) if gaps.any() else y


class IndependentRows[D: RowData](Likelihood[D]):
    """A likelihood that follows from the distribution of each row."""

    discrete: bool = False

    def __init__(self, data: D) -> None:
        self.data = data

    @abstractmethod
    def distribution(self, values: Values, inputs: np.ndarray) -> Distribution:
        """The distribution of y at the rows `inputs`, broadcasting to (value, row).

        Here every parameter is a stack, known ones too.
        """

    def new_rows(self, new: Keywords) -> tuple[np.ndarray, pd.Index]:
        """The inputs and labels of the rows that `predict` is asked for."""
        return self.data.inputs, self.data.labels

    def stacked(self, values: Values, count: int) -> Values:
        """Each parameter as a stack of `count`. One that is not a number needs its own rule."""
        return {name: np.broadcast_to(value, count) for name, value in values.items()}

    @property
    def width(self) -> int:
        """How many numbers the distribution of one row takes."""
        return 1

    def blocks(
        self, values: Values, count: int, inputs: np.ndarray
    ) -> Iterator[tuple[slice, Values]]:
        """The stacks, a few values at a time, with their places."""
        stacks = self.stacked(values, count)
        step = max(1, _BLOCK // max(1, len(inputs) * self.width))
        for start in range(0, count, step):
            part = slice(start, start + step)
            yield part, {name: stack[part] for name, stack in stacks.items()}

    @property
    def y(self) -> np.ndarray:
        """The observed values."""
        y = self.data.y[self.data.seen]
        return y.astype(np.int64) if self.discrete else y

    def log_density(self, values: Values, count: int) -> np.ndarray:
        y, inputs, totals = self.y, self.data.inputs[self.data.seen], np.empty(count)
        for part, stacks in self.blocks(values, count, inputs):
            totals[part] = self.distribution(stacks, inputs).log_density(y).sum(axis=1)
        return totals

    def observed(self, values: Values) -> xr.DataArray:
        return results.dataset({"y": (self.data.dim, self.y)}, self.data.coords())["y"]

    def pointwise(
        self, values: Values, count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        y, inputs = self.y, self.data.inputs[self.data.seen]
        terms, draws = np.empty((count, len(y))), np.empty((count, len(y)), y.dtype)
        for part, stacks in self.blocks(values, count, inputs):
            law = self.distribution(stacks, inputs)
            terms[part] = self.row_densities(law, stacks, inputs, y)
            draws[part] = law.draw(draws[part].shape, rng)
        return terms, draws

    def row_densities(
        self, law: Distribution, stacks: Values, inputs: np.ndarray, y: np.ndarray
    ) -> np.ndarray:
        """Those of `law`, unless a model has a more accurate way from its parameters."""
        return law.log_density(y)

    def draws(
        self, values: Values, count: int, rng: np.random.Generator, inputs: np.ndarray
    ) -> np.ndarray:
        """Draws of y at the rows `inputs`, (count, row)."""
        draws = np.empty((count, len(inputs)), np.int64 if self.discrete else float)
        for part, stacks in self.blocks(values, count, inputs):
            draws[part] = self.distribution(stacks, inputs).draw(draws[part].shape, rng)
        return draws

    def simulate(self, values: Values, rng: np.random.Generator) -> xr.Dataset:
        data = self.data
        gaps = np.isnan(data.y) & bool(data.n_observed)
        y = data.as_given(self.draws(values, 1, rng, data.inputs)[0], gaps)
        return results.dataset({"y": (data.dim, y)}, {data.dim: data.labels}, portable=False)

    def predict(
        self, values: Values, count: int, rng: np.random.Generator, new: Keywords
    ) -> xr.Dataset:
        (inputs, labels), dim = self.new_rows(new), self.data.dim
        require_room(count * len(labels), "the predictions", "thin idata, or ask for fewer rows")
        y = self.draws(values, count, rng, inputs)
        return results.dataset({"y": (("sample", dim), y)}, {dim: labels})

    def observe(self, scope: "Scope", law: Distribution) -> None:
        """Add `y` to the PyMC model, given its distribution in terms of the model's variables."""
        scope.observe(type(law).__name__, law.pymc_arguments(), self.y, (self.data.dim,))


@dataclass(frozen=True, eq=False)
class Table(RowData):
    """A column of numbers `y`, beside other named columns with one number for each row."""

    y: np.ndarray
    columns: pd.DataFrame

    @classmethod
    def read(cls, y: object, **columns: object) -> Self:
        """Each other column is one number for all rows, or has as many rows as `y`."""
        values, labels = read_response(y), row_labels(y)
        table = pd.DataFrame(index=pd.RangeIndex(len(values)) if labels is None else labels)
        for name, given in columns.items():
            if (column := as_floats(as_column(given), name)).ndim > 1:
                raise ValueError(f"{name} must be one column; got shape {column.shape}")
            if column.ndim:
                require_same_rows(y, len(values), given, len(column), name)
            table[name] = np.broadcast_to(column, len(values))
        return cls(values, table)

    @property
    def labels(self) -> pd.Index:
        return self.columns.index

    @property
    def inputs(self) -> np.ndarray:
        return self.columns.to_numpy(float)

    def store(self) -> xr.Dataset:
        variables = {k: ("obs", np.asarray(x)) for k, x in {"y": self.y, **self.columns}.items()}
        return results.dataset(variables, {"obs": self.labels})

    @classmethod
    def restore(cls, stored: xr.Dataset, spec: Description) -> Self:
        columns = {
            k: x.values
            for k, x in stored.items()
            if k not in ("y", "y_data") and x.dims == ("obs",)
        }
        return cls(stored["y"].values.astype(float), pd.DataFrame(columns, decode(stored["obs"])))

    @classmethod
    def blank(cls, n: int | None, keywords: Keywords, spec: Description) -> DataLike:
        lengths = [len(x) for k, v in keywords.items() if (x := as_floats(v, k)).ndim]
        if n is None and not lengths:
            raise TypeError("simulate needs n, or like=, to say how many rows to make")
        require_room(2 * (n := n or lengths[0]), f"{n:,} rows", "simulate fewer")
        return np.full(n, np.nan)


class TableLikelihood(IndependentRows[Table]):
    """The likelihood of a `Table`, written once for NumPy and PyMC.

    `arguments` takes scalar parameters and the table's columns by name, and returns the
    parameters of `family` as a list. It is called on various sets of rows, so it must treat each
    row by itself.
    """

    def __init__(
        self, data: Table, family: type[Distribution], arguments: Callable[..., Sequence[object]]
    ) -> None:
        super().__init__(data)
        self.family, self.arguments, self.discrete = family, arguments, family.discrete
        y = data.y
        if (
            wrong := (y < family.lower) | (y > family.upper) | (family.discrete & (y % 1 > 0))
        ).any():
            raise ValueError(
                f"y must hold values that a {family.__name__} can take; "
                f"got {y[wrong][0]:g}{place(wrong)}"
            )

    def distribution(self, values: Values, inputs: np.ndarray) -> Distribution:
        columns = dict(zip(self.data.columns, inputs.T, strict=True))
        return self.family(*self.arguments(**{k: x[:, None] for k, x in values.items()}, **columns))

    def add_to(self, scope: "Scope", variables: Values) -> None:
        seen = self.data.columns.iloc[self.data.seen]
        columns = {name: scope.data(name, seen[name].to_numpy(), ("obs",)) for name in seen}
        inputs = {name: scope.input(value) for name, value in variables.items()}
        self.observe(scope, self.family(*self.arguments(**inputs, **columns)))
