"""Posteriors, sampled and exact."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayesmodels._backend.types import Stacks
from bayesmodels._core.posterior import Posterior, scalar_names
from bayesmodels.exact.marginals import Marginal
from bayesmodels.plots._reports.pairs import draws_over_contours
from bayesmodels.plots._style import BLUE, SKY, AxesLike, nth_color, show_verdict, small_panels

_MOST_PANELS = 12
_MOST_BARS = 60


class Sampled(NamedTuple):
    """One sampler's draws, as (chain, draw, ...), and how they were judged."""

    draws: Stacks
    verdicts: pd.Series  # by scalar
    joint: pd.DataFrame


def draws_beside_exact(
    runs: Mapping[str, Sampled],
    exact: Posterior,
    pairs: Sequence[tuple[str, str]],
    ax: AxesLike | None,
) -> list[Axes]:
    """A panel for each scalar, the failures first if they are too many; then those of the pairs."""
    places: dict[str, tuple[str, tuple[int, ...]]] = {}
    for key in (key for key in exact if not runs or any(key in x.draws for x in runs.values())):
        labels = list(exact.coords(key).values())
        entries = zip(scalar_names(key, labels), np.ndindex(*map(len, labels)), strict=True)
        places |= {label: (key, index) for label, index in entries}

    def failed(label: str) -> list[str]:
        return [name for name, x in runs.items() if x.verdicts.get(label, "ok") != "ok"]

    def sampled(label: str) -> dict[str, np.ndarray]:
        key, index = places[label]
        return {k: _entry(x.draws[key], index).ravel() for k, x in runs.items() if key in x.draws}

    spreads = {key: np.asarray(exact[key].var()) for key in exact}
    constant = [x for x, (key, index) in places.items() if spreads[key][index] == 0]
    scalars = [x for x in places if ax is not None or x not in constant or failed(x)] or constant
    if (count := len(scalars)) > _MOST_PANELS:
        scalars.sort(key=lambda x: (not failed(x), x in constant, -len(sampled(x))))
        del scalars[_MOST_PANELS:]
    axes = small_panels(ax, len(scalars) + len(pairs) * len(runs))
    if ax is None and count > _MOST_PANELS:
        axes[0].figure.suptitle(f"{_MOST_PANELS} of {count:,} scalars", size="medium")
    colors = {name: SKY if len(runs) == 1 else nth_color(k) for k, name in enumerate(runs)}
    title = "exact" if exact.is_exact else "reference"
    for panel, label in zip(axes, scalars, strict=False):
        key, index = places[label]
        _marginal(panel, exact[key], index, sampled(label), colors, title)
        panel.set_xlabel(label, parse_math=False)
        if len(runs) == 1:
            show_verdict(panel, next(iter(runs.values())).verdicts[label], if_ok="agrees")
        elif runs:
            show_verdict(
                panel, f"failed: {', '.join(failed(label))}" if failed(label) else "ok", "all agree"
            )
    for text in axes[0].legend(frameon=False, fontsize="small").get_texts() if runs else ():
        text.set_parse_math(False)

    truth = exact._answer.draw(4000, np.random.default_rng(0)) if pairs else {}
    remaining = iter(axes[len(scalars) :])
    for pair in pairs:
        points = np.array([_entry(truth[places[x][0]], places[x][1]) for x in pair], float)
        x, y = map(sampled, pair)
        for name, run in runs.items():
            own = np.array([x[name], y[name]]) if name in x and name in y else np.empty((2, 0))
            draws_over_contours(panel := next(remaining), own, points, pair, colors[name])
            rows = run.joint[run.joint["first"].isin(pair) & run.joint["second"].isin(pair)]
            verdict = min(rows["verdict"], default="ok")
            prefix = f"{name}: " if len(runs) > 1 else ""
            agrees = prefix + ("dependence agrees" if len(rows) else "not compared")
            show_verdict(panel, verdict if verdict == "ok" else prefix + verdict, agrees)
    return axes


def _entry(stack: np.ndarray, index: tuple[int, ...]) -> np.ndarray:
    """One entry along the last axes."""
    return stack[(slice(None),) * (stack.ndim - len(index)) + index]


def _marginal(
    panel: Axes,
    marginal: Marginal,
    index: tuple[int, ...],
    draws: Mapping[str, np.ndarray],
    colors: Mapping[str, str],
    title: str,
) -> None:
    """Histograms under the density or, for whole numbers, beside the probabilities."""
    low, high = (float(np.asarray(end)[index]) for end in marginal.interval(0.998))
    first, last = (float(np.asarray(end)[index]) for end in marginal.interval(0.9))
    if last > first:  # a heavy tail would leave the bulk in one bar
        low, high = max(low, first - 3 * (last - first)), min(high, last + 3 * (last - first))
    draws = {name: values[np.isfinite(values)] for name, values in draws.items()}
    tail = 0.005 if np.isfinite(np.asarray(marginal.var())[index]) else 0.05
    spans = {k: np.quantile(x, [tail, 1 - tail]) for k, x in draws.items() if x.size}
    # Among several samplers, one that is far off must not squeeze the rest into a corner.
    reach = 1.5 * (high - low) if len(colors) > 1 and high > low else np.inf
    near = [(a, b) for a, b in spans.values() if a < high + reach and b > low - reach]
    ends = np.clip([(low, high), *near], low - reach, high + reach)
    low, high = ends.min(), ends.max()
    entry = getattr(marginal, "_entries", [marginal])[0]
    edges, grid = np.linspace(low, high, 41), np.linspace(low, high, 300)
    if whole := getattr(entry, "discrete", False) and low % 1 == 0 and high - low < _MOST_BARS:
        edges, grid = np.arange(low - 0.5, high + 1), np.arange(low, high + 0.5)
    for k, (name, (first, last)) in enumerate(spans.items()):
        narrow = 0.05 * (high - low) < last - first < 0.5 * (high - low)
        own = (
            np.linspace(first, last, 21)
            if narrow and not getattr(entry, "discrete", False)
            else edges
        )
        if (np.diff(own) > 0).all():
            heights = np.histogram(draws[name], own)[0] / (draws[name].size * np.diff(own))
            fill, width, alpha = (True, 0, 0.7) if len(colors) == 1 else (False, 1.3, 1)
            panel.stairs(
                heights, own, fill=fill, color=colors[name], label=name, lw=width, alpha=alpha
            )
        if first > high or last < low:
            text, side = (f"{name} →", "right") if first > high else (f"← {name}", "left")
            place = float(first > high), 0.5 - 0.1 * k
            panel.annotate(
                text,
                place,
                xycoords="axes fraction",
                ha=side,
                color=colors[name],
                size="small",
                parse_math=False,
            )
    if len(colors) > 1 and high > low:
        panel.set_xlim(edges[0], edges[-1])
    if getattr(entry, "discrete", False) and not whole and (np.diff(edges) > 0).all():
        grid = (edges[1:] + edges[:-1]) / 2
        below = _entry(marginal.cdf(edges.reshape(-1, *[1] * len(index))), index)
        density = np.diff(below) / np.diff(edges)
    else:
        density = _entry(marginal.pdf(grid.reshape(-1, *[1] * len(index))), index)
    panel.plot(
        grid, density, "o" if whole else "-", color="black" if draws else BLUE, label=title, ms=3
    )
    # One sampler that is far too narrow must not flatten the answer.
    top = min(panel.get_ylim()[1], 3 * np.max(density, where=np.isfinite(density), initial=0) or 1)
    panel.set(ylabel="probability" if whole else "density", yticks=[], ylim=(0, top))
    panel.locator_params(axis="x", nbins=4, integer=bool(whole))


def posterior(exact: Posterior, *, ax: AxesLike | None = None) -> list[Axes]:
    """The exact density of each scalar, for the first twelve. `verify(...).plot()` adds draws.

    Parameters
    ----------
    exact : posterior
        What `spec.posterior`, `spec.reference` or `bm.reference` returns.
    ax : Axes or list of Axes, optional
        One for each panel. By default a new figure is made.

    Returns
    -------
    list of Axes

    Examples
    --------
    >>> import bayesmodels as bm
    >>> [ax.get_xlabel() for ax in bm.plots.posterior(bm.Coin().posterior("HHT"))]
    ['theta']
    """
    if not isinstance(exact, Posterior):
        raise TypeError(
            f"exact must be what spec.posterior(y) returns; got a {type(exact).__name__}"
        )
    return draws_beside_exact({}, exact, [], ax)
