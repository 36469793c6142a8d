"""Judging draws against the exact posterior.

For each scalar, the draws' mean, sd and three quantiles are compared with the exact ones in units
of their Monte Carlo error, which allows for autocorrelation. The bar rises with the number of
comparisons. docs/verify.md has the method and its measured error rates.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.base import array_stats
from scipy import special, stats

from bayesmodels._checks.verdict import Verdict, failure_reasons
from bayesmodels._core.posterior import ExactPosterior, scalar_names
from bayesmodels._runs import reading
from bayesmodels.exact.marginals import Marginal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from bayesmodels.plots._style import AxesLike

_FALSE_ALARMS = 0.003  # below the promised 1 in 100, since the errors are themselves estimates
_OUTLIERS = 1e-4  # the chance that right draws include one so extreme that it fails them
_ROUNDINGS = 64  # a draw this many units of its last digit from a bound may have been rounded to it
_LEAST_ESS = 100
_MOST_RHAT = 1.1
_QUANTILES = {"q05": 0.05, "q50": 0.5, "q95": 0.95}
_MEASURES = ("mean", "sd", *_QUANTILES)


@dataclass(frozen=True, repr=False, eq=False)
class Verification(Verdict):
    """How draws compare with the exact posterior. In a condition it is true if they passed.

    Attributes
    ----------
    passed : bool
        Whether the draws agree with the exact posterior, and are enough to tell.
    verdict : str
        The same in words, with the reasons for a failure.
    table : DataFrame
        One row for each scalar: exact and sampled mean, sd and quantiles, their distances in Monte
        Carlo standard errors (`z_*`), the effective sample size, R-hat, and a verdict.
    threshold : float
        The distance beyond which draws disagree.
    """

    _exact: ExactPosterior
    _draws: dict[str, np.ndarray]

    def plot(self, *, ax: "AxesLike | None" = None) -> "list[Axes]":
        """A histogram of each scalar's draws under its exact density, for the first twelve.

        `ax` and the result are as for `bm.plots.posterior`.
        """
        from bayesmodels.plots._posterior import draws_beside_exact

        return draws_beside_exact(self._draws, self._exact, self.table["verdict"], ax)

    def _brief(self) -> pd.DataFrame:
        rows = {}
        for name, row in self.table.iterrows():
            # Enough digits to show a tenth of the posterior's spread, however far it is from zero.
            spread, digits = row["exact_q95"] - row["exact_q05"], 6
            if spread:
                digits = int(np.clip(np.log10(abs(row["exact_q50"]) / spread + 1) + 4, 4, 15))
            shown = {
                f"{source} {measure}": f"{row[f'{source}_{measure}']:.{places}g}"
                for measure, places in (("mean", digits), ("sd", 4))
                for source in ("exact", "sampled")
            }
            worst = row[[f"z_{measure}" for measure in _MEASURES]].abs().max()
            rows[name] = shown | {
                "worst z": f"{worst:.1f}",
                "ess": f"{row['ess']:.0f}",
                "verdict": row["verdict"],
            }
        return pd.DataFrame.from_dict(rows, orient="index")


def verify(idata: xr.DataTree, exact: ExactPosterior, *, name: str | None = None) -> Verification:
    """Compare the draws in `idata.posterior`, from any sampler, with the exact posterior.

    Right draws fail at most 1 time in 100. Under about 100 effective draws, none pass.

    Parameters
    ----------
    idata : DataTree
        A fit whose `posterior` group has every unknown of `exact`.
    exact : exact posterior
        What `spec.posterior(y)` returns.
    name : str, optional
        The prefix that the model had, if any.

    Returns
    -------
    Verification
        With `passed`, `verdict`, `table` and `plot()`. The table has, for each scalar's mean, sd
        and three quantiles, z = (sampled − exact) / Monte Carlo standard error.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> exact = bm.Coin().posterior("HHTH")
    >>> bm.verify(exact.sample(4000, random_seed=1), exact).passed
    True
    >>> bm.verify(bm.Coin(5, 5).posterior("HHTH").sample(4000, random_seed=1), exact).passed
    False
    """
    if not isinstance(exact, ExactPosterior):
        raise TypeError(
            f"exact must be what spec.posterior(y) returns; got a {type(exact).__name__}"
        )
    draws = {key: _aligned(reading.draws(idata, key, name=name), key, exact) for key in exact}
    scalars = sum(values[0, 0].size for values in draws.values())
    threshold = float(stats.norm.isf(_FALSE_ALARMS / (2 * len(_MEASURES) * scalars)))
    table = pd.concat(
        _compare(draws[key], exact[key], scalars, threshold).set_axis(
            scalar_names(key, list(exact.coords(key).values()))
        )
        for key in exact
    )
    if reasons := failure_reasons(table):
        verdict = f"FAILED against the exact posterior ({exact.method}); {reasons}."
    else:
        verdict = (
            f"PASSED: the draws agree with the exact posterior ({exact.method}), "
            f"all within {threshold:.1f} Monte Carlo errors."
        )
    if divergences := reading.divergences(idata):
        verdict += f" The sampler reported {divergences} divergence(s)."
    return Verification(not reasons, verdict, table, threshold, exact, draws)


def _aligned(draws: xr.DataArray, key: str, exact: ExactPosterior) -> np.ndarray:
    """(chain, draw, ...) in the exact posterior's order: by label where both have the same ones."""
    axes = exact.coords(key)
    if set(axes) == set(draws.dims[2:]):
        draws = draws.transpose("chain", "draw", *axes)
    if draws.shape[2:] != (shape := tuple(map(len, axes.values()))):
        raise ValueError(
            f"idata's {key} must have shape {shape}, as exact's has; got {draws.shape[2:]}"
        )
    for dim, labels in zip(draws.dims[2:], axes.values(), strict=True):
        if dim in draws.coords and set(draws[dim].values) == set(labels):
            draws = draws.sel({dim: list(labels)})
    return np.asarray(draws.values, dtype=float)


def _precision(draws: np.ndarray) -> np.finfo:
    """That of float32 if every draw is a float32 number, and otherwise that of float64."""
    with np.errstate(over="ignore"):
        return np.finfo(np.float32 if np.all(draws.astype(np.float32) == draws) else np.float64)


class _Cutoffs(NamedTuple):
    """The values that one scalar's draws are compared with. Rounding moves no draw across one."""

    points: np.ndarray  # near the quantiles
    below: np.ndarray  # the exact probability below each
    limits: np.ndarray  # beyond these, a draw is an outlier
    inner: np.ndarray  # beyond these two, a draw may have been rounded to a bound
    beyond: np.ndarray  # the exact probability of that, at each end


def _compare(draws: np.ndarray, marginal: Marginal, scalars: int, threshold: float) -> pd.DataFrame:
    """One row for each entry of a parameter."""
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
    precision, ends = _precision(draws), quantiles([0.0, 1.0])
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
        finite = np.where(np.isfinite(inner), inner, exact[[0, -1]])
        beyond = np.abs([[0], [1]] - below(finite)) * (rounds & np.isfinite(inner))
        limits = np.where(rounds, ends, limits)
    columns = np.moveaxis(draws.reshape(*draws.shape[:2], -1), -1, 0)
    cutoffs = map(_Cutoffs, points.T, chances.T, limits.T, inner.T, beyond.T)
    return pd.DataFrame(
        _compare_scalar(x, means[i], sds[i], kurtosis[i], exact[:, i], cutoff, threshold)
        for i, (x, cutoff) in enumerate(zip(columns, cutoffs, strict=True))
    )


def _compare_scalar(
    x: np.ndarray,
    mean: float,
    sd: float,
    kurtosis: float,
    quantiles: np.ndarray,
    cutoffs: _Cutoffs,
    threshold: float,
) -> dict[str, float | str]:
    """One row of the table, from draws (chain, draw)."""
    finite = bool(np.isfinite(x).all())
    usable = finite and x.shape[1] >= 8 and np.ptp(x) > 0
    z, ess, rhat = dict.fromkeys(_MEASURES, np.nan), 0.0, np.nan
    if usable:
        ranks = stats.rankdata(x).reshape(x.shape)
        ess = float(array_stats.ess(ranks, method="bulk"))
        with np.errstate(invalid="ignore", divide="ignore"):
            rhat = float(array_stats.rhat(ranks if len(x) > 1 else _halves(ranks)))
        if 0 < sd < np.inf:
            standard = (x - mean) / sd
            z["mean"] = _distance(standard.mean(), standard, 1.0)
            squares = (standard - standard.mean()) ** 2
            z["sd"] = _distance(np.sqrt(squares.mean()) - 1, squares / 2, (kurtosis - 1) / 4)
        for measure, p, value in zip(_QUANTILES, cutoffs.below, cutoffs.points, strict=True):
            z[measure] = _quantile_distance(x, p, value)

    with np.errstate(invalid="ignore"):
        sampled = [x.mean(), x.std(), *np.quantile(x, list(_QUANTILES.values()))]
    row: dict[str, float | str] = {}
    for measure, truth, estimate in zip(_MEASURES, [mean, sd, *quantiles], sampled, strict=True):
        row |= {
            f"exact_{measure}": truth,
            f"sampled_{measure}": estimate,
            f"z_{measure}": z[measure],
        }
    off = [measure for measure in _MEASURES if abs(z[measure]) > threshold]
    limits = cutoffs.limits
    slack = 1e-12 * np.abs(limits).max()
    if not finite:
        verdict = "draws are not finite"
    elif sd == 0:
        verdict = "ok" if np.abs(x - mean).max() <= slack else "mean off"
    elif not usable and _rounded_to_bound(x.ravel(), cutoffs) and x.size >= _LEAST_ESS:
        verdict = "ok"
    elif x.shape[1] >= 8 and any(
        np.ptp(half) == 0 and not _rounded_to_bound(half, cutoffs) for half in _halves(x)
    ):
        verdict = "a chain is stuck"
    # An estimated ESS is half the true one about once in 100 runs, so the median's must agree.
    elif ess < _LEAST_ESS and (not usable or _ess_of_mean((x <= np.median(x)) * 1.0) < _LEAST_ESS):
        verdict = "too few effective draws"
    elif off:
        verdict = f"{', '.join(off)} off"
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


def _rounded_to_bound(x: np.ndarray, cutoffs: _Cutoffs) -> bool:
    """Whether all the draws are at one bound, and enough mass rounds to it to explain that."""
    low = (cutoffs.limits[0] <= x) & (x <= cutoffs.inner[0])
    high = (cutoffs.inner[1] <= x) & (x <= cutoffs.limits[1])
    at_bound = np.array([low.all(), high.all()])
    return bool(np.any(at_bound & (cutoffs.beyond ** len(x) > _OUTLIERS / 100)))


def _ess_of_mean(terms: np.ndarray) -> float:
    """The effective sample size for the mean of `terms`."""
    span = np.ptp(terms)
    return float(array_stats.ess(terms / span, method="mean")) if span else terms.size


def _distance(error: float, terms: np.ndarray, variance: float) -> float:
    """`error` in standard errors of the mean of `terms`, whose exact variance is `variance`.

    In a skewed posterior, draws that reach far into the tail have more than the exact variance, and
    draws that miss it have less. Taking the larger keeps either from raising a false alarm.
    """
    return error / np.sqrt(max(variance, terms.var()) / _ess_of_mean(terms))


def _quantile_distance(x: np.ndarray, p: float, exact: float) -> float:
    """The signed root of the binomial deviance of the share of draws below an exact quantile."""
    below = x <= exact
    share = below.mean()
    effective = min(_ess_of_mean(below * 1.0), _ess_of_mean((x <= np.quantile(x, p)) * 1.0))
    deviance = 2 * effective * (special.rel_entr(share, p) + special.rel_entr(1 - share, 1 - p))
    return float(np.sign(p - share) * np.sqrt(max(deviance, 0)))
