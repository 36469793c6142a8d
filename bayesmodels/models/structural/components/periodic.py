"""Patterns that repeat: seasons of a known length, and cycles that may fade."""

from functools import partial

import numpy as np

from bayesmodels._backend.priors import Standard
from bayesmodels._backend.types import Operand, Parameter, Values
from bayesmodels._core.description import declare, parameter, setting
from bayesmodels._core.parameters import Kind, Slot, as_prior, kind_of
from bayesmodels._core.series.covariates import CovariateData
from bayesmodels._input.arrays import as_count, as_number
from bayesmodels.exact.domains import POSITIVE, UNIT, Interval
from bayesmodels.models.structural.blocks import Block, Entry, namespace
from bayesmodels.models.structural.components.base import Component, Scales
from bayesmodels.models.structural.components.trends import is_undamped, warn_if_absent
from bayesmodels.models.structural.lags import require_few_states


def _check_name(value: object, name: str) -> str:
    if not (isinstance(value, str) and value.isidentifier()):
        raise ValueError(
            f"name must be a word such as 'weekly', since parameters are named by it; got {value!r}"
        )
    return value


def _check_period(value: object, name: str) -> float:
    if (period := as_number(value, name)) < 2:
        raise ValueError(f"period must be at least 2 rows; got {period:g}")
    return int(period) if period.is_integer() else period


def _check_harmonics(value: object, name: str) -> int | None:
    return None if value is None else as_count(value, name, least=1)


class _Named(Component):
    @property
    def _name(self) -> str:
        return self.name

    @property
    def _prefix(self) -> str:  # type: ignore[override]
        return f"{self.name}_"


class Season(_Named):
    """A pattern that repeats every `period` rows, and may change slowly.

    By default there is an effect for each row of the period, and any `period` consecutive effects
    sum to Normal(0, sd). With `harmonics`, it is a sum of waves whose two coordinates each drift
    by Normal(0, sd) at every step.

    Parameters
    ----------
    period : number
        In rows. With `harmonics` it need not be whole, as in 365.25.
    harmonics : int, optional
        How many waves, of lengths `period`, `period` / 2, and so on. At most `period` / 2.
    sd : number, prior or variable, optional
        The parameter `season_sd`. With 0, the pattern is fixed.
    name : str
        Replaces `season` in the names of its parameter and states. Each season needs its own.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> c = bm.components
    >>> daily = bm.Structural(c.Level(), c.Season(7, name="week"), c.Season(365.25, 4, name="year"))
    >>> list(daily.parameters)
    ['level_sd', 'week_sd', 'year_sd', 'noise_sd']
    """

    _ARGUMENTS = declare(
        period=setting(_check_period, recorded=False),
        harmonics=setting(_check_harmonics, recorded=False),
        sd=parameter(within=POSITIVE),
        name=setting(_check_name, recorded=False),
    )

    def __init__(
        self,
        period: float,
        harmonics: int | None = None,
        sd: Parameter = None,
        name: str = "season",
    ) -> None:
        super().__init__(period=period, harmonics=harmonics, sd=sd, name=name)

    def _check_together(self) -> None:
        if self.harmonics is None and self.period % 1:
            raise ValueError(
                f"period must be a whole number unless harmonics is given; got {self.period:g}. "
                "Try harmonics=3"
            )
        if self.harmonics is not None and self.harmonics > self.period / 2:
            raise ValueError(
                f"harmonics must be at most half the period, {self.period // 2:g}; got "
                f"{self.harmonics}"
            )
        states = self.period - 1 if self.harmonics is None else 2 * self.harmonics
        require_few_states(states, repr(self), "use a few harmonics, such as harmonics=6")

    def _frequencies(self) -> np.ndarray:
        """Those of its waves, in turns per row."""
        return np.arange(1, (self.harmonics or self.period // 2) + 1) / self.period

    def _block(self, data: CovariateData) -> Block:
        if self.harmonics is None:
            size = self.period - 1
            states = [self.name, *(f"{self.name}_lag_{i}" for i in range(1, size))]
            moves = [Entry(0, j, weight=-1) for j in range(size)]
            moves += [Entry(i + 1, i) for i in range(size - 1)]
            return Block(states, np.eye(1, size)[0], [True] * size, moves, [Entry(0, 0, 0)], 1)
        states, loading, moves = list[str](), list[float](), list[Entry]()
        for j, frequency in enumerate(self._frequencies(), 1):
            i, cos, sin = len(states), np.cos(2 * np.pi * frequency), np.sin(2 * np.pi * frequency)
            states, loading = [*states, f"{self.name}_cos_{j}"], [*loading, 1]
            moves.append(Entry(i, i, weight=cos))
            if frequency < 0.5:  # the fastest wave only changes sign, and needs one state
                states, loading = [*states, f"{self.name}_sin_{j}"], [*loading, 0]
                moves += [Entry(i, i + 1, weight=sin), Entry(i + 1, i, weight=-sin)]
                moves.append(Entry(i + 1, i + 1, weight=cos))
        shocks = [Entry(i, i, 0) for i in range(len(states))]
        return Block(states, loading, [True] * len(states), moves, shocks, 1)

    def _coefficients(self, values: Values, data: CovariateData) -> list[Operand]:
        return [values[f"{self.name}_sd"][..., None]]

    def _slots(self, scales: Scales) -> dict[str, Slot]:
        # Over one period, the variance of each of the waves grows by period · sd².
        share = 0.5 if self.harmonics is None else 1 / np.sqrt(self.period * self.harmonics)
        return {f"{self.name}_sd": scales.slot(f"{self.name}_sd", share)}

    def _shape(self) -> str:
        return f"Season({self.period}, {self.harmonics}, name={self.name!r})"


class Cycle(_Named):
    """A wave whose size and phase wander, such as a business cycle.

    Its two states turn by 2π / `period` at each step, shrink by `damping`, and each get
    independent Normal(0, sd) noise. The first state is the cycle's part of y.

    Parameters
    ----------
    period : number, prior or variable, optional
        The parameter `cycle_period`, in rows. By default uniform from 2 to half the series. A prior
        around the length that you expect is much easier to sample.
    damping : number, prior or variable, optional
        The parameter `cycle_damping`, from 0 to 1. With 1 the wave never fades, and starts diffuse.
        The period then needs a value, or a prior on a bounded range.
    sd : number, prior or variable, optional
        The parameter `cycle_sd`.
    name : str
        Replaces `cycle` in the names of its parameters and states.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> list(bm.Structural(bm.components.Cycle(11), noise_sd=0).parameters)
    ['cycle_period', 'cycle_damping', 'cycle_sd', 'noise_sd']
    """

    _ARGUMENTS = declare(
        period=parameter(within=POSITIVE),
        damping=parameter(within=UNIT),
        sd=parameter(within=POSITIVE),
        name=setting(_check_name, recorded=False),
    )

    def __init__(
        self,
        period: Parameter = None,
        damping: Parameter = None,
        sd: Parameter = None,
        name: str = "cycle",
    ) -> None:
        super().__init__(period=period, damping=damping, sd=sd, name=name)
        warn_if_absent("cycle", "sd", self.sd, self.damping)

    def _check_together(self) -> None:
        if isinstance(self.period, float):
            _check_period(self.period, "period")

    def _require_apart(self, waves: list[float]) -> None:
        """A diffuse wave's likelihood has no bound as its period nears 2 or another's."""
        if not is_undamped(self.damping) or kind_of(self.period) in (Kind.KNOWN, Kind.BORROWED):
            return
        prior = None if self.period is None else as_prior(self.period, "period", None)
        if prior is not None and not prior.stands_alone:
            return
        ends = POSITIVE if prior is None else prior.domain
        assert isinstance(ends, Interval)
        if ends.upper == np.inf or any(ends.lower <= wave <= ends.upper for wave in (2, *waves)):
            raise ValueError(
                f"with damping=1, {self.name}'s period needs a value, or a prior on a bounded "
                "range that contains neither 2 nor the period of a season's harmonic, such as "
                "pm.Uniform.dist(20, 60). Near those periods the likelihood grows without bound"
            )

    def _block(self, data: CovariateData) -> Block:
        moves = [Entry(0, 0, 0), Entry(0, 1, 1), Entry(1, 0, 1, -1), Entry(1, 1, 0)]
        shocks, diffuse = [Entry(0, 0, 2), Entry(1, 1, 2)], [is_undamped(self.damping)] * 2
        return Block([self.name, f"{self.name}_sin"], [1, 0], diffuse, moves, shocks, 3)

    def _coefficients(self, values: Values, data: CovariateData) -> list[Operand]:
        period, damping, sd = (values[self._prefix + key][..., None] for key in self.parameters)
        xp, angle = namespace(period), 2 * np.pi / period
        return [damping * xp.cos(angle), damping * xp.sin(angle), sd]

    def _slots(self, scales: Scales) -> dict[str, Slot]:
        longest = max(np.diff(scales.data.bounds).max() / 2, 3.0)

        def strongest() -> float:
            """The peak of the periodogram."""
            frequencies = np.fft.rfftfreq(size := 4 * len(series := scales.leftover()))
            power = np.abs(np.fft.rfft(series, size))
            inside = (frequencies > 1 / longest) & (frequencies < 0.5)
            return 1 / frequencies[np.argmax(np.where(inside, power, -1))]

        period = partial(Standard, "Uniform", lower=2, upper=longest)
        damping = partial(Standard, "Beta", alpha=8, beta=1)
        searched = None if is_undamped(self.damping) else Interval(2.0, 2 * longest)
        return {
            f"{self.name}_period": Slot((), (), period, searched, strongest),
            f"{self.name}_damping": Slot((), (), damping, UNIT, lambda: 0.9),
            f"{self.name}_sd": scales.slot(f"{self.name}_sd"),
        }

    def _shape(self) -> str:
        return f"Cycle(name={self.name!r})"
