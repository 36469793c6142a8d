"""What `Structural` and `ARIMA` share: one series, with covariates and groups."""

from dataclasses import replace

from bayesmodels._core.series.covariates import CovariateData
from bayesmodels._core.series.decomposition import Decomposable
from bayesmodels._input.predictors import Columns
from bayesmodels._input.series import read_series
from bayesmodels._input.types import DataLike
from bayesmodels.models.structural.target import BlockTarget


class BlockSpec[T: BlockTarget](Decomposable[T]):
    _DATA = CovariateData
    _predictors: Columns | None = None  # the covariates that its parameters belong to

    def _read(
        self, y: DataLike | None, x: DataLike | None = None, groups: DataLike | None = None
    ) -> CovariateData:
        """
        y : array-like
            One series, with NaN for gaps.
        x : array-like or table, optional
            Covariates, with a row for each row of `y` and the same index.
        groups : array-like, optional
            One label for each row, for independent sequences that share the parameters.
        """
        series = read_series(y, groups=groups)
        if series.values.shape[1] != 1:
            raise ValueError(
                f"y must be one series; got {series.values.shape[1]} columns. Pass covariates as "
                "x=, or stack several series and pass groups="
            )
        data = CovariateData.paired(replace(series, columns=None), y, x, self._predictors)
        self._check_covariates(data.predictors.names)
        return data

    def _check_covariates(self, names: tuple[str, ...]) -> None:
        """Refuse covariates that it has no use for, or the lack of those that it needs."""
