"""The exact posterior of a `Joint` with up to three continuous unknowns.

A grid gives the marginals of its own axes. Any other scalar, such as a Deterministic or an entry
of a simplex, has its mean and sd from the grid's nodes, and its quantiles from many more points.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from bayesmodels._core.reference.answer import Solution, scalar_owners
from bayesmodels._core.reference.estimates import Estimates
from bayesmodels._core.reference.joint import Joint, NoReference
from bayesmodels._core.reference.weighing import Weighing, weigh
from bayesmodels.exact.domains import REAL
from bayesmodels.exact.importance.peaks import Peak, find_peaks
from bayesmodels.exact.importance.sampler import SCRAMBLINGS
from bayesmodels.exact.importance.states import with_uncovered
from bayesmodels.exact.importance.tails import Fence
from bayesmodels.exact.importance.weighted import Cloud, Weighted, weighted_moments
from bayesmodels.exact.integrate.grid import TOLERATED, QuadratureError
from bayesmodels.exact.integrate.multimodal import Quadrature
from bayesmodels.exact.integrate.quadrature import integrate_coordinates
from bayesmodels.exact.marginals import Marginal, covariance

_MOST_NUMBERS = 2**26  # at all nodes together
_RIM = 1e-12  # of the greatest weight
_DRAWS = 2**17  # of imputed values, when nothing else is unknown but discrete states


def by_enumeration(joint: Joint, rng: np.random.Generator) -> Solution:
    """With no continuous unknown to integrate over."""
    (terms,) = joint.log_terms(np.empty((1, 0)))
    if not np.isfinite(log_evidence := float(special.logsumexp(terms))):
        raise joint.impossible()
    states = np.flatnonzero(terms > -np.inf)
    chances = special.softmax(terms[states])
    if not joint.allows_quadrature:
        states, chances = rng.choice(states, _DRAWS, p=chances), np.full(_DRAWS, 1 / _DRAWS)
    cloud = _cloud(joint, np.empty((len(states), 0)), states, chances, rng)
    if not joint.allows_quadrature:
        cloud = replace(cloud, batches=np.arange(_DRAWS) * SCRAMBLINGS // _DRAWS)
        return Solution.of(Weighing(cloud, Estimates.of(cloud), log_evidence, _DRAWS), joint)
    moments = zip(*weighted_moments(cloud.values, cloud.weights), strict=True)
    marginals = [Weighted(cloud, i, mean, sd, True) for i, (mean, sd) in enumerate(moments)]
    return Solution("enumeration", marginals, cloud, log_evidence, 0.0, 0.0)


def by_quadrature(
    joint: Joint, peaks: Sequence[Peak], starts: np.ndarray, fence: Fence, rng: np.random.Generator
) -> Solution:
    """It raises `QuadratureError` if the result would not be exact."""
    intervals, f = [x or REAL for x in joint.intervals], fence.enclosing(joint.log_density)
    starts = np.vstack([*(peak.point for peak in peaks), starts])
    grid = integrate_coordinates(f, intervals, starts, joint.names)
    owners = scalar_owners(joint.axes)
    on_grid: dict[int, Marginal] = {
        owners.index(name) + joint.names[:j].count(name): grid.marginals[j]
        for j, name in enumerate(joint.names)
        if joint.intervals[j] is not None and name in owners
    }
    if len(on_grid) == len(owners):
        marginals = [on_grid[i] for i in range(len(owners))]
        return Solution("quadrature", marginals, grid, grid.log_evidence, grid.error, grid.error)

    u = np.transpose(
        [x.unconstrain(nodes) for x, nodes in zip(intervals, grid.nodes.T, strict=True)]
    )
    seeds = u[rng.choice(len(u), 64, p=special.softmax(np.log(grid.weights + 1e-300) / 3))]
    more, _ = find_peaks(f, np.vstack([starts[: len(peaks)], seeds]), joint.images, joint.fold, rng)
    peaks = with_uncovered(more, peaks)
    found = weigh(joint, peaks, fence, rng, [(1e-4, 2**18 // joint.states)])
    excess = found.log_evidence - grid.log_evidence
    if abs(excess) > 8 * found.estimates.evidence_error + 2 * grid.error + 1e-4:
        if excess > 0:
            raise QuadratureError("the grid has missed some of the mass")
        raise NoReference(
            "the posterior has modes that quadrature finds but importance sampling misses, so the "
            "Deterministics cannot be computed. Leave those out with var_names=[]"
        )
    shift = 0.11 * np.min([1 / np.linalg.norm(np.linalg.inv(p.root), axis=0) for p in peaks], 0)
    nodes = [_at_nodes(joint, grid, u, move, rng) for move in (0 * shift, shift)]
    return _with_exact_moments(joint, grid, on_grid, found, nodes)


def _with_exact_moments(
    joint: Joint,
    grid: Quadrature,
    on_grid: dict[int, Marginal],
    found: Weighing,
    nodes: list[Cloud | None],
) -> Solution:
    """Each scalar from the best source. `nodes` are the grid's, and the same moved a little."""
    sampled, owners = Solution.of(found, joint), scalar_owners(joint.axes)
    marginals, errors = list(sampled.marginals), found.estimates.relative_errors.copy()
    cov = covariance(found.cloud.values.T, found.cloud.weights)
    if nodes[0] is not None and nodes[1] is not None:
        (means, sds), moved = (weighted_moments(x.values, x.weights) for x in (nodes[0], nodes[1]))
        # The trapezoid rule is exact only for smooth functions, whose sums a move does not change.
        with np.errstate(invalid="ignore", divide="ignore"):
            changes = np.abs(np.subtract((means, sds), moved)).max(axis=0) / sds
            # A value that grows fast enough has some of its variance beyond the grid's rim.
            rim = nodes[0].weights < _RIM * nodes[0].weights.max()
            scores = (nodes[0].values[:, rim] - means[:, None]) / sds[:, None]
            changes += scores**2 @ nodes[0].weights[rim] / 2
        smooth = np.isfinite(found.estimates.sds) & (changes <= errors)
        for i in np.flatnonzero(smooth).tolist():
            discrete = owners[i] in joint.whole_numbers
            cloud, row = (nodes[0].tally(i), 0) if owners[i] in joint.summed else (found.cloud, i)
            marginals[i], errors[i] = Weighted(cloud, row, means[i], sds[i], discrete), changes[i]
        cov[np.ix_(smooth, smooth)] = covariance(nodes[0].values[smooth].T, nodes[0].weights)
    for i, x in enumerate(sampled.marginals):
        if marginals[i] is x and x.std() > 0 and owners[i] not in joint.whole_numbers:
            scores = (found.cloud.values[i] - x.mean()) / x.std()
            errors[i] = max(errors[i], found.cloud.errors(scores**2 / 2))  # the sd's error
    for i, marginal in on_grid.items():
        marginals[i], errors[i] = marginal, 0
    if (error := max(grid.error, errors.max())) > TOLERATED:
        raise QuadratureError("a Deterministic is not smooth enough to be integrated accurately")
    return Solution("quadrature", marginals, found.cloud, grid.log_evidence, error, grid.error, cov)


def _at_nodes(
    joint: Joint, grid: Quadrature, u: np.ndarray, move: np.ndarray, rng: np.random.Generator
) -> Cloud | None:
    """Every node with every discrete state; None if that is too many."""
    heavy = grid.weights > 1e-15 * grid.weights.max()
    if joint.states * heavy.sum() > _MOST_NUMBERS:
        return None
    u, logs = u[heavy], np.log(grid.weights[heavy])[:, None]
    if joint.states > 1 or move.any():
        terms = joint.log_terms(u + move)
        heights = (
            joint.log_density(u)[:, None]
            if move.any()
            else special.logsumexp(terms, 1, keepdims=True)
        )
        logs = np.nan_to_num(logs + terms - heights, nan=-np.inf, neginf=-np.inf)
    rows, states = np.nonzero(logs > logs.max() - 35)
    if len(rows) * len(scalar_owners(joint.axes)) > _MOST_NUMBERS:
        return None
    return _cloud(joint, u[rows] + move, states, special.softmax(logs[rows, states]), rng)


def _cloud(
    joint: Joint, u: np.ndarray, states: np.ndarray, weights: np.ndarray, rng: np.random.Generator
) -> Cloud:
    values = joint.values(u, states, rng) if joint.axes else u[:, :0]
    return Cloud(values.T, weights, np.zeros(len(weights), np.int8))
