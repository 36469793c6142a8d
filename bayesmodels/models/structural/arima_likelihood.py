"""The likelihood of an `ARIMA`."""

import numpy as np

from bayesmodels._backend.types import Operand, Values
from bayesmodels._core.description import Description, unknown_names
from bayesmodels._core.series.covariates import CovariateData
from bayesmodels._input.types import Coords
from bayesmodels.models.structural import identification, lags
from bayesmodels.models.structural.blocks import Blocks, side_by_side
from bayesmodels.models.structural.likelihood import BlockLikelihood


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
                    "difference, or fill a long stretch at its start. Lower seasonal's D, drop "
                    "the first rows, or pass more data"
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
                f"y has too few rows for this order: {max(left)} are left after differencing, "
                f"which is not enough for {needs}. Lower the order, or pass more data"
            )
        columns = list(self.data.predictors.names)
        if "weights" in unknown:
            names = ["the mean"] * ("mean" in unknown) + columns
            design = self.free_of_start(self.design(self.data.x)[:, -len(names) :], unit=True)
            if found := identification.involved(design, names):
                covariates = [name for name in found if name in columns]
                x = self.data.x[~np.isnan(self.y), columns.index(covariates[0])]
                others = (
                    ["the trend or season that differencing removes"]
                    if k
                    else found[: -len(covariates)]
                )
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
