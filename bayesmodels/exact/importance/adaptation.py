"""Fitting the proposal to the density, in rounds of drawing points and weighted EM.

It starts with a component at each mode. While a few points hold all the weight, the weights are
tempered. Then the components that carry the most uneven weights are split, for as long as that
helps. See Cappé et al. (2008) and Hoogerheide, Opschoor and van Dijk (2012).
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import linalg, special
from scipy.stats import qmc

from bayesmodels.exact.importance.peaks import Peak
from bayesmodels.exact.importance.proposal import (
    EXTRA_UNIFORMS,
    Component,
    Proposal,
    mixed,
    symmetric_root,
)
from bayesmodels.exact.integrate.modes import LogDensity

_ROUNDS = 30
_DF = 8.0  # while adapting; more in many dimensions
_DFS = (2.0, 3.0, 5.0, 8.0, 14.0, 25.0, 50.0)  # to choose from at the end
_MOST_ADDED = 15  # components, beyond those of the modes
_LEAST_SHARE = 0.004


class _Round(NamedTuple):
    points: np.ndarray  # in standard coordinates, without those of no weight
    log_density: np.ndarray
    log_weights: np.ndarray


def sobol_points(engine: qmc.Sobol, count: int) -> np.ndarray:
    """The next points, each at the middle of its cell so that none lies on a face of the cube."""
    return engine.random(count) + 0.5**31


def effective_size(log_weights: np.ndarray) -> float:
    """Kish's (Σw)² / Σw²."""
    weights = np.exp(log_weights - log_weights.max())
    return float(weights.sum() ** 2 / (weights @ weights))


def adapt(
    f: LogDensity, proposal: Proposal, rng: np.random.Generator, enough: float
) -> Proposal | None:
    """A proposal more like the density `f`, or None if no point had any weight.

    It stops early once the effective share of the points is `enough`.
    """
    d, first = len(proposal.origin), len(proposal.components)
    proposal = proposal.with_df(max(_DF, d))
    size = 2 ** int(np.ceil(np.log2(min(2**16, max(2048, 25 * d * d, 256 * first)))))
    engine = qmc.Sobol(d + EXTRA_UNIFORMS, rng=rng)
    rounds: list[_Round] = []
    best, most, idle = proposal, 0.0, 0
    for _ in range(_ROUNDS):
        v, log_proposal = proposal.defended(1 / 16).place(sobol_points(engine, size))
        kept = np.isfinite(heights := f(proposal.to_density(v)))
        if not kept.any():
            continue
        rounds.append(_Round(v[kept], heights[kept], (heights - log_proposal)[kept]))
        efficiency = effective_size(rounds[-1].log_weights) / size
        idle = 0 if efficiency > 1.06 * most else idle + 1
        if efficiency > 0.9 * most:  # a later proposal has seen more of the tails
            best, most = proposal, max(most, efficiency)
        if len(rounds) > 1 and (efficiency > enough or idle >= (3 if most > 0.25 else 8)):
            break
        pool = _pooled(rounds[-3:])
        weights = _tempered(pool.log_weights, size / 16)
        if len(rounds) > 1 and (efficiency > 1 / 16 or idle):
            proposal = _split(proposal, pool, first)
        for _ in range(3):
            proposal = _refit(proposal, pool.points, weights)
    return _with_best_tails(best, _pooled(rounds[-3:])) if rounds else None


def at_peaks(peaks: Sequence[Peak]) -> Proposal:
    """A component for each mode, in coordinates that make the first one standard."""
    origin, root = peaks[0].point, peaks[0].root
    sds = np.linalg.norm(root, axis=1, keepdims=True)
    basis = sds * linalg.polar(root / sds, side="left")[1]  # as `symmetric_root`, with no squaring
    frame = Proposal([], np.empty(0), origin, basis)
    components = [
        Component(
            frame.to_standard(peak.point[None])[0],
            np.linalg.solve(basis, peak.root),
            np.zeros(len(origin)),
            _DF,
        )
        for peak in peaks
    ]
    shares = special.softmax([peak.log_mass / 2 for peak in peaks]) + 0.2 / len(peaks)
    return replace(frame, components=components, shares=shares / shares.sum())


def _pooled(rounds: Sequence[_Round]) -> _Round:
    """Several rounds as one, each counting as much as its effective size."""
    logs = [
        x.log_weights - special.logsumexp(x.log_weights) + np.log(effective_size(x.log_weights))
        for x in rounds
    ]
    points, heights, _ = map(np.concatenate, zip(*rounds, strict=True))
    log_weights = np.concatenate(logs)
    kept = log_weights > min(log_weights.max() - 12, np.median(log_weights) - 1e-9)
    return _Round(points[kept], heights[kept], log_weights[kept])


def _tempered(log_weights: np.ndarray, least: float) -> np.ndarray:
    """The weights, to the highest power up to 1 that leaves them this effective size."""
    least = min(least, len(log_weights) / 2)
    power = next((p for p in 0.7 ** np.arange(60) if effective_size(p * log_weights) > least), 0)
    return special.softmax(power * log_weights)


def _responsibilities(
    proposal: Proposal, points: np.ndarray
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Each component's share of each point, and the points' squared distances from it."""
    places = [part.locate(points) for part in proposal.components]
    terms = np.array([c.log_density(*x) for c, x in zip(proposal.components, places, strict=True)])
    shares = proposal.shares[:, None] * np.exp(terms - mixed(terms, proposal.shares))
    return shares, [squares for squares, _ in places]


def _refit(proposal: Proposal, points: np.ndarray, weights: np.ndarray) -> Proposal:
    """One step of EM. A component with few effective points moves only a little."""
    shares, squares = _responsibilities(proposal, points)
    shares *= weights
    d, components = points.shape[1], []
    far = 2 * special.gammaincinv(d / 2, 0.999)
    for part, own, square in zip(proposal.components, shares, squares, strict=True):
        if not (total := own.sum()) > 1e-100:
            components.append(part)
            continue
        # A heavy tail may have no variance, so distant points count for less.
        near = own > 1e-3 * total / len(own)
        x, own = points[near], own[near] / total * far / np.maximum(square[near], far)
        own /= own.sum()
        trust = 1 / (1 + (d + 4) * (own @ own))
        old_mean, old_cov = part.moments
        mean = old_mean + trust * (own @ x - old_mean)
        x = x - mean
        cov = old_cov + trust * ((x.T * own) @ x - old_cov)
        y = x @ np.linalg.inv(symmetric_root(cov)).T
        lean = own @ (y * np.abs(y)) / (1 + 100 * (own @ own))
        components.append(Component.matching(mean, cov, lean, part.df))
    totals = np.maximum(shares.sum(axis=1), _LEAST_SHARE)
    return replace(proposal, components=components, shares=totals / totals.sum())


def _split(proposal: Proposal, pool: _Round, modes: int) -> Proposal:
    """Give the components with the largest weights a twin, placed where those weights lie."""
    points, _, log_weights = pool
    count, d = len(proposal.components), points.shape[1]
    wanted = min((count + 1) // 2, modes + _MOST_ADDED - count)
    shares, _ = _responsibilities(proposal, points)
    excess = shares * _tempered(3 * log_weights, 8 * d + 40)
    components, totals = list(proposal.components), list(proposal.shares)
    for k in np.argsort(-excess.sum(axis=1))[: max(wanted, 0)]:
        if excess[k].sum() < 0.02:
            break
        mean, cov = components[k].moments
        root, own = symmetric_root(cov), excess[k] / excess[k].sum()
        y = np.linalg.solve(root, (points - mean).T).T
        y /= np.maximum(1, np.linalg.norm(y, axis=1, keepdims=True) / (3 + np.sqrt(d)))
        axis = np.linalg.eigh((y.T * own) @ y)[1][:, -1]
        axis *= np.sign((own @ y) @ axis) or 1
        shift = root @ axis
        inner, zeros = cov - 0.3 * np.outer(shift, shift), np.zeros(d)
        components[k] = Component.matching(mean - 0.4 * shift, inner, zeros, components[k].df)
        components.append(Component.matching(mean + shift, inner, zeros, components[k].df))
        totals.append(0.3 * totals[k])
        totals[k] *= 0.7
    return replace(proposal, components=components, shares=np.array(totals))


def _with_best_tails(proposal: Proposal, pool: _Round) -> Proposal:
    """The degrees of freedom that give the means the least variance, erring on the heavy side."""
    places = [part.locate(pool.points) for part in proposal.components]
    leverage = np.log1p(np.min([squares for squares, _ in places], axis=0) / len(proposal.origin))
    variances = []
    for df in _DFS:
        parts = proposal.with_df(df).components
        terms = np.array([part.log_density(*x) for part, x in zip(parts, places, strict=True)])
        logs = pool.log_weights + pool.log_density - mixed(terms, proposal.shares) + leverage
        variances.append(special.logsumexp(logs))
    return proposal.with_df(_DFS[int(np.argmax(np.array(variances) < min(variances) + 0.03))])
