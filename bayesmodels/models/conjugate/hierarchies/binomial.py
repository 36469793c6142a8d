"""Counts of successes, whose chances come from one Beta population."""

from functools import partial

import numpy as np

from bayesmodels._backend.priors import Standard
from bayesmodels._backend.types import Parameter, Stacks, Tensor, Values
from bayesmodels._core.description import declare, parameter
from bayesmodels._core.parameters import Slot
from bayesmodels._core.rows import Table
from bayesmodels._input.arrays import place
from bayesmodels._input.types import DataLike
from bayesmodels.exact.domains import POSITIVE, UNIT
from bayesmodels.exact.observations import BetaBinomial
from bayesmodels.models.conjugate.hierarchies.base import (
    Hierarchy,
    HierarchyLikelihood,
    HierarchyTarget,
)
from bayesmodels.models.conjugate.hierarchies.groups import BetaGroups


class _Successes(HierarchyLikelihood):
    kind = BetaGroups

    @staticmethod
    def read(y: object, trials: object = None) -> Table:  # type: ignore[override]
        if trials is None:
            raise TypeError("trials is needed: the number of trials for each count in y")
        data = Table.read(y, trials=trials)
        n = data.inputs[:, 0]
        if (wrong := (n < 0) | (n % 1 > 0)).any():
            raise ValueError(
                f"trials must be whole numbers from 0 up; got {n[wrong][0]:g}{place(wrong)}"
            )
        if (wrong := (data.y < 0) | (data.y > n) | (data.y % 1 > 0)).any():
            raise ValueError(
                f"y must count successes, from 0 to its trials; got {data.y[wrong][0]:g} of "
                f"{n[wrong][0]:g}{place(wrong)}"
            )
        return data

    def population(self, center: Tensor, spread: Tensor, count: int) -> Tensor:
        import pymc as pm

        return pm.Beta.dist(center * spread, (1 - center) * spread, shape=count)


class _Target(HierarchyTarget):
    def check_proper(self) -> None:
        if (prior := self.priors.get("concentration")) and not prior.proper:
            raise ValueError(
                "the posterior is improper: the likelihood levels off as concentration grows. Give "
                "concentration a proper prior"
            )

    def other_starts(self) -> Stacks:
        """Groups of unequal size can give peaks at several concentrations."""
        y, trials = self.data.y[self.data.seen], self.data.inputs[self.data.seen, 0]
        totals = np.geomspace(0.3, 1000 * (trials.max(initial=0) + 1), 24)
        weights = 1 / (totals[:, None] + trials)
        means = (weights @ y + 0.1 / totals) / (weights @ trials + 0.2 / totals)
        return {name: {"mean": means, "concentration": totals}[name] for name in self.unknown}

    def unpooled(self, values: Values) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        trials = self.conditional.precision
        return {"theta": (self.data.y / np.where(trials > 0, trials, np.nan), trials)}


class HierarchicalBinomial(Hierarchy):
    """Successes in several groups, whose chances of success come from one population.

        theta[j] ~ Beta(mean · concentration, (1 − mean) · concentration)
        y[j] ~ Binomial(trials[j], theta[j])

    `theta` is integrated out, so there is no funnel to trouble NUTS, and the posterior is exact.
    Fits and posteriors hold `theta` beside the two parameters.

    Parameters
    ----------
    mean : number, prior or variable, optional
        The population's mean chance. By default uniform.
    concentration : number, prior or variable, optional
        How alike the groups are: the population's mean has the weight of this many trials in each
        group's posterior. By default its density falls as concentration^(−3/2). That is the prior
        of Gelman and others, cut off below 0.1 to make it proper.

    References
    ----------
    Gelman and others (2013), Bayesian Data Analysis, third edition, section 5.3.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> spec = bm.HierarchicalBinomial(mean=0.5, concentration=10)
    >>> spec.posterior([10, 0], trials=[10, 40])["theta"].mean().round(2).tolist()
    [0.75, 0.1]
    """

    _ARGUMENTS = declare(
        mean=parameter(within=UNIT), concentration=parameter(within=POSITIVE, open_ends=True)
    )
    _TARGET = _Target

    def __init__(self, mean: Parameter = None, concentration: Parameter = None) -> None:
        super().__init__(mean=mean, concentration=concentration)

    def _read(self, y: DataLike | None, trials: DataLike | None = None) -> Table:
        """
        y : array-like
            Each group's successes, with NaN for a group that has no count.
        trials : int or array-like
            How many each is out of.
        """
        return _Successes.read(y, trials)

    def _slots(self, data: Table) -> dict[str, Slot]:
        share = (data.y[data.seen].sum() + 0.5) / (data.inputs[data.seen].sum() + 1)
        uniform = partial(Standard, "Beta", alpha=1, beta=1)
        pareto = partial(Standard, "Pareto", alpha=0.5, m=0.1)
        return {
            "mean": Slot(default=uniform, domain=UNIT, guess=lambda: share),
            "concentration": Slot(default=pareto, domain=POSITIVE, guess=lambda: 10.0),
        }

    def _likelihood(self, data: Table) -> _Successes:
        return _Successes(
            data, BetaBinomial, lambda mean, concentration, trials: [trials, mean, concentration]
        )
