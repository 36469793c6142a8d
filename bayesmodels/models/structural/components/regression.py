"""The effects of covariates."""

import numpy as np

from bayesmodels._backend.types import Operand, Parameter, Values
from bayesmodels._core.description import declare, parameter
from bayesmodels._core.parameters import Slot
from bayesmodels._core.series.covariates import CovariateData
from bayesmodels.exact.domains import POSITIVE
from bayesmodels.models.structural.blocks import Block, Entry
from bayesmodels.models.structural.components.base import Component, Scales


class Regression(Component):
    """The effect of the covariates `x=`, with one coefficient for each column.

    Each coefficient is a hidden state, which has its column's name and a flat prior.

    Parameters
    ----------
    drift_sd : number, array, prior or variable, optional
        For each column, the sd of its coefficient's change in one step. With 0 the coefficients are
        constant. None learns how fast each moves.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> c = bm.components
    >>> spec = bm.Structural(c.Level(0), c.Regression(), noise_sd=1)
    >>> states = spec.smooth([1, 3, 5], x={"price": [0, 1, 2]})["state_mean"]
    >>> round(states.sel(component="price").item(-1), 6)
    2.0
    """

    _ARGUMENTS = declare(drift_sd=parameter(within=POSITIVE, ndim=1))

    def __init__(self, drift_sd: Parameter = 0) -> None:
        super().__init__(drift_sd=drift_sd)

    def _block(self, data: CovariateData) -> Block:
        names = list(data.predictors.names)
        if isinstance(self.drift_sd, np.ndarray) and len(self.drift_sd) != len(names):
            raise ValueError(
                f"drift_sd must be one number, or one for each of {names}; got {len(self.drift_sd)}"
            )
        moves = [Entry(i, i) for i in range(len(names))]
        shocks = [Entry(i, i, i) for i in range(len(names))]
        return Block(names, None, [True] * len(names), moves, shocks, len(names))

    def _coefficients(self, values: Values, data: CovariateData) -> list[Operand]:
        return [values["drift_sd"] * np.ones(data.x.shape[1])]

    def _slots(self, scales: Scales) -> dict[str, Slot]:
        sizes = np.sqrt(np.mean(scales.data.x**2, axis=0))
        share = 0.5 / np.where(sizes > 0, sizes, 1)
        return {"drift_sd": scales.slot("drift_sd", share, ("predictor",))}
