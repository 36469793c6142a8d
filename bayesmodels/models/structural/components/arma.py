"""Short memory about the other components."""

import numpy as np

from bayesmodels._backend.types import Operand, Parameter, Values
from bayesmodels._core.description import declare, parameter, setting
from bayesmodels._core.parameters import Slot
from bayesmodels._core.series.covariates import CovariateData
from bayesmodels._input.arrays import as_count
from bayesmodels.exact.domains import POSITIVE
from bayesmodels.models.structural import lags
from bayesmodels.models.structural.blocks import Block
from bayesmodels.models.structural.components.base import Component, Scales


class ARMA(Component):
    """A stationary autoregression with moving-average errors, about zero.

        arma[t] = Σ ar[i] · arma[t − i] + shock[t] + Σ ma[j] · shock[t − j]

    Parameters
    ----------
    p, q : int
        The numbers of `ar` and of `ma` coefficients.
    ar, ma : array, prior or variable, optional
        By default `ar` is uniform over the coefficients that are stationary, and `ma` over those
        that are invertible.
    arma_sd : number, prior or variable, optional
        The sd of the shocks. If `q` is at least `p`, the data cannot tell the model's noise from
        this component, so give `Structural` a `noise_sd` of 0.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> list(bm.Structural(bm.components.Level(), bm.components.ARMA(2)).parameters)
    ['level_sd', 'ar', 'arma_sd', 'noise_sd']
    """

    _ARGUMENTS = declare(
        p=setting(as_count, recorded=False),
        q=setting(as_count, recorded=False),
        ar=parameter(lags.check_vector, when=lambda part, _: part.p > 0),
        ma=parameter(lags.check_vector, when=lambda part, _: part.q > 0),
        arma_sd=parameter(within=POSITIVE),
    )

    def __init__(
        self,
        p: int,
        q: int = 0,
        ar: Parameter = None,
        ma: Parameter = None,
        arma_sd: Parameter = None,
    ) -> None:
        super().__init__(p=p, q=q, ar=ar, ma=ma, arma_sd=arma_sd)

    def _check_together(self) -> None:
        if not self.p + self.q:
            raise ValueError("p or q must be at least 1; ARMA(0, 0) is the model's own noise")
        lags.require_few_states(max(self.p, self.q + 1), self._shape(), "lower the orders")
        lags.check_coefficients(self._lags(), self._arguments)

    def _lags(self) -> lags.Lags:
        return {"ar": np.arange(1, self.p + 1), "ma": np.arange(1, self.q + 1)}

    def _block(self, data: CovariateData) -> Block:
        return lags.arma_block(self._lags())

    def _coefficients(self, values: Values, data: CovariateData) -> list[Operand]:
        return lags.arma_coefficients(self._lags(), values, values["arma_sd"])

    def _slots(self, scales: Scales) -> dict[str, Slot]:
        return lags.lag_slots(self._lags()) | {"arma_sd": scales.slot("arma_sd")}

    def _shape(self) -> str:
        return f"ARMA({self.p}, {self.q})"
