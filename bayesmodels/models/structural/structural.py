"""A series as a sum of components."""

from collections import Counter
from functools import cache, partial
from itertools import combinations
from types import UnionType

import numpy as np

from bayesmodels._backend.types import Operand, Parameter, Values
from bayesmodels._core.description import declare, known_values, parameter, setting, unknown_names
from bayesmodels._core.parameters import Slot, describe
from bayesmodels._core.series.covariates import CovariateData
from bayesmodels._core.series.data import Variables
from bayesmodels._input.types import Coords
from bayesmodels.exact.domains import POSITIVE
from bayesmodels.models.structural import identification
from bayesmodels.models.structural.blocks import Blocks, side_by_side
from bayesmodels.models.structural.components.base import Component, Scales
from bayesmodels.models.structural.components.periodic import Cycle, Season
from bayesmodels.models.structural.components.regression import Regression
from bayesmodels.models.structural.components.trends import Level, Trend
from bayesmodels.models.structural.lags import lag_coords, require_few_states
from bayesmodels.models.structural.likelihood import BlockLikelihood
from bayesmodels.models.structural.spec import BlockSpec
from bayesmodels.models.structural.target import SumTarget

_TAKEN = {"noise", "state", "y", "x", "time", "component", "predictor", "chain", "draw", "group"}


def _check_components(value: tuple[object, ...], name: str) -> tuple[object, ...]:
    if len(value) == 1 and isinstance(value[0], list | tuple):
        value = tuple(value[0])
    if not value:
        raise ValueError("Structural needs a component, such as bm.components.Level(); got none")
    for part in (part for part in value if not isinstance(part, Component)):
        got = f"the class {part.__name__}" if isinstance(part, type) else repr(part)
        raise TypeError(
            f"each component must be one of bm.components, such as bm.components.Level(); got {got}"
        )
    return value


class Structural(BlockSpec[SumTarget]):
    """A series as a sum of components, such as a trend, seasons and covariates, plus noise.

        y[t] = Σ component[t] + Normal(0, noise_sd)

    The data are one series `y`, with NaN for gaps, and optionally `groups=`. A `Regression`
    component takes `x=`. Each group has its own states, the coefficients of `x` among them.

    Parameters
    ----------
    *components
        From `bm.components`. Their parameters are the model's.
    noise_sd : number, prior or variable, optional
        By default half-normal. Its scale is the sd of the changes in y, after a fixed trend, season
        and regression are removed. The components' default priors are scaled from the same number.

    References
    ----------
    Harvey (1989), Forecasting, Structural Time Series Models and the Kalman Filter.

    Examples
    --------
    >>> import numpy as np, bayesmodels as bm
    >>> c, y = bm.components, np.log(bm.datasets.air_passengers())
    >>> fit = bm.Structural(c.Trend(), c.Season(12)).mle(y)
    >>> list(fit.decompose(y))
    ['trend', 'season', 'noise']
    """

    _ARGUMENTS = declare(
        components=setting(_check_components, recorded=False), noise_sd=parameter(within=POSITIVE)
    )
    _TARGET = SumTarget

    def __init__(self, *components: Component, noise_sd: Parameter = None) -> None:
        super().__init__(components=components, noise_sd=noise_sd)

    def __repr__(self) -> str:
        noise = [] if self.noise_sd is None else [f"noise_sd={describe(self.noise_sd)}"]
        return f"{type(self).__name__}({', '.join([*map(repr, self.components), *noise])})"

    def _check_together(self) -> None:
        if len(self._of(Level | Trend)) > 1:
            raise ValueError(
                "components may hold only one Level or one Trend, not both, since a Trend includes "
                "a level"
            )
        for name, count in Counter(part._name for part in self.components).items():
            if count > 1:
                can = name in [part._name for part in self._of(Season | Cycle)]
                advice = "give each its own name=" if can else "keep one"
                raise ValueError(f"{count} components are called {name!r}; {advice}")
        taken = _TAKEN | set(self.parameters)
        if clash := [part._name for part in self.components if part._name in taken]:
            raise ValueError(
                f"name must not be {clash[0]!r}, which the model's results use already"
            )
        for a, b in combinations(self._of(Season), 2):
            shared = np.isclose(a._frequencies()[:, None], b._frequencies(), rtol=1e-9, atol=0)
            if shared.any():
                length = 1 / a._frequencies()[shared.any(axis=1)][0]
                raise ValueError(
                    f"the seasons {a.name!r} and {b.name!r} both have a harmonic with a period of "
                    f"{length:g} rows, so they cannot be told apart. Give the longer one fewer "
                    f"harmonics than {max(a.period, b.period) / length:g}"
                )

    def _of(self, kind: type | UnionType) -> list[Component]:
        parts: tuple[Component, ...] = self.components
        return [part for part in parts if isinstance(part, kind)]

    def _takes_x(self) -> bool:
        return bool(self._of(Regression))

    def _periods(self) -> list[float]:
        return [season.period for season in self._of(Season)]

    def _check_covariates(self, names: tuple[str, ...]) -> None:
        if self._takes_x() and not names:
            raise TypeError("x is needed: the covariates of the component Regression; got none")
        if names and not self._takes_x():
            raise TypeError(
                "x was given, but no component uses covariates; add bm.components.Regression()"
            )

    def _slots(self, data: CovariateData) -> dict[str, Slot]:
        leftovers = cache(partial(self._leftovers, data))
        scales = Scales(data, lambda: leftovers()[0], lambda: leftovers()[1])
        slots = {name: x for part in self.components for name, x in part._slots(scales).items()}
        return slots | {"noise_sd": scales.slot("noise_sd")}

    def _leftovers(self, data: CovariateData) -> tuple[float, np.ndarray]:
        """The sd of what fixed components leave of y's changes or, with no level, of y itself.

        It does not depend on the start, so a steep trend or a large season widens no prior.
        """
        effects, y = self._likelihood(data).effects, data.values[:, 0]
        squares, freedom, longest = 0.0, 0, np.zeros(1)
        for rows, _ in identification.observed_sequences(data):
            both = np.c_[effects[rows], y[rows]]
            both = np.diff(both, axis=0) if self._of(Level | Trend) else both
            left = both[:, -1] - both[:, :-1] @ np.linalg.lstsq(both[:, :-1], both[:, -1])[0]
            squares, freedom = squares + left @ left, freedom + len(rows) - effects.shape[1]
            longest = max(longest, left, key=len)
        spread = np.sqrt(squares / freedom) if freedom > 0 else 0.0
        return spread * (spread > 1e-13 * np.nanmax(np.abs(y), initial=0)), longest

    def _likelihood(self, data: CovariateData) -> "ComponentSum":
        return ComponentSum(self, data)


class ComponentSum(BlockLikelihood):
    def __init__(self, spec: Structural, data: CovariateData) -> None:
        self.spec, self.data = spec, data
        self._require_whole_periods()
        for cycle in spec._of(Cycle):
            cycle._require_apart([1 / f for part in spec._of(Season) for f in part._frequencies()])
        blocks = Blocks({part._name: part._block(data) for part in spec.components}, data)
        require_few_states(len(blocks.states), "this model", "use fewer harmonics or covariates")
        if len(twice := blocks.states[blocks.states.duplicated()]):
            raise ValueError(f"two states are called {twice[0]!r}; rename that column of x")
        # Of the unknowns only the period of an undamped cycle matters here, and nearly any will do.
        values = {
            name: np.full(1 if name in ("ar", "ma") else (), 5.4321) for name in spec.parameters
        }
        values |= {name: np.zeros(len(x)) for name, x in self._lags().items()} | known_values(spec)
        super().__init__(spec, blocks, blocks.effects(self.coefficients(values)))
        self.part_names = [*blocks.blocks, "noise"]
        self._require_identified()

    def _lags(self) -> dict[str, np.ndarray]:
        return {name: x for part in self.spec.components for name, x in part._lags().items()}

    def _require_whole_periods(self) -> None:
        for part in self.spec._of(Season | Cycle) if self.data.n_observed else ():
            for rows, where in identification.observed_sequences(self.data):
                span = (
                    np.count_nonzero(
                        self.data.codes[rows[0] : rows[-1] + 1] == self.data.codes[rows[0]]
                    )
                    if len(rows)
                    else 0
                )
                if isinstance(part.period, int | float) and part.period > span:
                    raise ValueError(
                        f"{part._name}'s period, {part.period:g}, is longer than y's {span} "
                        f"rows{where}. A period counts rows; drop the component, or pass more data"
                    )

    def _require_identified(self) -> None:
        blocks, columns = self.blocks, list(self.data.predictors.names)
        pairs = zip(blocks.states, blocks.owners, blocks.of_x.any(axis=0), strict=True)
        names = np.array([state if of_x else f"the {owner}" for state, owner, of_x in pairs])
        names, k = names[blocks.diffuse].tolist(), int(blocks.diffuse.sum())
        for rows, where in identification.observed_sequences(self.data):
            if self.data.n_observed and len(rows) < k:
                raise ValueError(
                    f"y must have at least {k} observed values{where}, one for each state that "
                    f"starts diffuse; got {len(rows)}"
                )
            if unknown_names(self.spec) and 0 < self.data.n_observed == k:
                raise ValueError(
                    f"y has too few rows: the {k} states that start diffuse use up all of them, "
                    "and leave none to learn the parameters from"
                )
            if not (found := len(rows) and identification.involved(self.effects[rows], names)):
                continue
            if covariates := [name for name in found if name in columns]:
                x = self.data.x[rows, columns.index(covariates[0])]
                others = [name for name in found if name not in columns]
                raise identification.collinearity(covariates, others, x, where)
            raise ValueError(
                f"the observed rows{where} do not determine {' and '.join(found)}, as when some "
                "season is never observed. Use fewer harmonics, or pass more data"
            )

    def coefficients(self, values: Values) -> Operand:
        parts = [x for part in self.spec.components for x in part._coefficients(values, self.data)]
        return side_by_side([values["noise_sd"][..., None], *parts])

    def coords(self) -> Coords:
        return super().coords() | lag_coords(self._lags())

    def record(self) -> dict[str, object]:
        return {"the sum": " + ".join(part._shape() for part in self.spec.components)}

    def replicate(
        self, values: Values, count: int, rng: np.random.Generator, states: bool
    ) -> Variables:
        self._require_start()
        return super().replicate(values, count, rng, states)

    def split(self, weights: np.ndarray, path: np.ndarray, y: np.ndarray) -> list[np.ndarray]:
        sizes = [len(block.states) for block in self.blocks.blocks.values()]
        parts = np.add.reduceat(path * self.layout.loadings, np.cumsum([0, *sizes[:-1]]), axis=1)
        return [*parts.T, y - parts.sum(axis=1)]
