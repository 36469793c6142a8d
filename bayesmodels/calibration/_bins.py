"""Claimed probabilities sorted into bins, with how often each bin's claims came true."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesmodels._input.arrays import as_count
from bayesmodels._input.room import require_room
from bayesmodels.exact.counts import poisson_binomial


class Bins(NamedTuple):
    edges: np.ndarray
    owner: np.ndarray  # each row's bin
    claimed: np.ndarray
    true: np.ndarray

    def total(self, values: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(self.owner, values, len(self.edges) - 1)

    @property
    def excess(self) -> np.ndarray:
        """For each bin, its share of the rows times (accuracy − confidence)."""
        return self.total(self.true - self.claimed) / len(self.owner)

    @property
    def ece(self) -> float:
        return float(np.abs(self.excess).sum())

    @property
    def mce(self) -> float:
        return float(np.max(np.abs(self.excess) * len(self.owner) / np.maximum(self.total(), 1)))

    def occupied(self) -> list[np.ndarray]:
        """The claims in each bin that has any."""
        ordered = self.claimed[np.argsort(self.owner, kind="stable")]
        return [part for part in np.split(ordered, np.cumsum(self.total())[:-1]) if len(part)]

    def table(self, prob: float) -> pd.DataFrame:
        counts = self.total()
        divisor = np.where(counts > 0, counts, np.nan)
        band = np.full((len(counts), 2), np.nan)
        tails = np.array([1 - prob, 1 + prob]) / 2
        band[counts > 0] = [poisson_binomial.ppf(part, tails) for part in self.occupied()]
        confidence, accuracy = self.total(self.claimed) / divisor, self.total(self.true) / divisor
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
    claimed: np.ndarray, true: np.ndarray, bins: Any, strategy: str, kind: type[np.floating]
) -> Bins:
    """Bins are open below and closed above, and 0 falls in the first. Claims came as `kind`."""
    bins = as_count(bins, "bins", least=1)
    require_room(16 * bins, f"{bins:,} bins", "ask for fewer")
    if strategy == "uniform":
        edges = np.arange(bins + 1) / bins
        owner = np.searchsorted(edges[1:-1], claimed)
        # float32's 0.3 is a little above 0.3, but means that edge and belongs below it.
        rounded = edges.astype(np.float16 if kind is np.float16 else np.float32)
        owner -= (owner > 0) & (claimed == rounded[owner])
    elif strategy == "quantile":
        # Edges are claims themselves, so equal claims share a bin whatever the order of the rows.
        ordered = np.sort(claimed)
        inner = np.unique(ordered[(np.arange(1, bins) * len(ordered) - 1) // bins])
        edges = np.concatenate([[0], inner[inner < ordered[-1]], [1]])
        owner = np.searchsorted(edges[1:-1], claimed)
    else:
        raise ValueError(
            f'strategy must be "uniform" (equal widths) or "quantile" (equal counts); '
            f"got {strategy!r}"
        )
    return Bins(edges, owner, claimed, true.astype(float))
