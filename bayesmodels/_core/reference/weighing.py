"""Importance sampling of a `Joint`: more points until the error is small, or else a refusal."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayesmodels._core.reference.estimates import HEAVY, Estimates, pareto_shape
from bayesmodels._core.reference.joint import Joint, NoReference
from bayesmodels._input.room import MAX_BYTES
from bayesmodels.exact.importance.adaptation import adapt, at_peaks
from bayesmodels.exact.importance.peaks import Peak
from bayesmodels.exact.importance.proposal import Proposal
from bayesmodels.exact.importance.sampler import SCRAMBLINGS, Sampler
from bayesmodels.exact.importance.tails import Fence
from bayesmodels.exact.importance.weighted import Cloud
from bayesmodels.exact.integrate.modes import LogDensity

_FIRST = 2**15
USUAL_GOALS = ((0.001, 2**17), (0.005, 2**20))
MOST_POINTS = 2**23
_USUAL_NUMBERS = 2**25  # that an answer holds, unless a tolerance needs more
_MOST_ERROR = 0.03  # an answer with a larger error is refused
_POOR = 0.01  # an error that makes other coordinates worth a try
_SLIGHT = 1e-3  # a share of the weight that no one point should exceed, if its tail is heavy


class TooUneven(NoReference):
    """A refusal that other coordinates might avoid."""


class _Block(NamedTuple):
    scrambling: int
    log_weights: np.ndarray
    values: np.ndarray  # (point, scalar)
    at_edge: np.ndarray  # (point, coordinate): whether floating point is about to give out


class Weighing(NamedTuple):
    cloud: Cloud
    estimates: Estimates
    log_evidence: float
    points: int  # how many points were drawn

    @property
    def error(self) -> float:
        return float(self.estimates.relative_errors.max(initial=0))


type Goals = Sequence[tuple[float, int]]
"""Errors to aim for, the smallest first, each with the most points that it is worth."""


def weigh(
    joint: Joint,
    peaks: Sequence[Peak],
    fence: Fence,
    rng: np.random.Generator,
    goals: Goals,
    has_other_way: Callable[[], bool] = lambda: False,
) -> Weighing:
    """Fit a proposal, and double its points until the error is small enough.

    If the fit is poor and there is another way, it gives up early.
    """

    def checked(found: Weighing) -> Weighing:
        if (found.error > _POOR or _is_uneven(found.cloud)) and has_other_way():
            raise too_uneven(joint, "the proposal fits poorly")
        return found

    weigher = _Weigher(joint, fence, rng)
    proposal = weigher.fitted(weigher.log_density, at_peaks(peaks), enough=0.65)
    runs = weigher.runs(proposal)
    found = checked(next(runs))
    if found.error > max(2 * goals[0][0], 3e-3) or _is_uneven(found.cloud):
        # Many more points will be needed, which repays a closer fit where the error arises.
        runs = weigher.runs(weigher.fitted(weigher.tilted(found.estimates), proposal, enough=0.8))
        found = checked(next(runs))
    size = max(len(found.cloud.values), 1)
    room = (_USUAL_NUMBERS if goals[-1][1] < MOST_POINTS else MAX_BYTES // 16) // size
    while True:
        uneven = _is_uneven(found.cloud)
        wanted = max((most for goal, most in goals if found.error > goal or uneven), default=0)
        far = found.error > 2 * _MOST_ERROR or (uneven and found.cloud.weights.max() > 2 * _SLIGHT)
        if (far and found.points >= 2**17) or 2 * found.points > min(wanted, room):
            break
        found = checked(next(runs))
    if uneven:
        shape = pareto_shape(found.cloud.weights)
        raise too_uneven(joint, f"their Pareto k is {shape:.2f}, over {HEAVY}")
    if found.error > _MOST_ERROR:
        raise too_uneven(joint, f"{found.points:,} points leave an error of {found.error:.2g} sd")
    return found


@dataclass(frozen=True)
class _Weigher:
    joint: Joint
    fence: Fence
    rng: np.random.Generator

    def log_terms(self, u: np.ndarray) -> np.ndarray:
        """Only one labelling is counted, with the mass of all."""
        joint, inside = self.joint, self.fence.holds(u)
        if joint.twins > 1:
            inside[inside] = joint.is_folded(u[inside])
        out = np.full((len(u), joint.states), -np.inf)
        out[inside] = joint.log_terms(u[inside]) + np.log(joint.twins)
        return out

    def log_density(self, u: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return np.logaddexp.reduce(self.log_terms(u), axis=1)

    def tilted(self, estimates: Estimates) -> LogDensity:
        """The density times the distance from the means, which is the best proposal for those."""
        known = np.flatnonzero(estimates.sds > 0)

        def f(u: np.ndarray) -> np.ndarray:
            heights = self.log_density(u)
            possible = heights > np.max(heights, where=np.isfinite(heights), initial=-1e300) - 200
            if len(known) and self.joint.states == 1 and possible.any():
                values = self.joint.values(u[possible], np.zeros(possible.sum(), int), self.rng)
                scores = np.abs(values[:, known] - estimates.means[known]) / estimates.sds[known]
                heights[possible] += np.log(np.fmin(scores.max(axis=1, initial=1), 30))
            return heights

        return f

    def fitted(self, f: LogDensity, proposal: Proposal, enough: float) -> Proposal:
        try:
            found = adapt(f, proposal, self.rng, enough)
        except np.linalg.LinAlgError:
            raise too_uneven(self.joint, "the proposal has collapsed onto a line") from None
        if found is None:
            raise too_uneven(self.joint, "no point near the modes had any weight")
        return found

    def runs(self, proposal: Proposal) -> Iterator[Weighing]:
        """The results from more and more points."""
        joint, sampler = self.joint, Sampler(self.log_terms, proposal, self.rng)
        blocks: list[_Block] = []
        for count in (_FIRST * 2 ** np.arange(32)).tolist():
            for u, states, log_weights, scrambling in sampler.extend_to(count):
                if len(u):
                    values = joint.values(u, states, self.rng) if joint.axes else u[:, :0]
                    blocks.append(_Block(scrambling, log_weights, values, self.fence.at_edge(u)))
            if len({block.scrambling for block in blocks}) < SCRAMBLINGS:
                raise too_uneven(joint, "a few points hold all of the weight")
            yield _summed(joint, sorted(blocks, key=lambda block: block.scrambling), count)


def no_decay(names: Sequence[str]) -> NoReference:
    return NoReference(
        f"the posterior of {', '.join(dict.fromkeys(names))} does not fall off in its tails, so it "
        "is improper, or has mass at values too extreme for floating point. Give a proper prior "
        "that vanishes at the extremes, such as a Normal, or a Gamma or LogNormal for a scale"
    )


def _summed(joint: Joint, blocks: list[_Block], count: int) -> Weighing:
    logs = np.concatenate([block.log_weights for block in blocks])
    weights = np.exp(logs - logs.max())
    log_evidence = float(logs.max() + np.log(weights.sum() / count))
    weights /= weights.sum()
    edges = np.concatenate([block.at_edge for block in blocks])
    rows = edges.any(axis=1)
    if (lost := weights[rows] @ edges[rows] > 1e-4).any():
        raise no_decay([name for name, is_lost in zip(joint.names, lost, strict=True) if is_lost])
    batches = np.concatenate([np.full(len(x.values), x.scrambling, np.int8) for x in blocks])
    values = np.empty((blocks[0].values.shape[1], len(weights)))
    np.concatenate([block.values.T for block in blocks], axis=1, out=values)
    cloud = Cloud(values, weights, batches)
    return Weighing(cloud, Estimates.of(cloud), log_evidence, count)


def _is_uneven(cloud: Cloud) -> bool:
    """Weights that are all small can have a long tail and do no harm."""
    return cloud.weights.max() > _SLIGHT and pareto_shape(cloud.weights) > HEAVY


def too_uneven(joint: Joint, sign: str) -> TooUneven:
    improper = " It may also be improper: give proper priors." if joint.may_be_improper else ""
    return TooUneven(
        f"the importance weights are too uneven: {sign}. The posterior of these "
        f"{len(joint.names)} unknowns has a funnel, a curved ridge, very heavy tails or too many "
        "dimensions."
        f"{improper} Try a hierarchy in non-centred form (theta = mu + tau * z), or in centred "
        "form if each group has much data; integrate some unknowns out; or use bm.sbc"
    )
