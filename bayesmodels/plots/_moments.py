"""What the plots of states draw, from either exact moments or draws."""

from collections.abc import Hashable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats

from bayesmodels._input.labels import decode, period_starts
from bayesmodels._input.times.clock import as_times
from bayesmodels._input.trees import read_draws, read_group

type StateEstimates = xr.Dataset | xr.DataTree | Mapping[str, StateEstimates]
"""Exact moments of the states, draws of them, or several such results by label."""


class Layer(NamedTuple):
    """One estimate of the states over some rows: exact moments, or draws."""

    label: str
    source: xr.Dataset

    @property
    def time(self) -> pd.Index:
        """The rows' labels, in a form that Matplotlib can place on an axis."""
        labels = decode(self.source["time"])
        if (times := as_times(labels)) is None:
            return labels
        return period_starts(times) if isinstance(times, pd.PeriodIndex) else times

    @property
    def components(self) -> list[Hashable]:
        if "component" not in self.source.dims:
            return ["state"]
        return list(self.source["component"].values)

    def sequences(self) -> list[np.ndarray]:
        """The rows of each sequence, which a line must not join."""
        if "group" not in self.source.coords:
            return [np.arange(self.source.sizes["time"])]
        groups = self.source["group"].values
        return [np.flatnonzero(groups == group) for group in dict.fromkeys(groups)]

    def _draws(self, name: str) -> np.ndarray:
        draws = read_draws(self.source, name).values
        return draws.reshape(-1, self.source.sizes["time"], *(draws.shape[3:] or (1,)))

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The states' mean (time, component) and covariance."""
        if "state_mean" in self.source:
            return self.source["state_mean"].values, self.source["state_cov"].values
        draws = self._draws("state")
        spread = (draws - draws.mean(axis=0)).swapaxes(0, 1)
        return draws.mean(axis=0), spread.mT @ spread / len(draws)

    def band(self, name: str, column: int, prob: float) -> np.ndarray | None:
        """Lower end, middle and upper end for one column of `state` or `y`; None if it has none."""
        tails = [(1 - prob) / 2, 0.5, (1 + prob) / 2]
        if name in self.source:
            return np.quantile(self._draws(name)[..., column], tails, axis=0)
        if f"{name}_mean" not in self.source:
            return None
        rows = self.source.sizes["time"]
        mean = self.source[f"{name}_mean"].values.reshape(rows, -1)[:, column]
        if name == "y":
            sd = self.source["y_sd"].values.reshape(rows, -1)[:, column]
        else:
            sd = np.sqrt(self.source["state_cov"].values[:, column, column])
        return mean + stats.norm.ppf(tails)[:, None] * np.where(np.isinf(sd), np.nan, sd)


def layers(result: object, label: str | None = None) -> Iterator[Layer]:
    """The estimates in a Dataset, a DataTree of draws, or a dict of those by label."""
    if isinstance(result, xr.Dataset) and "state_mean" in result:
        yield Layer(label or ("forecast" if "y_mean" in result else "state"), result)
    elif isinstance(result, xr.DataTree):
        groups = {"posterior": label or "state", "predictions": f"{label or ''} forecast".strip()}
        found = [g for g in groups if g in result.children and "state" in result[g]]
        if not found:
            raise ValueError(
                "result has no draws of the states; call sample_states or sample_forecast"
            )
        yield from (Layer(groups[group], read_group(result, group)) for group in found)
    elif isinstance(result, Mapping) and not isinstance(result, xr.Dataset) and result:
        for key, part in result.items():
            yield from layers(part, str(key))
    else:
        raise TypeError(
            "result must come from filter, smooth, forecast, sample_states or sample_forecast of a "
            f"model with continuous states, or be a dict of those; got a {type(result).__name__}"
        )
