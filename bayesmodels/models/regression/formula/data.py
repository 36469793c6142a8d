"""A data frame as a formula reads it: the response, the design, and the groups."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayesmodels._core import results
from bayesmodels._core.contract import Keywords
from bayesmodels._core.description import Description
from bayesmodels._input.formulas import frames
from bayesmodels._input.formulas.coding import Coding, groups_of, matrix
from bayesmodels._input.labels import decode
from bayesmodels._input.predictors import Columns, Predictors
from bayesmodels._input.types import Coords, DataLike
from bayesmodels._warnings import warn
from bayesmodels.exact.mixed import correlations
from bayesmodels.exact.mixed.pattern import Grouping
from bayesmodels.exact.regression.least_squares import Factor
from bayesmodels.models.regression.base import RegressionData
from bayesmodels.models.regression.design import Design

RAW = "x_before_formula"
_MOST_EFFECTS = 10  # of one group
_TAKEN = (
    "chain draw sample obs term predictor label weights noise_sd noise_df dispersion y offset "
    "trials"
)


class GroupEffects(NamedTuple):
    """The fitted groups of one factor."""

    name: str
    labels: pd.Index
    terms: list[str]  # the names of one group's effects
    sizes: tuple[int, ...]  # of the blocks in which those are correlated
    is_scalar: bool  # whether arrays have no axis for the terms
    column: int  # of `inputs`, which holds each row's group; the effects' design follows

    @property
    def dims(self) -> tuple[str, ...]:
        """Those of the effects."""
        dim = f"{self.name}_group" if self.name in _TAKEN.split() else self.name
        return (dim,) if self.is_scalar else (dim, f"{self.name}_term")

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.labels), len(self.terms))[: len(self.dims)]

    @property
    def pairs(self) -> pd.Index:
        """The names of the correlations."""
        found = correlations.pairs(self.sizes)
        return pd.Index([f"{self.terms[j]}, {self.terms[i]}" for _, i, j in found])

    def named(self, what: str) -> str:
        """`g_sd`, `g_corr` or `g_effects`."""
        return f"{self.name}_{what}"

    def in_rows(self, inputs: np.ndarray) -> Grouping:
        """A group that was not fitted has a code past those that were."""
        design = inputs[:, self.column + 1 : self.column + 1 + len(self.terms)]
        return Grouping(inputs[:, self.column].astype(np.int64), len(self.labels), design)


@dataclass(frozen=True, eq=False)
class FormulaData(RegressionData):
    """`x` holds the frame's columns, with each label as its place among `categories`."""

    coding: Coding
    categories: dict[str, pd.Index]
    groups: list[GroupEffects]
    packed: np.ndarray  # the design, the offset, the trials, and then each factor's columns

    @classmethod
    def of(cls, y: np.ndarray, clean: pd.DataFrame, coding: Coding, learn: bool) -> Self:
        """The rows that have a response decide the groups and, if it is to `learn`, the coding."""
        seen = ~np.isnan(y)
        fitted = clean[seen] if 0 < seen.sum() < len(y) else clean
        coding = coding.learned(fitted) if learn else coding
        known = (
            None if fitted is clean else [groups_of(f, fitted)[1] for f in coding.formula.factors]
        )
        packed, terms, groups = _pack(coding, clean, known)
        categories = {key: clean[key].cat.categories for key in clean if key in coding.labelled}
        raw = [clean[key].cat.codes if key in categories else clean[key] for key in clean]
        values = np.array(raw, float).reshape(len(raw), len(y)).T
        x = Predictors(values, Columns(tuple(clean), True), clean.index)
        design = Design(packed[:, : len(terms)], pd.Index(terms, dtype=object))
        return cls(y, x, design, coding, categories, groups, packed)

    @property
    def inputs(self) -> np.ndarray:
        return self.packed

    @property
    def offset(self) -> np.ndarray | float:
        return self.offset_in(self.packed) if self.coding.formula.offsets else 0.0

    def offset_in(self, inputs: np.ndarray) -> np.ndarray:
        return inputs[:, len(self.design.terms)]

    def trials_in(self, inputs: np.ndarray) -> np.ndarray:
        return inputs[:, len(self.design.terms) + 1]

    @property
    def fitted(self) -> np.ndarray:
        """The inputs of the rows that have a response or, if none has, of all."""
        return self.packed[self.seen] if self.n_observed else self.packed

    def groupings(self) -> list[Grouping]:
        """Each factor, in the rows that have a response."""
        inputs = self.packed[self.seen]
        return [own.in_rows(inputs) for own in self.groups]

    @property
    def frame(self) -> pd.DataFrame:
        """The columns that the formula's right side needs."""
        return _frame(self.x.values, self.x.columns.names, self.categories, self.labels)

    def inputs_of(self, x: object, with_groups: bool = True) -> tuple[np.ndarray, pd.Index]:
        """The inputs and the labels of new rows. Unless `with_groups`, x needs no groups."""
        frame, formula = frames.read_frame(x, "x"), self.coding.formula
        if not with_groups:
            needed = {*formula.columns_of(formula.predictors), self.coding.trials}
            frame = frame.assign(**{k: x[0] for k, x in self.categories.items() if k not in needed})
        clean = self.coding.cleaned(frame, "x")
        return _pack(self.coding, clean, [own.labels for own in self.groups])[0], clean.index

    def at(self, spec: Description, x: object) -> tuple[np.ndarray, np.ndarray | float]:
        inputs = self.inputs_of(pd.DataFrame(index=[0]) if x is None else x)[0]
        return inputs[:, : len(self.design.terms)], self.offset_in(inputs)

    def remembered(self) -> dict[str, object]:
        names = {"weights": self.design.terms}
        for own in self.groups:
            names |= {own.named("sd"): pd.Index(own.terms), own.named("corr"): own.pairs}
        return {"_coding": self.coding, "_entry_names": names}

    def summarised(self, factor: Factor) -> Self:
        bare = super().summarised(factor)
        rows = replace(self, y=bare.y, x=bare.x, design=bare.design, packed=self.packed[:0].copy())
        rows.__dict__["factor"] = factor
        return rows

    def followed_by(self, more: Self) -> Self:
        both = pd.concat([self.frame, more.frame], ignore_index=True)
        return self.of(
            np.append(self.y, more.y), self.coding.cleaned(both, "y"), self.coding, False
        )

    def coords(self) -> Coords:
        coords = super().coords()
        for own in self.groups:
            coords |= dict(zip(own.dims, (own.labels, pd.Index(own.terms)), strict=False))
        for dim, (labels, _) in self.label_tables().items():
            coords[dim] = labels
        return coords

    def label_tables(self) -> dict[str, tuple[pd.Index, str]]:
        """By dimension: some labels, and the variable that lists their codes."""
        places = {key: self.x.columns.names.index(key) for key in self.categories}
        tables = {f"x{j}_label": (self.categories[key], f"x{j}_code") for key, j in places.items()}
        classes = self.coding.classes
        return tables | ({"label": (pd.Index(classes), "class_code")} if classes else {})

    def store(self) -> xr.Dataset:
        variables: dict[str, object] = {"y": ("obs", self.y)}
        if self.x.columns.names:
            variables[RAW] = ("obs", "predictor"), self.x.values
        for dim, (labels, name) in self.label_tables().items():
            variables[name] = dim, np.arange(len(labels))
        return results.dataset(variables, {**self.coords(), "obs": self.labels})

    @classmethod
    def restore(cls, stored: xr.Dataset, spec: Description) -> Self:
        """The spec's own formula is applied to the stored columns. No text of the fit's is read."""
        y = stored["y"].values.astype(float)
        names = tuple(map(str, stored["predictor"].values)) if RAW in stored else ()
        coding = spec._coding or spec._blank_coding
        if sorted(names) != sorted(coding.columns):
            raise ValueError(
                f"idata was fitted to the columns {list(names)}, and this formula needs "
                f"{coding.columns}. Use the spec that made idata"
            )
        dims = {key: f"x{j}_label" for j, key in enumerate(names)}
        categories = {key: decode(stored[dim]) for key, dim in dims.items() if dim in stored.coords}
        values = stored[RAW].values if names else np.empty((len(y), 0))
        clean = _frame(values, names, categories, decode(stored["obs"]))
        classes = tuple(map(str, stored["label"].values)) if "class_code" in stored else ()
        coding = replace(coding, labelled=frozenset(categories), classes=classes)
        return cls.of(y, clean, coding, learn=spec._coding is None)

    @classmethod
    def blank(cls, n: int | None, keywords: Keywords, spec: Description) -> DataLike | None:
        if keywords.get("x") is None:
            if n is None or spec._blank_coding.columns:
                raise TypeError(
                    "simulate needs the rows to make: pass a data frame of predictors as x= or as "
                    "like="
                )
            return pd.DataFrame({spec._blank_coding.formula.response: np.full(n, np.nan)})
        if n is not None:
            raise TypeError("pass either n or x=; got both")
        return None


def _frame(
    values: np.ndarray, names: tuple[str, ...], categories: dict[str, pd.Index], rows: pd.Index
) -> pd.DataFrame:
    columns = {
        key: pd.Categorical.from_codes(x.astype(np.int64), categories[key])
        if key in categories
        else x
        for key, x in zip(names, values.T, strict=True)
    }
    return pd.DataFrame(columns, rows)


def _pack(
    coding: Coding, clean: pd.DataFrame, known: list[pd.Index] | None
) -> tuple[np.ndarray, list[str], list[GroupEffects]]:
    """The inputs, the terms' names, and the groups: the `known` ones, or else these rows' own."""
    formula, variables, rows = coding.formula, coding.variables(clean), len(clean)
    design = matrix(formula.terms, variables, rows)
    offset = np.zeros((rows, 1))
    for name in formula.offsets:
        if not (isinstance(value := variables[name], np.ndarray) and value.shape == offset.shape):
            raise ValueError(f"the formula's {name} must be one number for each row")
        offset += value
    columns, groups = [design.values, offset, _trials(coding, clean)], []
    for f, factor in enumerate(formula.factors):
        codes, labels = groups_of(factor, clean)
        if known is not None:
            codes, labels = _among(known[f], labels, factor.name)[codes], known[f]
        blocks = [matrix(block, variables, rows) for block in factor.blocks]
        terms, sizes = [x for block in blocks for x in block.names], [len(b.names) for b in blocks]
        _check_effects(factor.name, terms, max(sizes) > 1, factor.correlated)
        first = sum(part.shape[1] for part in columns)
        groups.append(
            GroupEffects(factor.name, labels, terms, tuple(sizes), factor.is_scalar, first)
        )
        columns += [codes[:, None], *(block.values for block in blocks)]
    return np.hstack(columns), design.names, groups


def _trials(coding: Coding, clean: pd.DataFrame) -> np.ndarray:
    if not isinstance(coding.trials, str):
        return np.full((len(clean), 1), float(coding.trials or 1))
    trials = clean[coding.trials].to_numpy()
    if (wrong := (trials < 0) | (trials % 1 != 0)).any():
        raise ValueError(
            f"the trials in {coding.trials!r} must be whole numbers from 0 up; got "
            f"{trials[wrong][0]:g} in row {clean.index[wrong][0]!r}"
        )
    return trials[:, None]


def _among(known: pd.Index, labels: pd.Index, name: str) -> np.ndarray:
    """The place of each label among the known ones, or a place past them."""
    ours, theirs = (list(map(str, x)) for x in (labels, known))
    places = frames.positions(ours, theirs)
    frames.refuse_twins([ours[i] for i in np.flatnonzero(places < 0)], theirs, name)
    if (places < 0).all() and labels.dtype.kind in "if" and known.dtype.kind not in "if":
        warn(
            f"x has numbers as the labels of {name}, such as {ours[0]}, where the fitted rows had "
            f"text, such as {theirs[0]!r}. They are all taken as new groups"
        )
    return np.where(places < 0, len(known) - 1 + np.cumsum(places < 0), places)


def _check_effects(name: str, terms: list[str], has_pairs: bool, correlated: bool) -> None:
    if len(terms) > _MOST_EFFECTS:
        raise ValueError(
            f"each group of {name} may have at most {_MOST_EFFECTS} effects; got {len(terms)}. For "
            f"a column of labels, write (1 | {name}) + (1 | {name}:column)"
        )
    if len(set(terms)) < len(terms):
        raise ValueError(f"the effects of {name} must be distinct; got {terms}")
    if has_pairs and not correlated:
        raise ValueError(
            f"the effects {terms} of {name} come from a column of labels. Write it as C(column), "
            f"so that the spec has the parameter {name}_corr before it sees the data"
        )
    if correlated and not has_pairs:
        raise ValueError(
            f"{name}_corr needs two effects in one group term, as in (1 + x | g); got {terms}"
        )
