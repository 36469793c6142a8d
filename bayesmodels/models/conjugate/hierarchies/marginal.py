"""The marginal posterior of each group's theta: a mixture over the population's posterior.

Its mean and variance are sums over the quadrature's own nodes. Its shape needs closer ones, since
a narrow population makes each component of the mixture narrower than the step between centers.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy import ndarray
from scipy import special

from bayesmodels._backend.types import Stacks
from bayesmodels.exact.marginals import Marginal, Stacked, Tabulated, log_stretch_slope, stretch
from bayesmodels.models.conjugate.hierarchies.groups import ConjugateGroups

_CENTERS, _SPREADS = 512, 64  # steps across each one's range
_OVERLAP = 0.7  # bumps this wide for their spacing add up smoothly, to 1 part in 10⁴
_REACHES = (18, 42)  # how far theta's density is tabulated, before `stretch`; then for a long tail


class Nodes(NamedTuple):
    centers: ndarray
    spreads: ndarray
    log_masses: ndarray

    @classmethod
    def of(
        cls,
        groups: ConjugateGroups,
        upper: Mapping[str, Marginal],
        log_posterior: Callable[[Stacks], ndarray],
    ) -> Self:
        """A row for each spread, with its centers as close as its population's width needs.

        A population that is narrower still is widened to that spacing, about a twentieth of the
        center's sd. That moves a quantile of theta by under 0.002 of its sd.
        """
        center, spread = groups.names
        centers, _ = _steps(groups, upper, center, _CENTERS)
        spreads, log_rows = _steps(groups, upper, spread, _SPREADS)
        if len(centers) == 1:
            return cls(centers.repeat(len(spreads)), spreads, log_rows)
        gaps, rows = np.gradient(centers), []
        for value, log_row in zip(spreads, log_rows, strict=True):
            stacks = {center: centers, spread: np.full(len(centers), value)}
            with np.errstate(divide="ignore"):
                logs = special.log_softmax(
                    log_posterior({k: stacks[k] for k in upper}) + np.log(gaps)
                )
            masses, places = np.exp(logs), np.arange(len(logs))
            own = np.sqrt(masses @ (places - masses @ places) ** 2)
            heavy = logs > logs.max() - 12
            width = np.min(groups.population_sd(centers, value)[heavy] / gaps[heavy])
            stride = max(1, int(min(own, width) / 1.2))
            some = slice(np.argmax(logs) % stride, None, stride)
            widened = groups.with_least_sd(centers[some], value, _OVERLAP * gaps[some])
            rows.append([centers[some], widened, log_row + special.log_softmax(logs[some])])
        table = np.hstack(rows)
        return cls(*table[:, table[2] > -30])


def _steps(
    groups: ConjugateGroups, upper: Mapping[str, Marginal], name: str, steps: int
) -> tuple[ndarray, ndarray]:
    """Values across one parameter's posterior, with their log masses."""
    if name not in upper:
        return np.atleast_1d(groups.known[name]), np.zeros(1)
    marginal = upper[name]
    values, logs = marginal.nodes()  # type: ignore[attr-defined]
    if not isinstance(marginal, Tabulated):  # several modes, whose grids overlap
        if name == groups.names[0]:
            values = np.unique(marginal.ppf(special.ndtr(np.linspace(-6.5, 6.5, steps))))
            return values, np.zeros(len(values))
        steps *= 2
    stride = max(1, len(values) // steps)
    values, first = np.unique(values[::stride], return_index=True)
    return values, special.log_softmax(logs[::stride][first])


class GroupMarginals(Stacked):
    """The groups' densities are tabulated when one is first asked for."""

    def __init__(
        self, groups: ConjugateGroups, stacks: Stacks, masses: ndarray, wild: bool, nodes: Nodes
    ) -> None:
        """`wild` says that the spread has no variance, and so nor has a group with no data."""
        means, variances = groups.moments(*groups.given(stacks, len(masses)))
        self._mean = masses @ means
        spread = masses @ (variances + (means - self._mean) ** 2)
        self._var = np.where(wild & np.isnan(groups.y), np.inf, spread)
        self._groups, self._nodes = groups, nodes
        self._shape = groups.y.shape

    def mean(self) -> ndarray:
        return self._mean

    def var(self) -> ndarray:
        return self._var

    @cached_property
    def _entries(self) -> Sequence[Marginal]:  # type: ignore[override]
        groups, made = self._groups, dict[str, Tabulated]()
        keys = [str(pair) for pair in zip(groups.y, groups.precision, strict=True)]
        for j, key in enumerate(keys):
            if key not in made:
                one = replace(groups, y=groups.y[[j]], precision=groups.precision[[j]])
                made[key] = self._table(one)
        return [made[key] for key in keys]

    def _table(self, one: ConjugateGroups) -> Tabulated:
        centers, spreads, log_masses = self._nodes
        first, second = one.updated(centers[:, None], spreads[:, None])
        places, widths = (x[:, 0] for x in one.shape_of_u(first, second))
        masses = special.softmax(log_masses)
        middle = _quantile(places, masses, 0.5)
        scale = np.hypot(
            _quantile(widths, masses, 0.2), _quantile(np.abs(places - middle), masses, 0.5)
        )
        for reach in _REACHES:
            axis = np.linspace(-reach, reach, 24 * reach + 1)
            logs = one.log_density_of_u(middle + scale * stretch(axis), first, second)
            with np.errstate(divide="ignore"):
                table = np.log(masses @ np.exp(logs - logs.max())) + log_stretch_slope(axis)
            if max(table[0], table[-1]) < table.max() - 12:
                break
        return Tabulated(axis, table, middle, scale, one.interval)


def _quantile(values: ndarray, masses: ndarray, level: float) -> float:
    return float(np.quantile(values, level, weights=masses, method="inverted_cdf"))
