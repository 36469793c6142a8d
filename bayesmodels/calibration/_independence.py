"""A test that the one-step errors of a sequence are independent.

Each series' errors are replaced by the normal scores of their ranks, so the test says nothing of
their distribution. Its statistic is a portmanteau: Σ n·r² over each series' autocorrelations and,
between series, the correlations at lags 0 and 1. Each n counts the pairs that are both observed
and in one sequence. The p-value comes from shuffling each series or, if all are long, from χ².
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special, stats

from bayesmodels._input.trees import read_group
from bayesmodels._runs import reading

_MOST_LAGS = 12
_FEWEST = 10  # errors in the longest series, for a test
_LONG = 1000  # errors in every series, from which χ² is as good as shuffling
_MOST_CROSSED = 20  # series whose correlations with each other are tested
_BLOCK = 2**21


class Independence(NamedTuple):
    """The test that one-step errors are independent, as a report holds it.

    A small `p_value` says that they are not. `lags` is the longest lag that was tested.
    `autocorrelation` is at lag 1, after the errors' ranks are turned into normal quantiles.
    """

    p_value: float
    lags: int  # the longest that was tested
    autocorrelation: float  # of the errors' normal scores at lag 1, over all series


class Places(NamedTuple):
    """Where each observed entry lies."""

    sequence: np.ndarray
    row: np.ndarray  # within its sequence, counting gaps
    series: np.ndarray


def places_in_fit(idata: xr.DataTree, y: xr.DataArray) -> Places | None:
    """Those of a sequence model's `observed_data`, from the whole series; None for other fits."""
    if "bayesmodels_format" not in idata.attrs or "time" not in y.coords:
        return None
    entries = _entries(y).dropna(subset="y")
    if reading.has(idata, "constant_data", "y"):
        whole = _entries(read_group(idata, "constant_data")["y"].transpose("time", ...))
        keys = ["time", "group", "series", "y"]
        # Labels may repeat, so each entry is matched by its value and its turn too.
        tables = [x.assign(repeat=x.groupby(keys).cumcount()) for x in (entries, whole.dropna())]
        matched = tables[0][[*keys, "repeat"]].merge(tables[1], how="left")
        if matched["row"].notna().all():
            entries = matched
    return _places(entries)


def places_in_residuals(y: xr.DataArray) -> Places | None:
    """Those of what the verb `residuals` returns; None for any other array."""
    if y.name != "residual" or y.dims not in (("time",), ("time", "series")):
        return None
    return _places(_entries(y).dropna(subset="y"))


def _entries(y: xr.DataArray) -> pd.DataFrame:
    """A row for each entry of y, with its labels, its value and its `row` within its sequence."""
    labels = {
        key: y[key].variable.set_dims(y.sizes).values.ravel()
        for key in ("time", "group", "series")
        if key in y.coords or key in y.dims
    }
    table = pd.DataFrame({"group": 0, "series": 0, **labels, "y": y.values.ravel()})
    return table.assign(row=table.groupby(["group", "series"]).cumcount())


def _places(entries: pd.DataFrame) -> Places:
    sequence, series = (pd.factorize(entries[key])[0] for key in ("group", "series"))
    return Places(sequence, entries["row"].to_numpy(np.int64), series)


def serial_test(pit: np.ndarray, places: Places, rng: np.random.Generator) -> Independence | None:
    """From the observed entries' PIT values. None if there are too few, or no pairs of them."""
    sequence, row, series = places
    if (longest := int(np.bincount(series).max())) < _FEWEST:
        return None
    lags, width = min(_MOST_LAGS, longest // 5), series.max() + 1
    lengths = np.zeros(sequence.max() + 1, np.int64)
    np.maximum.at(lengths, sequence, row + 1 + lags)  # gaps keep the sequences apart
    row = row + (np.cumsum(lengths) - lengths)[sequence]
    columns = [(row[series == j], _normal_scores(pit[series == j])) for j in range(width)]

    def products(count: int, shuffled: bool = False, ones: bool = False) -> np.ndarray:
        z = np.zeros((count, lengths.sum(), width))
        for j, (rows, scores) in enumerate(columns):
            stack = np.broadcast_to(1.0 if ones else scores, (count, len(rows)))
            z[:, rows, j] = rng.permuted(stack, axis=1) if shuffled else stack
        return _lagged_products(z, lags)

    pairs, found = products(1, ones=True)[0], products(1)[0]
    if not (used := pairs > 0).any():
        return None
    statistic = np.sum(found[used] ** 2 / pairs[used])
    if np.bincount(series).min() >= _LONG:
        p_value = stats.chi2.sf(statistic, used.sum())
    else:
        shuffles = 1999 if len(pit) <= 5000 else 199
        step = max(1, _BLOCK // (width * max(lengths.sum(), width)))
        counts = np.diff([*range(0, shuffles, step), shuffles])
        others = [np.sum(products(n, True)[:, used] ** 2 / pairs[used], axis=1) for n in counts]
        p_value = (1 + np.sum(np.concatenate(others) >= statistic * (1 - 1e-12))) / (1 + shuffles)
    neighbours = pairs[:width].sum()
    first = found[:width].sum() / neighbours if neighbours else np.nan
    return Independence(float(p_value), lags, float(first))


def _normal_scores(values: np.ndarray) -> np.ndarray:
    """With mean 0 and variance 1, unless they are all equal."""
    scores = special.ndtri(stats.rankdata(values) / (len(values) + 1))
    return (scores - scores.mean()) / (scores.std() or 1)


def _lagged_products(z: np.ndarray, lags: int) -> np.ndarray:
    """The sums of products of z, (copy, row, series): by lag and series, then between series."""
    own = [np.einsum("crs,crs->cs", z[:, lag:], z[:, :-lag]) for lag in range(1, lags + 1)]
    if not 1 < (width := z.shape[2]) <= _MOST_CROSSED:
        return np.hstack(own)
    same_row = (z.mT @ z)[:, np.tri(width, k=-1, dtype=bool)]
    next_row = (z[:, 1:].mT @ z[:, :-1])[:, ~np.eye(width, dtype=bool)]
    return np.hstack([*own, same_row, next_row])
