"""Data sets of one shape, simulated from a spec again and again."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesmodels._backend.types import Values
from bayesmodels._core.spec import Spec
from bayesmodels._input.arrays import as_count
from bayesmodels._input.flips import Flips
from bayesmodels._input.room import require_room
from bayesmodels.models.regression.temperature import Validation


def require_spec(spec: Any, verb: str) -> None:
    if not isinstance(spec, Spec):
        raise TypeError(f"spec must be a model, such as bm.Coin(); got {spec!r}")
    spec._require_own(verb)


class Template:
    """The length, gaps, predictors, times and groups that all the simulated data share.

    It reads `n`, `like` and the other data as `spec.simulate` does, but only once.
    """

    def __init__(self, spec: Spec[Any], n: int | None, like: Any, data: Mapping[str, Any]) -> None:
        spec._check_keywords(data)
        if n is not None and like is not None:
            raise TypeError("pass either n or like=; got both")
        if like is None and "heads" not in data:
            if n is not None:
                n = as_count(n, "n", least=1)
                require_room(n, f"{n:,} rows", "lower n")
            like = spec._blank(n, data)
        elif n is not None:
            raise TypeError("pass either n or heads= and tails=; got both")
        self.data, self.companions = spec._read(like, **data), dict(data)
        # Simulated labels are a bare array, which has lost the order of a categorical's classes.
        ordered = isinstance(self.data, Validation)
        self.classes = {"classes": self.data.labels.classes} if ordered else {}

    def read[Data](self, spec: Spec[Data], y: Any, keywords: Mapping[str, Any]) -> Data:
        """Simulated data, checked by `spec`."""
        return spec._data(y, {**keywords, **self.classes})

    def simulate(
        self, spec: Spec[Any], values: Values, rng: np.random.Generator
    ) -> tuple[Any, dict[str, Any]]:
        """A new `y` as an array, and the keywords that go with it."""
        values = {**spec._known(), **values}
        if isinstance(self.data, Flips) and self.data.values is None:
            flips = self.data.heads + self.data.tails
            heads = int(rng.binomial(flips, values["theta"]))
            return None, {"heads": heads, "tails": flips - heads}
        return spec._simulate(self.data, values, rng)["y"].values, self.companions
