"""A spec fitted to the first rows of a series, and its forecast of the rows after them."""

from typing import NamedTuple, Self

import numpy as np
import xarray as xr

from bayesmodels._backend.sampler.types import Options
from bayesmodels._backend.types import Values
from bayesmodels._core import results
from bayesmodels._core.contract import Keywords
from bayesmodels._core.description import require_own
from bayesmodels._core.series.spec import SequenceSpec
from bayesmodels._core.series.target import SeriesTarget
from bayesmodels._core.spec import bind, bind_checked
from bayesmodels._input.arrays import as_floats, as_labelled, place
from bayesmodels._input.types import DataLike
from bayesmodels._runs.back_transform import back_transform
from bayesmodels._warnings import warn


class Whole(NamedTuple):
    """A spec with all of the rows, of which a fit sees only the first."""

    spec: SequenceSpec
    target: SeriesTarget
    y: np.ndarray  # on the user's own scale
    log: bool  # whether the spec models the logarithm of that

    @classmethod
    def read(cls, spec: SequenceSpec, y: DataLike, data: Keywords, log: bool, verb: str) -> Self:
        require_own(spec, verb)
        if data.get("groups") is not None:
            raise TypeError(f"{verb} takes one sequence, and no groups=. Call it for each group")
        target = bind(spec, _logarithm(y) if log else y, data)
        target.require_any_length(verb)
        if target.data.values.shape[1] != 1 or getattr(target.data, "categories", None) is not None:
            raise ValueError(f"{verb} needs y to be one series of numbers")
        return cls(spec, target, as_floats(y, "y", gaps=True).ravel(), log)

    def first(self, rows: int, why: str) -> SeriesTarget:
        """The spec with those rows alone, which its default priors are scaled to."""
        try:
            target = bind_checked(self.spec, self.target.data.rows(slice(rows)))
            target.require_observations("a fit")
            _ = target.likelihood, target.priors
            target.check_proper()
        except ValueError as error:
            raise ValueError(f"{why}, the fit has y's first {rows} rows, and {error}") from None
        return target

    def warn_if_it_has_seen(self, rows: int, name: str) -> None:
        """A spec from `mle` or `map` may have been fitted to the rows that it is to forecast."""
        if hasattr(self.spec, "convergence") and self.spec._fitted_rows > rows:
            warn(
                f"{name} was estimated from {self.spec._fitted_rows} rows, and only the first "
                f"{rows} come before its first forecast. If it has seen the later ones, it will "
                "look too good. Pass the spec with its parameters unknown, or fit it to those rows"
            )

    def forecast(
        self, fitted: SeriesTarget, values: Values, count: int, steps: int, rng: np.random.Generator
    ) -> xr.DataTree:
        """As from `sample_forecast`, on the user's own scale and with one chain."""
        first = len(fitted.data)
        longer = fitted.continued(self.target.data.rows(slice(first + steps)).hiding(first), {})
        drawn = longer.likelihood.drawn_future({**values, **longer.known}, count, rng, first)
        shape = xr.Dataset(coords={"chain": [0], "draw": np.arange(count)})
        tree = xr.DataTree.from_dict({"predictions": results.by_chain(drawn, shape)})
        return back_transform(tree) if self.log else tree


def require_series_model(spec: object, name: str) -> SequenceSpec:
    if not isinstance(spec, SequenceSpec):
        got = f"the class {spec.__name__}" if isinstance(spec, type) else type(spec).__name__
        raise TypeError(f"{name} must be a model of a series, such as bm.LocalLevel(); got {got}")
    return spec


def needs_sampling(target: SeriesTarget) -> bool:
    return bool(target.unknown) or target.with_states() is not None


def count_of(options: Options) -> int:
    return options["chains"] * options["draws"]


def _logarithm(y: DataLike) -> DataLike:
    values = as_floats(y, "y", gaps=True)
    if (wrong := values <= 0).any():
        raise ValueError(f"y must be positive for log=True; got {values[wrong][0]:g}{place(wrong)}")
    labelled = as_labelled(y)
    return np.log(labelled.astype(float)) if hasattr(labelled, "iloc") else np.log(values)
