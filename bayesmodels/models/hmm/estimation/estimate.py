"""Maximum likelihood and the posterior's mode, from several starts."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from bayesmodels._backend.priors import Prior
from bayesmodels._backend.types import Stacks
from bayesmodels._core import fitting
from bayesmodels._core.fitting import Convergence, Coordinates, warn_unconverged
from bayesmodels._core.inference import Search
from bayesmodels._warnings import warn
from bayesmodels.exact.domains import Domain
from bayesmodels.exact.optimize.boundary import joined
from bayesmodels.exact.optimize.maximize import Maximum, slopes
from bayesmodels.models.hmm.estimation import em
from bayesmodels.models.hmm.estimation.bounds import higher_point
from bayesmodels.models.hmm.problem import Point, Problem

_FINISHED = 3  # how many of the best starts are followed to the end
_WITHIN_REACH = 10.0  # a start this many nats behind after screening is not
_COLLAPSE = "a state collapsed onto a point, where the likelihood grows without bound"
_FEW_REPEATS = 5  # each repeat of a value lowers the mode of log sd by 1, under the default prior


def maximum_likelihood(
    problem: Problem, patterns: em.Patterns, domains: Mapping[str, Domain], search: Search
) -> tuple[Point, Convergence]:
    starts, max_iterations = search.starts, search.max_iterations
    if search.method == "gradient" or not problem.has_closed_step:
        runs = em.distinct(em.explore(problem, patterns, starts, regularize=True))
        return by_gradient(problem, {}, domains, [run.point for run in runs], "mle", max_iterations)

    screened = em.explore(problem, patterns, starts, False, min(max_iterations, 100))
    whole = len(problem.data) <= em.SCREENED_STEPS
    collapses = [run.value for run in screened if run.collapsed]
    highest = max((run.value for run in screened if not run.collapsed), default=-np.inf)
    finished: list[em.Run] = []
    for run in em.distinct([run for run in screened if not run.collapsed]):
        if finished and (len(finished) == _FINISHED or not whole):
            break
        if finished and run.value < finished[0].value - _WITHIN_REACH:
            break
        before = run.trace[:-1] if whole else []
        run = _finish(problem, patterns, domains, run.point, max_iterations - len(before))
        if run.collapsed:
            collapses.append(np.inf)
        else:
            finished.append(run._replace(trace=before + run.trace))
    # A run that trailed the others even as it collapsed was merely a poor start.
    _report_collapses(problem, "mle", sum(value > highest for value in collapses), len(finished))
    best = max(finished, key=lambda run: run.value)
    if best.value == -np.inf:
        raise ValueError(
            f"mle found no value of {', '.join(problem.unknown)} at which the data are possible"
        )
    if not best.converged:
        advice = ', try method="gradient", or look at convergence.trace on the result'
        warn_unconverged("mle", "em", best.trace, advice)
    return best.point, Convergence("em", best.converged, np.array(best.trace))


def _finish(
    problem: Problem,
    patterns: em.Patterns,
    domains: Mapping[str, Domain],
    point: Point,
    iterations: int,
) -> em.Run:
    """EM to its end, which it has not reached if it has only stalled near a bound."""
    run = em.iterate(problem, patterns, point, iterations)
    while run.converged and (
        higher := higher_point(problem, domains, run.point, lambda x: problem.expect(x)[0])
    ):
        more = em.iterate(problem, patterns, higher, iterations - len(run.trace))
        run = more._replace(trace=run.trace + more.trace)
    return run


def score(problem: Problem, around: Stacks) -> tuple[float, np.ndarray]:
    """log p(y) and its gradient, from the unknowns at a point and at its `neighbours`."""
    value, gradients = problem.gradient(problem.point({k: x[0] for k, x in around.items()}))
    parts = [slopes(x.reshape(len(x), -1)) @ gradients[k].ravel() for k, x in around.items()]
    return value, np.sum(parts, axis=0)


def by_gradient(
    problem: Problem,
    priors: Mapping[str, Prior],
    domains: Mapping[str, Domain],
    points: Sequence[Point],
    verb: str,
    max_iterations: int,
) -> tuple[Point, Convergence]:
    """The highest maximum of the likelihood, times any `priors`, near the first few `points`."""

    def objective(stacks: Stacks) -> np.ndarray:
        value = problem.expect(problem.point({k: x[0] for k, x in stacks.items()}))[0]
        return np.atleast_1d(value + fitting.log_prior(priors, stacks))

    def objective_at(point: Point) -> float:
        with np.errstate(all="ignore"):
            return objective({name: x[None] for name, x in problem.values(point).items()})[0]

    def search(point: Point, iterations: int) -> tuple[Maximum, Coordinates, Point]:
        coordinates = Coordinates(domains, problem.values(point))
        found = fitting.maximize_density(
            partial(score, problem), priors, coordinates, 1, iterations
        )
        end = problem.point({k: x[0] for k, x in coordinates.stacks(found.point[None]).items()})
        return found, coordinates, end

    finished, collapses = [], 0
    for point in points:
        found, coordinates, end = search(point, max_iterations)
        # A search stops once a logarithm runs off, as that of df does for normal data. If the
        # likelihood has only levelled there, a second search finishes the other unknowns.
        left = max_iterations - len(found.trace)
        if not found.converged and left > 0 and not em.has_collapsed(problem, end):
            more = search(end, left)
            if more[0].converged and more[0].value >= found.value:
                found, coordinates, end = joined(found, more[0]), *more[1:]
        while found.converged and (higher := higher_point(problem, domains, end, objective_at)):
            more = search(higher, max(0, max_iterations - len(found.trace)))
            if not more[0].value > found.value:  # an exact 0 in `higher` had no coordinate
                break
            found, coordinates, end = joined(found, more[0]), *more[1:]
        stalled = not found.converged and len(found.trace) <= max_iterations
        # BFGS gives up before a collapse is complete; a few steps of EM finish it.
        if (stalled or not priors) and (
            em.has_collapsed(problem, end) or em.iterate(problem, {}, end, 5).collapsed
        ):
            collapses += 1
        else:
            finished.append((found, coordinates))
        if len(finished) == _FINISHED:
            break
    _report_collapses(problem, verb, collapses, len(finished))
    found, coordinates = max(finished, key=lambda pair: pair[0].value + 1e-6 * pair[0].converged)
    values, convergence = fitting.snap_to_bounds(found, objective, coordinates, verb, "gradient")
    return problem.point(values), convergence


def _report_collapses(problem: Problem, verb: str, collapses: int, others: int) -> None:
    if not others:
        verdict = "mle does not exist" if verb == "mle" else "map found no mode that it can compute"
        raise ValueError(
            f"{verdict}: from every starting point, {_COLLAPSE}. {_remedy(problem, verb)}"
        )
    if collapses:
        warn(
            f"From {collapses} of {verb}'s starting points, {_COLLAPSE}. The fit is the best of "
            f"the others. {_remedy(problem, verb)}",
            RuntimeWarning,
        )


def _remedy(problem: Problem, verb: str) -> str:
    """What prevents a collapse. The default priors do only where few values are equal."""
    columns = problem.emission._collapsible(problem.data)
    tallies = [np.unique(x, return_counts=True) for x in columns if len(x)]
    repeats, value = max(((n.max(), x[n.argmax()]) for x, n in tallies), default=(0, 0.0))
    cause = f"y has the value {value:g} repeated {repeats} times. " * int(repeats > _FEW_REPEATS)
    if problem.emission._COLLAPSE_REMEDY:
        return cause + problem.emission._COLLAPSE_REMEDY
    if not cause and verb != "map":
        return (
            "Use map() or sample(), whose priors prevent that. Or use fewer states, or give the "
            "scale a value"
        )
    sd = " and ".join(problem.emission._SCALES) or "the scale"
    return (
        f"{cause}Give {sd} a value, or fit the posterior under a prior that keeps {sd} away from "
        f"0, such as pm.InverseGamma.dist(2, s) for a typical {sd} s. Or model the value that the "
        "state collapsed onto separately"
    )
