"""Logistic regression: the log odds of each class against the first are features(x) · weights.

The likelihood is concave, so Newton's method finds its maximum, or the posterior's. The curvature
there also gives NUTS its coordinates. Up to three weights are integrated by quadrature.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayesmodels._backend.priors import Prior
from bayesmodels._backend.types import Stacks, Values
from bayesmodels._core import fitting, results
from bayesmodels._core.parameters import Kind, Slot, check_parameter, kind_of
from bayesmodels._input.arrays import as_number
from bayesmodels._input.classes import Labels, find_classes, labelled, read_classes, read_labels
from bayesmodels._input.predictors import read_predictors
from bayesmodels._input.room import MAX_BYTES, require_room
from bayesmodels.exact.optimize.maximize import slopes
from bayesmodels.exact.regression import logistic
from bayesmodels.models.regression import classifier
from bayesmodels.models.regression.base import Regression, RegressionData
from bayesmodels.models.regression.contrast_weights import ContrastWeights, as_gaussian, resembling
from bayesmodels.models.regression.design import Design, build_design
from bayesmodels.models.regression.gaussian_weights import GaussianWeights
from bayesmodels.models.regression.logistic_posterior import LogisticPosterior, require_determined

if TYPE_CHECKING:
    from bayesmodels._backend.scope import Scope
    from bayesmodels._input.predictors import Predictors


@dataclass(frozen=True, eq=False)
class ClassificationData(RegressionData):
    """Rows whose y is a position in `classes`."""

    classes: tuple[Any, ...]

    @property
    def codes(self) -> np.ndarray:
        return self.y[self.seen].astype(np.int64)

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


class LogisticRegression(Regression):
    """Class labels `y`, of two or more classes, whose log odds are linear in the features of `x`.

    With two classes `weights` has one entry for each term, and gives the log odds of the second
    class. With more it is (term, contrast): a column for each class against the first.

    Parameters
    ----------
    prior_mean, prior_sd : number, vector, prior or variable, optional
        The weights' Gaussian prior. By default its sd is 2.5 for a step of one sd in a feature, and
        for the log odds at the mean row. A given `prior_sd` applies to every weight as it stands,
        the intercept too; `np.inf` is flat; a distribution makes it an unknown.
    intercept : bool
        Whether a constant is the first term.
    basis : callable, optional
        Turns `x` into features, as those of `bm.basis` do.
    weights : array, prior or variable, optional
        Takes the place of the Gaussian prior.
    label_smoothing : float
        In `mle` and `map`, this share of each label is spread evenly over all classes.
    entropy_weight : float
        In `mle` and `map`, this multiple of each row's predictive entropy is added to the
        log-likelihood.
    classes : sequence, optional
        Every class, in order. By default a categorical's categories, or y's labels sorted.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> hours, passed = [1, 2, 3, 4, 5, 6], [0, 0, 1, 0, 1, 1]
    >>> fit = bm.LogisticRegression().mle(passed, x=hours)
    >>> fit.probabilities([3.5, 6]).round(2).tolist()
    [0.5, 0.95]
    """

    _PARAMETERS = ("weights",)

    def __init__(
        self,
        prior_mean: Any = None,
        prior_sd: Any = None,
        intercept: bool = True,
        basis: Callable[..., Any] | None = None,
        weights: Any = None,
        label_smoothing: float = 0,
        entropy_weight: float = 0,
        *,
        classes: Any = None,
    ) -> None:
        super().__init__(
            prior_mean=prior_mean, prior_sd=prior_sd, intercept=intercept, basis=basis,
            weights=weights, label_smoothing=label_smoothing, entropy_weight=entropy_weight,
            classes=classes,
        )  # fmt: skip
        self._require_one_prior()

    def logits(self, x: Any = None) -> np.ndarray:
        """The log odds at each row of `x`: (row,) for two classes, else (row, class), first 0."""
        design, weights = self._at_rows(x, "logits")
        odds = design @ weights
        return odds[:, 0] if odds.shape[1] == 1 else np.pad(odds, ((0, 0), (1, 0)))

    def probabilities(self, x: Any = None) -> np.ndarray:
        """At each row of `x`, P(second class) if there are two, and else one column for each."""
        p = np.exp(logistic.log_probabilities(*self._at_rows(x, "probabilities")))
        return p[:, 1] if p.shape[1] == 2 else p

    def _at_rows(self, x: Any, verb: str) -> tuple[np.ndarray, np.ndarray]:
        weights = self._require_known(verb)["weights"]
        predictors = read_predictors(x, self._columns)
        design = self._design(predictors)
        data = self._labelled_rows(read_labels([np.nan], "y"), predictors, design)
        self._require_aligned(replace(data, y=np.full(len(design.matrix), np.nan)))
        return design.matrix, data.stack(weights, 1)[0]

    def _check(self, name: str, value: Any) -> Any:
        if name == "classes":
            return None if value is None else read_classes(value)
        if name in ("label_smoothing", "entropy_weight"):
            number = as_number(value, name, below=1 if name == "label_smoothing" else np.inf)
            if number < 0:
                raise ValueError(f"{name} must be zero or positive; got {number:g}")
            return number
        if name == "weights" and not isinstance(value, pd.Series):
            return check_parameter(value, name, ndim=2)
        return super()._check(name, value)

    def _features(self, x: "Predictors") -> Design:
        return build_design(x, self.intercept, self.basis)

    def _read(self, y: Any, x: Any = None) -> ClassificationData:
        labels = read_labels(y, "y")
        return self._labelled_rows(labels, *self._read_rows(y, len(labels.positions), x))

    def _labelled_rows(
        self, labels: Labels, predictors: "Predictors", design: Design
    ) -> ClassificationData:
        given = np.shape(self.weights) if kind_of(self.weights) is Kind.KNOWN else ()
        count = None if not given else 2 if len(given) == 1 else given[1] + 1
        classes = self.classes or find_classes(labels, count)
        data = ClassificationData(labels.codes(classes), predictors, design, classes)
        if given not in ((), data.shape):
            raise ValueError(
                f"weights must have shape {data.shape}, for the terms {list(data.design.terms)} "
                f"and {len(classes)} classes; got {given}"
            )
        size = int(np.prod(data.shape))
        require_room(
            8 * size**2, f"the curvature of {size:,} weights", "use fewer terms or classes"
        )
        return data

    def _coords(self, data: Any) -> dict[str, pd.Index]:
        labels = pd.Index(data.classes)
        contrasts = {"contrast": labels[1:]} if len(labels) > 2 else {}
        return {**super()._coords(data), "label": labels, **contrasts}

    def _predictor_scale(self, data: RegressionData) -> tuple[float, float]:
        if not len(data.y):
            raise ValueError("prior_sd's default is scaled to x, which has no rows; give prior_sd")
        return 0.0, 1.0

    def _slots(self, data: Any) -> dict[str, Slot]:
        def default() -> Prior:
            rows = data if self._count_observed(data) else replace(data, y=np.zeros(len(data.y)))
            prior = self._weights_prior(rows)
            whole = prior.shape == data.shape
            return prior if whole else ContrastWeights(prior, data.shape[1])

        dims = ("term", "contrast")[: len(data.shape)]
        return {**super()._slots(data), "weights": Slot(data.shape, dims, default)}

    def _with_fixed_priors(self, data: Any) -> Self:
        return super()._with_fixed_priors(data)._with({"classes": data.classes})

    def _log_likelihoods(self, data: Any, values: Values, count: int) -> np.ndarray:
        return data.table.values(data.stack(values["weights"], count))

    def _near_mode(self, data: Any, prior: Prior) -> tuple[GaussianWeights, logistic.Fit]:
        """A Gaussian that is or resembles `prior`, and the posterior's mode under it."""
        gaussian = as_gaussian(prior) or resembling(prior)
        return gaussian, logistic.Fit(data.table, gaussian.mean, gaussian.rows)

    def _guesses(self, data: Any) -> dict[str, np.ndarray]:
        _, fit = self._near_mode(data, self._priors(data, ["weights"])["weights"])
        return {"weights": fit.weights.reshape(data.shape)}

    def _require_posterior(self, data: Any) -> None:
        if self._unknown() and (self.label_smoothing or self.entropy_weight):
            raise ValueError(
                "label_smoothing and entropy_weight act only in mle and map: with either, the "
                "target is no longer a posterior. Leave them at 0 to sample or integrate"
            )
        if kind_of(self.weights) in (Kind.DEFAULT, Kind.PRIOR):
            prior = self._priors(data, ["weights"])["weights"]
            require_determined(data.table, data.design.terms, prior, "the posterior is improper")

    def _posterior(self, data: Any) -> LogisticPosterior:
        self._require_posterior(data)
        answer, grid = fitting.integrate(
            partial(self._at, data), self._priors(data), self._guesses(data)
        )
        return LogisticPosterior(answer, grid, self._with_fixed_priors(data), data)

    def _objective(self, data: Any) -> logistic.Table:
        return data.table.penalised(self.label_smoothing, self.entropy_weight)

    def _score(self, data: Any, stacks: Stacks) -> tuple[float, np.ndarray]:
        weights = stacks["weights"]
        values = self._objective(data).values(data.stack(weights, len(weights)))
        return values[0], slopes(values)

    def _maximize(self, data: Any, verb: str, max_iterations: int) -> Self:
        table, size = self._objective(data), int(np.prod(data.shape))
        flat = GaussianWeights(np.zeros(size), np.zeros((size, size)))
        prior = flat if verb == "mle" else self._priors(data, ["weights"])["weights"]
        require_determined(table, data.design.terms, prior, f"{verb} does not exist")
        gaussian = as_gaussian(prior)
        if gaussian is None or gaussian.shifted or gaussian.scaled:
            fit = super()._maximize(data, verb, max_iterations)
            convergence = fit.convergence
        else:
            found = logistic.Fit(table, gaussian.mean, gaussian.rows, max_iterations)
            converged = found.peak.converged and not (found.level and table.entropy_weight)
            if not converged:
                advice = " or, if the classes are separable, use a larger entropy_weight or a prior"
                fitting.warn_unconverged(verb, "Newton's method", found.peak.trace, advice)
            constant = gaussian.log_density(gaussian.mean[None], {})[0]
            convergence = fitting.Convergence("Newton", converged, found.peak.trace + constant)
            fit = self._fitted({"weights": found.weights.reshape(data.shape)})
        return fit._with(
            {"classes": data.classes}, convergence=convergence, _columns=data.x.columns
        )

    def _add_parameter(
        self, scope: "Scope", data: Any, name: str, prior: Prior, variables: Values
    ) -> Any:
        if name != "weights":
            return super()._add_parameter(scope, data, name, prior, variables)
        from bayesmodels.models.regression._pymc.matrix_whitening import add_weight_matrix
        from bayesmodels.models.regression._pymc.whitening import add_weights

        gaussian, fit = self._near_mode(data, prior)
        if len(data.shape) == 2:
            return add_weight_matrix(scope, prior, gaussian, fit.as_gaussian(), variables)
        unit_noise = {**variables, "noise_sd": 1.0}
        return add_weights(scope, prior, gaussian, fit.as_gaussian(), 1.0, unit_noise)

    def _observe(self, scope: "Scope", data: Any, variables: Values) -> None:
        import pymc as pm
        import pytensor.tensor as pt

        weights = variables["weights"]
        if kind_of(weights) is Kind.KNOWN:
            weights = weights * np.ones(data.shape)
        odds = self._linear_predictor(scope, data, weights)
        scope.data("class_code", np.arange(len(data.classes)), ("label",))
        observed = {"observed": scope.data("y_data", data.codes, ("obs",))}
        if len(data.shape) == 1:
            pm.Bernoulli("y", logit_p=odds, **observed, dims=scope.dims(("obs",)))
        else:
            logits = pt.dot(odds, np.eye(len(data.classes))[1:])  # a first column of zeros
            pm.Categorical("y", logit_p=logits, **observed, dims=scope.dims(("obs",)))

    def _observed(self, data: Any, values: Values) -> xr.DataArray:
        return results.dataset({"y": ("obs", data.codes)}, self._coords(data))["y"]

    def _pointwise(
        self, data: Any, values: Values, count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        design, weights = data.design.matrix[data.seen], data.stack(values["weights"], count)
        logs = classifier.in_blocks(partial(logistic.log_probabilities, design), weights)
        return classifier.pointwise(logs, data.codes, count, rng)

    def _pointwise_groups(
        self, data: Any, posterior: xr.Dataset, rng: np.random.Generator
    ) -> dict[str, xr.Dataset]:
        """With over two classes the log-likelihood does not tell every probability, so add them."""
        groups = super()._pointwise_groups(data, posterior, rng)
        weights = self._values(posterior)["weights"]
        size = 32 * len(weights) * len(data.codes) * len(data.classes)
        if len(data.shape) == 2 and size <= MAX_BYTES:
            p = np.exp(logistic.log_probabilities(data.design.matrix[data.seen], weights))
            made = results.dataset({"p": (("sample", "obs", "label"), p)}, self._coords(data))
            groups["class_probabilities"] = results.by_chain(made, posterior)
        return groups

    def _simulate(self, data: Any, values: Values, rng: np.random.Generator) -> xr.Dataset:
        logs = logistic.log_probabilities(data.design.matrix, data.stack(values["weights"], 1)[0])
        gaps = np.isnan(data.y) & bool(self._count_observed(data))
        y = labelled(classifier.draw_classes(np.exp(logs), rng), data.classes, gaps)
        return results.dataset({"y": ("obs", y)}, {"obs": data.x.labels}, portable=False)

    def _predict(
        self, data: Any, values: Values, count: int, rng: np.random.Generator, *, x: Any = None
    ) -> xr.Dataset:
        design, rows = self._new_rows(x, data)
        weights = data.stack(values["weights"], count)
        logs = classifier.in_blocks(partial(logistic.log_probabilities, design.matrix), weights)
        return classifier.predictions(logs, count, rows, data.classes, rng)

    def _store(self, data: Any) -> xr.Dataset:
        return classifier.with_classes(super()._store(data), data.classes)

    def _restore(self, stored: xr.Dataset) -> ClassificationData:
        rows = super()._restore(stored)
        return ClassificationData(rows.y, rows.x, rows.design, classifier.stored_classes(stored))
