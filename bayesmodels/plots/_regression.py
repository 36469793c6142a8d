"""A linear regression's exact posterior: its curve with a band, and two weights jointly."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba

from bayesmodels._input.arrays import Seed, as_count, as_floats, as_number
from bayesmodels._input.label_order import axis_labels, require_label_order
from bayesmodels._input.predictors import pair_with, read_predictors, read_response
from bayesmodels._input.room import require_room
from bayesmodels._input.types import DataLike
from bayesmodels._runs.reading import draws
from bayesmodels.models.regression.base import later_design
from bayesmodels.models.regression.linear_posterior import RegressionPosterior
from bayesmodels.models.regression.student_noise import StudentPosterior
from bayesmodels.plots._style import BLUE, SKY, VERMILION, panel

_MASSES = (0.99, 0.9, 0.5)
_POINTS = 161


def regression(
    exact: RegressionPosterior | StudentPosterior,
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
    exact : exact posterior
        From a `LinearRegression` with one predictor. If its noise is a Student-t that has no mean,
        the median of a new y is drawn in place of that.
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
    _require_regression(exact)
    if hasattr(exact._spec, "formula"):
        raise TypeError(
            "exact must be a LinearRegression's posterior. For a formula, use bm.plots.effect"
        )
    columns = (exact._rows if isinstance(exact, StudentPosterior) else exact._layout).x.columns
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
    middle = "median" if np.isnan(predictive.mean()).any() else "mean"
    ax.plot(grid, getattr(predictive, middle)(), color=BLUE, lw=2, label=middle)
    if len(response):
        ax.plot(where, response, "o", color="black", markersize=4, label="observed")
    ax.set(xlabel=columns.names[0], ylabel=getattr(y, "name", None) or "y", xlim=tuple(span))
    ax.legend(frameon=False, fontsize="small")
    return ax


def joint(
    exact: RegressionPosterior, *, mark: DataLike | None = None, ax: Axes | None = None
) -> Axes:
    """The smallest regions that hold 50%, 90% and 99% of the posterior of two weights.

    Parameters
    ----------
    exact : RegressionPosterior
        From a `LinearRegression` of two terms, such as an intercept and a slope, with a Gaussian
        or flat prior on them. Unknown scales are integrated out.
    mark : pair of floats, optional
        A point to add, such as the true weights.
    ax : Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import bayesmodels as bm
    >>> exact = bm.LinearRegression(noise_sd=1).posterior([1.2, 2.9, 5.1], x=[0, 1, 2])
    >>> ax = bm.plots.joint(exact, mark=(1, 2))
    """
    _require_regression(exact)
    if isinstance(exact, StudentPosterior):
        raise TypeError(
            "exact must have Gaussian noise for its weights to be drawn jointly; got Student-t "
            "noise. Plot the draws of exact.sample() instead"
        )
    if (conjugate := exact._conjugate) is None:
        raise ValueError("exact must have unknown weights with a Gaussian or flat prior")
    terms = list(exact.coords("weights")["term"])
    if len(terms) != 2:
        raise ValueError(f"exact must have two weights to be drawn; it has {terms}")
    for labels in axis_labels(mark)[:1]:
        require_label_order(labels, terms, "mark", f"the terms {terms}")
    point = None if mark is None else as_floats(mark, "mark")
    if point is not None and point.shape != (2,):
        raise ValueError(f"mark must hold one value for each of {terms}; got shape {point.shape}")

    parts = list(conjugate.each(exact._nodes)) if exact._nodes else [conjugate.at({})]
    # The posterior is a mixture of normals. A grid along the axes would miss the thin ridge of two
    # correlated weights, so this one follows the likeliest normal, stretched to reach heavy tails.
    likeliest = parts[np.argmax(exact._masses)]
    low, high = exact["weights"].interval(0.9999)
    root = likeliest.root()
    reach = 1.5 * np.max(np.abs([low, high] - likeliest.mean) / np.linalg.norm(root, axis=1))
    z = np.sinh(np.linspace(-1, 1, _POINTS) * np.arcsinh(reach))
    grid = likeliest.mean + np.stack(np.meshgrid(z, z), axis=-1) @ root.T
    density = np.zeros((_POINTS, _POINTS))
    for mass, part in zip(exact._masses, parts, strict=True):
        squares = np.sum(((grid - part.mean) @ part.triangle.T) ** 2, axis=-1)
        density += mass * np.abs(np.prod(np.diag(part.triangle))) * np.exp(-squares / 2)
    density /= density.max()
    order = np.argsort(-density, axis=None)
    held = np.cumsum((density * np.outer(np.gradient(z), np.gradient(z))).ravel()[order])
    levels = np.interp(_MASSES, held / held[-1], density.ravel()[order])

    ax = panel(ax, (4.5, 4))
    colors = [to_rgba(BLUE, alpha) for alpha in (0.15, 0.4, 0.85)]
    regions = ax.contourf(grid[..., 0], grid[..., 1], density, [*levels, 2], colors=colors)
    corners = np.asarray(regions.get_paths()[0].vertices)
    if point is not None:
        ax.plot(*point, "+", color=VERMILION, markersize=11, markeredgewidth=2)
        corners = np.vstack([corners, point])
    margin = 0.1 * np.ptp(corners, axis=0)
    xlim, ylim = np.transpose([corners.min(axis=0) - margin, corners.max(axis=0) + margin])
    ax.set(xlabel=f"weights[{terms[0]}]", ylabel=f"weights[{terms[1]}]", xlim=xlim, ylim=ylim)
    labels = [f"{mass:.0%}" for mass in _MASSES]
    ax.legend(regions.legend_elements()[0][::-1], labels[::-1], frameon=False, fontsize="small")
    return ax


def _require_regression(exact: object) -> None:
    if not isinstance(exact, RegressionPosterior | StudentPosterior):
        raise TypeError(
            f"exact must be a LinearRegression's posterior; got a {type(exact).__name__}"
        )
