"""Where to measure next: to learn the most, or to find the optimum."""

from typing import Any

import numpy as np
import xarray as xr
from scipy import special, stats

from bayesmodels._input.arrays import as_array, as_flag, as_number
from bayesmodels._runs import reading
from bayesmodels.decide._abstaining import by_class
from bayesmodels.exact.marginals import NormalMixture
from bayesmodels.models.regression.linear_posterior import RegressionPosterior


def information_gain(fit: Any, x: Any = None, *, name: str | None = None) -> np.ndarray:
    """How much a label for each row is expected to tell about the parameters, in nats.

    This is the entropy of the prediction less its mean entropy given the parameters, so noise that
    no label can remove counts for nothing. The row with the highest is the next worth labelling.

    `fit` is a linear regression's exact posterior, with the candidates in `x`. Or it is a
    classifier's `sample_predictive(idata, x=candidates)`, or any draws of probabilities, as
    (draw, row) for an event or (draw, row, class).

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
        return np.maximum(gain, 0)  # it is, but for rounding
    masses, means, sds, noise = _regression(fit, "fit")._mixture(x)
    if len(masses) == 1:
        return 0.5 * np.log1p((sds[0] / noise[0]) ** 2)
    rows = zip(means.T, np.hypot(sds.T, noise), strict=True)
    entropies = np.array([_entropy(masses, *row) for row in rows])
    return entropies - masses @ (np.log(noise * np.sqrt(2 * np.pi)) + 0.5)


def expected_improvement(
    exact: RegressionPosterior, x: Any, *, best: float, minimize: bool = False
) -> np.ndarray:
    """How far the regression function at each row of `x` is expected to go beyond `best`.

    That is E max(f(x) − best, 0), or of best − f(x) with `minimize`, where f has no noise. With
    noisy measurements, take for `best` the best posterior mean among the rows already tried.
    """
    best, sign = as_number(best, "best"), -1 if as_flag(minimize, "minimize") else 1
    masses, means, sds, _ = _regression(exact, "exact")._mixture(x)
    lead = sign * (means - best)
    z = lead / np.where(sds > 0, sds, 1)
    gains = np.where(sds > 0, lead * special.ndtr(z) + sds * stats.norm.pdf(z), lead)
    return masses @ np.maximum(gains, 0)


def _regression(exact: Any, name: str) -> RegressionPosterior:
    if not isinstance(exact, RegressionPosterior):
        raise TypeError(
            f"{name} must be the exact posterior of a LinearRegression with Gaussian noise; got a "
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


def _probability_draws(fit: Any, name: str | None) -> np.ndarray:
    """(draw, row, class)."""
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
