"""The data and the likelihood of a coin, from its flips or from their counts alone."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from bayesmodels._backend.types import Values
from bayesmodels._core import results
from bayesmodels._core.contract import Keywords
from bayesmodels._core.description import Description
from bayesmodels._core.fingerprint import Fingerprint
from bayesmodels._core.rows import IndependentRows, RowData
from bayesmodels._input.arrays import as_count
from bayesmodels._input.flips import Flips, read_flips
from bayesmodels._input.labels import decode
from bayesmodels._input.room import require_room
from bayesmodels._input.types import Coords, DataLike
from bayesmodels.exact.observations import Bernoulli

if TYPE_CHECKING:
    from bayesmodels._backend.scope import Scope

_NEEDS_FLIPS = "simulate takes n, the number of flips, or like=, a sequence of them"


@dataclass(frozen=True, eq=False)
class FlipData(RowData):
    """A row for each flip or, where only the counts are known, one row with the heads."""

    dim = "flip"
    flips: Flips
    y: np.ndarray

    @classmethod
    def of(cls, flips: Flips) -> Self:
        return cls(flips, np.array([flips.heads]) if flips.values is None else flips.values)

    @property
    def only_counts(self) -> bool:
        return self.flips.values is None

    @property
    def labels(self) -> pd.Index:
        return pd.RangeIndex(1) if self.flips.labels is None else self.flips.labels

    @property
    def inputs(self) -> np.ndarray:
        return np.empty((len(self.y), 0))

    @property
    def n_observed(self) -> int:
        return self.flips.heads + self.flips.tails

    def coords(self) -> Coords:
        return {} if self.only_counts else super().coords()

    def fingerprint(self) -> Fingerprint:
        return Fingerprint.of_counts((0, 1), (self.flips.tails, self.flips.heads))

    def store(self) -> xr.Dataset:
        if self.only_counts:
            return xr.Dataset({"y": self.flips.heads, "flips": self.n_observed})
        return results.dataset({"y": ("flip", self.y)}, {"flip": self.labels})

    @classmethod
    def restore(cls, stored: xr.Dataset, spec: Description) -> Self:
        if "flips" in stored:
            heads = int(stored["y"].item())
            return cls.of(Flips(heads, int(stored["flips"].item()) - heads))
        return cls.of(read_flips(pd.Series(stored["y"].values, decode(stored["flip"]))))

    @classmethod
    def blank(cls, n: int | None, keywords: Keywords, spec: Description) -> DataLike | None:
        if any(count is not None for count in keywords.values()):
            if n is not None:
                raise TypeError("pass either n or heads= and tails=; got both")
            return None
        if n is None:
            raise TypeError(_NEEDS_FLIPS)
        require_room(n, f"{n:,} flips", "draw their count with NumPy's binomial")
        return np.zeros(n)


class FlipLikelihood(IndependentRows[FlipData]):
    """Each flip is Bernoulli."""

    discrete, new_data = True, ("n",)

    def distribution(self, values: Values, inputs: np.ndarray) -> Bernoulli:
        return Bernoulli(values["theta"][:, None])

    def log_density(self, values: Values, count: int) -> np.ndarray:
        flips, theta = self.data.flips, np.broadcast_to(values["theta"], count)
        return special.xlogy(flips.heads, theta) + special.xlog1py(flips.tails, -theta)

    def new_rows(self, new: Keywords) -> tuple[np.ndarray, pd.Index]:
        if new.get("n") is None:
            return super().new_rows(new)
        n = as_count(new["n"], "n", least=1)
        return np.empty((n, 0)), pd.RangeIndex(n)

    def add_to(self, scope: "Scope", variables: Values) -> None:
        self.observe(scope, Bernoulli(variables["theta"]))


class CountLikelihood(FlipLikelihood):
    """The number of heads is binomial. Its density stays that of a sequence with those counts."""

    def _heads(self, values: Values, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.binomial(self.data.n_observed, np.broadcast_to(values["theta"], count))

    def pointwise(
        self, values: Values, count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        return self.log_density(values, count)[:, None], self._heads(values, count, rng)[:, None]

    def simulate(self, values: Values, rng: np.random.Generator) -> xr.Dataset:
        raise TypeError(_NEEDS_FLIPS)

    def replica(self, values: Values, rng: np.random.Generator) -> tuple[None, Keywords]:
        heads = int(self._heads(values, 1, rng)[0])
        return None, {"heads": heads, "tails": self.data.n_observed - heads}

    def predict(
        self, values: Values, count: int, rng: np.random.Generator, new: Keywords
    ) -> xr.Dataset:
        if new.get("n") is None:
            return xr.Dataset({"y": ("sample", self._heads(values, count, rng))})
        return super().predict(values, count, rng, new)

    def add_to(self, scope: "Scope", variables: Values) -> None:
        flips = scope.data("flips", np.array(self.data.n_observed), ())
        heads = np.array(float(self.data.flips.heads))
        scope.observe("Binomial", {"n": flips, "p": variables["theta"]}, heads, ())
