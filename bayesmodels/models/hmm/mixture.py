"""The finite mixture: a hidden Markov model whose states are independent.

state[t] ~ Categorical(weights)
y[t]     ~ emission(state[t])
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesmodels._core.parameters import Kind, Slot, frozen, kind_of
from bayesmodels._input.arrays import as_count, as_labelled, row_labels
from bayesmodels._input.series import read_series
from bayesmodels.models.hmm.data import Observations
from bayesmodels.models.hmm.emissions.normal import Normal
from bayesmodels.models.hmm.probabilities import check_rows, given_shape, rows_slot
from bayesmodels.models.hmm.spec import DiscreteSpec

_NORMAL = Normal()


class Mixture(DiscreteSpec):
    """Independent observations, each from one of a few hidden components.

    The data are `y`, with NaN for gaps. Its rows may come in any order, and lie along the dimension
    `time` as in the other latent-state models. `smooth` gives the responsibilities.

    Parameters
    ----------
    n_components : int
    emission : one of `bm.emissions`
        Its parameters are this spec's too: `given(sd=...)`, `fit.emission.mu`.
    weights : array, prior or variable, optional
        By default Dirichlet with 2 for each component, which keeps them from emptying.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> y = [0.9, 1.2, 5.1, 0.8, 4.7, 5.3, 1.1, 4.9]
    >>> fit = bm.Mixture(2).mle(y)
    >>> fit.emission.mu.round(1), fit.weights.round(1)
    (array([1., 5.]), array([0.5, 0.5]))
    """

    _PARAMETERS = ("weights",)

    def __init__(self, n_components: int, emission: Any = _NORMAL, weights: Any = None) -> None:
        super().__init__(n_components=n_components, emission=emission, weights=weights)

    @property
    def _size(self) -> int:
        return self.n_components

    def _check(self, name: str, value: Any) -> Any:
        if name == "n_components":
            return as_count(value, name, least=1)
        if name == "emission":
            return self._check_emission(value)
        return check_rows(value, name, 1, _even)

    def _check_together(self) -> None:
        self.emission._check_states(self._size)
        if (shape := given_shape(self.weights)) not in (None, (self._size,)):
            raise ValueError(f"weights must have shape {(self._size,)}; got {shape}")
        if self._size == 1 and kind_of(self.weights) in (Kind.DEFAULT, Kind.PRIOR):
            self._arguments["weights"] = frozen([1])

    def _read(self, y: Any) -> Observations:
        y, categories = (None, None) if y is None else self.emission._encode(as_labelled(y))
        if (labels := row_labels(y)) is None:
            return self._observations(read_series(y), categories)
        # The index is no clock here, so it need be neither sorted nor even.
        series = read_series(y.reset_index(drop=True))
        if isinstance(labels, pd.MultiIndex):
            labels = labels.to_flat_index()
        return self._observations(replace(series, labels=labels), categories)

    def _chain_slots(self, data: Observations) -> dict[str, Slot]:
        return {"weights": rows_slot((self._size,), ("component",), _even)}


def _even(shape: tuple[int, ...]) -> np.ndarray:
    return np.full(shape, 2.0)
