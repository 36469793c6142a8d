"""A regression on one predictor: curves from the posterior, and the predictive band."""

import numpy as np
from matplotlib.axes import Axes

from bayesmodels._input.arrays import Seed, as_count, as_floats, as_number
from bayesmodels._input.predictors import pair_with, read_predictors, read_response
from bayesmodels._input.room import require_room
from bayesmodels._input.types import DataLike
from bayesmodels._runs.reading import draws
from bayesmodels.models.regression.base import later_design
from bayesmodels.models.regression.linear_posterior import RegressionPosterior
from bayesmodels.plots._style import BLUE, SKY, panel


def regression(
    exact: RegressionPosterior,
    y: DataLike | None = None,
    *,
    x: DataLike | None = None,
    span: DataLike | None = None,
    prob: float = 0.9,
    curves: int = 12,
    random_seed: Seed = 0,
    ax: Axes | None = None,
) -> Axes:
    """A regression on one predictor: its mean, posterior draws of it, and a band for a new y.

    Parameters
    ----------
    exact : RegressionPosterior
        From a `LinearRegression` with one predictor.
    y, x : arrays, optional
        The data, to draw as points.
    span : (low, high), optional
        The range of x. By default it is a little wider than the data's.
    prob : float
        The probability that the band holds a new y.
    curves : int
        How many curves to draw from the posterior.
    random_seed : int or Generator, optional
        For those draws.
    ax : Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import bayesmodels as bm
    >>> y, x = [1.2, 2.9, 5.1], [0, 1, 2]
    >>> ax = bm.plots.regression(bm.LinearRegression(noise_sd=1).posterior(y, x=x), y, x=x)
    """
    if not isinstance(exact, RegressionPosterior):
        raise TypeError(
            f"exact must be a LinearRegression's posterior; got a {type(exact).__name__}"
        )
    columns = exact._layout.x.columns
    if len(columns.names) != 1:
        raise ValueError(f"exact must have one predictor to be drawn; it has {list(columns.names)}")
    prob, curves = as_number(prob, "prob", above=0, below=1), as_count(curves, "curves")
    response = np.empty(0) if y is None else read_response(y)
    where = np.empty(0) if y is None else pair_with(y, len(response), x, columns).values[:, 0]
    if span is None:
        if len(set(where)) < 2:
            raise TypeError("span is needed, unless y and x give a range to draw over")
        span = where.min() - 0.1 * np.ptp(where), where.max() + 0.1 * np.ptp(where)
    if (span := as_floats(span, "span")).shape != (2,):
        raise ValueError(f"span must be (low, high); got shape {span.shape}")
    grid = np.linspace(span[0], span[1], 150)
    # Matplotlib keeps several copies of each curve's points.
    require_room(8 * curves * len(grid), f"{curves:,} curves", "lower curves")
    predictive = exact.predictive(x=grid)

    ax = panel(ax, (6, 4))
    low, high = predictive.interval(prob)
    ax.fill_between(grid, low, high, color=SKY, alpha=0.3, lw=0, label=f"{100 * prob:g}% of new y")
    if curves and "weights" in exact:
        weights = draws(exact.sample(curves, random_seed=random_seed), "weights").values[0]
        fits = later_design(exact._spec, read_predictors(grid, columns)).matrix @ weights.T
        ax.plot(grid, fits, color=BLUE, alpha=0.45, lw=0.8)[0].set_label("posterior draws")
    ax.plot(grid, predictive.mean(), color=BLUE, lw=2, label="mean")
    if len(response):
        ax.plot(where, response, "o", color="black", markersize=4, label="observed")
    ax.set(xlabel=columns.names[0], ylabel=getattr(y, "name", None) or "y", xlim=tuple(span))
    ax.legend(frameon=False, fontsize="small")
    return ax
