"""Counts that vary more than a Poisson's."""

from collections.abc import Collection
from functools import partial

import numpy as np

from bayesmodels._backend.priors import Standard
from bayesmodels._backend.types import Parameter
from bayesmodels._core.description import declare
from bayesmodels._core.parameters import Slot
from bayesmodels.exact import observations
from bayesmodels.exact.domains import POSITIVE
from bayesmodels.models.hmm.data import Observations
from bayesmodels.models.hmm.emissions.common.base import Emission, require_counts
from bayesmodels.models.hmm.emissions.common.per_state import SHARED
from bayesmodels.models.hmm.emissions.common.slots import per_state, rate_slot


class NegativeBinomial(Emission):
    """Counts that vary more than a Poisson's do.

    In state k, y has the mean `mean[k]`, and the variance mean[k] + mean[k]² / dispersion[k].

    Parameters
    ----------
    mean : optional
        (state,), or (state, series). By default as `Poisson`'s rate.
    dispersion : optional
        Shaped like `mean`. It is PyMC's `alpha` and R's `size`, so a large one is nearly Poisson.
        By default LogNormal(log 10, 1.5).
    shared : list of str
        The parameters that are the same in every state.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> counts = bm.emissions.NegativeBinomial(mean=[2, 30], dispersion=5)
    >>> bm.Mixture(2, counts, [0.5, 0.5]).decode([0, 19, 4]).values
    array([0, 1, 0])
    """

    _ARGUMENTS = declare(
        mean=per_state(POSITIVE), dispersion=per_state(POSITIVE, open_ends=True), shared=SHARED
    )
    _DISTRIBUTION = observations.NegativeBinomial

    def __init__(
        self, mean: Parameter = None, dispersion: Parameter = None, *, shared: Collection[str] = ()
    ) -> None:
        super().__init__(mean=mean, dispersion=dispersion, shared=shared)

    def _check_data(self, data: Observations) -> None:
        require_counts(data)

    def _slots(self, data: Observations, states: int) -> dict[str, Slot]:
        shape, dims = self._layout(data, states)
        dispersion = partial(Standard, "LogNormal", shape, mu=np.log(10), sigma=1.5)
        mean = rate_slot(data, "mean", shape, dims)
        return {"mean": mean, "dispersion": Slot(shape, dims, dispersion, POSITIVE)}

    def _features(self, data: Observations) -> np.ndarray:
        return np.log1p(data.y)
