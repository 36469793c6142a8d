"""The likelihood of an `ARIMA`, a rough fit to start from, and its target."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import xarray as xr
from scipy import linalg

from bayesmodels._backend.priors import Prior
from bayesmodels._backend.types import Operand, Values
from bayesmodels._core import fitting
from bayesmodels._core.contract import Keywords, Model
from bayesmodels._core.description import Description, unknown_names
from bayesmodels._core.series.covariates import CovariateData
from bayesmodels._input.predictors import Columns
from bayesmodels._input.types import Coords
from bayesmodels.exact.domains import Interval
from bayesmodels.models.structural import identification, lags
from bayesmodels.models.structural.blocks import Blocks, side_by_side
from bayesmodels.models.structural.likelihood import BlockLikelihood
from bayesmodels.models.structural.target import BlockTarget

if TYPE_CHECKING:
    pass


class Differenced(BlockLikelihood):
    """The states are those of the ARMA, and the earlier values that differencing subtracts."""

    def __init__(self, spec: Description, data: CovariateData) -> None:
        self.lags, self.has_mean = spec._lags(), "mean" in spec.parameters
        block = lags.arma_block(self.lags, spec._differences())
        blocks = Blocks({"arima": block}, data)
        super().__init__(spec, blocks, blocks.effects(np.zeros(1 + block.coefficients)))
        self.part_names = [*["mean"] * self.has_mean, *["regression"] * bool(data.x.size), "arima"]
        if data.n_observed:
            self._require_identified()
        # The rows that pin down the start have this density under a flat prior, so it is left out.
        for rows, _ in identification.observed_sequences(data):
            if len(first := self.effects[rows[self.pivots[rows]]]):
                self.constant += np.linalg.slogdet(first)[1] + len(first) * np.log(2 * np.pi) / 2

    def _require_identified(self) -> None:
        k, unknown, left = self.effects.shape[1], unknown_names(self.spec), []
        for rows, where in identification.observed_sequences(self.data):
            if len(rows) < k:
                raise ValueError(
                    f"y has too few rows for this order: differencing uses up {k}; got "
                    f"{len(rows)} observed{where}"
                )
            if identification.involved(self.effects[rows], ["lag"] * k):
                raise ValueError(
                    f"y's gaps{where} leave some season with too few observed values to "
                    "difference. Lower seasonal's D, or pass more data"
                )
            left.append(len(rows) - k)
        sizes = {name: len(own) for name, own in self.lags.items()} | {
            "weights": self.data.x.shape[1]
        }
        count = sum(sizes.get(name, 1) for name in unknown)
        longest = max((own[-1] for name, own in self.lags.items() if name in unknown), default=0)
        if unknown and (sum(left) < count or max(left) <= longest):
            needs = f"{count} unknowns" if sum(left) < count else f"a lag of {longest}"
            raise ValueError(
                f"y has too few rows for this order: {max(left)} are left after differencing, for "
                f"{needs}. Lower the order, or pass more data"
            )
        columns = list(self.data.predictors.names)
        if "weights" in unknown:
            names = ["the mean"] * ("mean" in unknown) + columns
            design = self.free_of_start(self.design(self.data.x)[:, -len(names) :], unit=True)
            if found := identification.involved(design, names):
                covariates = [name for name in found if name in columns]
                x = self.data.x[~np.isnan(self.y), columns.index(covariates[0])]
                others = ["what differencing removes"] if k else found[: -len(covariates)]
                raise identification.collinearity(covariates, others, x, "")

    def free_of_start(self, columns: np.ndarray, unit: bool) -> np.ndarray:
        """The observed rows of `columns`, less what the start can explain of them."""
        parts = []
        for rows, _ in identification.observed_sequences(self.data):
            basis = np.linalg.qr(self.effects[rows])[0]
            parts.append(columns[rows] - basis @ (basis.T @ columns[rows]))
        lengths = np.linalg.norm(columns[~np.isnan(self.y)], axis=0)
        return np.vstack(parts) / np.where(lengths > 0, lengths, 1)

    def coefficients(self, values: Values) -> Operand:
        own = lags.arma_coefficients(self.lags, values, values["noise_sd"])
        return side_by_side([np.zeros(1), *own])

    def weights(self, values: Values) -> Operand:
        mean = [values["mean"][..., None]] if self.has_mean else []
        return side_by_side([*mean, values["weights"] if self.data.x.size else np.zeros(0)])

    def design(self, x: np.ndarray) -> np.ndarray:
        return np.c_[np.ones(len(x)), x] if self.has_mean else x

    def offset(self, variables: Values, x: Operand) -> Operand:
        mean = variables["mean"][None] if self.has_mean else np.zeros(1)
        return mean + (x * variables["weights"]).sum(-1) if self.data.x.size else mean

    def coords(self) -> Coords:
        return super().coords() | lags.lag_coords(self.lags)

    def record(self) -> dict[str, object]:
        return {"order": str(self.spec.order), "seasonal": str(self.spec.seasonal)}

    def split(self, weights: np.ndarray, path: np.ndarray, y: np.ndarray) -> list[np.ndarray]:
        parts = [np.full(len(y), weights[0])] if self.has_mean else []
        if self.data.x.size:
            parts.append(self.data.x @ weights[self.has_mean :])
        return [*parts, y - sum(parts)]


class RoughFit(NamedTuple):
    """Least squares on the differenced data, then Yule and Walker's autoregression."""

    y_mean: float
    y_sd: float  # about the mean if there is one, and about 0 if not
    x_mean: np.ndarray
    x_sd: np.ndarray
    mean: float
    weights: np.ndarray
    ar: np.ndarray
    noise_sd: float


def least_squares(likelihood: Differenced) -> RoughFit:
    """Gaps are bridged by straight lines, since this only sets scales and a start."""
    data, polynomial = likelihood.data, np.r_[1, -likelihood.spec._differences()]
    parts = [np.empty((0, 1 + data.x.shape[1]))]
    for rows in data.sequences():
        both, steps = np.c_[likelihood.y, data.x][rows], np.arange(len(rows))
        if (seen := np.flatnonzero(~np.isnan(both[:, 0]))).size:
            both = np.transpose([np.interp(steps, seen, column[seen]) for column in both.T])
            kept = seen[seen >= seen[0] + len(polynomial) - 1]
            parts.append(polynomial @ both[kept[:, None] - np.arange(len(polynomial))])
    both = np.vstack(parts) if sum(map(len, parts)) else np.zeros((1, parts[0].shape[1]))
    means = both.mean(axis=0) * likelihood.has_mean
    sds = np.sqrt(np.mean((both - means) ** 2, axis=0))
    y_sd = sds[0] * (sds[0] > 1e-13 * np.nanmax(np.abs(likelihood.y), initial=0))
    x_sd = np.where(sds[1:] > 0, sds[1:], 1)
    y, x = both[:, 0] - means[0], (both[:, 1:] - means[1:]) / x_sd
    weights = np.linalg.lstsq(x, y)[0]
    left, p = y - x @ weights, len(likelihood.lags["ar"])
    moments = np.array([left[lag:] @ left[: max(len(left) - lag, 0)] for lag in range(p + 1)])
    ar = linalg.solve_toeplitz(moments[:-1], moments[1:]) if p and moments[0] else np.zeros(p)
    noise_sd, weights = np.sqrt((moments[0] - ar @ moments[1:]) / len(left)), weights / x_sd
    mean = means[0] - means[1:] @ weights
    return RoughFit(means[0], y_sd, means[1:], x_sd, mean, weights, ar, noise_sd)


class ARIMATarget(BlockTarget[Differenced]):
    def __init__(self, spec: Model, data: CovariateData, keywords: Keywords | None = None) -> None:
        """`weights` becomes a parameter once there are covariates."""
        if data.predictors.names and spec._predictors is None:
            spec = spec._with({}, _predictors=data.predictors)
        super().__init__(spec, data, keywords)

    @classmethod
    def values_in(cls, posterior: xr.Dataset, spec: Model) -> dict[str, np.ndarray]:
        if "weights" in posterior:
            spec = spec._with({}, _predictors=Columns((), False))
        return super().values_in(posterior, spec)

    def coordinates(self, priors: Mapping[str, Prior]) -> fitting.Coordinates:
        """The regression is measured from its rough fit, in the units of the data."""
        plain, rough = super().coordinates(priors), least_squares(self.likelihood)
        start = {name: x[0] for name, x in plain.stacks(plain.start[None]).items()}
        unit = rough.noise_sd or 1.0
        scales = {"mean": unit * np.hypot(1, np.linalg.norm(rough.x_mean / rough.x_sd))}
        scales["weights"], domains = unit / rough.x_sd, dict(plain.domains)
        for name in scales.keys() & domains.keys():
            own = domains[name]
            if isinstance(own, Interval) and np.all(np.isinf(own.lower) & np.isinf(own.upper)):
                domains[name] = Interval(center=start[name], scale=scales[name])
        return fitting.Coordinates(domains, start)
