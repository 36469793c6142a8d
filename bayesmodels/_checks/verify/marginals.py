"""Each scalar's draws against its marginal.

The mean, the sd and five quantiles are compared in units of their Monte Carlo error, which allows
for autocorrelation and for the answer's own error.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from scipy import special, stats

from bayesmodels._checks.verify.answers import (
    AnswerKey,
    cautious_ess,
    ess_of_mean,
    is_single_precision,
)

_OUTLIERS = 1e-4  # the chance that right draws include one so extreme that it fails them
_ROUNDINGS = 64  # a draw this many units of its last digit from a bound may have been rounded to it
_LEAST_ESS = 100
_MOST_RHAT = 1.1
_QUANTILES = {"q01": 0.01, "q05": 0.05, "q50": 0.5, "q95": 0.95, "q99": 0.99}
MEASURES = ("mean", "sd", *_QUANTILES)


class _Cutoffs(NamedTuple):
    """The values that one scalar's draws are compared with. Rounding moves no draw across one."""

    points: np.ndarray  # near the quantiles
    below: np.ndarray  # the exact probability below each
    limits: np.ndarray  # beyond these, a draw is an outlier
    inner: np.ndarray  # beyond these two, a draw may have been rounded to a bound
    beyond: np.ndarray  # the exact probability of that, at each end
    atom: float  # the largest probability of a single value


class _Truth(NamedTuple):
    mean: float
    sd: float
    kurtosis: float
    quantiles: np.ndarray
    errors: np.ndarray  # the answer's own: of the mean and sd in sds, and of each `_Cutoffs.below`


def compare(
    draws: np.ndarray, key: AnswerKey, name: str, scalars: int, threshold: float
) -> pd.DataFrame:
    """One row for each entry of a parameter."""
    marginal = key.posterior[name]
    shape, size = draws.shape[2:], draws.shape[0] * draws.shape[1]

    def quantiles(q: np.ndarray | list[float]) -> np.ndarray:
        return np.reshape(marginal.ppf(np.reshape(q, (-1, *[1] * len(shape)))), (len(q), -1))

    means, sds = np.ravel(marginal.mean()), np.ravel(marginal.std())
    exact = quantiles(list(_QUANTILES.values()))
    # The kurtosis, which sets the error of an sd, from quantiles at normal scores.
    scores = np.linspace(-6, 6, 25)
    with np.errstate(invalid="ignore", divide="ignore"):
        kurtosis = (
            special.softmax(-0.5 * scores**2)
            @ ((quantiles(special.ndtr(scores)) - means) / sds) ** 4
        )
    rare = _OUTLIERS / (2 * size * scalars)
    limits = quantiles([rare, 1 - rare])

    def below(x: np.ndarray) -> np.ndarray:
        return np.reshape(marginal.cdf(x.reshape(len(x), *shape)), x.shape)

    # A quantile within rounding error of a bound cannot be told from it, so the count is made just
    # inside. With float32 draws it is also made halfway between two values that they can take.
    precision = np.finfo(np.float32 if is_single_precision(draws) else np.float64)
    ends = quantiles([0.0, 1.0])
    margin = _ROUNDINGS * (precision.eps * np.abs(np.nan_to_num(ends, posinf=0, neginf=0)))
    margin = np.minimum(margin + _ROUNDINGS * precision.tiny, np.diff(ends, axis=0) / 4)
    inward = np.array([[1], [-1]])
    inner = ends + inward * margin
    points = np.clip(exact, *inner)
    if precision.bits == 32:
        nearest = points.astype(np.float32)
        points = nearest.astype(float) + np.abs(np.spacing(nearest)) / 2
        limits = limits - inward * np.abs(np.nan_to_num(limits)) * precision.eps
    chances = np.repeat([[p] for p in _QUANTILES.values()], len(means), axis=1)
    if np.any(points != exact):
        chances = np.where(points == exact, chances, below(points))
    beyond = np.zeros(inner.shape)
    if np.any(rounds := (limits - inner) * inward <= 0):
        finite = np.where(np.isfinite(inner), inner, exact[[1, -2]])
        beyond = np.abs([[0], [1]] - below(finite)) * (rounds & np.isfinite(inner))
        limits = np.where(rounds, ends, limits)
    atoms = np.zeros(len(means))
    if key.has_points(name) or getattr(marginal, "discrete", False):
        # Such a cdf has steps, and rounding must not decide on which side of one a draw falls.
        step = 1e-9 * (np.abs(exact) + np.nan_to_num(sds, posinf=0)) + precision.eps * np.abs(exact)
        chances = below(points := exact + step)
        atoms = (chances - below(exact - step)).max(axis=0)
        beyond, limits = np.zeros(inner.shape), quantiles([rare, 1 - rare])
    if key.has_points(name):  # which show only roughly how far the tails go
        far = exact[2] + 10 * (ends - exact[2])
        limits = np.where((kurtosis < 10) & (atoms < 0.5), far, inward * -np.inf)
    columns = np.moveaxis(draws.reshape(*draws.shape[:2], -1), -1, 0)
    cutoffs = map(_Cutoffs, points.T, chances.T, limits.T, inner.T, beyond.T, atoms)
    rows = []
    for i, (x, cutoff) in enumerate(zip(columns, cutoffs, strict=True)):
        errors = key.errors(name, i, means[i], sds[i], cutoff.points)
        truth = _Truth(means[i], sds[i], kurtosis[i], exact[:, i], errors)
        rows.append(_compare_scalar(x, truth, cutoff, threshold))
    return pd.DataFrame(rows)


def _compare_scalar(
    x: np.ndarray,
    truth: _Truth,
    cutoffs: _Cutoffs,
    threshold: float,
) -> dict[str, float | str]:
    """One row of the table, from draws (chain, draw)."""
    mean, sd, kurtosis, quantiles, errors = truth
    finite = bool(np.isfinite(x).all())
    usable = finite and x.shape[1] >= 8 and np.ptp(x) > 0
    z, ess, rhat = dict.fromkeys(MEASURES, np.nan), 0.0, np.nan
    if usable:
        ranks = stats.rankdata(x).reshape(x.shape)
        ess = float(array_stats.ess(ranks, method="bulk"))
        with np.errstate(invalid="ignore", divide="ignore"):
            rhat = float(array_stats.rhat(ranks if len(x) > 1 else _halves(ranks)))
        if 0 < sd < np.inf:
            standard = (x - mean) / sd
            z["mean"] = _distance(standard.mean(), standard, 1.0, errors[0])
            squares = (standard - standard.mean()) ** 2
            z["sd"] = _distance(
                np.sqrt(squares.mean()) - 1, squares / 2, (kurtosis - 1) / 4, errors[1]
            )
        for k, measure in enumerate(_QUANTILES):
            z[measure] = _quantile_distance(x, cutoffs.below[k], cutoffs.points[k], errors[2 + k])

    with np.errstate(invalid="ignore"):
        sampled = [x.mean(), x.std(), *np.quantile(x, list(_QUANTILES.values()))]
    row: dict[str, float | str] = {}
    for measure, value, estimate in zip(MEASURES, [mean, sd, *quantiles], sampled, strict=True):
        row |= {
            f"exact_{measure}": value,
            f"sampled_{measure}": estimate,
            f"z_{measure}": z[measure],
        }
    off = [measure for measure in MEASURES if abs(z[measure]) > threshold]
    limits = cutoffs.limits
    slack = (
        1e-12 * np.abs(limits).max()
        if sd
        else (1e-7 if is_single_precision(x) else 1e-12) * abs(mean)
    )
    if not finite:
        verdict = "draws are not finite"
    elif sd == 0:
        verdict = "ok" if np.abs(x - mean).max() <= slack else "mean off"
    elif not usable and _may_stay(x.ravel(), cutoffs) and x.size >= _LEAST_ESS:
        verdict = "ok"
    elif x.shape[1] >= 8 and any(
        np.ptp(half) == 0 and not _may_stay(half, cutoffs) for half in _halves(x)
    ):
        verdict = "a chain is stuck"
    # An estimated ESS is half the true one about once in 100 runs, so the median's must agree.
    elif ess < _LEAST_ESS and (not usable or ess_of_mean((x <= np.median(x)) * 1.0) < _LEAST_ESS):
        verdict = "too few effective draws"
    elif off:
        verdict = f"{', '.join(off)} off"
    elif not cutoffs.atom > 1e-3 and _piled_up(x, cutoffs):
        verdict = "draws pile up at a limit"
    elif not rhat <= _MOST_RHAT:
        verdict = "chains disagree"
    elif x.min() < limits[0] - slack or x.max() > limits[1] + slack:
        verdict = "stray draws"
    else:
        verdict = "ok"
    return row | {"ess": ess, "r_hat": rhat, "verdict": verdict}


def _halves(x: np.ndarray) -> np.ndarray:
    """Each chain split in two."""
    return np.concatenate(np.split(x[:, : x.shape[1] // 2 * 2], 2, axis=1))


def _may_stay(x: np.ndarray, cutoffs: _Cutoffs) -> bool:
    """Whether all the draws are at a value that holds enough mass to explain that.

    It is the likeliest value of a discrete unknown, or a bound to which the mass nearby rounds.
    """
    if np.ptp(x) == 0 and cutoffs.atom ** (len(x) / 10) > _OUTLIERS / 100:
        return bool(np.isclose(x[0], cutoffs.points[2]))
    low = (cutoffs.limits[0] <= x) & (x <= cutoffs.inner[0])
    high = (cutoffs.inner[1] <= x) & (x <= cutoffs.limits[1])
    at_bound = np.array([low.all(), high.all()])
    return bool(np.any(at_bound & (cutoffs.beyond ** len(x) > _OUTLIERS / 100)))


def _piled_up(x: np.ndarray, cutoffs: _Cutoffs) -> bool:
    """Whether the chains keep coming back to their very least or greatest value, as if clipped."""
    arrivals = x[np.diff(x, axis=1, prepend=np.nan) != 0]
    values, visits = np.unique(arrivals, return_counts=True)
    inside = cutoffs.inner[0] < values[0], values[-1] < cutoffs.inner[1]
    # Draws that were rounded or resampled repeat their other values too.
    return any(
        is_inside and counts[0] >= 8 * counts[1:6].max(initial=1)
        for is_inside, counts in zip(inside, (visits, visits[::-1]), strict=True)
    )


def _distance(error: float, terms: np.ndarray, variance: float, own: float) -> float:
    """`error` in standard errors of the mean of `terms`, whose exact variance is `variance`.

    In a skewed posterior, draws that reach far into the tail have more than the exact variance, and
    draws that miss it have less. Taking the larger keeps either from raising a false alarm.
    `own` is the standard error of the answer itself.
    """
    return error / np.sqrt(max(variance, terms.var()) / cautious_ess(terms) + own**2)


def _quantile_distance(x: np.ndarray, p: float, exact: float, own: float) -> float:
    """The signed root of the binomial deviance of the share of draws below an exact quantile."""
    share = np.mean(x <= exact)
    # A far tail has too few visits to show how long they last, so a nearer one is asked too.
    cuts = np.quantile(x, np.unique([min(p, 1), np.clip(p, 0.05, 0.95)]))
    effective = min(cautious_ess((x <= cut) * 1.0) for cut in (exact, *cuts))
    if own > 1e-12:  # less is rounding error about a probability of 0 or 1
        p = np.clip(p, own, 1 - own)
        effective = 1 / (1 / effective + own**2 / (p * (1 - p)))
    deviance = 2 * effective * (special.rel_entr(share, p) + special.rel_entr(1 - share, 1 - p))
    return float(np.sign(p - share) * np.sqrt(max(deviance, 0)))
