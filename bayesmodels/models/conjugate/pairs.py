"""What the conjugate pairs share: new rows to predict, and a posterior that is the next prior."""

from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd

from bayesmodels._core.contract import Keywords
from bayesmodels._core.posterior import ExactPosterior
from bayesmodels._core.rows import Table, TableLikelihood
from bayesmodels._core.spec import Spec, bind
from bayesmodels._input.arrays import as_count, row_labels


class PairPosterior(ExactPosterior):
    """A closed form. `_next` is the spec whose prior it is."""

    _next: Spec

    def _updated(self, y: object, **data: object) -> Self:
        """p(earlier, new) = p(earlier) p(new | earlier), so the log evidences add."""
        target = bind(self._next, y, data)
        after = self._next._posterior(target)
        assert isinstance(after, type(self))
        evidence = self._answer.log_evidence + after._answer.log_evidence
        after._answer = replace(after._answer, log_evidence=evidence)
        after._given = self._fingerprint().joined(target.data.fingerprint())
        return after


class PredictingLikelihood(TableLikelihood):
    """It also predicts new rows: `n=` of them, or one for each entry of its columns."""

    @property
    def new_data(self) -> tuple[str, ...]:  # type: ignore[override]
        return "n", *self.data.columns

    def read(self, y: object, **columns: object) -> Table:
        """Check rows of this model."""
        return Table.read(y, **columns)

    def new_rows(self, new: Keywords) -> tuple[np.ndarray, pd.Index]:
        if not (given := {key: x for key, x in new.items() if x is not None}):
            return super().new_rows(new)
        n = given.pop("n", None)
        table = blank_rows(None if n is None else as_count(n, "n", least=1), given)
        rows = self.read(table, **given)
        return rows.inputs, rows.labels


def blank_rows(n: int | None, columns: Keywords) -> pd.Series:
    """A y of gaps: `n` of them, or one for each row of the columns, under their labels."""
    if n is None and not any(np.ndim(x) for x in columns.values()):  # type: ignore[arg-type]
        n = 1
    gaps = np.asarray(Table.blank(n, columns, None))  # type: ignore[arg-type]
    labels = next((x for x in map(row_labels, columns.values()) if x is not None), None)
    return pd.Series(gaps, labels if labels is not None and len(labels) == len(gaps) else None)
