"""Any PyMC distribution as an emission."""

from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy import ndarray
from scipy import special

from bayesmodels._backend.types import Parameter, Tensor, Values
from bayesmodels._core import provenance
from bayesmodels._core.description import Argument, setting
from bayesmodels._core.parameters import Kind, Slot, as_prior, describe, kind_of
from bayesmodels._core.unknowns import Unknowns
from bayesmodels.exact.domains import REAL, Interval
from bayesmodels.models.hmm.data import Observations, Point
from bayesmodels.models.hmm.emissions.common.base import Emission, MStep, refuse
from bayesmodels.models.hmm.emissions.common.per_state import SHARED
from bayesmodels.models.hmm.emissions.common.slots import per_state
from bayesmodels.models.hmm.priors.arrays import support

if TYPE_CHECKING:
    from bayesmodels.models.hmm._pymc.one_state import OneState
    from bayesmodels.models.hmm._pymc.rows import Rows

_TAKEN = {"shared", "transition", "initial", "emission", "n_states", "n_components", "x"}
_PLACES = np.array([0, 0.5, 1, 2, 5.0])  # at which a fit records the density


class Custom(Emission):
    """One column of y, from any PyMC distribution.

    `y_mean`, `y_sd` and the residuals come from numerical integration of its density.

    Parameters
    ----------
    function : callable
        Takes one state's parameters by name, each a scalar. It returns an unnamed distribution of
        one number, such as `pm.Weibull.dist(shape, scale)`.
    parameters : dict
        For each of those names, a prior, a variable, or numbers. Each has a value for every state.
        There are no default priors, and `mle` searches over a prior's support.
    shared : list of str
        The parameters that are the same in every state.

    Examples
    --------
    >>> import pymc as pm, bayesmodels as bm
    >>> laplace = bm.emissions.Custom(
    ...     lambda mu, b: pm.Laplace.dist(mu, b), {"mu": [0, 5], "b": pm.HalfNormal.dist(2)}
    ... )
    >>> bm.Mixture(2, laplace, [0.5, 0.5]).given(b=1).decode([0.3, 4.2]).values
    array([0, 1])
    """

    _usual = _PLACES  # typical values of y, at which states are compared
    _SLOW_MOMENTS = True
    _COLLAPSE_REMEDY = (
        "Use map() or sample(), with priors that keep a scale away from 0, or use fewer states"
    )

    def __init__(
        self,
        function: Callable[..., Tensor],
        parameters: Mapping[str, Parameter],
        *,
        shared: Collection[str] = (),
    ) -> None:
        if not callable(function):
            raise TypeError(
                "function must take one state's parameters and return a distribution, as in "
                f"lambda mu: pm.Laplace.dist(mu, 1); got {describe(function)}"
            )
        own = Unknowns.of(parameters, type(self))
        if not own.parameters or (clash := sorted(_TAKEN & set(own.parameters))):
            got = repr(clash[0]) if own.parameters else "none"
            raise ValueError(
                "parameters needs at least one name, and only names that the model does not use "
                f"itself; got {got}"
            )
        own._require_used(set(own._taken_by(function, "function")))
        self.__dict__["_keys"] = tuple(parameters)
        super().__init__(function=function, shared=shared, **parameters)
        _ = self._one_state

    @cached_property
    def _ARGUMENTS(self) -> dict[str, Argument]:  # type: ignore[override]
        settings = {
            "function": setting(lambda value, name: value, recorded=False),
            "shared": SHARED,
        }
        return settings | dict.fromkeys(self._keys, per_state(ndim=1))

    @cached_property
    def _DIMS(self) -> dict[str, tuple[str, ...]]:  # type: ignore[override]
        return dict.fromkeys(self._keys, ())

    def _check_together(self) -> None:
        if blank := [name for name, value in self.parameters.items() if value is None]:
            raise ValueError(f"{blank[0]} has no default prior; give it a number or a prior")

    def __repr__(self) -> str:
        shared = f", shared={self.shared}" * bool(self.shared)
        return f"Custom({describe(self.function)}, {describe(dict(self.parameters))}{shared})"

    @cached_property
    def _one_state(self) -> "OneState":
        from bayesmodels.models.hmm._pymc.one_state import one_state

        return one_state(self.function, self._keys)

    @property
    def _discrete(self) -> bool:
        return self._one_state.discrete

    @property
    def _family(self) -> None:
        return None

    def _columns(self) -> None:
        return None

    def _check_data(self, data: Observations) -> None:
        self._require_one_column(data)
        if self._discrete:
            remedy = "Round it, or have function return a continuous distribution"
            refuse(data, data.values % 1 > 0, "whole numbers", remedy)
        if (ends := self._one_state.fixed_support) is not None:
            outside = (data.values < ends[0]) | (data.values > ends[1])
            remedy = (
                "If that stands for a missing value, write NaN; or else change the distribution"
            )
            refuse(data, outside, f"values from {ends[0]:g} to {ends[1]:g}", remedy)
            for end in filter(np.isfinite, ends):
                if not self._one_state.allows(end):
                    refuse(data, data.values == end, f"values other than exactly {end:g}", remedy)

    def _record(self, data: Observations) -> str:
        trial = [float(provenance.trial_value(name, ())) for name in self._keys]
        logs = self._one_state.log_density(_PLACES, trial)
        return f"{self._one_state.name} with the log densities {np.round(logs, 5).tolist()}"

    def _slots(self, data: Observations, states: int) -> dict[str, Slot]:
        return {
            name: Slot((states,), ("component",), None, self._range(name)) for name in self._keys
        }

    def _range(self, name: str) -> Interval:
        """That of the first state's prior; a variable of an enclosing model needs none."""
        if kind_of(value := self.parameters[name]) is not Kind.PRIOR:
            return REAL
        prior = as_prior(value, name, None)
        domain = prior.domain if prior.stands_alone else support(prior)
        if not isinstance(domain, Interval):
            raise ValueError(f"{name} needs a prior over an interval; got {prior!r}")
        each = domain.entries(prior.shape)
        return Interval(
            min(x.lower for x in each), max(x.upper for x in each), each[0].center, each[0].scale
        )

    # The distribution, state by state.

    def _states(self, point: Point) -> ndarray:
        """(..., state, parameter)."""
        return np.concatenate([point[name] for name in self._keys], axis=-1)

    def _log_densities(self, data: Observations, point: Point) -> ndarray:
        table, seen = np.zeros((len(states := self._states(point)), len(data))), data.seen
        table[:, seen] = [self._one_state.log_density(data.y[0, seen], x) for x in states]
        return table[None]

    def _redraw(
        self, data: Observations, point: Point, states: ndarray, rng: np.random.Generator
    ) -> ndarray:
        y, values = np.empty(states.shape), self._states(point)
        for k in np.unique(states):
            y[states == k] = self._one_state.draw(int(np.sum(states == k)), values[k], rng)
        return y

    def _log_cuts(self, data: Observations, point: Point) -> ndarray:
        cuts = np.zeros((4, len(data), len(states := self._states(point))))
        for k, values in enumerate(states):
            cuts[:, data.seen, k] = self._one_state.log_cuts(data.y[0, data.seen], values)
        return cuts[..., None]

    def _moments(self, data: Observations, point: Point) -> tuple[ndarray, ndarray]:
        mean, variance = np.transpose([self._one_state.moments(x) for x in self._states(point)])
        return mean[:, None], variance[:, None]

    def _table_graph(self, rows: "Rows", values: Values) -> Tensor:
        return rows.table_by_state(self._distributions(rows.states, values))

    def _draw_graph(self, rows: "Rows", values: Values, path: Tensor) -> Tensor:
        return rows.draws_by_state(self._distributions(rows.states, values), path)

    def _distributions(self, states: int, values: Values) -> list[Tensor]:
        return [self.function(**{x: values[x][k, 0] for x in self._keys}) for k in range(states)]

    # Fitting, with nothing but the density.

    def _start_values(self, data: Observations) -> Point:
        point, free = {}, []
        for name, value in self.parameters.items():
            prior = as_prior(value, name, None) if kind_of(value) is Kind.PRIOR else None
            if prior is not None and prior.stands_alone:
                value = prior.typical()
            elif kind_of(value) is not Kind.KNOWN:  # of an enclosing model, which starts it
                value = self._range(name).constrain(np.full((), 0.5))
            point[name] = np.full((1, 1), np.mean(value))
            free += [name] * (prior is not None)
        return self._climbed(data, np.ones((1, len(data))), point, free, 30) if free else point

    def _m_step(self, step: MStep) -> Point:
        data, weights, point, free, regularize = step
        is_first = not any(np.ptp(point[name]) for name in free)
        weights = weights + regularize * 0.01 / len(data)
        return self._climbed(data, weights, point, free, 8 if is_first else 1)

    def _pullback(
        self, data: Observations, weights: ndarray, point: Point, free: Collection[str]
    ) -> Point:
        return self._scoring(data, point, free).gradient(weights)

    def _climbed(
        self, data: Observations, weights: ndarray, point: Point, free: Collection[str], steps: int
    ) -> Point:
        for _ in range(steps if data.n_observed else 0):
            before, point = point, self._scoring(data, point, free).step(weights)
            if all(np.allclose(point[name], before[name], rtol=1e-3, atol=0) for name in free):
                break
        return point

    def _has_collapsed(self, data: Observations, point: Point, free: Collection[str]) -> bool:
        """Whether a state's density is huge at one of the values, and slight at all the others."""
        distinct = np.unique(data.observed_columns()[0])
        if self._discrete or not len(distinct):
            return False
        logs = np.sort([self._one_state.log_density(distinct, x) for x in self._states(point)])
        logs += np.log(data.unit[0])
        return bool(((logs[:, -1] > 14) & (logs[:, :-1] < -7).all(axis=1)).any())

    def _for_data(self, data: Observations) -> Self:
        (seen,) = data.observed_columns()
        levels = np.linspace(0.025, 0.975, 20)
        return self._with(
            {}, _usual=np.quantile(seen, levels, method="lower") if len(seen) else _PLACES
        )

    def _position(self, points: Point, reference: Point) -> ndarray:
        """The roots of each state's shares of the density at the usual values."""
        states = self._states(points)
        logs = [
            self._one_state.log_density(self._usual, x) for x in states.reshape(-1, len(self._keys))
        ]
        shares = special.softmax(np.nan_to_num(logs, nan=-1e300, neginf=-1e300), axis=1)
        return np.sqrt(shares).reshape(*states.shape[:-1], -1)
