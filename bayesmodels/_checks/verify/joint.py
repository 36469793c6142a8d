"""How the scalars depend on each other, in the draws and in the answer.

Each scalar is put on the scale of its normal scores, so that neither its shape nor its tails
matter. Correlations among the scores and their sizes see a lost correlation and a funnel. The
distance to the nearest of some of the answer's points stands in for the log density, which not
every answer has, and sees dependence of any other form.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import special, stats
from scipy.spatial import KDTree, distance

from bayesmodels._checks.verify.answers import cautious_ess, is_single_precision

MOST_SCALARS = 300
COLUMNS = ["first", "second", "exact", "sampled", "z", "threshold", "verdict"]
_FALSE_ALARMS = 0.0005
_MOST_ROWS = 200  # correlations that are worked out in full: those that differ most
_SCORES = np.linspace(-2.75, 2.75, 45)
_LEAST_RARE = 50
_ANCHORS, _NEAREST = 512, 5
_MOST_FOR_A_TREE = 4  # scalars. With more, measuring every distance is quicker


def compare(
    draws: np.ndarray, truth: np.ndarray, pool: float | None, is_off: pd.Series, blocks: int = 1
) -> pd.DataFrame:
    """One row for each check. `draws` and `truth` are (chain, draw, scalar).

    `pool` is 1 / the effective size of what `truth` was drawn from, or None for Markov chains.
    `is_off` says of each scalar, by its label, whether its marginal is already known to be wrong.
    Such a one is scored by its own ranks, so that its fault is not also put down to dependence.
    """
    if is_single_precision(draws):
        truth = truth.astype(np.float32).astype(float)
    usable = [j for j in range(len(is_off)) if _varies(draws[..., j], truth[..., j])]
    if len(usable := usable[:MOST_SCALARS]) < 2 or draws.shape[1] < 8:
        return pd.DataFrame(columns=COLUMNS)
    labels, count = list(is_off.index[usable]), len(usable)
    scales = [(draws if is_off.iloc[j] else truth)[..., j] for j in usable]
    ours = np.array([_normal_scores(draws[..., j], x) for j, x in zip(usable, scales, strict=True)])
    theirs = np.array([_normal_scores(truth[..., j], truth[..., j]) for j in usable])
    rows = _correlations(ours, theirs, pool, labels) | _closeness(ours, theirs, pool)
    threshold = stats.norm.isf(_FALSE_ALARMS / (2 * blocks * (2 * count * (count - 1) + 2)))
    table = pd.DataFrame.from_dict(rows, orient="index", columns=COLUMNS[:5])
    plain = np.array([name == f"corr({a}, {b})" for name, (a, b, *_) in rows.items()])
    failure = np.where(plain, "correlation off", "dependence off")
    verdicts = np.where(table["z"].abs() > threshold, failure, "ok")
    return table.assign(threshold=threshold, verdict=verdicts)


type _Row = tuple[str | None, str | None, float, float, float]


def _varies(x: np.ndarray, truth: np.ndarray) -> bool:
    """Whether both are finite, and enough of the draws should differ from the commonest value."""
    if not (np.isfinite(x).all() and np.isfinite(truth).all() and np.ptp(x) > 0):
        return False
    middle = np.quantile(truth, 0.5, method="inverted_cdf")
    share = np.mean(np.abs(truth - middle) > 1e-12 * abs(middle))
    return share > 0.1 or share * min(x.size, truth.size) > _LEAST_RARE


def _normal_scores(x: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """`x`, through a bounded and rising function that makes `scale` about standard normal."""
    quantiles = np.quantile(scale, special.ndtr(_SCORES), method="inverted_cdf")
    knots, places = np.unique(quantiles, return_inverse=True)
    return np.interp(x, knots, np.bincount(places, _SCORES) / np.bincount(places))


def _correlations(
    ours: np.ndarray, theirs: np.ndarray, pool: float | None, labels: Sequence[str]
) -> dict[str, _Row]:
    """Of the scores z, which are (scalar, chain, draw), and of their sizes |z|."""
    count, names = len(labels), [*labels, *(f"|{label}|" for label in labels)]
    features = [_standardised(np.concatenate([z, np.abs(z)])) for z in (ours, theirs)]
    sampled, exact = (np.tensordot(x, x, ((1, 2), (1, 2))) / x[0].size for x in features)
    i, j = np.triu_indices(2 * count, 1)
    varying = np.minimum(np.diag(sampled), np.diag(exact)) > 0.5
    i, j = (k[(i % count != j % count) & varying[i] & varying[j]] for k in (i, j))
    gaps = np.abs(sampled - exact)[i, j] / (1.001 - exact[i, j] ** 2)
    chosen = np.argsort(-gaps)[:_MOST_ROWS]
    rows: dict[str, _Row] = {}
    for k in sorted(chosen, key=lambda k: (j[k] >= count, k)):
        a, b = i[k], j[k]
        # The influence of each draw on a correlation, whose spread gives that correlation's error.
        terms = [
            x[a] * x[b] - r[a, b] * (x[a] ** 2 + x[b] ** 2) / 2
            for x, r in zip(features, (sampled, exact), strict=True)
        ]
        z = (sampled[a, b] - exact[a, b]) / _error(terms[0], terms[1], pool)
        pair = labels[a % count], labels[b % count]
        rows[f"corr({names[a]}, {names[b]})"] = (*pair, exact[a, b], sampled[a, b], z)
    return rows


def _closeness(ours: np.ndarray, theirs: np.ndarray, pool: float | None) -> dict[str, _Row]:
    """The mean log distance to the fifth nearest anchor, which is low where the density is high.

    Anchors from the answer see draws that stray, and anchors from the draws see a part left empty.
    They come from the first quarter of each chain, and the rest is compared.
    """
    variances, axes = np.linalg.eigh(np.cov(theirs.reshape(len(theirs), -1)))
    ours, theirs = (
        np.tensordot(axes / np.sqrt(variances + 1e-3), z, (0, 0)) for z in (ours, theirs)
    )
    first, their_rest = np.split(theirs, [theirs.shape[2] // 4], axis=2)
    own_first, our_rest = np.split(ours, [ours.shape[2] // 4], axis=2)
    rows: dict[str, _Row] = {}
    for whose, anchors, compared in (
        ("answer's", first, (ours, their_rest)),
        ("sampled", own_first, (our_rest, their_rest)),
    ):
        sampled, exact = (_log_distances(z, anchors) for z in compared)
        z = (sampled.mean() - exact.mean()) / _error(sampled, exact, pool)
        rows[f"log distance to the {whose} points"] = None, None, exact.mean(), sampled.mean(), z
    return rows


def _log_distances(z: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """As (chain, draw), from two arrays of (scalar, chain, draw)."""
    rng, (points, anchors) = (
        np.random.default_rng(0),
        (x.reshape(len(x), -1).T for x in (z, anchors)),
    )
    anchors = anchors[rng.permutation(len(anchors))[:_ANCHORS]]
    anchors += 0.1 * rng.standard_normal(anchors.shape)  # so that no draw is itself an anchor
    k, blocks = min(_NEAREST, len(anchors)) - 1, np.array_split(points, 1 + len(points) // 4096)
    if len(z) <= _MOST_FOR_A_TREE:
        return np.log(KDTree(anchors).query(points, [k + 1])[0]).reshape(z.shape[1:])
    squares = [np.partition(distance.cdist(x, anchors, "sqeuclidean"), k)[:, k] for x in blocks]
    return np.log(np.concatenate(squares)).reshape(z.shape[1:]) / 2


def _standardised(x: np.ndarray) -> np.ndarray:
    """A constant becomes 0."""
    x = x - x.mean(axis=(1, 2), keepdims=True)
    return x / np.maximum(x.std(axis=(1, 2), keepdims=True), 1e-6)


def _error(ours: np.ndarray, theirs: np.ndarray, pool: float | None) -> float:
    """Of the difference between two means. The larger variance keeps skew from raising alarms."""
    variance = max(ours.var(), theirs.var())
    share = 1 / cautious_ess(theirs) if pool is None else 1 / theirs.size + pool
    return float(np.sqrt(variance * (1 / cautious_ess(ours) + share) + 1e-12))
