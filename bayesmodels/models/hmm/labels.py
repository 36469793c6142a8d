"""Which state is called what.

If the priors and known values treat all labels alike, each of the K! relabellings of a fit is as
good as any other, and a rule must choose one. The rule is to sort the states by a `Key`, one entry
of one parameter; or, where no single entry tells them apart, to match a reference fit.
"""

import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np
from scipy import optimize

from bayesmodels._backend.priors import Prior, Standard
from bayesmodels._backend.types import Values
from bayesmodels._core.categories.dirichlet import DirichletRows
from bayesmodels.exact.hmm.simplex import Simplex
from bayesmodels.models.hmm.emissions.common.base import Emission
from bayesmodels.models.hmm.priors.arrays import Wisharts
from bayesmodels.models.hmm.priors.circle import Circle, wrapped
from bayesmodels.models.hmm.priors.relative import Relative
from bayesmodels.models.hmm.priors.weights import StandardizedNormal
from bayesmodels.models.hmm.problem import Point, Problem
from bayesmodels.models.hmm.transitions import WEIGHTS, moves_among

FEW_STEPS = 24  # so few observations say nothing about which key is best
_CLEAR = 4.0  # standard errors between neighbouring states that keep them from trading places


class Key(NamedTuple):
    name: str
    entry: int


def permuted(name: str, stack: np.ndarray, orders: np.ndarray) -> np.ndarray:
    """A stack of one parameter's values, in each of which state k is the old `orders[:, k]`."""
    draws = np.arange(len(stack))[:, None]
    if name == WEIGHTS:
        states = orders.shape[1]
        left, entered = (orders[:, x] for x in moves_among(states))
        return stack[draws, left * (states - 1) + entered - (entered > left)]
    if name != "transition":
        return stack[draws, orders]
    moved = np.moveaxis(stack, (-2, -1), (1, 2))
    moved = moved[draws[..., None], orders[:, :, None], orders[:, None]]
    return np.moveaxis(moved, (1, 2), (-2, -1))


def relabelled(values: Values, order: np.ndarray) -> dict[str, np.ndarray]:
    return {name: permuted(name, x[None], order[None])[0] for name, x in values.items()}


def _generators(states: int) -> list[np.ndarray]:
    """A swap and a rotation, of which every permutation is made."""
    return [np.r_[1, 0, 2:states], np.roll(np.arange(states), 1)]


def is_symmetric(name: str, value: np.ndarray, states: int) -> bool:
    """Whether relabelling the states leaves an array as it is."""
    return all(
        np.allclose(relabelled({name: value}, order)[name], value, rtol=1e-12, atol=0)
        for order in _generators(states)
    )


def is_symmetric_pattern(name: str, simplex: Simplex, states: int) -> bool:
    return all(is_symmetric(name, x, states) for x in (simplex.free * 1.0, simplex.fixed))


def is_exchangeable(name: str, prior: Prior, states: int) -> bool:
    """Whether relabelling the states leaves a prior as it is."""
    if isinstance(prior, Wisharts | StandardizedNormal | Relative):
        return True
    if isinstance(prior, Circle):
        return all(
            is_symmetric(name, np.broadcast_to(x, prior.shape), states)
            for x in (prior.mu, prior.kappa)
        )
    if isinstance(prior, DirichletRows):
        return all(is_symmetric(name, x, states) for x in (prior.alpha, prior.simplex.fixed))
    if isinstance(prior, Standard):
        arguments = [np.broadcast_to(x, prior.shape) for x in prior.arguments.values()]
        return all(is_symmetric(name, x, states) for x in arguments)
    if _same_for_all_states(name, prior):
        return True
    if not prior.stands_alone:
        return False
    x = prior.draw(8, np.random.default_rng(0), {})
    density = prior.log_density(x, {})
    orders = [np.tile(order, (len(x), 1)) for order in _generators(states)]
    moved = [prior.log_density(permuted(name, x, order), {}) for order in orders]
    return bool(np.allclose(moved, density, rtol=1e-11, atol=1e-11))


def _same_for_all_states(name: str, prior: Prior) -> bool:
    """Whether the states are independent draws from one distribution."""
    distribution = prior.distribution()
    node = distribution.owner
    ndims = getattr(node.op, "ndims_params", None)
    batch = len(prior.shape) - node.op.ndim_supp
    if name == "transition" or batch == 0 or ndims is None:
        return False
    pairs = zip(node.op.dist_params(node), ndims, strict=True)
    return all(x.ndim - core < batch or x.type.shape[0] == 1 for x, core in pairs)


def by_state(problem: Problem) -> list[str]:
    """The emission's unknowns that have a value for each state."""
    return [name for name in problem.emission_unknown if name not in problem.emission._shared]


def _unordered(problem: Problem) -> set[str]:
    """Those of them that have no order."""
    return {*problem.emission._COVARIANCES, *problem.emission._ANGLES} & {*by_state(problem)}


def keys(
    problem: Problem, patterns: Mapping[str, Simplex], orderable: Collection[str]
) -> list[Key]:
    """The entries that the states could be sorted by, in order of preference."""
    found = []
    for name in (name for name in by_state(problem) if name in orderable):
        if name in patterns:  # a row's last free entry is the rest; with two, it adds nothing
            free = np.flatnonzero(patterns[name].free[0])
            found += [Key(name, int(entry)) for entry in (free if len(free) > 2 else free[:1])]
        elif name not in _unordered(problem):
            found += [Key(name, entry) for entry in range(math.prod(problem.shapes[name][1:]))]
    return found


def has_choice(problem: Problem, options: list[Key]) -> bool:
    """Whether it takes a fit to choose among these keys."""
    several = len(options) > 1 or bool(_unordered(problem))
    return several and problem.data.seen.sum() > FEW_STEPS


def choose(problem: Problem, options: list[Key], point: Point, counts: np.ndarray) -> Key | None:
    """The first key that clearly orders the states of a fit. None if matching does better."""
    if not options or not has_choice(problem, options):
        return options[0] if options else None
    errors = problem.errors(point, counts)
    i, j = np.triu_indices(problem.states, 1)
    distances = {}
    for name in by_state(problem):
        gaps, error = point[name][i] - point[name][j], errors[name]
        gaps = wrapped(gaps) if name in problem.emission._ANGLES else gaps
        distances[name] = np.abs(gaps) / (np.hypot(error[i], error[j]) + 1e-300)
    clarity = np.array([distances[name][:, entry].min() for name, entry in options])
    if (clarity >= _CLEAR).any():
        return options[int(np.argmax(clarity >= _CLEAR))]
    together = np.hstack(list(distances.values())).max(axis=1)
    by_angle = bool(problem.emission._ANGLES) and together.min() > clarity.max()
    if together.min() >= _CLEAR or problem.emission._ROWS or by_angle:
        return None
    clarity[0] = 2 * max(clarity[0], 1)  # in doubt, keep to the usual order
    return options[int(np.argmax(clarity))]


def sorting(stacks: Mapping[str, np.ndarray], key: Key) -> np.ndarray:
    """For each draw, the order of its states by `key`."""
    stack = stacks[key.name]
    return np.argsort(stack.reshape(*stack.shape[:2], -1)[..., key.entry], axis=1, kind="stable")


def sorted_by(stacks: Mapping[str, np.ndarray], key: Key) -> dict[str, np.ndarray]:
    orders = sorting(stacks, key)
    return {name: permuted(name, stack, orders) for name, stack in stacks.items()}


def matching(emission: Emission, stacks: Point, reference: Point) -> np.ndarray:
    """For each draw, the order of its states that is nearest to the `reference`'s."""
    target = emission._position(reference, reference)
    orders = [
        optimize.linear_sum_assignment(((target[:, None] - position) ** 2).sum(axis=-1))[1]
        for position in emission._position(stacks, reference)
    ]
    return np.array(orders)
