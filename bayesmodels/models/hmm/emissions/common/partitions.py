"""First guesses at which state each observation belongs to."""

from collections.abc import Iterator

import numpy as np


def partitions(
    features: np.ndarray, seen: np.ndarray, states: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Endless 0-or-1 weights, (state, step), from `features`, (series, step).

    The first splits the `seen` steps along their principal axis, and the second by their distance
    from the mean. The others give each step to the nearest of some centres, drawn as in k-means++.
    """
    columns = np.ma.masked_invalid(features).T
    x = ((columns - columns.mean(axis=0)) / columns.std(axis=0)).filled(0)
    steps = np.flatnonzero(seen)
    axis = np.linalg.eigh(x.T @ x)[1][:, -1]
    for measure in (x @ (axis * np.sign(axis[0] or 1)), (x**2).sum(axis=1)):
        edges = np.quantile(measure[steps], np.arange(1, states) / states)
        yield np.eye(states)[:, np.searchsorted(edges, measure)]
    while True:
        for power in (1.0, 0.5):  # distant centres find small clusters, but outliers too
            squares = [((x - x[rng.choice(steps)]) ** 2).sum(axis=1)]
            while len(squares) < states:
                chance = np.min(squares, axis=0)[steps] ** power + 1e-12
                center = x[rng.choice(steps, p=chance / chance.sum())]
                squares.append(((x - center) ** 2).sum(axis=1))
            yield np.eye(states)[:, np.argmin(squares, axis=0)]
