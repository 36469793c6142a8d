"""What regressions share: rows of predictors, a basis, and weights with a Gaussian prior."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayesmodels._backend.priors import Prior
from bayesmodels._core import provenance, results
from bayesmodels._core.fingerprint import Fingerprint
from bayesmodels._core.parameters import Kind, Slot, check_parameter, kind_of
from bayesmodels._core.spec import Spec
from bayesmodels._input.arrays import as_flag
from bayesmodels._input.labels import decode
from bayesmodels._input.predictors import Columns, Predictors, pair_with, read_predictors
from bayesmodels._input.room import require_room
from bayesmodels.exact.domains import POSITIVE
from bayesmodels.exact.regression import least_squares
from bayesmodels.models.regression.design import (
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
class RegressionData:
    """The data of a regression. Rows whose y is NaN are kept, and say nothing of the weights."""

    y: np.ndarray
    x: Predictors
    design: Design

    @cached_property
    def seen(self) -> Any:
        """An index of the observed rows that does not copy if all are."""
        gaps = np.isnan(self.y)
        return ~gaps if gaps.any() else slice(None)

    @cached_property
    def factor(self) -> least_squares.Factor:
        empty = least_squares.Factor.empty(len(self.design.terms))
        return empty.with_rows(self.design.matrix[self.seen], self.y[self.seen])

    def summarised(self, factor: least_squares.Factor) -> "RegressionData":
        """The same columns with no rows, and `factor` in their place."""
        x = self.x._replace(values=self.x.values[:0].copy(), labels=pd.RangeIndex(0))
        rows = RegressionData(
            np.empty(0), x, self.design._replace(matrix=self.design.matrix[:0].copy())
        )
        rows.__dict__["factor"] = factor
        return rows


class Regression(Spec[RegressionData]):
    """A model whose rows are independent given the weights. `_PARAMETERS` ends with `weights`."""

    _columns: Columns | None = None  # the predictors that fitted weights belong to
    _fixed_prior: GaussianWeights | None = None

    @property
    def parameters(self) -> Mapping[str, Any]:
        """Each parameter with what it was given. `prior_mean` and `prior_sd` count if unknown."""
        arguments = self._arguments
        unknown = [
            name for name in _HYPERPARAMETERS
            if arguments["weights"] is None
            and kind_of(arguments[name]) in (Kind.PRIOR, Kind.BORROWED)
        ]  # fmt: skip
        return MappingProxyType({name: arguments[name] for name in (*unknown, *self._PARAMETERS)})

    def _check(self, name: str, value: Any) -> Any:
        if name == "intercept":
            return as_flag(value, name)
        if name == "basis":
            if value is not None and (not callable(value) or isinstance(value, type)):
                raise TypeError(
                    f"basis must be a function of x, such as Polynomial(3); got {value!r}"
                )
            return value
        ndim = 1 if name == "weights" or kind_of(value) is Kind.KNOWN else 0
        if name == "prior_sd":
            return check_parameter(value, name, POSITIVE, ndim, open_ends=True, infinite=True)
        return check_parameter(value, name, ndim=ndim)

    def _require_one_prior(self) -> None:
        if self.weights is not None and not (self.prior_mean is None and self.prior_sd is None):
            raise ValueError(
                "pass either weights or prior_mean and prior_sd, which it replaces; got both"
            )

    def _features(self, x: Predictors) -> Design:
        design = build_design(x, self.intercept, self.basis)
        if kind_of(self.weights) is Kind.KNOWN:
            per_term(self.weights, "weights", design.terms)
        return design

    def _design(self, x: Predictors) -> Design:
        """The design of rows that the weights were not fitted to."""
        review_later(x, design := self._features(x))
        return design

    def _read_rows(self, y: Any, n_rows: int, x: Any) -> tuple[Predictors, Design]:
        """The predictors that go with `y`, and their design."""
        predictors = pair_with(y, n_rows, x, self._columns)
        if self._columns is not None:
            return predictors, self._design(predictors)
        design = self._features(predictors)
        return review_fitted(predictors, design, self.intercept), design

    def _new_rows(self, x: Any, data: RegressionData) -> tuple[Design, pd.Index]:
        """The design and labels of the rows to predict: those of `x`, or else the data's own."""
        new = data.x if x is None else read_predictors(x, data.x.columns)
        return self._design(new), new.labels

    def _blank(self, n: int | None, data: Mapping[str, Any]) -> Any:
        if n is None and data.get("x") is None:
            raise TypeError("simulate needs n, x= or like=, to say how many rows to make")
        require_room(2 * (n or 0), f"{n or 0:,} rows", "simulate fewer")
        return np.full(n or len(read_predictors(data["x"], self._columns).values), np.nan)

    def _count_observed(self, data: RegressionData) -> int:
        return int(np.count_nonzero(~np.isnan(data.y)))

    def _fingerprint(self, data: RegressionData) -> Fingerprint:
        return Fingerprint.of_values(data.y)

    def _coords(self, data: RegressionData) -> dict[str, pd.Index]:
        coords = {"obs": data.x.labels[data.seen], "term": data.design.terms}
        if data.x.columns.names:
            coords["predictor"] = pd.Index(data.x.columns.names, dtype=object)
        if self.basis is not None and len(data.design.terms) > self.intercept:
            coords["feature"] = data.design.terms[self.intercept :]
        return coords

    def _slots(self, data: RegressionData) -> dict[str, Slot]:
        weights = Slot((len(data.design.terms),), ("term",), lambda: self._weights_prior(data))
        return {"prior_mean": Slot(), "prior_sd": Slot(), "weights": weights}

    @abstractmethod
    def _predictor_scale(self, data: RegressionData) -> tuple[float, float]:
        """The center and spread of the linear predictor, for the default prior."""

    def _weights_prior(self, data: RegressionData) -> GaussianWeights:
        """The prior that `prior_mean` and `prior_sd` describe."""
        if self._fixed_prior is not None:
            return self._fixed_prior
        terms, shifted, scaled = (
            data.design.terms,
            *(name in self.parameters for name in _HYPERPARAMETERS),
        )
        if self.prior_sd is None:
            center, spread = self._predictor_scale(data)
            default = default_prior(data.design.matrix[data.seen], self.intercept, center, spread)
            mean, rows = default.mean, default.rows
        else:
            sds = per_term(1 if scaled else self.prior_sd, "prior_sd", terms)
            mean, rows = np.zeros(len(terms)), np.diag(1 / sds)
        if self.prior_mean is not None:
            mean = per_term(0 if shifted else self.prior_mean, "prior_mean", terms)
        return GaussianWeights(mean, rows, shifted, scaled)

    def _with_fixed_priors(self, data: RegressionData) -> Self:
        defaults = self._priors(data, self._names(Kind.DEFAULT))
        prior: Prior | None = defaults.pop("weights", None)
        return self._with(defaults, _fixed_prior=prior, _columns=data.x.columns)

    def _linear_predictor(self, scope: "Scope", data: RegressionData, weights: Any) -> Any:
        """The design times the weights, with the predictors as `pm.Data`."""
        import pytensor.tensor as pt

        from bayesmodels._backend.scope import as_model_input

        weights, first = as_model_input(weights), int(self.intercept)
        if data.x.columns.names:
            name = "x" if self.basis is None else "x_before_basis"
            features = scope.data(name, data.x.values[data.seen], ("obs", "predictor"))
        if len(data.design.terms) == first:
            return weights[0]
        if self.basis is not None:
            features = scope.data(
                "features", data.design.matrix[data.seen, first:], ("obs", "feature")
            )
        return weights[0] + pt.dot(features, weights[1:]) if first else pt.dot(features, weights)

    def _store(self, data: RegressionData) -> xr.Dataset:
        variables: dict[str, Any] = {"y": ("obs", data.y)}
        if data.x.columns.names:
            variables["x"] = (("obs", "predictor"), data.x.values)
        stored = results.dataset(variables, {**self._coords(data), "obs": data.x.labels})
        return stored.assign_attrs(numbered_columns=1) if data.x.columns.numbered else stored

    def _restore(self, stored: xr.Dataset) -> RegressionData:
        x = stored.get("x", stored.get("x_before_basis"))
        values = np.empty((stored.sizes["obs"], 0)) if x is None else x.values
        names = () if x is None else tuple(map(str, stored["predictor"].values))
        unnamed = read_predictors(values[:0]).columns.names
        columns = Columns(names, names != unnamed, "numbered_columns" in stored.attrs)
        predictors = Predictors(values, columns, decode(stored["obs"]))
        design = self._features(predictors)
        return RegressionData(stored["y"].values.astype(float), marked(predictors, design), design)

    def _argument_dims(self, data: RegressionData) -> dict[str, tuple[str, ...]]:
        return super()._argument_dims(data) | dict.fromkeys(_HYPERPARAMETERS, ("term",))

    def _record(self, data: RegressionData | None) -> dict[str, Any]:
        record = super()._record(data)
        record["intercept"] = str(self.intercept)
        record["basis"] = "None" if self.basis is None else "a function"
        if self.basis is not None and data is not None:
            some = data.design.matrix[:: max(1, len(data.y) // 16)]
            record[f"basis@{provenance.digest(data.x.values)}"] = np.arcsinh(some)
        return record
