"""Emissions that are a regression on covariates."""

from collections.abc import Collection, Hashable, Sequence
from types import MappingProxyType
from typing import Self

import numpy as np
import pandas as pd

from bayesmodels._backend.priors import Prior
from bayesmodels._backend.types import Operand, Parameter, Values
from bayesmodels._core.description import declare, setting
from bayesmodels._core.parameters import Slot
from bayesmodels._input.types import Coords
from bayesmodels.exact import observations
from bayesmodels.exact.domains import POSITIVE
from bayesmodels.models.hmm.covariates import (
    Chosen,
    check_names,
    naming,
    require_independent,
    terms_of,
)
from bayesmodels.models.hmm.data import Observations, Point
from bayesmodels.models.hmm.emissions.common.linear import LinearEmission
from bayesmodels.models.hmm.emissions.common.per_state import SHARED
from bayesmodels.models.hmm.emissions.common.slots import data_scales, per_state
from bayesmodels.models.hmm.priors.weights import Standardized, standardized_normal, standardizing

_OTHERS = declare(
    sd=per_state(POSITIVE, open_ends=True, ndim=1),
    columns=setting(check_names, recorded=False),
    shared=SHARED,
)


class Regression(LinearEmission):
    """One column of y as a normal regression on `x=`, with its own coefficients in each state.

    In state k, y[t] ~ Normal(weights[k, 0] + Σ weights[k, c] · x[t, c], sd[k]).

    Parameters
    ----------
    weights : optional
        (state, term), with the intercept first. By default the mean of y at the covariates' means
        has the prior of `Normal`'s `mu`. The effect of one sd of a covariate is
        Normal(0, 2.5 times y's sd). A `Mixture` has `weights` of its own, and calls these
        `regression_weights`.
    sd : optional
        (state,). By default log-normal, scaled to the residual sd of a single regression on all the
        data.
    columns : list of str, optional
        The columns of `x` to use. By default all are.
    shared : list of str
        The parameters that are the same in every state.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> spec = bm.Mixture(2, bm.emissions.Regression([[0, 1], [0, -1]], sd=0.5), [0.5, 0.5])
    >>> spec.decode([2.1, -2.9, -1.2], x=[2, 3, -1]).values
    array([0, 1, 0])
    """

    _ARGUMENTS = declare(weights=per_state(), **_OTHERS)
    _DIMS = MappingProxyType({"weights": ("term",), "regression_weights": ("term",), "sd": ()})
    _WEIGHTS = "weights"

    def __init__(
        self,
        weights: Parameter = None,
        sd: Parameter = None,
        columns: Sequence[str] | None = None,
        *,
        shared: Collection[str] = (),
    ) -> None:
        super().__init__(weights=weights, sd=sd, columns=columns, shared=shared)

    def _check_together(self) -> None:
        if self.columns == ():
            raise ValueError("columns must name a column of x; with none, use bm.emissions.Normal")

    def _for_data(self, data: Observations) -> Self:
        return naming(super()._for_data(data), data.predictors)

    @property
    def _covariates(self) -> Chosen:
        return self.columns

    @property
    def _regressors_key(self) -> Hashable:
        return "x", self.columns

    def _regressors(self, data: Observations) -> np.ndarray:
        return data.covariates(self.columns)

    def _coefficients(self, point: Point) -> np.ndarray:
        return point[self._WEIGHTS]

    def _jacobians(self, point: Point) -> Point:
        weights = point[self._WEIGHTS]
        return {self._WEIGHTS: np.eye(weights.size).reshape(weights.shape * 2)}

    def _given_x(self, values: Values, x: Operand) -> observations.Normal:
        weights = values[self._WEIGHTS]
        return observations.Normal((weights[:, 0] + x @ weights[:, 1:].T)[..., None], values["sd"])

    def _terms(self, data: Observations) -> list[str]:
        return terms_of(self.columns, data.predictors.names)

    def _core_ndim(self, name: str) -> int:
        return int(name != "sd")

    def _coords(self, data: Observations) -> Coords:
        return {"term": pd.Index(self._terms(data), dtype=object)}

    def _record(self, data: Observations) -> str:
        return " + ".join(self._terms(data))

    def _check_rows(self, data: Observations) -> None:
        if self.weights is None:
            x = self._regressors(data)[:, data.seen]
            require_independent(x, self._terms(data), "the regression")

    def _slots(self, data: Observations, states: int) -> dict[str, Slot]:
        name, terms = self._WEIGHTS, self._terms(data)
        shape, given = (states, len(terms)), self._shapes.get(name, ())
        if (
            given
            and given[-1] != shape[1]
            and (given[-1] > 1 or isinstance(self.weights, np.ndarray))
        ):
            raise ValueError(
                f"{name} must have a column for each of {terms}, and a row for each state; got "
                f"shape {given}"
            )
        seen = data.y[0, data.seen] if data.n_observed else np.zeros(1)
        matrix = standardizing(self._regressors(data))
        middle, half = (seen.min() + seen.max()) / 2, np.ptp(seen) / 2 or 1
        domain = Standardized.of(matrix, middle, half, 2.5 * data.unit[0])

        def default() -> Prior:
            data_scales(data, name)
            return standardized_normal(shape, domain)

        weights = Slot(shape, ("component", "term"), default, domain.simplest())
        return {name: weights, "sd": self._sd_slot(data, states)}

    def _start_values(self, data: Observations) -> Point:
        return dict(zip(self._names, self._pooled(data), strict=True))

    def _errors(self, data: Observations, point: Point, counts: np.ndarray) -> Point:
        errors = self._coefficient_errors(data, point, counts)
        return {self._WEIGHTS: errors, "sd": point["sd"] / np.sqrt(2 * counts)}

    def _position(self, points: Point, reference: Point) -> np.ndarray:
        return self._standard_position(points[self._WEIGHTS], points["sd"], reference["sd"])


class RegressionInMixture(Regression):
    """The same, with another name for its weights."""

    _ARGUMENTS = declare(regression_weights=per_state(), **_OTHERS)
    _WEIGHTS = "regression_weights"

    @classmethod
    def of(cls, plain: Regression) -> Self:
        if isinstance(plain, cls):
            return plain
        made = object.__new__(cls)
        shared = tuple(cls._WEIGHTS if name == "weights" else name for name in plain.shared)
        rest = {"sd": plain.sd, "columns": plain.columns, "shared": shared}
        LinearEmission.__init__(made, regression_weights=plain.weights, **rest)
        return made

    @property
    def weights(self) -> Parameter:
        return self.regression_weights

    def plain(self) -> Regression:
        shared = ["weights" if name == self._WEIGHTS else name for name in self.shared]
        return Regression(self.weights, self.sd, self.columns, shared=shared)

    def __repr__(self) -> str:
        return repr(self.plain())
