"""A series and its covariates as tensors, and the graphs that emissions make from them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import support_point
from pymc.distributions.shape_utils import change_dist_size
from pytensor.gradient import disconnected_grad
from pytensor.graph import Apply

from bayesmodels._backend.kernel_op import KernelOp, Shapes
from bayesmodels._backend.once import once
from bayesmodels._backend.types import Operand, Tensor
from bayesmodels.exact.hmm import switching
from bayesmodels.exact.hmm.emissions import Kernels
from bayesmodels.exact.jit import Kernel
from bayesmodels.exact.observations import Distribution
from bayesmodels.models.hmm._pymc.hidden_markov_op import Table
from bayesmodels.models.hmm.covariates import Chosen, places_of


class Recur(KernelOp):
    """`switching.recur`."""

    __props__ = ()

    def kernel(self) -> Kernel:
        return switching.recur

    def make_node(self, *inputs: Tensor) -> Apply:
        return Apply(self, list(map(pt.as_tensor, inputs)), [pt.dvector()])

    def infer_shape(self, node: Apply, shapes: Shapes) -> Shapes:
        return shapes[:1]


@dataclass(frozen=True)
class Rows:
    """In the user's order. For draws, `y` holds the data that they imitate."""

    y: Tensor  # (row, series), with NaN for gaps
    x: Tensor  # (row, predictor)
    earlier: Tensor  # (row, lag), as `Observations.earlier_rows` gives
    predictors: tuple[str, ...]
    states: int

    def column(self, j: int) -> Self:
        return replace(self, y=pt.specify_shape(self.y[:, j : j + 1], (None, 1)))

    def covariates(self, chosen: Chosen) -> Tensor:
        places = places_of(chosen, self.predictors)
        return pt.specify_shape(once(self.x[:, np.array(places, np.int64)]), (None, len(places)))

    def _lags(self, order: int) -> Tensor:
        return pt.concatenate([self.y[:, 0], [np.nan]])[self.earlier[:, :order]]

    def lagged(self, order: int) -> tuple[Tensor, Self]:
        """The earlier values, (row, lag), and these rows with a gap wherever one is missing."""
        missing = pt.isnan(lags := self._lags(order))
        y = pt.switch(missing.any(axis=1, keepdims=True), np.nan, self.y)
        return pt.specify_shape(once(pt.switch(missing, 0, lags)), (None, order)), replace(
            self, y=once(y)
        )

    def table(self, distribution: Distribution) -> Tensor:
        """The log densities, (row, state), from parameters that are (row, state, series)."""
        return terms(_unnamed(distribution), self.y[:, None]).sum(axis=2)

    def compiled_table(self, kernels: Kernels, parameters: Sequence[Tensor]) -> Tensor:
        """The same from an emission's kernels."""
        return Table(kernels.__name__)(self.y, *parameters)

    def table_by_state(self, distributions: Sequence[Tensor]) -> Tensor:
        """The same for one column, from a scalar PyMC distribution for each state."""
        return pt.stack([terms(part, self.y[:, 0]) for part in distributions], axis=1)

    def factored(self, products: Sequence[tuple[Tensor, Tensor]]) -> Tensor:
        """The same for a sum of functions of y times coefficients, which are (state, series)."""
        seen = ~pt.isnan(self.y)
        statistics = [pt.switch(seen, x.astype("float64"), 0) for x, _ in products]
        coefficients = pt.concatenate([x for _, x in products], axis=1)
        return once(pt.concatenate(statistics, axis=1)) @ coefficients.T

    def draws(self, distribution: Distribution, path: Tensor, family: str | None = None) -> Tensor:
        """(row, series), for a path of states."""
        size = (self.y.shape[0], self.states, self.y.shape[1])[: 3 - distribution.multivariate]
        return self._picked(change_dist_size(_unnamed(distribution, family), size), path)

    def draws_by_state(self, distributions: Sequence[Tensor], path: Tensor) -> Tensor:
        sized = [change_dist_size(part, (self.y.shape[0],)) for part in distributions]
        return self._picked(pt.stack(sized, axis=1), path)[:, None]

    def _picked(self, draws: Tensor, path: Tensor) -> Tensor:
        return draws[pt.arange(self.y.shape[0]), path].astype("float64")

    def recurring(self, order: int, *along: Operand) -> Tensor:
        """An autoregression that starts from the values which the likelihood takes as given."""
        kept = pt.switch(pt.isnan(self._lags(order)).any(axis=1), self.y[:, 0], np.nan)
        return Recur()(kept, self.earlier[:, :order], *along)

    def side_by_side(self, columns: Sequence[Tensor]) -> Tensor:
        return pt.concatenate(columns, axis=1)


def _unnamed(distribution: Distribution, family: str | None = None) -> Tensor:
    return getattr(pm, family or type(distribution).__name__).dist(**distribution.pymc_arguments())


def terms(part: Tensor, value: Tensor) -> Tensor:
    """Each log density, which is 0 at a gap. A harmless value stands in for each gap."""
    gaps, core = pt.isnan(value), part.owner.op.ndim_supp
    filled = pt.switch(gaps, disconnected_grad(support_point(part)), value)
    logs = pm.logp(part, filled.astype(part.dtype), warn_rvs=False)
    if core:  # a row that is only partly seen cannot be scored
        return pt.switch(gaps.all(-1), 0, pt.switch(gaps.any(-1), -np.inf, logs))
    return pt.switch(gaps, 0, logs)
