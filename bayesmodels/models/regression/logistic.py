"""Logistic regression: the log odds of each class against the first are features(x) · weights.

The likelihood is concave, so Newton's method finds its maximum, or the posterior's. The curvature
there also gives NUTS its coordinates. Up to three weights are integrated by quadrature.
"""

from dataclasses import replace

import numpy as np
from scipy import stats

from bayesmodels._backend.priors import Prior
from bayesmodels._backend.types import Parameter
from bayesmodels._core.description import Description, declare, parameter, require_known, setting
from bayesmodels._core.fingerprint import Fingerprint
from bayesmodels._core.inference import Estimate, Search
from bayesmodels._core.parameters import Kind, Slot, kind_of
from bayesmodels._core.posterior import ExactPosterior, with_row_labels
from bayesmodels._core.quadrature import by_quadrature
from bayesmodels._input.arrays import as_number
from bayesmodels._input.classes import Labels, find_classes, read_classes, read_labels
from bayesmodels._input.predictors import Predictors, read_predictors
from bayesmodels._input.room import require_room
from bayesmodels._input.types import DataLike
from bayesmodels.exact.marginals import Family, Marginal
from bayesmodels.exact.regression import logistic
from bayesmodels.models.regression.base import (
    RegressionSpec,
    later_design,
    read_rows,
    weights_prior,
)
from bayesmodels.models.regression.contrast_weights import ContrastWeights
from bayesmodels.models.regression.design import Basis, Design
from bayesmodels.models.regression.logistic_target import (
    ClassificationData,
    LogisticLikelihood,
    LogisticTarget,
)


def _check_penalty(value: object, name: str, below: float = np.inf) -> float:
    if (number := as_number(value, name, below=below)) < 0:
        raise ValueError(f"{name} must be zero or positive; got {number:g}")
    return number


class LogisticRegression(RegressionSpec[LogisticTarget]):
    """Class labels `y`, of two or more classes, whose log odds are linear in the features of `x`.

        log(P(y[i] = k) / P(y[i] = first class)) = features(x[i]) · weights[:, k]

    With two classes `weights` has one entry for each term, and gives the log odds of the second
    class. With more it is (term, contrast): a column for each class against the first.

    Parameters
    ----------
    prior_mean, prior_sd : number, vector, prior or variable, optional
        The weights' Gaussian prior. By default the log odds at the features' means have an sd of
        2.5, and so does the effect of one sd of a feature. A given `prior_sd` applies unscaled to
        every weight, the intercept too. `np.inf` gives a flat prior. A distribution makes
        `prior_sd` an unknown.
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

    References
    ----------
    Bishop (2006), Pattern Recognition and Machine Learning, chapter 4.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> hours, passed = [1, 2, 3, 4, 5, 6], [0, 0, 1, 0, 1, 1]
    >>> fit = bm.LogisticRegression().mle(passed, x=hours)
    >>> fit.probabilities([3.5, 6]).round(2).tolist()
    [0.5, 0.95]
    """

    _ARGUMENTS = declare(
        **RegressionSpec._ARGUMENTS,
        weights=parameter(ndim=2),
        label_smoothing=setting(_check_penalty, recorded=False, below=1),
        entropy_weight=setting(_check_penalty, recorded=False),
        classes=setting(
            lambda value, _: None if value is None else read_classes(value), recorded=False
        ),
    )
    _DATA, _TARGET = ClassificationData, LogisticTarget

    def __init__(
        self,
        prior_mean: Parameter = None,
        prior_sd: Parameter = None,
        intercept: bool = True,
        basis: Basis | None = None,
        weights: Parameter = None,
        label_smoothing: float = 0,
        entropy_weight: float = 0,
        *,
        classes: DataLike | None = None,
    ) -> None:
        super().__init__(
            prior_mean=prior_mean,
            prior_sd=prior_sd,
            intercept=intercept,
            basis=basis,
            weights=weights,
            label_smoothing=label_smoothing,
            entropy_weight=entropy_weight,
            classes=classes,
        )

    def logits(self, x: DataLike | None = None) -> np.ndarray:
        """The log odds against the first class. The weights must be known.

        Parameters
        ----------
        x : array-like or table, optional
            The predictors. Columns are matched by name.

        Returns
        -------
        np.ndarray
            (row,) for two classes, and otherwise (row, class) with a first column of zeros.

        Examples
        --------
        >>> LogisticRegression(weights=[1, 2]).logits([0, 1])
        array([1., 3.])
        """
        odds = np.matmul(*_at_rows(self, x, "logits"))
        return odds[:, 0] if odds.shape[1] == 1 else np.pad(odds, ((0, 0), (1, 0)))

    def probabilities(self, x: DataLike | None = None) -> np.ndarray:
        """Each class's probability, the softmax of the `logits`. The weights must be known.

        Parameters
        ----------
        x : array-like or table, optional
            The predictors. Columns are matched by name.

        Returns
        -------
        np.ndarray
            P(second class) for each row if there are two classes, and otherwise (row, class).

        Examples
        --------
        >>> LogisticRegression(weights=[0, 1]).probabilities([0])
        array([0.5])
        """
        p = np.exp(logistic.log_probabilities(*_at_rows(self, x, "probabilities")))
        return p[:, 1] if p.shape[1] == 2 else p

    def _read(self, y: DataLike | None, x: DataLike | None = None) -> ClassificationData:
        """
        y : array-like
            One class label for each row: numbers, booleans or text. A missing one is a gap.
        x : array-like or table, optional
            The predictors, (row,) or (row, predictor). Without them there is only an intercept.
        """
        labels = read_labels(y, "y")
        return _with_classes(self, labels, *read_rows(self, y, len(labels.positions), x))

    def _slots(self, data: ClassificationData) -> dict[str, Slot]:
        def scale() -> tuple[float, float]:
            if not len(data.y):
                raise ValueError(
                    "prior_sd's default is scaled to x, which has no rows; give prior_sd"
                )
            return 0.0, 1.0

        def default() -> Prior:
            rows = data if data.n_observed else replace(data, y=np.zeros(len(data.y)))
            prior = weights_prior(self, rows, scale)
            return prior if prior.shape == data.shape else ContrastWeights(prior, data.shape[1])

        weights = Slot(data.shape, ("term", "contrast")[: len(data.shape)], default)
        return {"prior_mean": Slot(), "prior_sd": Slot(), "weights": weights}

    def _likelihood(self, data: ClassificationData) -> LogisticLikelihood:
        return LogisticLikelihood(self, data)

    def _posterior(self, target: LogisticTarget) -> "LogisticPosterior":
        return LogisticPosterior(target)

    def _maximize(self, target: LogisticTarget, search: Search) -> Estimate:
        return target.maximum(search)


def _with_classes(
    spec: Description, labels: Labels, x: Predictors, design: Design
) -> ClassificationData:
    given = np.shape(spec.weights) if kind_of(spec.weights) is Kind.KNOWN else ()
    count = None if not given else 2 if len(given) == 1 else given[1] + 1
    classes = spec.classes or find_classes(labels, count)
    data = ClassificationData(labels.codes(classes), x, design, classes)
    if given not in ((), data.shape):
        raise ValueError(
            f"weights must have shape {data.shape}, for the terms {list(design.terms)} "
            f"and {len(classes)} classes; got {given}"
        )
    size = int(np.prod(data.shape))
    require_room(8 * size**2, f"the curvature of {size:,} weights", "use fewer terms or classes")
    return data


def _at_rows(spec: LogisticRegression, x: object, verb: str) -> tuple[np.ndarray, np.ndarray]:
    """The design of `x`, and the known weights as (term, contrast)."""
    weights = require_known(spec, verb)["weights"]
    design = later_design(spec, predictors := read_predictors(x, spec._columns))
    data = _with_classes(spec, read_labels([np.nan], "y"), predictors, design)
    LogisticTarget(spec, replace(data, y=np.full(len(design.matrix), np.nan))).check_labels()
    return design.matrix, data.stack(weights, 1)[0]


class LogisticPosterior(ExactPosterior):
    """The exact posterior of a logistic regression, which can predict and take more rows."""

    def __init__(self, target: LogisticTarget) -> None:
        answer, grid = by_quadrature(target)
        super().__init__(answer, target.axes, target.why_no_evidence())
        self._spec, self._data = target.with_fixed_priors().spec, target.data
        self._masses = grid.weights
        self._nodes = grid.nodes[:, -int(np.prod(target.data.shape)) :]  # the weights come last

    def probabilities(self, x: DataLike | None = None) -> np.ndarray:
        """The posterior mean of each class's probability.

        Parameters
        ----------
        x : array-like or table, optional
            The predictors. Columns are matched by name.

        Returns
        -------
        np.ndarray
            P(second class) for each row if there are two classes, and otherwise (row, class).

        Examples
        --------
        >>> LogisticRegression().posterior([0, 1]).probabilities().round(3)
        array([0.5])
        """
        design = later_design(self._spec, read_predictors(x, self._data.x.columns)).matrix
        weights = self._nodes.reshape(len(self._nodes), design.shape[1], -1)
        p, step = np.zeros((len(design), len(self._data.classes))), 1 + 2**16 // (1 + len(design))
        for start in range(0, len(weights), step):
            logs = logistic.log_probabilities(design, weights[start : start + step])
            p += np.tensordot(self._masses[start : start + step], np.exp(logs), 1)
        p /= p.sum(axis=1, keepdims=True)
        return p[:, 1] if p.shape[1] == 2 else p

    def predictive(self, x: DataLike | None = None) -> Marginal:
        """The Bernoulli distribution of y at each row of `x`, where 1 is the second class.

        Parameters
        ----------
        x : array-like or table, optional
            The predictors. Columns are matched by name.

        Returns
        -------
        Marginal
            With one entry for each row.
        """
        if (count := len(self._data.classes)) > 2:
            raise ValueError(f"predictive needs two classes; got {count}. Use probabilities(x)")
        return with_row_labels(Family(stats.bernoulli(self.probabilities(x))), x)

    def update(self, y: DataLike, *, x: DataLike | None = None) -> "LogisticPosterior":
        """Learn from further rows, under the priors of the first call.

        Parameters
        ----------
        y, x
            The new rows, as for `posterior`.

        Returns
        -------
        LogisticPosterior
            A new one, given all the rows so far.
        """
        more = LogisticTarget.read(self._spec, y, {"x": x}).data
        return LogisticPosterior(LogisticTarget(self._spec, self._data.followed_by(more)))

    def _fingerprint(self) -> Fingerprint:
        return self._data.fingerprint()
