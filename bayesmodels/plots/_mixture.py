"""A fitted mixture over its data."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from bayesmodels._core import provenance, results
from bayesmodels._core.description import require_known
from bayesmodels._core.spec import bind
from bayesmodels._input.trees import read_group
from bayesmodels._input.types import DataLike
from bayesmodels.exact.observations import MvNormal, Normal
from bayesmodels.models.hmm.mixture import Mixture
from bayesmodels.models.hmm.problem import Point, Problem
from bayesmodels.plots._style import legend_above, nth_color, panel

_MOST_DRAWS = 200


def mixture(
    spec: Mixture,
    y: DataLike,
    idata: xr.DataTree | None = None,
    *,
    name: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A mixture's components and their sum, over a histogram of the data.

    Parameters
    ----------
    spec : Mixture
        With every parameter known, unless `idata` is given.
    y : array or table
        The data. Of several columns the first two are drawn, as points coloured by component, with
        each Gaussian's 90% ellipse.
    idata : DataTree, optional
        Draws of the parameters. The sum then has a 90% band.
    name : str, optional
        The `name=` that the model had inside a larger one.
    ax : Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import bayesmodels as bm
    >>> spec = bm.Mixture(2, bm.emissions.Poisson(rate=[15, 26]), weights=[0.6, 0.4])
    >>> ax = bm.plots.mixture(spec, bm.datasets.earthquakes())
    """
    if not isinstance(spec, Mixture):
        raise TypeError(f"spec must be a Mixture; got {type(spec).__name__}")
    problem = (target := bind(spec, y)).problem
    target.require_observations("a plot")
    if idata is None:
        points = [problem.point(require_known(spec, "a plot without idata"))]
    else:
        posterior = read_group(idata, "posterior", name)
        provenance.require_maker(idata, spec)
        count = results.count_draws(posterior)
        points = list(problem.points(target.values_in(posterior, spec), count))[
            :: -(-count // _MOST_DRAWS)
        ]
    ax = panel(ax, (6.5, 3.8))
    if len(problem.data.y) > 1:
        _scatter(ax, problem, points)
    else:
        _curves(ax, spec, problem, points)
        ax.set_xlabel(str(getattr(y, "name", None) or "y"))
    legend_above(ax, 4)
    return ax


def _curves(ax: Axes, spec: Mixture, problem: Problem, points: list[Point]) -> None:
    """The densities of one column, averaged over `points`, with its histogram."""
    (values,), categories = problem.data.observed_columns(), problem.data.categories
    low, high, discrete = values.min(), values.max(), problem.emission._DISTRIBUTION.discrete
    margin = 0.1 * (high - low) or 1
    grid = np.linspace(low - margin, high + margin, 400)
    edges = np.histogram_bin_edges(values, min(60, 2 * int(np.sqrt(len(values))) + 1))
    if (values % 1 == 0).all():  # bins that split whole numbers unevenly would show false peaks
        width = max(1, round(edges[1] - edges[0]))
        edges = np.arange(low - 0.5, high + width, width)
    grid = np.unique(np.round(grid) if discrete else grid).clip(
        problem.emission._DISTRIBUTION.lower
    )
    if categories is not None:
        grid, edges = np.arange(len(categories)), np.arange(len(categories) + 1) - 0.5
        ax.set_xticks(grid, map(str, categories))
    elif discrete:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    along = bind(spec, grid if categories is None else np.asarray(categories)).problem
    parts = np.array([x["weights"][:, None] * np.exp(along.table(x)) for x in points])
    marker = "." if discrete else ""
    ax.hist(values, edges.tolist(), density=True, color="0.85", label="observed")
    for k, part in enumerate(parts.mean(axis=0)):
        ax.plot(grid, part, color=nth_color(k), marker=marker, label=f"component {k}")
    total = parts.sum(axis=1)
    ax.plot(grid, total.mean(axis=0), "--", color="black", linewidth=1, label="mixture")
    if len(points) > 1:
        band = np.quantile(total, [0.05, 0.95], axis=0)
        ax.fill_between(grid, *band, color="black", alpha=0.12, linewidth=0, label="90% band")
    ax.set_ylabel("probability" if discrete else "density")


def _scatter(ax: Axes, problem: Problem, points: list[Point]) -> None:
    """The first two columns, each row in the colour of its most probable component."""
    y, columns = problem.data.y, problem.data.columns
    owner = np.sum([problem.expect(point)[1] for point in points], axis=0).argmax(axis=0)
    mean = {name: np.mean([point[name] for point in points], axis=0) for name in points[0]}
    fit = problem.emission._distribution(mean)
    angles = np.linspace(0, 2 * np.pi, 100)
    circle = np.sqrt(-2 * np.log(0.1)) * np.array([np.cos(angles), np.sin(angles)])
    for k in range(problem.states):
        ax.plot(*y[:2, owner == k], ".", color=nth_color(k), label=f"component {k}")
        if isinstance(fit, Normal | MvNormal):
            cov = fit.cov[k] if isinstance(fit, MvNormal) else np.diag(fit.sd[k] ** 2)
            ellipse = fit.mu[k, :2, None] + np.linalg.cholesky(cov[:2, :2]) @ circle
            ax.plot(*ellipse, color=nth_color(k))
    assert columns is not None
    ax.set(xlabel=str(columns[0]), ylabel=str(columns[1]))
