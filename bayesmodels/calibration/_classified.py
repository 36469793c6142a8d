"""Predicted class probabilities beside the labels, from arrays or from a DataTree."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from bayesmodels._input.arrays import as_array, as_labelled, row_labels
from bayesmodels._input.classes import read_classes, read_labels
from bayesmodels._input.precision import arithmetic_error, float_type
from bayesmodels._input.probabilities import match_classes, pair_labels, read_probabilities
from bayesmodels._input.room import require_room
from bayesmodels._input.types import Classes, DataLike
from bayesmodels._runs import reading
from bayesmodels.calibration import _weighting
from bayesmodels.calibration._bins import Bins, into_bins

type Probabilities = DataLike | xr.DataTree

FROM_DRAWS = "the share of predictive draws"


@dataclass(frozen=True, eq=False)
class Classified:
    """The rows that have a label, with each label as the number of its column."""

    probabilities: np.ndarray  # (row, class)
    codes: np.ndarray
    event: bool  # whether this is one probability for each row, that of class 1
    gaps: int
    scored_on: str
    source: str | None = None  # where in a tree the probabilities were found
    float_type: type[np.floating] = np.float64  # what the probabilities came as

    def binned(self, bins: int, strategy: str) -> Bins:
        """The probabilities of the event, or of each row's predicted class, in bins."""
        p = self.probabilities
        forecasts, hits = self.column(1) if self.event else (p.max(1), p.argmax(1) == self.codes)
        return into_bins(forecasts, hits, bins, strategy, self.float_type)

    def classwise_ece(self, bins: int, strategy: str) -> float:
        each = (into_bins(*column, bins, strategy, self.float_type) for column in self.columns())
        return float(np.mean([binned.ece for binned in each]))

    def column(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        return self.probabilities[:, k], self.codes == k

    def columns(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """The event, or each class against the rest."""
        return [self.column(k) for k in ([1] if self.event else range(self.probabilities.shape[1]))]


def read_classified(
    first: Probabilities,
    labels: DataLike | None,
    classes: DataLike | None,
    var_name: str | None,
    loo: bool,
) -> Classified:
    """Check the arguments that `ece` and its siblings share."""
    scored_on = _weighting.scored_on(first, labels, loo, var_name)
    if isinstance(first, xr.DataTree):
        return _from_tree(first, labels, classes, var_name, scored_on)
    p = read_probabilities(first)
    codes, rows, gaps, _ = pair_labels(first, p, "probabilities", labels, classes)
    if not len(codes):
        raise ValueError("labels must have an observed value; got none")
    both = np.column_stack([1 - p, p]) if p.ndim == 1 else p
    return Classified(both[rows], codes, p.ndim == 1, gaps, scored_on, None, float_type(first))


@dataclass(frozen=True, eq=False)
class _ClassVariable:
    """What a tree says about the classes of one variable."""

    y: xr.DataArray
    codes: np.ndarray
    drawn: np.ndarray | None  # (sample, row)
    terms: np.ndarray | None  # the log-likelihood, (sample, row)
    candidates: dict[str, np.ndarray]  # variables that could be its probabilities

    def highest(self) -> int:
        return int(max(self.codes.max(), 0 if self.drawn is None else self.drawn.max()))

    def agrees_with(self, p: np.ndarray) -> bool:
        """Whether (sample, row, class) probabilities give the tree's likelihood, or its draws."""
        if self.highest() >= p.shape[2]:
            return False
        if self.terms is not None and len(self.terms) == len(p):
            own = p[:, np.arange(len(self.codes)), self.codes]
            slack = max(1e-5, *(arithmetic_error(float_type(x)) for x in (p, self.terms)))
            return bool(np.allclose(own, np.exp(self.terms), rtol=0, atol=slack))
        if self.drawn is None:
            return True
        # Each count, and each class's total, must be within six standard errors of what p says.
        mean = p.mean(axis=0, dtype=float)
        miss = (_shares(self.drawn, p.shape[2], None) - mean) * len(self.drawn)
        variance = mean * (1 - mean) * len(self.drawn)
        return all(
            np.all(np.abs(total(miss)) < 6 * np.sqrt(total(variance)) + 12)
            for total in (np.asarray, partial(np.sum, axis=0))
        )

    def probabilities(self) -> dict[str, np.ndarray]:
        """The candidates that agree with the rest of the tree."""
        full = {
            name: np.stack([1 - p, p], axis=-1) if p.ndim == 2 else p
            for name, p in self.candidates.items()
        }
        return {name: p for name, p in full.items() if self.agrees_with(p)}


def _class_variable(
    idata: xr.DataTree, labels: DataLike | None, var_name: str | None
) -> _ClassVariable:
    groups: tuple[str, ...] = ("class_probabilities", "posterior_predictive", "posterior")
    drawn = None
    if labels is not None or reading.has(idata, "posterior_predictive", var_name):
        found = reading.predicted(idata, var_name, labels)
        y, drawn = found.layout, found.draws
        groups = groups if labels is None else (found.group,)
    else:
        y = reading.observed(idata, var_name)
    codes = y.values[~np.isnan(y.values)]
    if not codes.size:
        raise ValueError(f"{y.name} must have an observed value; got none")
    for values in (codes, drawn):
        if values is not None and (wrong := (values < 0) | (values % 1 != 0)).any():
            raise ValueError(
                f"{y.name} must hold classes numbered from 0; got {values[wrong][0]:g}. For "
                "continuous or count predictions use pit, coverage and crps"
            )
    return _ClassVariable(
        y,
        codes.astype(np.int64),
        None if drawn is None else drawn.astype(np.int64, copy=False),
        reading.pointwise_log_likelihood(idata, y) if labels is None else None,
        reading.candidate_probabilities(idata, groups, y),
    )


def _from_tree(
    idata: xr.DataTree,
    labels: DataLike | None,
    classes: DataLike | None,
    var_name: str | None,
    scored_on: str,
) -> Classified:
    """The posterior mean probabilities, from the most exact source that the tree has."""
    known = None
    if labels is not None:
        drawn = reading.predictive_draws(idata, var_name, held_out=True)[1]
        name = str(drawn.name)
        known = reading.classes(idata, name) if classes is None else read_classes(classes)
        labels = _as_codes(labels, known, drawn.values.max(initial=1) + 1)
    elif classes is not None:
        raise TypeError("classes= applies only to held-out labels; got no labels")
    tree = _class_variable(idata, labels, var_name)
    name, rows = str(tree.y.name), np.arange(len(tree.codes))
    count = max(tree.highest() + 1, len(known or reading.classes(idata, name) or ()), 2)

    found = tree.probabilities()
    if len(found) == 1 or (found and tree.terms is not None):
        source, stack = next(iter(found.items()))
    elif tree.terms is not None and count == 2 and tree.terms.max() <= 0:
        source, stack = "log_likelihood", np.empty((*tree.terms.shape, 2))
        stack[:, rows, tree.codes] = np.exp(tree.terms)
        stack[:, rows, 1 - tree.codes] = -np.expm1(tree.terms)
    elif tree.drawn is not None:
        source, stack = FROM_DRAWS, tree.drawn
    else:
        several = f" (it is unclear which of {list(found)} holds them)" if found else ""
        raise ValueError(
            f"idata must hold the probabilities of {name!r}{several}, or have a "
            f"posterior_predictive group. {reading.how_to_add(idata, 'posterior_predictive')}"
        )

    weights = None
    if scored_on == _weighting.LEFT_OUT:
        terms = _weighting.require_terms(idata, tree.terms, name, len(stack), "loo=True")
        weights = _weighting.loo_weights(terms)
    if stack.ndim == 2:
        p = _shares(stack, count, weights)
    else:
        p = stack.mean(0, float) if weights is None else np.einsum("sr,srk->rk", weights, stack)
    gaps = tree.y.size - len(rows) + (reading.earlier_gaps(idata, name) if labels is None else 0)
    return Classified(np.minimum(p, 1), tree.codes, p.shape[1] == 2, gaps, scored_on, source)


def holds_classes(idata: xr.DataTree, labels: DataLike | None, var_name: str | None) -> bool:
    """Whether the variable is known to be a class, rather than a count or a measurement."""
    if labels is None and not reading.has(idata, "posterior_predictive", var_name):
        y = reading.observed(idata, var_name)
        name, values = str(y.name), y.values[~np.isnan(y.values)]
    else:
        drawn = reading.predictive_draws(idata, var_name, held_out=labels is not None)[1]
        name, values = str(drawn.name), drawn.values
    if reading.classes(idata, name) is not None:
        return True
    if np.any(values % 1 != 0) or values.min(initial=0) < 0:
        return False
    if labels is not None and any(isinstance(label, str) for label in as_array(labels, "y").flat):
        return True
    tree = _class_variable(idata, labels, var_name)
    return tree.highest() <= 1 or bool(tree.probabilities())


def _as_codes(labels: DataLike, classes: Classes | None, drawn_classes: float) -> DataLike:
    """Held-out labels as the codes that the model draws, keeping their index."""
    if np.ndim(table := as_labelled(labels)) > 1 and np.shape(table)[1] > 1:
        return table
    read = read_labels(labels, "labels")
    categories = read.declared or read.dictionary or []
    numbers = all(isinstance(label, int) for label in read.found)
    if classes is None and numbers and len(categories) < drawn_classes:
        return table
    classes = classes or match_classes(read, max(2, len(categories or read.found)))
    return pd.Series(read.codes(classes), row_labels(labels))


def _shares(drawn: np.ndarray, count: int, weights: np.ndarray | None) -> np.ndarray:
    """The share of each class among the draws of each row."""
    rows = drawn.shape[1]
    require_room(rows * count, f"the shares of {count:,} classes", "use pit and crps for counts")
    cells = (drawn + count * np.arange(rows)).ravel()
    totals = np.bincount(cells, None if weights is None else weights.ravel(), rows * count)
    return totals.reshape(rows, count) / (len(drawn) if weights is None else 1)
