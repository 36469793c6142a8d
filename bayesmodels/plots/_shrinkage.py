"""How far partial pooling has moved each group from what its own data say."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from bayesmodels._core.effects import ConjugateTarget, EffectsTarget
from bayesmodels._core.spec import Spec
from bayesmodels._input.arrays import as_number
from bayesmodels.plots._style import BLUE, GREY, VERMILION, Style, legend_above, panel

_MOST_NAMED = 30


def shrinkage(
    spec: Spec,
    idata: xr.DataTree,
    factor: str | None = None,
    *,
    term: str | None = None,
    prob: float = 0.9,
    name: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Each group's estimate from its own data alone, beside its posterior median and interval.

    The groups with the least data are on the left, and move the most. In a regression, a group's
    own estimate is its effect by maximum likelihood, with all else at its posterior mean. A group
    that has none, as when all its counts are 0, has no such mark.

    Parameters
    ----------
    spec : Regression, HierarchicalNormal or HierarchicalBinomial
    idata : xr.DataTree
        A fit of `spec`.
    factor : str, optional
        Which grouping factor of a regression, if it has several.
    term : str, optional
        Which of a group's effects. By default the first.
    prob : float
        The probability inside each interval.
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
    >>> spec = bm.HierarchicalNormal()
    >>> idata = spec.sample([9, 1, 4, -2], sd=[6, 1, 2, 4], random_seed=1, quiet=True)
    >>> ax = bm.plots.shrinkage(spec, idata)
    """
    if not (isinstance(spec, Spec) and getattr(spec, "_effect_names", None)):
        raise TypeError(f"spec must be a model with groups; got {spec!r:.80}")
    prob, fit = as_number(prob, "prob", above=0, below=1), spec._read_fit(idata, name)
    target: EffectsTarget = fit.target
    factors = {key.removesuffix("_effects"): key for key in target.effects}
    if factor is None and len(factors) == 1:
        (factor,) = factors
    if (key := factors.get(str(factor).replace(":", "_"))) is None:
        raise ValueError(f"factor must be one of {list(factors)}; got {factor!r}")
    (dim, labels), *more = target.axes[key].items()
    terms = list(more[0][1]) if more else ["intercept"]
    if (term := term or terms[0]) not in terms:
        raise ValueError(f"term must be one of {terms}; got {term!r}")

    values = fit.values
    if isinstance(target, ConjugateTarget) and np.shape(values.get(key, ()))[1:2] != (len(labels),):
        stacks = {name: values[name] for name in target.unknown}
        values = values | target.conditional.draw(stacks, fit.count, np.random.default_rng(0))
    means = {k: x if k in target.known else x.mean(axis=0) for k, x in values.items()}
    own, sizes = target.unpooled(means)[key]
    order, which = np.argsort(sizes, kind="stable"), terms.index(term)
    own = own.reshape(len(labels), -1)[order, which]
    draws = values[key].reshape(fit.count, len(labels), -1)[:, order, which]
    middle, low, high = np.quantile(draws, [0.5, (1 - prob) / 2, (1 + prob) / 2], axis=0)

    ax, places = panel(ax, (7, 3.6)), np.arange(len(labels))
    size = float(np.clip(60 / np.sqrt(len(labels) + 100), 1.5, 5))
    ax.axhline(target.population_mean(means), color=GREY, lw=0.8, ls="--", label="population")
    ax.vlines(places, low, high, color=BLUE, alpha=0.25, lw=size, label=f"{100 * prob:g}% interval")
    ax.vlines(places, own, middle, color=VERMILION, lw=0.7)
    ax.plot(places, own, "o", ms=size, color=VERMILION, mfc="white", label="own data alone")
    ax.plot(places, middle, "o", ms=size, color=BLUE, label="partly pooled")
    if len(labels) <= _MOST_NAMED:
        texts = [str(label) for label in labels[order]]
        slant: Style = {"rotation": 45, "ha": "right"} if sum(map(len, texts)) > 60 else {}
        ax.set_xticks(places, texts, parse_math=False, **slant)
    else:
        ax.set_xticks([])
    ax.set_xlabel(f"{dim}, from the least data to the most", parse_math=False)
    ax.set_ylabel(f"{key}: {term}" if more else key, parse_math=False)
    legend_above(ax, 4)
    return ax
