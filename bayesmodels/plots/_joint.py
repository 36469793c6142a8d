"""The joint posterior of a regression's two weights."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba

from bayesmodels._input.arrays import as_floats
from bayesmodels._input.label_order import axis_labels, require_label_order
from bayesmodels._input.types import DataLike
from bayesmodels.models.regression.linear_posterior import RegressionPosterior
from bayesmodels.plots._style import BLUE, VERMILION, panel

_MASSES = (0.99, 0.9, 0.5)
_POINTS = 161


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
    if not isinstance(exact, RegressionPosterior):
        raise TypeError(
            f"exact must be a LinearRegression's posterior; got a {type(exact).__name__}"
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
