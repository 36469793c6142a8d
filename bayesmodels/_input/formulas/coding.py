"""How the fitted rows were turned into columns, so that new rows are turned in the same way."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import product
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from formulae.categorical import Treatment
from formulae.contrasts import pick_contrasts

from bayesmodels._input.classes import brief
from bayesmodels._input.formulas import frames, functions
from bayesmodels._input.formulas.functions import Labelled
from bayesmodels._input.formulas.syntax import Formula, GroupingFactor, Term, read_formula
from bayesmodels._input.room import require_room

INTERCEPT = "intercept"


class Matrix(NamedTuple):
    values: np.ndarray  # (row, column)
    names: list[str]


class _Coded(NamedTuple):
    """A variable of labels: each row's level, and the contrast."""

    codes: np.ndarray
    levels: list[str]
    contrast: Any


type Variables = Mapping[str, np.ndarray | _Coded]


@dataclass(frozen=True, eq=False)
class Coding:
    """All that was learned from the fitted rows. It holds only text and numbers."""

    text: str  # the formula
    trials: str | int | None  # a further column of numbers, or one number
    labelled: frozenset[str] = frozenset()  # the columns that hold labels
    memory: functions.Memory = field(default_factory=dict)
    levels: dict[str, list[str]] = field(default_factory=dict)  # by variable
    classes: tuple[str, ...] = ()  # of a response that has two labels

    @property
    def formula(self) -> Formula:
        return read_formula(self.text)

    @property
    def columns(self) -> list[str]:
        """Those that every row needs: all but the response's."""
        formula = self.formula
        grouping = [key for factor in formula.factors for key in factor.columns]
        found = [*formula.columns_of(formula.predictors), *grouping, self.trials]
        return [key for key in dict.fromkeys(found) if isinstance(key, str)]

    def with_kinds(self, frame: pd.DataFrame, name: str) -> Self:
        """A coding that knows which of these columns are labels."""
        formula, labelled = self.formula, set()
        nodes = [formula.variables[variable] for variable in formula.predictors]
        free = [x for x in nodes if functions.column_name(x) or not functions.labelled_column(x)]
        may_be_numbers = {key for node in free for key in functions.columns_in(node)}
        for key in (key for key in self.columns if key != self.trials):
            values = frames.column(frame, key, name)
            if key in may_be_numbers:
                if frames.is_numeric(values):
                    continue
                frames.require_text(values, key, name)
            if not isinstance(values.dtype, pd.CategoricalDtype):
                frames.warn_of_twins(values.dropna().unique(), key)
            labelled.add(key)
        return replace(self, labelled=frozenset(labelled))

    def cleaned(self, frame: pd.DataFrame, name: str) -> pd.DataFrame:
        """Its `columns` of a user's frame, as floats and categoricals."""
        clean: dict[str, object] = {}
        for key in self.columns:
            frames.require_complete(values := frames.column(frame, key, name), key, name)
            is_label = key in self.labelled
            clean[key] = (
                frames.as_labels(values) if is_label else frames.as_numbers(values, key, name)
            )
        return pd.DataFrame(clean, frame.index)

    def learned(self, clean: pd.DataFrame) -> Self:
        """With the levels and the constants of these rows."""
        formula, memory, levels = self.formula, dict(self.memory), {}
        for name in formula.predictors:
            value = _labelled(functions.evaluate(formula.variables[name], clean, memory))
            if isinstance(value, Labelled):
                levels[name] = list(map(str, frames.as_labels(value.labels).categories))
        return replace(self, memory=memory, levels=levels)

    def variables(self, clean: pd.DataFrame) -> Variables:
        """The value in each row of each of the formula's predictors."""
        found: dict[str, np.ndarray | _Coded] = {}
        for name in self.formula.predictors:
            value = _labelled(functions.evaluate(self.formula.variables[name], clean, self.memory))
            if isinstance(value, Labelled):
                found[name] = _coded(value, self.levels[name], name)
            else:
                found[name] = finite(value, name, clean.index).reshape(len(clean), -1)
        return found


def _labelled(value: np.ndarray | pd.Series | Labelled) -> np.ndarray | Labelled:
    return Labelled(value, Treatment()) if isinstance(value, pd.Series) else value


def finite(value: np.ndarray, name: str, rows: pd.Index) -> np.ndarray:
    """The value of a call, unless it is NaN or infinite in some row."""
    if (broken := ~np.isfinite(value).reshape(len(rows), -1).all(axis=1)).any():
        raise ValueError(
            f"the formula's {name} must be finite; got {np.ravel(value[broken])[0]} in row "
            f"{rows[broken][0]!r} ({broken.sum():,} such row(s) in all)"
        )
    return value


def _coded(value: Labelled, levels: list[str], name: str) -> _Coded:
    labels = frames.as_labels(value.labels)
    texts = list(map(str, labels.categories))
    places = frames.positions(texts, levels)
    if unseen := [text for text, place in zip(texts, places, strict=True) if place < 0]:
        frames.refuse_twins(unseen, levels, name)
        raise ValueError(
            f"{name} has the level {unseen[0]!r}, which no fitted row with an observed response "
            f"had, so it has no weight; the fitted levels are {brief(levels)}. To predict new "
            "levels, make it a group term"
        )
    chosen = getattr(value.contrast, "reference", None) or getattr(value.contrast, "omit", None)
    if chosen is not None and chosen not in levels:
        raise ValueError(f"{name} must name one of the levels {brief(levels)}; got {chosen!r}")
    return _Coded(places[labels.codes], levels, value.contrast)


def matrix(terms: Sequence[Term], variables: Variables, rows: int) -> Matrix:
    """The columns of `terms`. Labels lose a level wherever the other terms already span it."""
    by_numbers: dict[frozenset[str], dict[Term, list[str]]] = {}
    for term in sorted(terms, key=len):
        labels = [name for name in term if isinstance(variables[name], _Coded)]
        by_numbers.setdefault(frozenset(term) - set(labels), {})[term] = labels
    codings = {k: x for group in by_numbers.values() for k, x in pick_contrasts(group).items()}
    pieces = [
        [
            _piece(name, variables[name], full.get(name, False))
            for name in term
            if name in full or not isinstance(variables[name], _Coded)
        ]
        for term in terms
        for full in codings[term]
    ]
    width = sum(math.prod(len(piece.names) for piece in own) for own in pieces)
    require_room(
        max(rows, 8 * width) * width,
        f"{width:,} columns for {rows:,} rows",
        "a column with many labels belongs in a group term, (1 | column)",
    )
    blocks = [reduce(_products, (x.at_rows() for x in own), np.ones((rows, 1))) for own in pieces]
    names = [":".join(x) or INTERCEPT for own in pieces for x in product(*(p.names for p in own))]
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise ValueError(f"the formula has two terms named {twice!r}; rename that column")
    return Matrix(np.hstack(blocks), names)


class _Piece(NamedTuple):
    """One variable's part in a term, before its rows are filled in."""

    name: str
    value: np.ndarray | _Coded
    full: bool
    names: list[str]

    def at_rows(self) -> np.ndarray:
        if not isinstance(self.value, _Coded):
            return self.value
        return _contrast(self.value, self.full).matrix.astype(float)[self.value.codes]


def _contrast(value: _Coded, full: bool) -> Any:
    code = value.contrast.code_with_intercept if full else value.contrast.code_without_intercept
    return code(value.levels)


def _piece(name: str, value: np.ndarray | _Coded, full: bool) -> _Piece:
    if not isinstance(value, _Coded):
        width = value.shape[1]
        return _Piece(
            name, value, full, [f"{name}[{j}]" for j in range(width)] if width > 1 else [name]
        )
    if len(value.levels) < 2 and not full:
        raise ValueError(f"{name} must have two or more levels; got only {value.levels[0]!r}")
    require_room(
        8 * len(value.levels) ** 2,
        f"the contrasts of {name}'s {len(value.levels):,} levels",
        f"make it a group term, (1 | {name})",
    )
    return _Piece(name, value, full, [f"{name}[{x}]" for x in _contrast(value, full).labels])


def _products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return (left[:, :, None] * right[:, None, :]).reshape(len(left), -1)


def groups_of(factor: GroupingFactor, clean: pd.DataFrame) -> tuple[np.ndarray, pd.Index]:
    """Each row's group, and the groups' labels."""
    parts = [frames.as_labels(clean[key]) for key in factor.columns]
    codes, labels = parts[0].codes.astype(np.int64), parts[0].categories
    for part in parts[1:]:
        count = len(part.categories)
        pairs, codes = np.unique(codes * count + part.codes, return_inverse=True)
        joined = zip(labels[pairs // count], part.categories[pairs % count], strict=True)
        labels = pd.Index([f"{first}:{second}" for first, second in joined])
    if labels.has_duplicates:
        raise ValueError(
            f"two groups of {':'.join(factor.columns)} are both written "
            f"{labels[labels.duplicated()][0]!r}; take the colons out of their labels"
        )
    return codes, labels
