"""What regressions share: rows of predictors, a basis, and weights with a Gaussian prior."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayesmodels._backend.types import Operand, Tensor
from bayesmodels._core import provenance, results
from bayesmodels._core.contract import Keywords, Model
from bayesmodels._core.description import Description, declare, parameter, setting
from bayesmodels._core.parameters import Kind, Slot, check_parameter, kind_of
from bayesmodels._core.rows import IndependentRows, RowData
from bayesmodels._core.spec import Spec
from bayesmodels._core.target import SpecTarget
from bayesmodels._input.arrays import as_flag
from bayesmodels._input.labels import decode
from bayesmodels._input.predictors import Columns, Predictors, pair_with, read_predictors
from bayesmodels._input.room import require_room
from bayesmodels._input.types import Coords, DataLike
from bayesmodels.exact.domains import POSITIVE
from bayesmodels.exact.regression import least_squares
from bayesmodels.models.regression.design import (
    ByTerm,
    Design,
    build_design,
    default_prior,
    marked,
    per_term,
    review_fitted,
    review_later,
)
from bayesmodels.models.regression.gaussian_weights import GaussianWeights

if TYPE_CHECKING:
    from bayesmodels._backend.scope import Scope

_HYPERPARAMETERS = ("prior_mean", "prior_sd")


@dataclass(frozen=True, eq=False)
class RegressionData(RowData):
    """A response with its predictors, and the design matrix made of those."""

    y: np.ndarray
    x: Predictors
    design: Design

    @property
    def offset(self) -> np.ndarray | float:
        """The part of the linear predictor that has no weight."""
        return 0.0

    @property
    def observed(self) -> tuple[np.ndarray, np.ndarray]:
        """The design and y less its offset, in the rows that have a y."""
        y = self.y - self.offset if np.any(self.offset) else self.y
        return self.design.matrix[self.seen], y[self.seen]

    @property
    def labels(self) -> pd.Index:
        return self.x.labels

    @property
    def inputs(self) -> np.ndarray:
        return self.design.matrix

    @cached_property
    def factor(self) -> least_squares.Factor:
        empty = least_squares.Factor.empty(len(self.design.terms))
        return empty.with_rows(*self.observed)

    def at(self, spec: Description, x: object) -> tuple[np.ndarray, np.ndarray | float]:
        """The design and the offset of new rows."""
        return later_design(spec, read_predictors(x, self.x.columns)).matrix, 0.0

    def remembered(self) -> dict[str, object]:
        """The attributes by which a fitted spec reads later rows as these were read."""
        return {"_columns": self.x.columns}

    def summarised(self, factor: least_squares.Factor) -> "RegressionData":
        """The same columns with no rows, and `factor` in their place."""
        x = self.x._replace(values=self.x.values[:0].copy(), labels=pd.RangeIndex(0))
        design = self.design._replace(matrix=self.design.matrix[:0].copy())
        rows = RegressionData(np.empty(0), x, design)
        rows.__dict__["factor"] = factor
        return rows

    def followed_by(self, more: Self) -> Self:
        values = np.vstack([self.x.values, more.x.values])
        return replace(
            self,
            y=np.concatenate([self.y, more.y]),
            x=self.x._replace(values=values, labels=pd.RangeIndex(len(values))),
            design=self.design._replace(matrix=np.vstack([self.inputs, more.inputs])),
        )

    def coords(self) -> Coords:
        coords = super().coords() | {"term": self.design.terms}
        if self.x.columns.names:
            coords["predictor"] = pd.Index(self.x.columns.names, dtype=object)
        return coords

    def store(self) -> xr.Dataset:
        x = {"x": (("obs", "predictor"), self.x.values)} if self.x.columns.names else {}
        stored = results.dataset({"y": ("obs", self.y), **x}, {**self.coords(), "obs": self.labels})
        return stored.assign_attrs(numbered_columns=1) if self.x.columns.numbered else stored

    @classmethod
    def restore(cls, stored: xr.Dataset, spec: Description) -> "RegressionData":
        x = stored.get("x", stored.get("x_before_basis"))
        values = np.empty((stored.sizes["obs"], 0)) if x is None else x.values
        names = () if x is None else tuple(map(str, stored["predictor"].values))
        unnamed = read_predictors(values[:0]).columns.names
        columns = Columns(names, names != unnamed, "numbered_columns" in stored.attrs)
        predictors = Predictors(values, columns, decode(stored["obs"]))
        design = build_design(predictors, spec.intercept, spec.basis)
        return RegressionData(stored["y"].values.astype(float), marked(predictors, design), design)

    @classmethod
    def blank(cls, n: int | None, keywords: Keywords, spec: Description) -> DataLike:
        if n is None and keywords.get("x") is None:
            raise TypeError("simulate needs n, x= or like=, to say how many rows to make")
        require_room(2 * (n or 0), f"{n or 0:,} rows", "simulate fewer")
        return np.full(n or len(read_predictors(keywords["x"], spec._columns).values), np.nan)


def _check_basis(value: object, name: str) -> object:
    if value is not None and (not callable(value) or isinstance(value, type)):
        raise TypeError(f"basis must be a function of x, such as Polynomial(3); got {value!r}")
    return value


def _check_hyperparameter(value: object, name: str) -> object:
    """A known one may have an entry for each term, and an unknown one is a single number."""
    ndim = int(kind_of(value) is Kind.KNOWN)
    if name == "prior_sd":
        return check_parameter(value, name, POSITIVE, ndim, open_ends=True, infinite=True)
    return check_parameter(value, name, ndim=ndim)


def _is_learned(spec: Description, name: str) -> bool:
    return spec.weights is None and kind_of(getattr(spec, name)) in (Kind.PRIOR, Kind.BORROWED)


class RegressionSpec[T: SpecTarget](Spec[T]):
    """A model whose rows are independent given `weights`, which is its last parameter."""

    _ARGUMENTS = declare(
        intercept=setting(as_flag, recorded=False),
        basis=setting(_check_basis, recorded=False),
        **dict.fromkeys(_HYPERPARAMETERS, parameter(_check_hyperparameter, when=_is_learned)),
    )
    _columns: Columns | None = None  # the predictors that fitted weights belong to
    _fixed_prior: GaussianWeights | None = None

    def __init__(self, **arguments: object) -> None:
        super().__init__(**arguments)
        if self.weights is not None and not (self.prior_mean is None and self.prior_sd is None):
            raise ValueError(
                "pass either weights or prior_mean and prior_sd, which it replaces; got both"
            )


def read_rows(spec: RegressionSpec, y: object, n_rows: int, x: object) -> tuple[Predictors, Design]:
    """The predictors that go with `y`, and their design."""
    predictors = pair_with(y, n_rows, x, spec._columns)
    if spec._columns is not None:
        return predictors, later_design(spec, predictors)
    design = build_design(predictors, spec.intercept, spec.basis)
    return review_fitted(predictors, design, spec.intercept), design


def later_design(spec: Description, x: Predictors) -> Design:
    """The design of rows that the weights were not fitted to."""
    review_later(x, design := build_design(x, spec.intercept, spec.basis))
    return design


def flat_prior(size: int) -> GaussianWeights:
    return GaussianWeights(np.zeros(size), np.zeros((size, size)))


def weights_prior(
    spec: RegressionSpec, data: RegressionData, scale: Callable[[], tuple[float, float]]
) -> GaussianWeights:
    """The prior that `prior_mean` and `prior_sd` describe.

    For the default, `scale` gives the center and the spread of the linear predictor.
    """
    if spec._fixed_prior is not None:
        return spec._fixed_prior
    terms, (shifted, scaled) = data.design.terms, (k in spec.parameters for k in _HYPERPARAMETERS)
    if spec.prior_sd is None or isinstance(spec.prior_sd, ByTerm):
        default = default_prior(data.design.matrix[data.seen], spec.intercept, *scale())
        mean, rows = default.mean, default.rows
    else:
        sds = per_term(1 if scaled else spec.prior_sd, "prior_sd", terms)
        mean, rows = np.zeros(len(terms)), np.diag(1 / sds)
    means = spec.prior_mean if isinstance(spec.prior_mean, ByTerm) else ByTerm()
    if isinstance(spec.prior_sd, ByTerm):  # as with a vector, those weights are around 0
        places = spec.prior_sd.places("prior_sd", terms)
        rows[places] = np.eye(len(terms))[places] / np.array(list(spec.prior_sd.values()))[:, None]
        mean[places] = 0
    if means:
        before, places = mean.copy(), means.places("prior_mean", terms)
        mean[places] = list(means.values())
        if 0 not in places and rows[0, 0]:  # the fit at the mean row stays where it was
            mean[0] -= rows[0] @ (mean - before) / rows[0, 0]
    elif not (spec.prior_mean is None or isinstance(spec.prior_mean, ByTerm)):
        mean = per_term(0 if shifted else spec.prior_mean, "prior_mean", terms)
    return GaussianWeights(mean, rows, shifted, scaled)


def weights_slots(
    spec: RegressionSpec, data: RegressionData, default: Callable[[], GaussianWeights]
) -> dict[str, Slot]:
    """The slots of a vector of weights, and of the mean and the sd of its prior."""
    if kind_of(spec.weights) is Kind.KNOWN:
        per_term(spec.weights, "weights", data.design.terms)
    weights = Slot((len(data.design.terms),), ("term",), default)
    return {**dict.fromkeys(_HYPERPARAMETERS, Slot()), "weights": weights}


class RegressionLikelihood[D: RegressionData](IndependentRows[D]):
    """Rows whose distributions depend on the design times the weights."""

    new_data = ("x",)

    def __init__(self, spec: RegressionSpec, data: D) -> None:
        self.spec, self.data = spec, data

    def coords(self) -> Coords:
        features = self.data.design.terms[self.spec.intercept :]
        made = self.spec.basis is not None and len(features)
        return super().coords() | ({"feature": features} if made else {})

    def new_rows(self, new: Keywords) -> tuple[np.ndarray, pd.Index]:
        x = self.data.x if new.get("x") is None else read_predictors(new["x"], self.data.x.columns)
        return later_design(self.spec, x).matrix, x.labels

    def linear_predictor(self, scope: "Scope", weights: Operand) -> Tensor:
        """The design times the weights, with the predictors as `pm.Data`."""
        data, basis = self.data, self.spec.basis
        weights, first = scope.input(weights), int(self.spec.intercept)
        if data.x.columns.names:
            name = "x" if basis is None else "x_before_basis"
            features = scope.data(name, data.x.values[data.seen], ("obs", "predictor"))
        if len(data.design.terms) == first:
            return weights[0]
        if basis is not None:
            features = scope.data("features", data.inputs[data.seen, first:], ("obs", "feature"))
        return weights[0] + features.dot(weights[1:]) if first else features.dot(weights)

    def record(self) -> dict[str, object]:
        data, basis = self.data, self.spec.basis
        record: dict[str, object] = {
            "intercept": str(self.spec.intercept),
            "basis": "None" if basis is None else "a function",
        }
        if basis is not None:
            some = data.design.matrix[:: max(1, len(data.y) // 16)]
            record[f"basis@{provenance.digest(data.x.values)}"] = np.arcsinh(some)
        return record


class RegressionTarget[D: RegressionData, L: IndependentRows](SpecTarget[D, L]):
    def argument_dims(self) -> dict[str, tuple[str, ...]]:
        return super().argument_dims() | dict.fromkeys(_HYPERPARAMETERS, ("term",))

    def remembering_data(self) -> Model[D, L]:
        return self.spec._with({}, **self.data.remembered())

    def with_fixed_priors(self) -> Self:
        """The weights' prior is kept beside them, so that its own unknowns stay parameters."""
        defaults = self.default_priors()
        weights = defaults.pop("weights", None)
        return self.with_spec(self.remembering_data()._with(defaults, _fixed_prior=weights))
