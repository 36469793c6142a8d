"""The exact posterior of a logistic regression, and when it has none."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from bayesmodels._backend.priors import Prior
from bayesmodels._core.fingerprint import Fingerprint
from bayesmodels._core.posterior import Answer, ExactPosterior, with_row_labels
from bayesmodels._input.predictors import read_predictors
from bayesmodels.exact.integrate import quadrature
from bayesmodels.exact.marginals import Family, Marginal
from bayesmodels.exact.regression import least_squares, logistic
from bayesmodels.models.regression.contrast_weights import as_gaussian
from bayesmodels.models.regression.design import indistinct


def require_determined(table: logistic.Table, terms: pd.Index, prior: Prior, verdict: str) -> None:
    """Refuse data that leave weights with a flat prior free to wander, or to grow for ever."""
    if prior.proper:
        return
    gaussian = as_gaussian(prior)
    flat = np.ones(len(terms), bool) if gaussian is None else gaussian.flat
    columns = np.flatnonzero(flat.reshape(len(terms), -1).any(axis=1))
    factor = least_squares.Factor.empty(len(terms))
    factor = factor.with_rows(table.design, np.zeros(len(table.design)))
    remedy = "use a proper prior (the default, or a finite prior_sd) with map, sample or posterior"
    rows = f"x has {factor.count} distinct observed row(s)"
    if cause := indistinct(factor, terms, columns, rows):
        raise ValueError(
            f"{verdict}: {cause}, so the data cannot tell the weights apart. Drop columns of x, "
            f"or {remedy}"
        )
    if table.entropy_weight or table.counts.all():  # either keeps each probability from 0 and 1
        return
    size = len(columns) * (table.counts.shape[1] - 1)
    alone = table._replace(design=table.design[:, columns])
    if logistic.Fit(alone, np.zeros(size), np.zeros((size, size))).separable():
        cause = (
            "a boundary in x has no row on its wrong side"
            if table.counts.any(axis=0).all()
            else "a class never occurs in y"
        )
        raise ValueError(
            f"{verdict}: the classes are separable ({cause}), so the likelihood keeps rising as "
            f"the weights grow without bound. Instead {remedy}, or label_smoothing with mle"
        )


class LogisticPosterior(ExactPosterior):
    """The exact posterior of a logistic regression, which can predict and take more rows."""

    def __init__(self, answer: Answer, grid: quadrature.Quadrature, spec: Any, data: Any) -> None:
        super().__init__(answer, spec._axes(data), spec._improper(data))
        self._spec, self._data, self._masses = spec, data, grid.weights
        self._nodes = grid.nodes[:, -int(np.prod(data.shape)) :]  # the weights come last

    def probabilities(self, x: Any = None) -> np.ndarray:
        """The posterior mean of P(second class) at each row of `x`, or of every class's."""
        design = self._spec._design(read_predictors(x, self._data.x.columns)).matrix
        weights = self._nodes.reshape(len(self._nodes), design.shape[1], -1)
        p, step = np.zeros((len(design), len(self._data.classes))), 1 + 2**16 // (1 + len(design))
        for start in range(0, len(weights), step):
            logs = logistic.log_probabilities(design, weights[start : start + step])
            p += np.tensordot(self._masses[start : start + step], np.exp(logs), 1)
        p /= p.sum(axis=1, keepdims=True)
        return p[:, 1] if p.shape[1] == 2 else p

    def predictive(self, x: Any = None) -> Marginal:
        """The Bernoulli distribution of y at each row of `x`, where 1 is the second class."""
        if (count := len(self._data.classes)) > 2:
            raise ValueError(f"predictive needs two classes; got {count}. Use probabilities(x)")
        return with_row_labels(Family(stats.bernoulli(self.probabilities(x))), x)

    def update(self, y: Any, *, x: Any = None) -> "LogisticPosterior":
        """The posterior after further rows, under the priors of the first call."""
        old, new = self._data, self._spec._data(y, {"x": x})
        values = np.vstack([old.x.values, new.x.values])
        both = replace(
            old,
            y=np.concatenate([old.y, new.y]),
            x=old.x._replace(values=values, labels=pd.RangeIndex(len(values))),
            design=old.design._replace(matrix=np.vstack([old.design.matrix, new.design.matrix])),
        )
        return self._spec._posterior(both)

    def _fingerprint(self) -> Fingerprint:
        return Fingerprint.of_codes(self._data.classes, self._data.y)
