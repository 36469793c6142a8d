"""The data and the likelihood of a logistic regression, and Newton's method on them."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayesmodels._backend.priors import Prior
from bayesmodels._backend.types import Stacks, Tensor, Values
from bayesmodels._core import fitting, inference, results
from bayesmodels._core.categories.classifier import Classifier, LabelData, stored_classes
from bayesmodels._core.contract import Model
from bayesmodels._core.description import Description
from bayesmodels._core.fingerprint import Fingerprint
from bayesmodels._core.inference import Estimate, Search
from bayesmodels._core.information.charts import Entries
from bayesmodels._core.information.errors import UNSTABLE, StandardErrors
from bayesmodels._core.information.surface import Surface
from bayesmodels._core.parameters import Kind, kind_of
from bayesmodels._input.room import MAX_BYTES
from bayesmodels._input.types import Classes, Coords
from bayesmodels.exact.domains import REAL
from bayesmodels.exact.observations import Categorical
from bayesmodels.exact.optimize.maximize import slopes
from bayesmodels.exact.regression import least_squares, logistic
from bayesmodels.models.regression.base import (
    RegressionData,
    RegressionLikelihood,
    RegressionTarget,
    flat_prior,
)
from bayesmodels.models.regression.contrast_weights import as_gaussian, gaussian_approximation
from bayesmodels.models.regression.design import indistinct
from bayesmodels.models.regression.gaussian_weights import GaussianWeights

if TYPE_CHECKING:
    from bayesmodels._backend.scope import Scope

_PENALISED = "label_smoothing and entropy_weight move the estimate off the likelihood's maximum"


@dataclass(frozen=True, eq=False)
class ClassificationData(LabelData, RegressionData):
    classes: Classes

    @cached_property
    def table(self) -> logistic.Table:
        return logistic.Table.of(self.design.matrix[self.seen], self.codes, len(self.classes))

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the weights."""
        terms, contrasts = len(self.design.terms), len(self.classes) - 1
        return (terms,) if contrasts == 1 else (terms, contrasts)

    def stack(self, weights: np.ndarray, count: int) -> np.ndarray:
        """Weights as (count, term, contrast)."""
        full = np.broadcast_to(weights, (count, *self.shape))
        return full if len(self.shape) == 2 else full[..., None]

    def coords(self) -> Coords:
        contrasts = pd.Index(self.classes)[1:]
        return super().coords() | ({"contrast": contrasts} if len(contrasts) > 1 else {})

    def fingerprint(self) -> Fingerprint:
        return Fingerprint.of_codes(self.classes, self.y)

    def store(self) -> xr.Dataset:
        return self.with_classes(super().store())

    @classmethod
    def restore(cls, stored: xr.Dataset, spec: Description) -> Self:
        rows = RegressionData.restore(stored, spec)
        return cls(rows.y, rows.x, rows.design, stored_classes(stored))


class LogisticLikelihood(RegressionLikelihood[ClassificationData], Classifier[ClassificationData]):
    def stacked(self, values: Values, count: int) -> Values:
        return {"weights": self.data.stack(values["weights"], count)}

    def distribution(self, values: Values, inputs: np.ndarray) -> Categorical:
        return Categorical(logistic.log_probabilities(inputs, values["weights"]))

    def log_density(self, values: Values, count: int) -> np.ndarray:
        return self.data.table.values(self.data.stack(values["weights"], count))

    @property
    def objective(self) -> logistic.Table:
        """What `mle` and `map` maximise in place of the likelihood."""
        return self.data.table.penalised(self.spec.label_smoothing, self.spec.entropy_weight)

    def value_and_gradient(self, known: Values, around: Stacks) -> tuple[float, np.ndarray]:
        heights = self.objective.values(self.data.stack(around["weights"], len(around["weights"])))
        return heights[0], slopes(heights)

    def add_to(self, scope: "Scope", variables: Values) -> None:
        weights, classes = variables["weights"], len(self.data.classes)
        if kind_of(weights) is Kind.KNOWN:
            weights = weights * np.ones(self.data.shape)
        odds = self.linear_predictor(scope, weights)
        scope.data("class_code", np.arange(classes), ("label",))
        if classes == 2:
            scope.observe("Bernoulli", {"logit_p": odds}, self.y, ("obs",))
        else:
            self.observe(scope, Categorical(odds.dot(np.eye(classes)[1:])))  # the first's are 0

    def pointwise_groups(
        self, values: Values, count: int, rng: np.random.Generator
    ) -> dict[str, xr.Dataset]:
        """With over two classes the log-likelihood does not tell every probability, so add them."""
        data, groups = self.data, super().pointwise_groups(values, count, rng)
        if self.width > 2 and 32 * count * data.n_observed * self.width <= MAX_BYTES:
            p = (
                ("sample", "obs", "label"),
                self.probabilities(values, count, data.inputs[data.seen]),
            )
            groups["class_probabilities"] = results.dataset({"p": p}, data.coords())
        return groups


class LogisticTarget(RegressionTarget[ClassificationData, LogisticLikelihood]):
    def remembering_data(self) -> Model[ClassificationData, LogisticLikelihood]:
        return super().remembering_data()._with({"classes": self.data.classes})

    def _near_mode(self) -> tuple[GaussianWeights, logistic.Fit]:
        """A Gaussian that is or resembles the weights' prior, and the posterior's mode under it."""
        gaussian = as_gaussian(prior := self.prior("weights")) or gaussian_approximation(prior)
        return gaussian, logistic.Fit(self.data.table, gaussian.mean, gaussian.rows)

    def guesses(self) -> dict[str, np.ndarray]:
        return {"weights": self._near_mode()[1].weights.reshape(self.data.shape)}

    def check_proper(self) -> None:
        if self.unknown and (self.spec.label_smoothing or self.spec.entropy_weight):
            raise ValueError(
                "label_smoothing and entropy_weight act only in mle and map: with either, the "
                "target is no longer a posterior. Leave them at 0 to sample or integrate"
            )
        if prior := self.priors.get("weights"):
            data = self.data
            _require_determined(data.table, data.design.terms, prior, "the posterior is improper")

    def register(self, scope: "Scope", name: str, prior: Prior, variables: Values) -> Tensor:
        if name != "weights":
            return super().register(scope, name, prior, variables)
        from bayesmodels.models.regression._pymc.whitening import add_weights

        gaussian, fit = self._near_mode()
        return add_weights(scope, prior, gaussian, fit.as_gaussian(), 1.0, variables)

    def maximum(self, search: Search) -> Estimate:
        """By Newton's method where the prior is a fixed Gaussian, and otherwise by the gradient."""
        verb, data, table = search.verb, self.data, self.likelihood.objective
        prior = flat_prior(int(np.prod(data.shape))) if verb == "mle" else self.prior("weights")
        _require_determined(table, data.design.terms, prior, f"{verb} does not exist")
        gaussian = as_gaussian(prior)
        if gaussian is None or gaussian.shifted or gaussian.scaled:
            return inference.by_gradient(self, search)
        found = logistic.Fit(table, gaussian.mean, gaussian.rows, search.max_iterations)
        converged = found.peak.converged and not (found.level and table.entropy_weight)
        if not converged:
            advice = " or, if the classes are separable, use a larger entropy_weight or a prior"
            fitting.warn_unconverged(verb, "Newton's method", found.peak.trace, advice)
        constant = gaussian.log_density(gaussian.mean[None], {})[0]
        convergence = fitting.Convergence("Newton", converged, found.peak.trace + constant)
        return {"weights": found.weights.reshape(data.shape)}, convergence

    def surface(self, values: Values) -> Surface:
        return Surface({"weights": Entries(REAL, values["weights"])}, self.log_likelihood)

    def standard_errors(self, values: Values, surface: Surface) -> StandardErrors:
        """From the exact curvature, in coordinates where the design is orthonormal."""
        if self.spec.label_smoothing or self.spec.entropy_weight:
            return StandardErrors.missing(values, _PENALISED)
        table, weights = self.data.table, self.data.stack(values["weights"], 1)[0]
        design, triangle = np.linalg.qr(table.design)
        _, curvature = table._replace(design=design).derivatives(triangle @ weights)
        sizes, directions = np.linalg.eigh(curvature)
        if not sizes[0] > 1e-13 * sizes[-1]:
            return StandardErrors.missing(values, UNSTABLE)
        root = np.linalg.solve(triangle, (directions / np.sqrt(sizes)).reshape(len(weights), -1))
        errors = np.linalg.norm(root.reshape(*self.data.shape, -1), axis=-1)
        return StandardErrors({"weights": errors}, {})


def _require_determined(table: logistic.Table, terms: pd.Index, prior: Prior, verdict: str) -> None:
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
            "a linear boundary in x has no row on its wrong side"
            if table.counts.any(axis=0).all()
            else "a class never occurs in y"
        )
        raise ValueError(
            f"{verdict}: the classes are separable ({cause}), so the likelihood keeps rising as "
            f"the weights grow without bound. Instead {remedy}, or label_smoothing with mle"
        )
