"""Testing the slope in a probability or a rate that a search has taken almost to its bound.

EM multiplies such a value by its slope, and a gradient search moves its logarithm. Both stall near
0, whichever way the likelihood slopes there.
"""

from collections.abc import Callable, Iterator, Mapping

import numpy as np

from bayesmodels.exact.domains import Domain, Interval
from bayesmodels.exact.hmm.simplex import Simplex
from bayesmodels.models.hmm.problem import Point, Problem


def higher_point(
    problem: Problem,
    domains: Mapping[str, Domain],
    point: Point,
    objective: Callable[[Point], float],
) -> Point | None:
    """A higher point with some values moved off their bounds, or None if the slopes forbid one."""
    best, value = point, objective(point)
    if not np.isfinite(value):
        return None
    least = 0.01 / max(len(problem.data), 100)  # a hundredth of one observation's weight
    for name, domain in domains.items():
        if name in problem.emission._SCALES:  # at 0 it has collapsed, which is reported
            continue
        for target in _inward(domain, problem.own(name, point[name]), least):
            origin, share = best, least
            direction = problem.point({name: target})[name] - origin[name]
            direction = np.nan_to_num(direction)
            while share < 1:
                trial = origin | {name: origin[name] + share * direction}
                if not (reached := objective(trial)) > value + 1e-8 + 1e-13 * abs(value):
                    break
                best, value, share = trial, reached, 4 * share
    return None if best is point else best


def _inward(domain: Domain, x: np.ndarray, near: float) -> Iterator[np.ndarray]:
    """For each entry `near` a bound, a value to move towards. NaN marks the entries that stay."""
    if isinstance(domain, Simplex):
        rows = x.reshape(domain.free.shape)
        for index in map(tuple, np.argwhere(domain.free & (rows < near))):
            vertex, target = np.zeros(rows.shape), np.full(rows.shape, np.nan)
            vertex[index] = 1
            target[index[:-1]] = domain.share(vertex)[index[:-1]]
            yield target.reshape(x.shape)
    elif isinstance(domain, Interval):
        for bound, sign in ((domain.lower, 1), (domain.upper, -1)):
            if np.ndim(bound) == 0:
                for index in map(tuple, np.argwhere(np.abs(x - bound) < near)):
                    target = np.full(x.shape, np.nan)
                    target[index] = bound + sign * min(1, np.min(domain.upper - domain.lower))
                    yield target
