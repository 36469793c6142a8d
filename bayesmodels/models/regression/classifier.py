"""What models of class labels share: draws of a class, and how a fit records its classes."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesmodels._core import results
from bayesmodels._input.classes import read_classes
from bayesmodels._input.labels import decode
from bayesmodels._input.room import require_room

type Blocks = Iterator[tuple[slice, np.ndarray]]
"""Log probabilities (sample, row, class), with the samples that each block is for."""


def draw_classes(probabilities: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One code for each row of probabilities along the last axis."""
    below = np.cumsum(probabilities, axis=-1)
    chance = rng.random((*below.shape[:-1], 1)) * below[..., -1:]
    return (below[..., :-1] <= chance).sum(axis=-1)


def in_blocks(logs: Callable[[np.ndarray], np.ndarray], stack: np.ndarray) -> Blocks:
    """`logs` of a stack of parameter values, a few at a time so that little is held at once."""
    step = max(1, 2**18 // max(1, logs(stack[:1]).size))
    for start in range(0, len(stack), step):
        yield slice(start, start + step), logs(stack[start : start + step])


def pointwise(
    blocks: Blocks, codes: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """log P(code) and a predictive draw, both (count, row)."""
    terms, drawn = np.empty((count, len(codes))), np.empty((count, len(codes)), dtype=np.int64)
    for part, logs in blocks:
        terms[part] = logs[:, np.arange(len(codes)), codes]
        drawn[part] = draw_classes(np.exp(logs), rng)
    return terms, drawn


def predictions(
    blocks: Blocks, count: int, rows: pd.Index, classes: tuple[Any, ...], rng: np.random.Generator
) -> xr.Dataset:
    """Draws of `y`, with the probabilities `p` that they were drawn from."""
    size = count * len(rows) * (len(classes) + 1)
    require_room(size, "the predictions", "thin idata, or pass fewer rows")
    p, drawn = np.empty((count, len(rows), len(classes))), np.empty((count, len(rows)), np.int64)
    for part, logs in blocks:
        p[part] = np.exp(logs)
        drawn[part] = draw_classes(p[part], rng)
    variables = {"y": (("sample", "obs"), drawn), "p": (("sample", "obs", "label"), p)}
    return results.dataset(variables, {"obs": rows, "label": pd.Index(classes)})


def with_classes(stored: xr.Dataset, classes: tuple[Any, ...]) -> xr.Dataset:
    """`constant_data`, with the code that stands for each class in `y`."""
    codes = {"class_code": ("label", np.arange(len(classes)))}
    return stored.assign(results.dataset(codes, {"label": pd.Index(classes)}))


def stored_classes(stored: xr.Dataset) -> tuple[Any, ...]:
    return read_classes(decode(stored["label"]))
