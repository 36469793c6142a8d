"""Emissions that depend on the earlier values of y."""

from collections.abc import Collection, Hashable
from functools import cache, partial
from types import MappingProxyType
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy import ndarray

from bayesmodels._backend.priors import Standard
from bayesmodels._backend.types import Operand, Parameter, Tensor, Values
from bayesmodels._core.description import declare, setting
from bayesmodels._core.parameters import Slot
from bayesmodels._input.arrays import as_count
from bayesmodels._input.types import Coords
from bayesmodels.exact import observations
from bayesmodels.exact.domains import POSITIVE, REAL, Interval
from bayesmodels.exact.hmm import switching
from bayesmodels.models.hmm.data import Observations, Point
from bayesmodels.models.hmm.emissions.common.base import Outlook
from bayesmodels.models.hmm.emissions.common.linear import LinearEmission
from bayesmodels.models.hmm.emissions.common.per_state import SHARED
from bayesmodels.models.hmm.emissions.common.slots import location_slot, per_state

if TYPE_CHECKING:
    from bayesmodels.models.hmm._pymc.rows import Rows

MOST_HISTORIES = 4096


def _check_form(value: object, name: str) -> str:
    if not (isinstance(value, str) and value in ("intercept", "mean")):
        raise ValueError(f'form must be "intercept" or "mean"; got {value!r}')
    return value


@cache
def _digits(states: int, memory: int) -> ndarray:
    """Which state each history has at each lag from 0 on, as (history, lag, state)."""
    histories = np.arange(states ** (memory + 1))[:, None]
    return np.eye(states)[histories // states ** np.arange(memory + 1) % states]


class Autoregressive(LinearEmission):
    """One column of y as a regression on its own last values, with coefficients for each state.

    With s[t] for the state, the two forms are

        "intercept":  y[t] = mu[s[t]] + Σ ar[s[t], k] · y[t − k] + noise
        "mean":       y[t] = mu[s[t]] + Σ ar[s[t], k] · (y[t − k] − mu[s[t − k]]) + noise

    After a switch, y moves to its new level gradually in the `"intercept"` form, and at once in the
    `"mean"` form. The first `order` values of each sequence are taken as given. y may have gaps
    only at its ends.

    Parameters
    ----------
    order : int
        The number of lags.
    form : "intercept" or "mean"
        `"mean"` is Hamilton's form. Its cost grows as `n_states ** (order + 1)`, which may be at
        most 4,096.
    mu : optional
        (state,). By default a mean has the prior of `Normal`'s `mu`. An intercept has a wider one,
        centred halfway between that and 0.
    ar : optional
        (state, lag). By default Normal(0, 0.5 / √lag). A state need not be stationary.
    sd : optional
        (state,), the sd of the noise. By default log-normal, scaled to the residual sd of a single
        autoregression on all the data.
    shared : list of str
        The parameters that are the same in every state.

    References
    ----------
    Hamilton (1989), A new approach to the economic analysis of nonstationary time series and the
    business cycle, Econometrica 57, 357–384.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> hamilton = bm.emissions.Autoregressive(4, "mean", shared=("ar", "sd"))
    >>> list(bm.HMM(2, hamilton, initial="stationary").parameters)
    ['transition', 'mu', 'ar', 'sd']
    """

    _ARGUMENTS = declare(
        order=setting(as_count, recorded=False, least=1),
        form=setting(_check_form, recorded=False),
        mu=per_state(ndim=1),
        ar=per_state(),
        sd=per_state(POSITIVE, open_ends=True, ndim=1),
        shared=SHARED,
    )
    _DIMS = MappingProxyType({"mu": (), "ar": ("lag",), "sd": ()})

    def __init__(
        self,
        order: int,
        form: str = "intercept",
        mu: Parameter = None,
        ar: Parameter = None,
        sd: Parameter = None,
        *,
        shared: Collection[str] = (),
    ) -> None:
        super().__init__(order=order, form=form, mu=mu, ar=ar, sd=sd, shared=shared)

    def _check_together(self) -> None:
        shape = self._shapes.get("ar", ())
        if shape and shape[-1] != self.order and (shape[-1] > 1 or isinstance(self.ar, ndarray)):
            raise ValueError(
                f"ar must have a column for each of the {self.order} lag(s), and a row for each "
                f"state unless all states have the same coefficients; got shape {shape}"
            )

    def _check_states(self, states: int) -> None:
        super()._check_states(states)
        if states ** (self._memory + 1) > MOST_HISTORIES:
            raise ValueError(
                f'form="mean" must track every sequence of {self.order + 1} consecutive states, '
                f"and with {states} states there are over {MOST_HISTORIES:,}. Lower order, or use "
                'form="intercept"'
            )

    def _core_ndim(self, name: str) -> int:
        return int(name == "ar")

    @property
    def _lags(self) -> tuple[int, ...]:
        return (self.order,)

    @property
    def _memory(self) -> int:
        return self.order if self.form == "mean" else 0

    @property
    def _regressors_key(self) -> Hashable:
        return "lags", self.order

    def _regressors(self, data: Observations) -> ndarray:
        return data.by_step(data.lagged(self.order)).T

    def _coords(self, data: Observations) -> Coords:
        return {"lag": pd.RangeIndex(1, self.order + 1)}

    def _record(self, data: Observations) -> str:
        return f"{self.order} lag(s) in the {self.form} form"

    def _slots(self, data: Observations, states: int) -> dict[str, Slot]:
        mean = location_slot(data, "mu", (states,), ("component",))

        def intercept() -> Standard:
            """It is the mean times one less the sum of `ar`, which may be anything from 0 to 2."""
            assert mean.default is not None
            middle, half = mean.default().named_as("Normal") or list[ndarray]()
            return Standard("Normal", (states,), mu=middle / 2, sigma=np.hypot(half, middle))

        shape, widths = (states, self.order), 0.5 / np.sqrt(np.arange(1, self.order + 1))
        ar = partial(Standard, "Normal", shape, mu=0, sigma=widths)
        level = Interval(center=data.center, scale=data.unit)
        return {
            "mu": mean._replace(default=mean.default if self._memory else intercept, domain=level),
            "ar": Slot(shape, ("component", "lag"), ar, REAL),
            "sd": self._sd_slot(data, states),
        }

    # The density.

    def _by_history(self, values: Values, states: int) -> tuple[Operand, Operand]:
        """Each history's intercept and `ar`."""
        mu, ar = values["mu"][:, 0], values["ar"]
        if not self._memory:
            return mu, ar
        digits = _digits(states, self._memory)
        ar, means = digits[:, 0] @ ar, (digits * mu).sum(axis=2)
        return means[:, 0] - (ar * means[:, 1:]).sum(axis=1), ar

    def _coefficients(self, point: Point) -> ndarray:
        return np.column_stack(self._by_history(point, len(point["mu"])))

    def _jacobians(self, point: Point) -> Point:
        (K, p), digits = point["ar"].shape, _digits(len(point["mu"]), self._memory)
        d_mu, d_ar = np.zeros((len(digits), 1 + p, K, 1)), np.empty((len(digits), 1 + p, K, p))
        d_mu[:, 0, :, 0], own = digits[:, 0], digits[:, 0, :, None]
        d_ar[:] = own[:, None] * np.eye(1 + p, p, -1)[:, None]
        if self._memory:
            d_mu[:, 0, :, 0] -= ((digits[:, :1] @ point["ar"]) @ digits[:, 1:])[:, 0]
            d_ar[:, 0] = -own * (digits[:, 1:] @ point["mu"]).mT
        return {"mu": d_mu, "ar": d_ar}

    def _table_graph(self, rows: "Rows", values: Values) -> Tensor:
        intercept, ar = self._by_history(values, rows.states)
        lags, rows = rows.lagged(self.order)
        sd = _digits(rows.states, self._memory)[:, 0] @ values["sd"]
        return rows.table(observations.Normal((intercept + lags @ ar.T)[..., None], sd))

    # Draws, which feed back.

    def _levels(self, values: Values) -> tuple[Operand, Operand]:
        """`mu` as `exact.hmm.switching` takes it: a level and a constant, one of which is 0."""
        mu = values["mu"][:, 0]
        return (mu, 0 * mu) if self._memory else (0 * mu, mu)

    def _draw(
        self, data: Observations, point: Point, path: ndarray, rng: np.random.Generator
    ) -> ndarray:
        shock = point["sd"][path, 0] * rng.standard_normal(len(path))
        along = (x[path] for x in (*self._levels(point), point["ar"]))
        kept, earlier = np.ascontiguousarray(data.values[:, 0]), data.earlier_rows(self.order)
        return switching.recur(kept, earlier, *along, shock)[0][:, None]

    def _draw_graph(self, rows: "Rows", values: Values, path: Tensor) -> Tensor:
        shock = rows.draws(observations.Normal(np.zeros(1), values["sd"]), path)[:, 0]
        along = (x[path] for x in (*self._levels(values), values["ar"]))
        return rows.recurring(self.order, *along, shock)[:, None]

    def _y_moments(
        self, data: Observations, point: Point, outlook: Outlook
    ) -> tuple[ndarray, ndarray]:
        """Past the last observation, where the lags are unknown too, they follow a recursion."""
        mean, sd = super()._y_moments(data, point, outlook)
        if not np.isnan(mean).any():
            return mean, sd
        found, lags = np.full((len(data), 2), np.nan), self._design(data).regressors
        parameters = *self._levels(point), point["ar"], point["sd"][:, 0]
        A = np.broadcast_to(outlook.transition, (len(data), *outlook.transition.shape[1:]))
        for first in np.flatnonzero(~data.seen & ~np.isnan(lags).any(axis=0)):
            end = data.bounds[np.searchsorted(data.bounds, first, side="right")]
            found[first:end] = list(
                switching.coming_moments(
                    outlook.weights[first], lags[:, first], A[first : end - 1], *parameters
                )
            )
        later, variance = np.split(found[outlook.steps], 2, axis=1)
        return np.where(np.isnan(mean), later, mean), np.where(np.isnan(mean), variance**0.5, sd)

    # Fitting.

    def _start_values(self, data: Observations) -> Point:
        coefficients, sd = self._pooled(data)
        return {
            "mu": data.center if self._memory else coefficients[:1],
            "ar": coefficients[1:],
            "sd": sd,
        }

    def _errors(self, data: Observations, point: Point, counts: ndarray) -> Point:
        mu, ar = np.split(self._coefficient_errors(data, point, counts), [1], axis=1)
        if self._memory:
            memory = np.maximum(np.abs(1 - point["ar"].sum(axis=1, keepdims=True)), 0.3)
            mu = point["sd"] / np.sqrt(counts) / memory
        return {"mu": mu, "ar": ar, "sd": point["sd"] / np.sqrt(2 * counts)}

    def _position(self, points: Point, reference: Point) -> ndarray:
        mu, ar = points["mu"], points["ar"]
        if self._memory and self._matrix is not None:  # so that its level at the usual lags is mu
            mu = mu - ar @ self._matrix[1:, :1]
        return self._standard_position(np.concatenate([mu, ar], -1), points["sd"], reference["sd"])
