"""Estimates with known standard errors, of quantities that come from one normal population."""

import numpy as np

from bayesmodels._backend.priors import Standard
from bayesmodels._backend.types import Operand, Parameter, Stacks, Tensor, Values
from bayesmodels._core.description import declare, parameter
from bayesmodels._core.parameters import Slot, data_scale
from bayesmodels._core.rows import Table
from bayesmodels._input.arrays import place
from bayesmodels._input.types import DataLike
from bayesmodels.exact.domains import POSITIVE
from bayesmodels.exact.observations import Normal
from bayesmodels.models.conjugate.hierarchies.base import (
    Hierarchy,
    HierarchyLikelihood,
    HierarchyTarget,
)
from bayesmodels.models.conjugate.hierarchies.groups import NormalGroups


class _Estimates(HierarchyLikelihood):
    kind = NormalGroups

    @staticmethod
    def read(y: object, sd: object = None) -> Table:  # type: ignore[override]
        if sd is None:
            raise TypeError("sd is needed: the standard error of each y")
        data = Table.read(y, sd=sd)
        if (wrong := data.inputs[:, 0] <= 0).any():
            raise ValueError(f"sd must be positive; got {data.inputs[wrong][0, 0]:g}{place(wrong)}")
        return data

    def population(self, center: Tensor, spread: Tensor, count: int) -> Tensor:
        import pymc as pm

        return pm.Normal.dist(center, spread, shape=count)


class _Target(HierarchyTarget):
    def check_proper(self) -> None:
        flat = [name for name, prior in self.priors.items() if not prior.proper]
        if self.data.n_observed < (needed := ("mu" in flat) + 2 * ("tau" in flat)):
            raise ValueError(
                f"the posterior is improper: flat priors on {' and '.join(flat)} need {needed} "
                f"observed groups or more; got {self.data.n_observed}. Give a proper prior"
            )

    def other_starts(self) -> Stacks:
        """Errors of unequal size can give peaks both at and away from a tau of 0."""
        y, errors = self.data.y[self.data.seen], self.data.inputs[self.data.seen, 0]
        if not len(y):
            return {}
        taus = np.geomspace(errors.min() / 100, np.ptp(y) + errors.min(), 24)
        weights = 1 / (taus[:, None] ** 2 + errors**2)
        starts = {"mu": weights @ y / weights.sum(axis=1), "tau": taus}
        return {name: starts[name] for name in self.unknown}

    def unpooled(self, values: Values) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        return {"theta": (self.data.y, self.conditional.precision**-2)}


def _marginal(mu: Operand, tau: Operand, sd: Operand) -> list[Operand]:
    return [mu, (tau**2 + sd**2) ** 0.5]


class HierarchicalNormal(Hierarchy):
    """One estimate for each group, with a known standard error, as in a meta-analysis.

        theta[j] ~ Normal(mu, tau),  y[j] ~ Normal(theta[j], sd[j])

    `theta` is integrated out, so there is no funnel to trouble NUTS, and the posterior is exact.
    Fits and posteriors hold `theta` beside the two parameters.

    Parameters
    ----------
    mu : number, prior or variable, optional
        The population's mean. By default normal around the mean of y, with an sd of 2.5 times the
        spread of y and its errors.
    tau : number, prior or variable, optional
        The population's standard deviation. By default half-normal, on the same scale.

    References
    ----------
    Gelman and others (2013), Bayesian Data Analysis, third edition, section 5.4.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> exact = bm.HierarchicalNormal(mu=0, tau=1).posterior([2.0, 5.0], sd=[1, 2])
    >>> exact["theta"].mean().round(2).tolist()
    [1.0, 1.0]
    """

    _ARGUMENTS = declare(mu=parameter(), tau=parameter(within=POSITIVE))
    _TARGET = _Target

    def __init__(self, mu: Parameter = None, tau: Parameter = None) -> None:
        super().__init__(mu=mu, tau=tau)

    def _read(self, y: DataLike | None, sd: DataLike | None = None) -> Table:
        """
        y : array-like
            Each group's estimate, with NaN for a group that has none.
        sd : float or array-like
            Their standard errors.
        """
        return _Estimates.read(y, sd)

    def _slots(self, data: Table) -> dict[str, Slot]:
        y, errors = data.y[data.seen], data.inputs[data.seen, 0]

        def width(name: str) -> float:
            return 2.5 * data_scale(
                np.hypot(y.std(), np.median(errors)) if len(y) else 0, name, "exist"
            )

        def mu() -> Standard:
            return Standard("Normal", sigma=width("mu"), mu=y.mean())

        return {
            "mu": Slot(default=mu, guess=lambda: np.median(y) if len(y) else np.nan),
            "tau": Slot(
                default=lambda: Standard("HalfNormal", sigma=width("tau")),
                domain=POSITIVE,
                guess=lambda: width("tau") / 5 if len(y) else np.nan,
            ),
        }

    def _likelihood(self, data: Table) -> _Estimates:
        return _Estimates(data, Normal, _marginal)
