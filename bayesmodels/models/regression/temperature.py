"""A frozen classifier's temperature: label ~ Categorical(softmax(logits / temperature))."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from bayesmodels._backend.priors import Standard
from bayesmodels._backend.types import Values
from bayesmodels._core import fitting, results
from bayesmodels._core.fingerprint import Fingerprint
from bayesmodels._core.parameters import Kind, Slot, check_parameter
from bayesmodels._core.posterior import Answer, ExactPosterior
from bayesmodels._core.spec import Spec
from bayesmodels._input.arrays import as_flag, column_labels, require_column_order, row_labels
from bayesmodels._input.classes import labelled
from bayesmodels._input.label_order import require_label_order
from bayesmodels._input.labels import decode
from bayesmodels._input.probabilities import Paired, pair_labels, read_logits
from bayesmodels.exact.domains import POSITIVE
from bayesmodels.exact.integrate import quadrature
from bayesmodels.exact.regression import scaling
from bayesmodels.models.regression import classifier

if TYPE_CHECKING:
    from bayesmodels._backend.scope import Scope


class Validation(NamedTuple):
    """Logits with their labels."""

    logits: np.ndarray  # of every row, labelled or not
    labels: Paired
    index: pd.Index

    @property
    def seen(self) -> np.ndarray:
        return self.logits[self.labels.rows]


def read_validation(
    logits: Any, labels: Any, probabilities: bool | None, classes: Any
) -> Validation:
    """Check logits and labels, and that no label has been given no chance at all."""
    if logits is None:
        raise TypeError("logits is needed: the classifier's output for each label; got None")
    checked = read_logits(logits, probabilities)
    paired = pair_labels(logits, checked, "logits", labels, classes)
    index = row_labels(labels)
    data = Validation(checked, paired, pd.RangeIndex(len(checked)) if index is None else index)
    if (barred := np.isinf(scaling.label_gaps(data.seen, paired.codes))).any():
        row = np.arange(len(checked))[paired.rows][np.argmax(barred)]
        raise ValueError(
            f"logits must give each row's label some chance; got probability 0 in row {row} "
            f"({barred.sum()} such in all), which no scaling can repair. Mix in a little of the "
            "uniform distribution first"
        )
    return data


class BayesianTemperature(Spec[Validation]):
    """Temperature scaling with its uncertainty. The data are labels `y` and their `logits=`.

    A wide posterior says that the validation set is too small to settle the temperature.

    Parameters
    ----------
    temperature : number, prior or variable, optional
        By default LogNormal(0, 1): as likely to be over- as underconfident.
    probabilities : bool, optional
        Whether `logits=` will be given probabilities.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> spec = bm.calibration.BayesianTemperature()
    >>> exact = spec.posterior([1, 0, 1, 1, 0], logits=[4.0, -3.0, -2.0, 5.0, -6.0])
    >>> [round(float(end), 1) for end in exact["temperature"].interval(0.9)]
    [0.7, 4.9]
    """

    _PARAMETERS = ("temperature",)

    def __init__(self, temperature: Any = None, probabilities: bool | None = None) -> None:
        super().__init__(temperature=temperature, probabilities=probabilities)

    def _check(self, name: str, value: Any) -> Any:
        if name == "temperature":
            return check_parameter(value, name, POSITIVE, open_ends=True)
        return None if value is None else as_flag(value, name)

    def _read(self, y: Any, logits: Any = None, classes: Any = None) -> Validation:
        return read_validation(logits, y, self.probabilities, classes)

    def _blank(self, n: int | None, data: Mapping[str, Any]) -> Any:
        if data.get("logits") is None:
            raise TypeError("simulate needs logits=, one row for each label to make")
        return np.full(n or len(data["logits"]), np.nan)

    def _count_observed(self, data: Validation) -> int:
        return len(data.labels.codes)

    def _fingerprint(self, data: Validation) -> Fingerprint:
        return Fingerprint.of_codes(data.labels.classes, data.labels.codes)

    def _coords(self, data: Validation) -> dict[str, pd.Index]:
        return {"obs": data.index[data.labels.rows], "label": pd.Index(data.labels.classes)}

    def _slots(self, data: Validation) -> dict[str, Slot]:
        def guess() -> np.ndarray:
            codes = data.labels.codes
            return np.array(scaling.fit_temperature(data.seen, codes).value if len(codes) else 1.0)

        default = partial(Standard, "LogNormal", mu=0, sigma=1)
        return {"temperature": Slot(default=default, domain=POSITIVE, guess=guess)}

    def _log_likelihoods(self, data: Validation, values: Values, count: int) -> np.ndarray:
        temperatures = np.broadcast_to(values["temperature"], count)
        return scaling.log_likelihoods(data.seen, data.labels.codes, temperatures)

    def _require_posterior(self, data: Validation) -> None:
        priors = self._priors(data, self._names(Kind.PRIOR))
        if not all(prior.proper for prior in priors.values()):
            raise ValueError(
                "temperature needs a proper prior, such as a LogNormal: the likelihood levels off "
                "as it grows, so under a flat prior the posterior is improper"
            )

    def _posterior(self, data: Validation) -> "TemperaturePosterior":
        self._require_posterior(data)
        answer, grid = fitting.integrate(
            partial(self._at, data), self._priors(data), self._guesses(data)
        )
        return TemperaturePosterior(answer, grid, self.probabilities, data.labels.classes)

    def _maximize(self, data: Validation, verb: str, max_iterations: int) -> Self:
        if verb == "map":
            return super()._maximize(data, verb, max_iterations)
        best = scaling.fit_temperature(data.seen, data.labels.codes)
        if best.trouble:
            raise ValueError(f"mle does not exist: {best.trouble}. Use map or posterior")
        convergence = fitting.Convergence("Newton", True, np.empty(0))
        return self._fitted({"temperature": best.value}, convergence)

    def _observe(self, scope: "Scope", data: Validation, variables: Values) -> None:
        import pymc as pm
        import pytensor.tensor as pt

        from bayesmodels._backend.scope import as_model_input

        logits = scope.data("logits", scaling.gaps(data.seen), ("obs", "label"))
        scope.data("class_code", np.arange(len(data.labels.classes)), ("label",))
        barred = pt.isinf(logits)  # kept out of the division, whose gradient would be NaN
        scaled = pt.switch(barred, 0, logits) / as_model_input(variables["temperature"])
        pm.Categorical(
            "y",
            logit_p=pt.switch(barred, -np.inf, scaled),
            observed=scope.data("y_data", data.labels.codes, ("obs",)),
            dims=scope.dims(("obs",)),
        )

    def _observed(self, data: Validation, values: Values) -> xr.DataArray:
        return results.dataset({"y": ("obs", data.labels.codes)}, self._coords(data))["y"]

    def _pointwise(
        self, data: Validation, values: Values, count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        logs = _logs(data.seen, np.broadcast_to(values["temperature"], count))
        return classifier.pointwise(logs, data.labels.codes, count, rng)

    def _simulate(self, data: Validation, values: Values, rng: np.random.Generator) -> xr.Dataset:
        p = special.softmax(scaling.gaps(data.logits) / values["temperature"], axis=1)
        gaps = np.isnan(_codes(data)) & bool(self._count_observed(data))
        y = labelled(classifier.draw_classes(p, rng), data.labels.classes, gaps)
        return results.dataset({"y": ("obs", y)}, {"obs": data.index}, portable=False)

    def _predict(
        self, data: Validation, values: Values, count: int, rng: np.random.Generator, *,
        logits: Any = None,
    ) -> xr.Dataset:  # fmt: skip
        new, index, classes = data.logits, data.index, data.labels.classes
        if logits is not None:
            new, named = read_more(logits, self.probabilities, classes), row_labels(logits)
            index = pd.RangeIndex(len(new)) if named is None else named
        logs = _logs(new, np.broadcast_to(values["temperature"], count))
        return classifier.predictions(logs, count, index, classes, rng)

    def _store(self, data: Validation) -> xr.Dataset:
        variables = {
            "y": ("obs", _codes(data)),
            "logits": (("obs", "label"), scaling.gaps(data.logits)),
        }
        stored = results.dataset(variables, {"obs": data.index})
        return classifier.with_classes(stored, data.labels.classes)

    def _restore(self, stored: xr.Dataset) -> Validation:
        data = read_validation(stored["logits"].values, stored["y"].values, False, None)
        labels = data.labels._replace(classes=classifier.stored_classes(stored))
        return Validation(data.logits, labels, decode(stored["obs"]))


class TemperaturePosterior(ExactPosterior):
    """The exact posterior of a temperature. Called on logits, it averages over the temperature."""

    def __init__(
        self, answer: Answer, grid: quadrature.Quadrature, probabilities: bool | None, classes: Any
    ) -> None:
        super().__init__(answer, {"temperature": {}})
        self._nodes, self._masses = grid.nodes[:, 0], grid.weights
        self._probabilities, self._classes = probabilities, classes

    def __call__(self, logits: Any) -> np.ndarray:
        """Predictive probabilities, in the shape of `logits`."""
        z = read_more(logits, self._probabilities, self._classes)
        p = np.zeros((len(z), len(self._classes)))
        for part, logs in _logs(z, self._nodes):
            p += np.tensordot(self._masses[part], np.exp(logs), 1)
        p /= p.sum(axis=1, keepdims=True)
        return p[:, 1] if z.ndim == 1 else p


def read_more(logits: Any, probabilities: bool | None, order: Any) -> np.ndarray:
    """Further logits from the classifier that was calibrated, whose columns were `order`."""
    require_column_order(logits, "logits", order, "the fit")
    require_label_order(column_labels(logits, "logits"), order, "logits", "the fitted columns")
    z, n_classes = read_logits(logits, probabilities, least_telling=10), len(order)
    if (z.shape[1] if z.ndim == 2 else 2) != n_classes:
        raise ValueError(
            f"logits must have one column for each of the {n_classes} classes; got shape {z.shape}"
        )
    return z


def _logs(logits: np.ndarray, temperatures: np.ndarray) -> classifier.Blocks:
    gaps = scaling.gaps(logits)
    return classifier.in_blocks(
        lambda some: special.log_softmax(gaps / some[:, None, None], axis=-1), temperatures
    )


def _codes(data: Validation) -> np.ndarray:
    codes = np.full(len(data.logits), np.nan)
    codes[data.labels.rows] = data.labels.codes
    return codes
