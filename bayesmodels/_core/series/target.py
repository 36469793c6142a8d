"""A spec bound to a series, which it can carry on into the future."""

from collections.abc import Mapping
from typing import Self

import numpy as np
import pandas as pd

from bayesmodels._core.contract import Keywords, Model
from bayesmodels._core.series.data import SeriesData
from bayesmodels._core.series.likelihood import SeriesLikelihood
from bayesmodels._core.target import SpecTarget
from bayesmodels._input.arrays import require_column_order
from bayesmodels._input.axes import axes_of, require_aligned
from bayesmodels._input.label_order import require_label_order
from bayesmodels._input.types import DataLike

type Future = Mapping[str, object]
"""The coming values of the arguments that vary in time, by name."""


class SeriesTarget[D: SeriesData, L: SeriesLikelihood](SpecTarget[D, L]):
    """A spec with a series, which it can carry on into the future."""

    @classmethod
    def read(cls, spec: Model[D, L], y: object, keywords: Keywords) -> Self:
        require_column_order(y, "y", fitted := spec._column_order, "the fit")
        target = super().read(spec, y, keywords)
        if fitted is not None and target.data.columns is not None:
            require_label_order(target.data.columns, fitted, "y", "the fitted columns", same=True)
        return target

    def remembering_data(self) -> Model[D, L]:
        return self.spec._with({}, _column_order=self.column_order, _fitted_rows=len(self.data))

    @property
    def column_order(self) -> pd.Index | None:
        """The columns that later data must have in the same order."""
        return self.data.columns

    def require_any_length(self, verb: str) -> None:
        """Refuse a spec that is tied to the number of rows."""

    def followed_by(self, y: object, keywords: Keywords) -> Self:
        """This target with the user's later rows added to its series."""
        self.require_any_length("sample_update")
        spec = self.remembering_data()
        require_column_order(y, "y_new", self.column_order, "the fit")
        later = spec._read(y, **keywords)
        if self.data.columns is not None and later.columns is not None:
            fitted = self.data.columns
            require_label_order(later.columns, fitted, "y_new", "the fitted columns", same=True)
        return type(self)(self.spec, self.data.joined(later, "y_new"))

    def can_reweight(self, earlier: Self) -> bool:
        """Whether draws for the `earlier` rows are values of the same unknowns."""
        return self.with_states() is None

    def ahead(
        self,
        steps: int | None,
        times: DataLike | None,
        future: Future | None,
        x: DataLike | None = None,
        x_name: str = "x",
    ) -> Self:
        """This target with the coming rows added to its series, as gaps."""
        series = self.data.ahead(steps, times, x, x_name)
        self.likelihood.require_room_ahead(len(series))
        longer = self.continued(series, future or {})
        coming = longer.data.labels[len(self.data) :]
        for name, value in (future or {}).items():
            if axes := axes_of(value):
                key, dims = f"future[{name!r}]", self.argument_dims()[name]
                rows = coming[: len(np.asarray(value))] if len(axes) == len(dims) else coming
                require_aligned({key: axes}, {key: dims}, {**self.coords, "time": rows})
        return longer

    def continued(self, longer: D, future: Future) -> Self:
        """The target of the `longer` series."""
        if future:
            raise TypeError(
                f"future is for time-varying matrices, and this spec has none; got {list(future)}"
            )
        return type(self)(self.spec, longer)
