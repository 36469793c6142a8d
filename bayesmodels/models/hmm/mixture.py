"""The finite mixture: a hidden Markov model whose states are independent."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd

from bayesmodels._backend.types import Parameter
from bayesmodels._core.description import declare, parameter
from bayesmodels._core.parameters import Kind, Slot, frozen, kind_of
from bayesmodels._input.arrays import as_labelled
from bayesmodels._input.label_order import are_positions
from bayesmodels._input.series import read_series
from bayesmodels._input.types import DataLike
from bayesmodels.models.hmm.data import Observations
from bayesmodels.models.hmm.emissions.common.base import Emission
from bayesmodels.models.hmm.emissions.normal import Normal
from bayesmodels.models.hmm.emissions.regression import Regression, RegressionInMixture
from bayesmodels.models.hmm.probabilities import check_rows, given_shape, rows_slot
from bayesmodels.models.hmm.spec import EMISSION, SIZE, DiscreteSpec

_NORMAL = Normal()


def _even(shape: tuple[int, ...]) -> np.ndarray:
    return np.full(shape, 2.0)


class _Rows(Observations):
    """Independent rows, whose labels need not be in any order."""

    def joined(self, later: Self, name: str) -> Self:
        if are_positions(later.labels):
            return super().joined(later, name)
        if self.labels.is_unique and (again := later.labels.isin(self.labels)).any():
            raise ValueError(
                f"{name} must hold new rows; got the label {later.labels[again].tolist()[0]!r}, "
                f"which the fit has. If they are new, pass {name} with .reset_index(drop=True)"
            )
        longer = super().joined(replace(later, labels=pd.RangeIndex(len(later))), name)
        return replace(longer, labels=self.labels.append(later.labels))


class Mixture(DiscreteSpec):
    """Independent observations, each from one of a few hidden components.

        state[t] ~ Categorical(weights)
        y[t]     ~ emission(state[t])

    The data are `y`, with NaN for gaps. Its rows may come in any order, and lie along the dimension
    `time` as in the other latent-state models. `smooth` gives each row's probability of coming from
    each component.

    Parameters
    ----------
    n_components : int
    emission : one of `bm.emissions`, or a dict with one for each column of `y`
        By default `Normal()`. Its parameters are this spec's too: `given(sd=...)`,
        `spec.emission.mu`.
    weights : array, prior or variable, optional
        By default Dirichlet with 2 for each component, which keeps them from emptying.

    References
    ----------
    McLachlan and Peel (2000), Finite Mixture Models.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> y = [0.9, 1.2, 5.1, 0.8, 4.7, 5.3, 1.1, 4.9]
    >>> fit = bm.Mixture(2).mle(y)
    >>> fit.emission.mu.round(1), fit.weights.round(1)
    (array([1., 5.]), array([0.5, 0.5]))
    """

    _ARGUMENTS = declare(
        n_components=SIZE, weights=parameter(check_rows, ndim=1, default=_even), emission=EMISSION
    )
    _DATA = _Rows

    def __init__(
        self,
        n_components: int,
        emission: Emission | Mapping[str, Emission] = _NORMAL,
        weights: Parameter = None,
    ) -> None:
        if isinstance(emission, Regression):
            emission = RegressionInMixture.of(emission)
        super().__init__(n_components=n_components, emission=emission, weights=weights)

    def _check_together(self) -> None:
        self._emission._check_states(self._size)
        if (shape := given_shape(self.weights)) not in (None, (self._size,)):
            raise ValueError(f"weights must have shape {(self._size,)}; got {shape}")
        if self._size == 1 and kind_of(self.weights) in (Kind.DEFAULT, Kind.PRIOR):
            self._arguments["weights"] = frozen([1])

    def _read(self, y: DataLike | None, x: DataLike | None = None) -> Observations:
        """
        y : array-like or table
            (row,) or (row, column), with NaN for gaps. For `Categorical`, one label for each row.
        x : array-like or table, optional
            The covariates of the emission, with a row for each row of `y` and the same index.
        """
        values, coded = (None, {}) if y is None else self._emission._encode(as_labelled(y))
        if not isinstance(values, pd.Series | pd.DataFrame) or self._emission._lags:
            return self._observations(read_series(values), coded, y, x)
        # The index does not count time here, so it need be neither sorted nor even.
        labels = values.index.to_flat_index()
        series = replace(read_series(values.reset_index(drop=True)), labels=labels)
        return self._observations(series, coded, y, x)

    def _slots(self, data: Observations) -> dict[str, Slot]:
        weights = rows_slot((self._size,), ("component",), _even)
        return {"weights": weights, **self._emission._own_slots(data, self._size)}
