"""The exact posterior of any target with up to three unknowns."""

from collections.abc import Mapping
from functools import partial
from itertools import product

import numpy as np
from scipy.stats.distributions import rv_frozen

from bayesmodels._backend.priors import Prior
from bayesmodels._backend.types import Stacks, Values
from bayesmodels._core.fitting import LogLikelihood, log_prior, split
from bayesmodels._core.posterior import Answer, ExactPosterior, NoExactPosterior, covariance_of
from bayesmodels._core.target import SpecTarget
from bayesmodels.exact.domains import Interval
from bayesmodels.exact.integrate import quadrature
from bayesmodels.exact.marginals import Family, Marginal, Stacked, covariance

_MOST_PEAKS = 16  # of one prior, that are tried in every combination with the other unknowns'


def conjugate(target: SpecTarget, distribution: rv_frozen) -> ExactPosterior:
    """The posterior of a target's one unknown, if that is known to be a SciPy `distribution`."""
    (name,), marginal = target.priors, Family(distribution)
    # Bayes' rule gives the evidence from any one value, and a second value checks the first.
    at = {name: np.linspace(distribution.mean(), distribution.ppf(0.9), 3)[:2]}
    joint = target.log_likelihood(at) + log_prior(target.priors, at)
    evidence, again = joint - distribution.logpdf(at[name])
    if not abs(evidence - again) <= 1e-8 + 1e-12 * abs(joint[0]):
        raise ValueError(f"this distribution is not proportional to {name}'s prior × likelihood")
    draw = partial(_draw_one, name, marginal)
    return ExactPosterior(Answer("closed form", {name: marginal}, draw, evidence), target.axes)


def _draw_one(name: str, marginal: Marginal, count: int, rng: np.random.Generator) -> Stacks:
    return {name: marginal.rvs(count, rng)}


def by_quadrature(target: SpecTarget) -> tuple[Answer, quadrature.Quadrature]:
    """The posterior of up to three unknowns, and the grid that it was worked out on."""
    target.check_proper()
    return integrate(
        target.log_likelihood, target.priors, target.guesses(), others=target.other_starts()
    )


def integrate(
    log_likelihood: LogLikelihood,
    priors: Mapping[str, Prior],
    guesses: Mapping[str, np.ndarray],
    goal: float = 0.0,
    others: Stacks | None = None,
) -> tuple[Answer, quadrature.Quadrature]:
    """The posterior by quadrature. `guesses` are values near which the likelihood is high.

    `others` are stacks of further such values, for a likelihood that has several peaks.
    """
    shapes = {name: prior.shape for name, prior in priors.items()}
    sizes = {name: int(np.prod(shape)) for name, shape in shapes.items()}
    if sum(sizes.values()) > quadrature.MOST_UNKNOWNS:
        raise NoExactPosterior(
            f"quadrature handles up to {quadrature.MOST_UNKNOWNS} unknown "
            f"numbers, and this spec has {sum(sizes.values())}, {sizes}. Fix some with given()"
        )
    intervals: list[Interval] = []
    for name, prior in priors.items():
        if not isinstance(prior.domain, Interval):
            raise NoExactPosterior(
                f"quadrature needs each unknown to range over an interval, "
                f"and {name} ~ {prior!r} does not. Write it in terms of scalars, or fix it "
                "with given()"
            )
        intervals += prior.domain.entries(prior.shape)

    def log_density(columns: np.ndarray) -> np.ndarray:
        stacks = split(columns, shapes)
        out = log_prior(priors, stacks)
        if (possible := np.isfinite(out)).any():
            out[possible] += log_likelihood({name: x[possible] for name, x in stacks.items()})
        return out

    names = [name for name, size in sizes.items() for _ in range(size)]
    starts = _starts(priors, guesses, others or {})
    components = {name: prior.components() for name, prior in priors.items()}
    spikes = [components[name] for name in names]
    grid = quadrature.integrate(log_density, intervals, starts, names, goal, spikes)

    marginals: dict[str, Marginal] = {}
    for name, shape in shapes.items():
        entries = [
            marginal for marginal, owner in zip(grid.marginals, names, strict=True) if owner == name
        ]
        marginals[name] = Stacked(entries, shape) if shape else entries[0]
    draw = partial(_draw_from_grid, grid, shapes)
    return Answer("quadrature", marginals, draw, grid.log_evidence, grid.error), grid


def _starts(priors: Mapping[str, Prior], guesses: Values, others: Stacks) -> np.ndarray:
    """Where the search for modes begins, (start, scalar): at the data's values and the prior's."""
    drawn: Stacks = {}
    rng, choices, blocks = np.random.default_rng(0), [], []  # the draws only seed the search
    count = len(next(iter(others.values()), ()))
    for name, prior in priors.items():
        typical = prior.typical()
        guess = np.broadcast_to(guesses.get(name, typical), prior.shape)
        peaks = prior.components()[:_MOST_PEAKS, 1]
        choices += [(*pair, *peaks) for pair in zip(guess.flat, np.ravel(typical), strict=True)]
        drawn[name] = prior.draw(62, rng, drawn) if prior.proper else np.repeat([guess], 62, axis=0)
        more = others.get(name, np.repeat([guess], count, axis=0))
        if isinstance(prior.domain, Interval):
            more = np.where(np.isfinite(prior.domain.unconstrain(more)), more, typical)
        blocks.append(np.concatenate([drawn[name], more]).reshape(62 + count, -1))
    # Where prior and data conflict, each entry may side with either.
    return np.vstack([list(product(*choices)), np.hstack(blocks)])


def _draw_from_grid(
    grid: quadrature.Quadrature,
    shapes: Mapping[str, tuple[int, ...]],
    count: int,
    rng: np.random.Generator,
) -> Stacks:
    return split(grid.sample(count, rng), shapes)


@covariance_of(_draw_from_grid)
def _grid_covariance(
    grid: quadrature.Quadrature, _shapes: Mapping[str, tuple[int, ...]]
) -> np.ndarray:
    return covariance(grid.nodes, grid.weights)
