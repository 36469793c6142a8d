"""All the scores of one set of predictions, with their uncertainty and a picture."""

import html
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, cast

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats

from bayesmodels._input.arrays import Seed, as_generator, as_number
from bayesmodels._input.types import DataLike
from bayesmodels._runs import reading, uniformity
from bayesmodels.calibration import _continuous, _independence, _proper, _weighting
from bayesmodels.calibration._classified import (
    Classified,
    Probabilities,
    holds_classes,
    read_classified,
)
from bayesmodels.calibration._ece import EceTest, ece_test_of_bins
from bayesmodels.calibration._independence import Independence, Places
from bayesmodels.calibration._predictive import Predictions, Predictive, read_predictive

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from bayesmodels.plots._style import AxesLike

_DRAWS = 1999  # simulations behind the test of the ECE
_COLUMNS = ["value", "se", "low", "high"]


@dataclass(frozen=True, eq=False, repr=False)
class Report(ABC):
    """What `report` returns."""

    table: pd.DataFrame  # one row for each score: its value, standard error and interval
    p_value: float  # of the hypothesis that the predictions are calibrated, over all tests
    scored_on: str  # "in-sample", "leave-one-out", "held-out" or "as given"
    rows: int
    gaps: int
    prob: float
    independence: Independence | None = field(default=None, kw_only=True)  # of one-step errors
    _is_forecast: bool = field(default=False, kw_only=True)

    @abstractmethod
    def _wording(self) -> tuple[str, str]:
        """What was scored, and what was tested."""

    def _lines(self) -> tuple[str, str]:
        subject, finding = self._wording()
        gaps = f", {self.gaps:,} gap(s) left out" if self.gaps else ""
        heading = f"{subject}: {self.rows:,} rows{gaps}, {self.scored_on}"
        verdict = "miscalibrated" if self.p_value <= 0.05 else "no sign of miscalibration"
        if (serial := self.independence) is not None:
            finding += (
                f". Independence of the one-step errors (lag-1 correlation "
                f"{serial.autocorrelation:.2f}, {_written(serial.p_value)}). Both together"
            )
        footer = f"{finding}: {verdict} ({_written(self.p_value)}). "
        footer += f"Intervals are {100 * self.prob:g}%."
        if self._is_forecast:
            footer += (
                " A forecast's errors are correlated across steps, so the p-value and the "
                "intervals overstate the evidence."
            )
        if self.scored_on == _weighting.IN_SAMPLE:
            footer += " In-sample scores flatter a model; see loo=True."
        return heading, footer

    def __repr__(self) -> str:
        heading, footer = self._lines()
        table = self.table.to_string(float_format="{:.4g}".format, na_rep="")
        return f"{heading}\n{table}\n{footer}"

    def _repr_html_(self) -> str:
        heading, footer = map(html.escape, self._lines())
        table = self.table.to_html(float_format="{:.4g}".format, na_rep="")
        return f"<p>{heading}</p>{table}<p>{footer}</p>"


def _written(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"


@dataclass(frozen=True, eq=False, repr=False)
class ClassReport(Report):
    """The report on probabilities of classes, or of an event."""

    reliability: pd.DataFrame
    test: EceTest
    _event: bool
    source: str | None  # where in a tree the probabilities were found

    def plot(self, *, ax: "Axes | None" = None) -> "Axes":
        """Draw the reliability diagram on `ax`, or in a new figure, and return the axes."""
        from bayesmodels.plots._reports.calibration import reliability

        ece, expected = self.test.ece, self.test.expected
        return reliability(self.reliability, ece, expected, self._event, self.prob, ax)

    def _wording(self) -> tuple[str, str]:
        subject = "Probabilities of an event" if self._event else "Class probabilities"
        subject += f" (from {self.source})" if self.source else ""
        return subject, f"A calibrated model would show an ECE of about {self.test.expected:.2g}"


@dataclass(frozen=True, eq=False, repr=False)
class ValueReport(Report):
    """The report on predictive distributions of measurements or counts."""

    pit: xr.DataArray
    curve: pd.DataFrame  # as from `coverage_curve`

    def plot(self, *, ax: "AxesLike | None" = None) -> "list[Axes]":
        """Draw the PIT's ECDF minus the uniform cdf, and coverage against its level.

        `ax` holds two axes; by default a new figure is made. They are returned.
        """
        from bayesmodels.plots._reports.calibration import pit_and_coverage

        return pit_and_coverage(self.pit.values, self.curve, self.prob, ax)

    def _wording(self) -> tuple[str, str]:
        return "Predictive distributions", "Uniformity of the PIT"


def report(
    predictions: Predictions,
    y: DataLike | None = None,
    *,
    kind: str | None = None,
    bins: int = 15,
    strategy: str = "uniform",
    prob: float = 0.9,
    classes: DataLike | None = None,
    var_name: str | None = None,
    loo: bool = False,
    random_seed: Seed = 0,
) -> ClassReport | ValueReport:
    """Every score with its uncertainty, and a test of calibration. Print it, or call `.plot()`.

    For the fitted rows of a series, and for `report(spec.residuals(y))`, it also tests that the
    one-step errors are independent. `p_value` then covers both tests.

    Parameters
    ----------
    predictions, y, var_name, loo
        As for `ece` if they are classes, and as for `pit` if they are values.
    kind : "classes" or "values", optional
        By default an array holds probabilities and a distribution predicts values. A DataTree holds
        classes if it has only 0 and 1, or the probability of each class.
    bins, strategy, classes
        As for `ece`.
    prob : float
        The level of intervals and bands, and the one at which coverage is given.
    random_seed : int or Generator
        For the tests and a count's PIT. It is fixed, so that a report repeats.

    Returns
    -------
    ClassReport or ValueReport
        With `table`, `p_value`, `scored_on`, `rows`, `gaps` and `independence`; and `reliability`
        for classes, or `pit` and `curve` for values.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> report = bm.calibration.report([0.9] * 100, [0, 1] * 50)
    >>> report.table["value"][["accuracy", "ece"]].round(2).to_dict(), report.p_value
    ({'accuracy': 0.5, 'ece': 0.4}, 0.0005)
    """
    prob, rng = as_number(prob, "prob", above=0, below=1), as_generator(random_seed)
    if kind not in (None, "classes", "values"):
        raise ValueError(f'kind must be "classes" or "values"; got {kind!r}')
    if y is None and getattr(predictions, "name", None) == "residual":
        predictions, y = stats.norm(), predictions
    if kind is None and classes is None:
        if isinstance(predictions, xr.DataTree):
            kind = "classes" if holds_classes(predictions, y, var_name) else "values"
        elif (
            isinstance(predictions, xr.Dataset)
            or hasattr(predictions, "cdf")
            or "draw" in getattr(predictions, "dims", ())
        ):
            kind = "values"
    if kind == "values":
        made = _of_values(read_predictive(predictions, y, var_name, loo), prob, rng)
        if (places := _places(predictions, y, var_name)) is None:
            return made
        return _with_independence(made, made.pit.values[~np.isnan(made.pit.values)], places, rng)
    data = read_classified(cast(Probabilities, predictions), y, classes, var_name, loo)
    of_labels = of_classes(data, bins, strategy, prob, rng)
    if (places := _places(predictions, y, var_name)) is None:
        return of_labels
    own = np.arange(len(data.codes)), data.codes
    pit = data.probabilities.cumsum(axis=1)[own] - rng.random(len(own[0])) * data.probabilities[own]
    return _with_independence(of_labels, pit, places, rng)


def _places(predictions: object, y: object, var_name: str | None) -> Places | None:
    """Where the entries lie in their sequences, if they were predicted one step ahead."""
    if isinstance(predictions, xr.DataTree) and y is None:
        return _independence.places_in_fit(predictions, reading.observed(predictions, var_name))
    return _independence.places_in_residuals(y) if isinstance(y, xr.DataArray) else None


def _with_independence[R: Report](
    made: R, pit: np.ndarray, places: Places, rng: np.random.Generator
) -> R:
    """One test looks at the errors' values and the other at their order, so Šidák's rule holds."""
    if (serial := _independence.serial_test(pit, places, rng)) is None:
        return made
    least = min(made.p_value, serial.p_value)
    return replace(made, p_value=least * (2 - least), independence=serial)


def of_classes(
    data: Classified, bins: int, strategy: str, prob: float, rng: np.random.Generator
) -> ClassReport:
    """The report on checked class probabilities."""
    binned = data.binned(bins, strategy)
    test, parts = ece_test_of_bins(binned, prob, _DRAWS, rng), _proper.decompose(data)
    scores = {
        "accuracy": _share(data.probabilities.argmax(axis=1) == data.codes, prob),
        "nll": _mean(_proper.log_losses(data), prob, 0),
        "brier": _mean(_proper.squared_errors(data), prob, 0),
        **{name: _without_interval(getattr(parts, name)) for name in parts._fields[1:]},
        "ece": [test.ece, np.nan, test.low, test.high],
        "mce": _without_interval(binned.mce),
    }
    if not data.event:
        scores["classwise_ece"] = _without_interval(data.classwise_ece(bins, strategy))
    common = (_table(scores), test.p_value, data.scored_on, len(data.codes), data.gaps, prob)
    return ClassReport(*common, binned.table(prob), test, data.event, data.source)


def _of_values(data: Predictive, prob: float, rng: np.random.Generator) -> ValueReport:
    ranks = data.ranks()
    pit = _continuous.labelled_pit(data, ranks, rng)
    p_value = uniformity.p_value(*uniformity.as_ranks(pit.values))
    scores = {
        "coverage": _share(_continuous.covered(ranks, prob), prob),
        "crps": _mean(data.crps(), prob, 0),
    }
    if (log_scores := data.log_scores()) is not None:
        scores["log_score"] = _mean(log_scores, prob, -np.inf)
    common = (_table(scores), p_value, data.scored_on, len(data.y), data.gaps, prob)
    curve = _continuous.curve(ranks, np.arange(1, 50) / 50, prob)
    return ValueReport(*common, pit, curve, _is_forecast=data.is_forecast)


def _table(scores: dict[str, list[float]]) -> pd.DataFrame:
    return pd.DataFrame.from_dict(scores, orient="index", columns=_COLUMNS)


def _without_interval(value: float) -> list[float]:
    return [value, np.nan, np.nan, np.nan]


def _mean(terms: np.ndarray, prob: float, least: float) -> list[float]:
    """A mean over rows, with Student's interval."""
    if len(terms) < 2 or not np.isfinite(terms).all():
        return _without_interval(terms.mean())
    mean, se = terms.mean(), terms.std(ddof=1) / np.sqrt(len(terms))
    margin = se * stats.t.ppf((1 + prob) / 2, len(terms) - 1)
    return [mean, se, max(mean - margin, least), mean + margin]


def _share(hits: np.ndarray, prob: float) -> list[float]:
    """A share of rows, with Wilson's interval, which has width even if every row is a hit."""
    share, n, z = hits.mean(), len(hits), stats.norm.ppf((1 + prob) / 2)
    variance = max(share * (1 - share), 0) / n
    middle, margin = share + z**2 / (2 * n), z * np.sqrt(variance + z**2 / (4 * n**2))
    ends = np.clip(np.array([middle - margin, middle + margin]) / (1 + z**2 / n), 0, 1)
    return [share, np.sqrt(variance), *ends]
