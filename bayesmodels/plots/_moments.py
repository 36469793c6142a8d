"""What the plots of states draw, from either exact moments or draws."""

from collections.abc import Hashable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats

from bayesmodels._core.series.laws import family_of
from bayesmodels._input.labels import decode
from bayesmodels._input.trees import read_draws, read_group
from bayesmodels.plots._bands import on_axis, sequences_of

type StateEstimates = xr.Dataset | xr.DataTree | Mapping[str, StateEstimates]
"""Exact moments of the states, draws of them, or several such results by label."""


class Layer(NamedTuple):
    """One estimate of the states over some rows: exact moments, or draws."""

    label: str
    source: xr.Dataset
    is_forecast: bool = False

    @property
    def time(self) -> pd.Index:
        """The rows' labels, in a form that Matplotlib can place on an axis."""
        return on_axis(decode(self.source["time"]))

    @property
    def components(self) -> list[Hashable]:
        if "component" not in self.source.dims:
            return ["state"]
        return list(self.source["component"].values)

    def sequences(self) -> list[np.ndarray]:
        """The rows of each sequence, which a line must not join."""
        return list(sequences_of(self.source).values())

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

    def band(self, name: str, column: int, prob: float) -> np.ndarray:
        """Lower end, middle and upper end for one column of `state` or, in a forecast, of `y`."""
        tails = [(1 - prob) / 2, 0.5, (1 + prob) / 2]
        if name in self.source:
            return np.quantile(self._draws(name)[..., column], tails, axis=0)
        rows = self.source.sizes["time"]
        mean = self.source[f"{name}_mean"].values.reshape(rows, -1)[:, column]
        if name == "y":
            sd = self.source["y_sd"].values.reshape(rows, -1)[:, column]
        else:
            sd = np.sqrt(self.source["state_cov"].values[:, column, column])
        return mean + stats.norm.ppf(tails)[:, None] * np.where(np.isinf(sd), np.nan, sd)


def _is_forecast(result: xr.Dataset) -> bool:
    """The Kalman filter's forecast names y's law. Other methods give y's moments only ahead."""
    if result.attrs.get("method", "kalman") == "kalman":
        return family_of(result) is not None
    return "y_mean" in result


def layers(result: object, label: str | None = None) -> Iterator[Layer]:
    """The estimates in a Dataset, a DataTree of draws, or a dict of those by label."""
    if isinstance(result, xr.Dataset) and "state_mean" in result:
        ahead = _is_forecast(result)
        yield Layer(label or ("forecast" if ahead else "state"), result, ahead)
    elif isinstance(result, xr.DataTree):
        groups = {"posterior": label or "state", "predictions": f"{label or ''} forecast".strip()}
        found = [g for g in groups if g in result.children and "state" in result[g]]
        if not found:
            raise ValueError(
                "result has no draws of the states; call sample_states or sample_forecast"
            )
        for group in found:
            rows = read_group(result, group)
            yield Layer(groups[group], rows, group == "predictions" and "y" in rows)
    elif isinstance(result, Mapping) and not isinstance(result, xr.Dataset) and result:
        for key, part in result.items():
            yield from layers(part, str(key))
    else:
        raise TypeError(
            "result must come from filter, smooth, forecast, sample_states or sample_forecast of a "
            f"model with continuous states, or be a dict of those; got a {type(result).__name__}"
        )
