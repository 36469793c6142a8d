"""Point estimates for probabilistic PCA: in closed form, by EM, and by the gradient.

Tipping and Bishop (1999), Probabilistic principal component analysis, JRSS B 61, 611–622.
"""

import contextlib
import operator
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from numpy import ndarray
from scipy import optimize

from bayesmodels.exact.ppca import low_rank
from bayesmodels.exact.ppca.low_rank import Point
from bayesmodels.exact.ppca.principal_axes import Frame, Spectrum, spectrum

type Known = Mapping[str, ndarray | float]
"""The fields of a `Point` that are not to be estimated."""

NO_NOISE = 1e-9
"""A noise this far below the data's spread is taken for an exact fit."""


class Estimate(NamedTuple):
    point: Point
    trace: ndarray  # the objective at the start and after each iteration
    converged: bool


def closed_form(data: Spectrum, noise_sd: float | None = None) -> Point:
    """The maximum for a table with no gaps. The noise takes the variance that the axes leave."""
    k = data.axes.shape[1]
    noise = data.variances[k:].mean() if noise_sd is None else noise_sd**2
    lengths = np.sqrt(np.maximum(data.variances[:k] - noise, 0))
    return Point(data.axes * lengths, data.center, float(np.sqrt(noise)))


def rough(data: Spectrum) -> Point:
    """The closed form, kept off the saddle points where a column of loadings or the noise is 0."""
    k = data.axes.shape[1]
    noise = max(data.variances[k:].mean(), 1e-12 * data.variances[0]) or 1.0
    floor = noise * 0.1 / np.arange(1, k + 1)
    lengths = np.sqrt(np.maximum(data.variances[:k] - noise, 0) + floor)
    return Point(data.axes * lengths, data.center, float(np.sqrt(noise)))


def em_step(y: ndarray, at: Point, known: Known) -> Point:
    """Regress each column's observed values on the scores.

    The scores' own mean and covariance are estimated too, and folded back into mu and the loadings.
    That expansion (Liu, Rubin and Wu 1998) keeps EM fast where the noise is small.
    """
    seen, k = ~np.isnan(y), at.loadings.shape[1]
    scores, centered = low_rank.scores(y, at), np.where(seen, y - at.mu, 0)
    inputs = np.column_stack([scores.mean, np.ones(len(y))])
    score_cov = np.pad(scores.cov, ((0, 0), (0, 1), (0, 1)))
    moments = score_cov + inputs[:, :, None] * inputs[:, None, :]
    gram = np.tensordot(seen.T, moments, 1)  # (column, k + 1, k + 1)

    weights = np.column_stack([at.loadings, np.zeros(len(at.mu))])
    free = np.flatnonzero(["loadings" not in known] * k + ["mu" not in known])
    slope = centered.T @ inputs - np.einsum("dij,dj->di", gram, weights)
    weights[:, free] += np.linalg.solve(gram[:, free][:, :, free], slope[:, free, None])[..., 0]
    loadings, mu, noise_sd = weights[:, :k], at.mu + weights[:, k], at.noise_sd

    if "noise_sd" not in known:
        squares = np.sum((centered - inputs @ weights.T)[seen] ** 2)
        squares += np.sum(seen.T * _variances_along(scores.root, loadings))
        noise_sd = float(np.sqrt(squares / np.count_nonzero(seen)))
    shift = np.zeros(k) if "mu" in known else scores.mean.mean(axis=0)
    mu = mu + loadings @ shift
    if "loadings" not in known:
        values, vectors = np.linalg.eigh(moments[:, :k, :k].mean(axis=0) - np.outer(shift, shift))
        loadings = loadings @ (vectors * np.sqrt(values)) @ vectors.T
    return Point(loadings, mu, noise_sd)


def _variances_along(root: ndarray, loadings: ndarray) -> ndarray:
    """The variance of loadings @ z, (column, row)."""
    return sum(((loadings @ root[:, :, j].T) ** 2 for j in range(root.shape[2])), np.zeros(()))


def fill(y: ndarray, at: Point) -> tuple[ndarray, ndarray]:
    """The mean and sd of each entry given its row: the entry itself and 0, unless it is a gap."""
    scores, gaps = low_rank.scores(y, at), np.isnan(y)
    sd = np.sqrt(_variances_along(scores.root, at.loadings).T + at.noise_sd**2)
    return np.where(gaps, at.mu + scores.mean @ at.loadings.T, y), np.where(gaps, sd, 0.0)


def em(y: ndarray, start: Point, known: Known, max_iterations: int) -> Estimate:
    """EM, extrapolated as in SQUAREM (Varadhan and Roland 2008) wherever that gains more."""
    at, trace = start, [low_rank.log_likelihood(y, start)]
    size = np.sqrt(np.nanmean((y - start.mu) ** 2))
    for _ in range(max_iterations):
        one = em_step(y, at, known)
        two = em_step(y, one, known)
        best, value = two, low_rank.log_likelihood(y, two)
        first = list(map(operator.sub, one, at))  # first and second differences
        second = list(map(operator.sub, map(operator.sub, two, one), first))
        norms = [np.sqrt(sum(np.sum(x**2) for x in parts)) for parts in (first, second)]
        if norms[0] > norms[1] > 0:
            t, fields = norms[0] / norms[1], zip(at, first, second, strict=True)
            trial = Point(*(a + 2 * t * r + t * t * v for a, r, v in fields))
            if trial.noise_sd > 0.1 * two.noise_sd:
                trial = em_step(y, trial, known)
                if (reached := low_rank.log_likelihood(y, trial)) > value:
                    best, value = trial, reached
        at = best
        trace.append(value)
        if "noise_sd" not in known and at.noise_sd <= NO_NOISE * size:
            break
        if len(trace) > 2 and trace[-1] - trace[-3] < 1e-13 * y.size:
            return Estimate(at, np.array(trace), True)
    return Estimate(at, np.array(trace), False)


def em_starts(y: ndarray, k: int, known: Known) -> list[Point]:
    """One pseudo-random start, or three starts if y has gaps, which allow local maxima."""
    center = np.asarray(known["mu"]) if "mu" in known else None
    data, rng = spectrum(y, k, center), np.random.default_rng(0)
    size = float(np.sqrt(data.variances.mean())) or 1.0
    scattered = [Point(size * w, data.center, size) for w in rng.normal(size=(2, *data.axes.shape))]
    several = np.isnan(y).any() and "loadings" not in known
    starts = [rough(data), *scattered] if several else scattered[:1]
    return [Point(**{**start._asdict(), **known}) for start in starts]


def completed(y: ndarray, k: int) -> ndarray:
    """y with its gaps filled by a few steps of EM, so that its axes are about those of a fit."""
    gaps = np.isnan(y)
    if not gaps.any() or gaps.all():
        return y
    used = ~gaps.all(axis=0)
    at = rough(spectrum(y, k))
    floor, at = 1e-6 * at.noise_sd, Point(at.loadings[used], at.mu[used], at.noise_sd)
    # Too few values are soon fitted exactly, and then the last good step is used.
    with contextlib.suppress(np.linalg.LinAlgError), np.errstate(invalid="ignore"):
        for _ in range(30):
            if not (step := em_step(y[:, used], at, {})).noise_sd > floor:
                break
            at = step
    filled = y.copy()
    filled[:, used] = fill(y[:, used], at)[0]
    return filled


def ascend(
    objective: Callable[[Point], tuple[float, Point]],
    start: Point,
    frame: Frame,
    known: Known,
    max_iterations: int,
) -> Estimate:
    """Maximise a function that returns its gradient, by L-BFGS in the coordinates of `frame`."""
    columns, k = start.loadings.shape
    free = np.array(["loadings" not in known] * k + ["mu" not in known])
    rate = 0.0 if "noise_sd" in known else float(frame.steps[-1] / start.noise_sd / columns**0.5)
    rate = min(rate, 1.0)

    def point(u: ndarray) -> Point:
        moves = frame.spread(u[:-1].reshape(columns, k + 1)) * free
        noise_sd = start.noise_sd * np.exp(np.clip(rate * u[-1], -100, 100))
        return Point(start.loadings + moves[:, :k], start.mu + moves[:, k], noise_sd)

    def loss(u: ndarray) -> tuple[float, ndarray]:
        value, slope = objective(at := point(u))
        slopes = frame.gather(np.column_stack([slope.loadings, slope.mu])) * free
        return -value, -np.append(slopes, slope.noise_sd * at.noise_sd * rate)

    def record(intermediate_result: optimize.OptimizeResult) -> None:
        trace.append(-intermediate_result.fun)

    trace = [objective(start)[0]]
    options = {"maxiter": max_iterations, "ftol": 1e-16, "gtol": 1e-8, "maxcor": 30}
    zero = np.zeros(columns * (k + 1) + 1)
    found = optimize.minimize(
        loss, zero, jac=True, method="L-BFGS-B", callback=record, options=options
    )
    # Coordinates are in posterior sds, roughly, so the slope approximates the distance left.
    return Estimate(point(found.x), np.array(trace), bool(np.abs(found.jac).max() < 1e-3))
