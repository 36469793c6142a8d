"""Where to measure next: to learn the most, or to find the optimum."""

import numpy as np
import xarray as xr
from scipy import special, stats

from bayesmodels._input.arrays import as_array, as_flag, as_number
from bayesmodels._input.types import DataLike
from bayesmodels._runs import reading
from bayesmodels.decide._abstaining import by_class
from bayesmodels.exact.marginals import NormalMixture
from bayesmodels.models.regression.linear_posterior import RegressionPosterior
from bayesmodels.models.regression.student_noise import StudentPosterior

type Regression = RegressionPosterior | StudentPosterior
type Fit = Regression | xr.DataTree | DataLike


def information_gain(fit: Fit, x: DataLike | None = None, *, name: str | None = None) -> np.ndarray:
    """How much a label for each row is expected to tell about the parameters, in nats.

    This is the mutual information H(y) − E H(y | parameters), where H is the entropy. So noise that
    no label can remove counts for nothing. The row with the highest is the next worth labelling.

    Parameters
    ----------
    fit : exact posterior, DataTree or array
        A linear regression's exact posterior; a classifier's `sample_predictive(idata, x=...)`; or
        draws of probabilities, as (draw, row) for an event or (draw, row, class).
    x : array or table, optional
        The candidate rows, if `fit` is an exact posterior.
    name : str, optional
        The prefix that a DataTree's model had, if any.

    Returns
    -------
    ndarray
        One number for each row.

    References
    ----------
    Lindley (1956), Annals of Mathematical Statistics 27, 986–1005.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> exact = bm.LinearRegression(noise_sd=1, prior_sd=10).posterior([1, 2, 3], x=[0, 1, 2])
    >>> bm.decide.information_gain(exact, x=[1, 2, 9]).round(2).tolist()
    [0.14, 0.3, 1.75]
    """
    if isinstance(fit, xr.DataTree) or not hasattr(fit, "method"):
        if x is not None:
            raise TypeError("x is for an exact posterior; pass it to sample_predictive instead")
        p = _probability_draws(fit, name)
        gain = special.entr(p.mean(axis=0)).sum(axis=-1) - special.entr(p).sum(axis=-1).mean(axis=0)
        return np.maximum(gain, 0)  # only rounding can make it negative
    if isinstance(exact := _regression(fit, "fit"), StudentPosterior):
        return exact._mixture(x).information()
    masses, means, sds, noise = exact._mixture(x)
    if len(masses) == 1:
        return 0.5 * np.log1p((sds[0] / noise[0]) ** 2)
    rows = zip(means.T, np.hypot(sds.T, noise), strict=True)
    entropies = np.array([_entropy(masses, *row) for row in rows])
    return entropies - masses @ (np.log(noise * np.sqrt(2 * np.pi)) + 0.5)


def expected_improvement(
    exact: Regression, x: DataLike, *, best: float, minimize: bool = False
) -> np.ndarray:
    """How much each row of `x` is expected to improve on `best`, to choose what to try next.

    This is E max(f(x) − best, 0), where f is the regression function without noise.

    Parameters
    ----------
    exact : exact posterior
        Of a linear regression, with Gaussian or Student-t noise.
    x : array or table
        The candidate rows.
    best : float
        The value to beat. With noisy measurements, the best posterior mean of the rows tried.
    minimize : bool
        Whether lower is better, which gives E max(best − f(x), 0).

    Returns
    -------
    ndarray
        One number for each row, in the units of y.

    References
    ----------
    Jones, Schonlau and Welch (1998), Journal of Global Optimization 13, 455–492.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> exact = bm.LinearRegression(noise_sd=1, prior_sd=10).posterior([1, 2, 3], x=[0, 1, 2])
    >>> bm.decide.expected_improvement(exact, x=[1, 2, 3], best=3).round(1).tolist()
    [0.0, 0.4, 1.2]
    """
    best, sign = as_number(best, "best"), -1 if as_flag(minimize, "minimize") else 1
    if isinstance(exact := _regression(exact, "exact"), StudentPosterior):
        fits, tail_df = exact._fits(x)
        if np.any(tail_df <= 1):
            raise ValueError(
                "exact must give the weights a finite mean, or the expected improvement does not "
                "exist; its tails are too heavy. Use a prior with lighter tails, or more rows"
            )
        return exact._masses @ np.maximum(sign * (fits - best), 0)
    masses, means, sds, _ = exact._mixture(x)
    lead = sign * (means - best)
    z = lead / np.where(sds > 0, sds, 1)
    gains = np.where(sds > 0, lead * special.ndtr(z) + sds * stats.norm.pdf(z), lead)
    return masses @ np.maximum(gains, 0)


def _regression(exact: object, name: str) -> Regression:
    if not isinstance(exact, RegressionPosterior | StudentPosterior):
        raise TypeError(
            f"{name} must be the exact posterior of a LinearRegression; got a "
            f"{type(exact).__name__}"
        )
    return exact


def _entropy(masses: np.ndarray, means: np.ndarray, sds: np.ndarray) -> float:
    """The entropy of a mixture of normals, on a grid that widens geometrically into its tails."""
    kept = masses > 1e-14
    masses, means, sds = masses[kept], means[kept] - masses @ means, sds[kept]
    order = np.argsort(sds)
    unit = sds[order[np.searchsorted(np.cumsum(masses[order]), 1e-6)]]
    reach = np.arcsinh(np.max(np.abs(means) + 9 * sds) / unit)
    t, step = np.linspace(-reach, reach, int(30 * reach), retstep=True)
    density = NormalMixture(masses, means, sds).pdf(unit * np.sinh(t))
    return float(special.entr(density) @ np.cosh(t) * unit * step)


def _probability_draws(fit: Fit, name: str | None) -> np.ndarray:
    """Checked draws of class probabilities, as (draw, row, class)."""
    if isinstance(fit, xr.DataTree):
        fit = reading.draws(fit, "p", "predictions", name)
    if isinstance(fit, xr.DataArray) and (named := reading.by_chain_and_draw(fit)) is not None:
        fit = named.values.reshape(-1, *named.shape[2:])
    p = as_array(fit, "fit")
    if p.ndim not in (2, 3) or not p.size:
        raise ValueError(
            f"fit must hold probabilities as (draw, row) or (draw, row, class); got shape {p.shape}"
        )
    return by_class(p.reshape(-1, *p.shape[2:]), "fit").reshape(*p.shape[:2], -1)
