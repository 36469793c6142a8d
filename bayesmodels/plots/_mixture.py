"""A fitted mixture over its data."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from bayesmodels import emissions
from bayesmodels._core import provenance, results
from bayesmodels._core.contract import Keywords
from bayesmodels._core.description import require_known
from bayesmodels._core.spec import bind
from bayesmodels._input.trees import read_group
from bayesmodels._input.types import DataLike
from bayesmodels.exact.observations import MvNormal, Normal
from bayesmodels.models.hmm.densities import emission_of, weighted_densities
from bayesmodels.models.hmm.mixture import Mixture
from bayesmodels.models.hmm.priors.circle import wrapped
from bayesmodels.models.hmm.problem import Point, Problem
from bayesmodels.models.hmm.spec import DiscreteSpec
from bayesmodels.plots._style import legend_above, note, nth_color, panel

_MOST_DRAWS = 200


def mixture(
    spec: Mixture,
    y: DataLike,
    idata: xr.DataTree | None = None,
    *,
    x: DataLike | None = None,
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
    x : table, optional
        The covariates, if the emission takes any.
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
    problem, points = fitted(spec, y, idata, name, {} if x is None else {"x": x})
    ax = panel(ax, (6.5, 3.8))
    if len(problem.data.y) > 1:
        _scatter(ax, problem, points)
    else:
        densities(ax, problem, points, 0, "component")
        ax.set_xlabel(str(getattr(y, "name", None) or "y"), parse_math=False)
    legend_above(ax, 4)
    return ax


def fitted(
    spec: DiscreteSpec, y: DataLike, idata: xr.DataTree | None, name: str | None, data: Keywords
) -> tuple[Problem, list[Point]]:
    """The model with its data, and its known parameters or some of their draws."""
    if not isinstance(spec, DiscreteSpec):
        raise TypeError(f"spec must be an HMM or a Mixture; got {type(spec).__name__}")
    problem = (target := bind(spec, y, data)).problem
    target.require_observations("a plot")
    if idata is None:
        return problem, [problem.point(require_known(spec, "a plot without idata"))]
    posterior = read_group(idata, "posterior", name)
    provenance.require_maker(idata, spec)
    count = results.count_draws(posterior)
    points = list(problem.points(target.values_in(posterior, spec), count))
    return problem, points[:: -(-count // _MOST_DRAWS)]


def densities(ax: Axes, problem: Problem, points: list[Point], column: int, noun: str) -> None:
    """The states' densities of one column, averaged over `points`, with its histogram."""
    values, categories = problem.data.observed_columns()[column], problem.data.coded.get(column)
    if not len(values):
        return
    emission = emission_of(problem, column)
    values = wrapped(values) if emission._ANGLES and values.min() < 0 else values
    low, high, discrete = values.min(), values.max(), emission._discrete
    margin = 0 if emission._ANGLES else 0.1 * (high - low) or 1
    grid = np.linspace(low - margin, high + margin, 400)
    edges = np.histogram_bin_edges(values, min(60, 2 * int(np.sqrt(len(values))) + 1))
    if (values % 1 == 0).all():  # bins that split whole numbers unevenly would show false peaks
        width = max(1, round(edges[1] - edges[0]))
        edges = np.arange(low - 0.5, high + width, width)
    grid = np.unique(np.round(grid) if discrete else grid)
    if low >= 0 and getattr(getattr(emission, "_DISTRIBUTION", None), "lower", None) == 0:
        grid = grid[grid >= 0 if discrete else grid > 0]
    if categories is not None:
        grid, edges = np.arange(len(categories)), np.arange(len(categories) + 1) - 0.5
        ax.set_xticks(grid, map(str, categories), parse_math=False)
    elif discrete:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    parts = np.array([weighted_densities(problem, x, column, grid) for x in points])
    marker = "." if discrete else ""
    heights = ax.hist(values, edges.tolist(), density=True, color="0.85", label="observed")[0]
    for k, part in enumerate(parts.mean(axis=0)):
        ax.plot(grid, part, color=nth_color(k), marker=marker, label=f"{noun} {k}")
    total = parts.sum(axis=1)
    ax.plot(grid, total.mean(axis=0), "--", color="black", linewidth=1, label="mixture")
    if len(points) > 1:
        band = np.quantile(total, [0.05, 0.95], axis=0)
        ax.fill_between(grid, *band, color="black", alpha=0.12, linewidth=0, label="90% band")
    ax.set_ylim(0, min(ax.get_ylim()[1], 2 * np.max(heights)))  # a density may have a pole
    ax.set_ylabel("probability" if discrete else "density")


def _scatter(ax: Axes, problem: Problem, points: list[Point]) -> None:
    """The first two columns, each row in the colour of its most probable component."""
    y, columns = problem.data.y, problem.data.columns
    owner = np.sum([problem.expect(point)[1] for point in points], axis=0).argmax(axis=0)
    mean = {name: np.mean([point[name] for point in points], axis=0) for name in points[0]}
    is_gaussian = isinstance(problem.emission, emissions.Normal | emissions.MvNormal)
    fit = problem.emission._distribution(mean) if is_gaussian else None
    angles = np.linspace(0, 2 * np.pi, 100)
    circle = np.sqrt(-2 * np.log(0.1)) * np.array([np.cos(angles), np.sin(angles)])
    for k in range(problem.states):
        ax.plot(*y[:2, owner == k], ".", color=nth_color(k), label=f"component {k}")
        if isinstance(fit, Normal | MvNormal):
            cov = fit.cov[k] if isinstance(fit, MvNormal) else np.diag(fit.sd[k] ** 2)
            ellipse = fit.mu[k, :2, None] + np.linalg.cholesky(cov[:2, :2]) @ circle
            ax.plot(*ellipse, color=nth_color(k))
    if is_gaussian:
        note(ax, "each ellipse holds 90% of its component")
    assert columns is not None
    ax.set(xlabel=str(columns[0]), ylabel=str(columns[1]))
