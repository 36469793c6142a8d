"""Emissions with heavy tails."""

from collections.abc import Collection
from functools import partial

from bayesmodels._backend.priors import Standard
from bayesmodels._backend.types import Parameter
from bayesmodels._core.description import declare
from bayesmodels._core.parameters import Slot
from bayesmodels.exact import observations
from bayesmodels.exact.domains import POSITIVE
from bayesmodels.models.hmm.data import Observations
from bayesmodels.models.hmm.emissions.common.base import Emission
from bayesmodels.models.hmm.emissions.common.per_state import SHARED
from bayesmodels.models.hmm.emissions.common.slots import location_slot, per_state, scale_slot


class StudentT(Emission):
    """Real numbers with outliers, so that one wild value does not need a state of its own.

    In state k, y = mu[k] + sd[k] · t, where t is Student's with `df[k]` degrees of freedom.

    Parameters
    ----------
    mu, sd : optional
        (state,), or (state, series). By default as for `Normal`. `sd` is the scale, which is less
        than the standard deviation.
    df : optional
        Shaped like `mu`. By default Gamma(2, 0.1), whose mean is 20.
    shared : list of str
        The parameters that are the same in every state.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> list(bm.HMM(2, bm.emissions.StudentT(shared="df"), initial="uniform").parameters)
    ['transition', 'mu', 'sd', 'df']
    """

    _ARGUMENTS = declare(
        mu=per_state(),
        sd=per_state(POSITIVE, open_ends=True),
        df=per_state(POSITIVE, open_ends=True),
        shared=SHARED,
    )
    _DISTRIBUTION = observations.StudentT
    _SCALES = ("sd",)

    def __init__(
        self,
        mu: Parameter = None,
        sd: Parameter = None,
        df: Parameter = None,
        *,
        shared: Collection[str] = (),
    ) -> None:
        super().__init__(mu=mu, sd=sd, df=df, shared=shared)

    def _slots(self, data: Observations, states: int) -> dict[str, Slot]:
        shape, dims = self._layout(data, states)
        df = partial(Standard, "Gamma", shape, alpha=2, beta=0.1)
        return {
            "mu": location_slot(data, "mu", shape, dims),
            "sd": scale_slot(data, "sd", shape, dims),
            "df": Slot(shape, dims, df, POSITIVE),
        }
