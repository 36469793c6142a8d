"""Forecast probabilities sorted into bins, with how often each bin's events happened."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesmodels._input.arrays import as_count
from bayesmodels._input.room import require_room
from bayesmodels.exact.counts import poisson_binomial


class Bins(NamedTuple):
    edges: np.ndarray
    bin_of: np.ndarray  # each row's bin
    forecasts: np.ndarray
    outcomes: np.ndarray  # 1 where the event happened, and 0 elsewhere

    def total(self, values: np.ndarray | None = None) -> np.ndarray:
        """The sum of `values` in each bin; by default its count of rows."""
        return np.bincount(self.bin_of, values, len(self.edges) - 1)

    @property
    def weighted_gaps(self) -> np.ndarray:
        """For each bin, its share of the rows times (accuracy − confidence)."""
        return self.total(self.outcomes - self.forecasts) / len(self.bin_of)

    @property
    def ece(self) -> float:
        return float(np.abs(self.weighted_gaps).sum())

    @property
    def mce(self) -> float:
        gaps = np.abs(self.weighted_gaps) * len(self.bin_of) / np.maximum(self.total(), 1)
        return float(gaps.max())

    def occupied(self) -> list[np.ndarray]:
        """The forecasts in each bin that has any."""
        ordered = self.forecasts[np.argsort(self.bin_of, kind="stable")]
        return [part for part in np.split(ordered, np.cumsum(self.total())[:-1]) if len(part)]

    def table(self, prob: float) -> pd.DataFrame:
        """The table that `reliability` returns."""
        counts = self.total()
        divisor = np.where(counts > 0, counts, np.nan)
        band = np.full((len(counts), 2), np.nan)
        tails = np.array([1 - prob, 1 + prob]) / 2
        band[counts > 0] = [poisson_binomial.ppf(part, tails) for part in self.occupied()]
        confidence = self.total(self.forecasts) / divisor
        accuracy = self.total(self.outcomes) / divisor
        columns = {
            "count": counts,
            "confidence": confidence,
            "accuracy": accuracy,
            "gap": accuracy - confidence,
            "band_low": band[:, 0] / divisor,
            "band_high": band[:, 1] / divisor,
            "lower": self.edges[:-1],
            "upper": self.edges[1:],
        }
        return pd.DataFrame(columns, pd.RangeIndex(1, len(counts) + 1, name="bin"))


def into_bins(
    forecasts: np.ndarray, outcomes: np.ndarray, bins: int, strategy: str, kind: type[np.floating]
) -> Bins:
    """Bins are (lower, upper], and 0 falls in the first. `kind` is the user's type of float."""
    bins = as_count(bins, "bins", least=1)
    require_room(16 * bins, f"{bins:,} bins", "ask for fewer")
    if strategy == "uniform":
        edges = np.arange(bins + 1) / bins
        bin_of = np.searchsorted(edges[1:-1], forecasts)
        # float32's 0.3 is a little above 0.3, but means that edge and belongs below it.
        rounded = edges.astype(np.float16 if kind is np.float16 else np.float32)
        bin_of -= (bin_of > 0) & (forecasts == rounded[bin_of])
    elif strategy == "quantile":
        # Each edge is one of the forecasts, so ties share a bin whatever the order of the rows.
        ordered = np.sort(forecasts)
        inner = np.unique(ordered[(np.arange(1, bins) * len(ordered) - 1) // bins])
        edges = np.concatenate([[0], inner[inner < ordered[-1]], [1]])
        bin_of = np.searchsorted(edges[1:-1], forecasts)
    else:
        raise ValueError(
            f'strategy must be "uniform" (equal widths) or "quantile" (equal counts); '
            f"got {strategy!r}"
        )
    return Bins(edges, bin_of, forecasts, outcomes.astype(float))
