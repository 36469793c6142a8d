"""Where the series is, and where it is heading."""

from functools import partial

from bayesmodels._backend.priors import Standard
from bayesmodels._backend.types import Operand, Parameter, Values
from bayesmodels._core.description import declare, parameter
from bayesmodels._core.parameters import Slot
from bayesmodels._core.series.covariates import CovariateData
from bayesmodels._warnings import warn
from bayesmodels.exact.domains import POSITIVE, UNIT
from bayesmodels.exact.kalman.augmented.system import CONSTANT
from bayesmodels.models.structural.blocks import Block, Entry
from bayesmodels.models.structural.components.base import Component, Scales


def is_undamped(damping: object) -> bool:
    return isinstance(damping, float) and damping == 1


def warn_if_absent(what: str, sd_name: str, sd: object, damping: object) -> None:
    """A damped state starts from its stationary law, which with no shocks is zero."""
    if isinstance(sd, float) and sd == 0 and not is_undamped(damping):
        warn(f"With {sd_name}=0 a damped {what} is always zero. For a fixed one, give damping=1")


class Level(Component):
    """A random walk: level[t + 1] = level[t] + Normal(0, sd).

    Parameters
    ----------
    sd : number, prior or variable, optional
        The parameter `level_sd`. With 0, the level is a constant.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> list(bm.Structural(bm.components.Level()).parameters)
    ['level_sd', 'noise_sd']
    """

    _ARGUMENTS = declare(sd=parameter(within=POSITIVE))
    _prefix = "level_"

    def __init__(self, sd: Parameter = None) -> None:
        super().__init__(sd=sd)

    def _block(self, data: CovariateData) -> Block:
        return Block(["level"], [1], [True], [Entry(0, 0)], [Entry(0, 0, 0)], 1)

    def _coefficients(self, values: Values, data: CovariateData) -> list[Operand]:
        return [values["level_sd"][..., None]]

    def _slots(self, scales: Scales) -> dict[str, Slot]:
        return {"level_sd": scales.slot("level_sd")}


class Trend(Component):
    """A level with a slope, both of which drift.

        level[t + 1] = level[t] + slope[t] + Normal(0, level_sd)
        slope[t + 1] = damping · slope[t] + Normal(0, slope_sd)

    Parameters
    ----------
    level_sd, slope_sd : number, prior or variable, optional
        With `slope_sd=0` the slope is constant, and with `level_sd=0` the trend is smooth.
    damping : number, prior or variable, optional
        From 0 to 1. Below 1 the slope returns to zero, so that forecasts level off. None learns it.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> bm.Structural(bm.components.Trend(damping=None))
    Structural(Trend(damping=None))
    """

    _ARGUMENTS = declare(
        level_sd=parameter(within=POSITIVE),
        slope_sd=parameter(within=POSITIVE),
        damping=parameter(within=UNIT),
    )

    def __init__(
        self, level_sd: Parameter = None, slope_sd: Parameter = None, damping: Parameter = 1
    ) -> None:
        super().__init__(level_sd=level_sd, slope_sd=slope_sd, damping=damping)
        warn_if_absent("slope", "slope_sd", self.slope_sd, self.damping)

    def _block(self, data: CovariateData) -> Block:
        undamped = is_undamped(self.damping)
        moves = [Entry(0, 0), Entry(0, 1), Entry(1, 1, CONSTANT if undamped else 2)]
        shocks = [Entry(0, 0, 0), Entry(1, 1, 1)]
        return Block(["level", "slope"], [1, 0], [True, undamped], moves, shocks, 3)

    def _coefficients(self, values: Values, data: CovariateData) -> list[Operand]:
        return [values[name][..., None] for name in self.parameters]

    def _slots(self, scales: Scales) -> dict[str, Slot]:
        damping = partial(Standard, "Beta", alpha=8, beta=1)
        return {
            "level_sd": scales.slot("level_sd"),
            "slope_sd": scales.slot("slope_sd", 0.1),
            "damping": Slot(default=damping, domain=UNIT, guess=lambda: 0.9),
        }
