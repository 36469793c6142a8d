"""What `backtest` returns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from bayesmodels._forecasting.comparison import mean_with_error
from bayesmodels._input.arrays import as_flag

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from bayesmodels.plots._style import AxesLike


@dataclass(frozen=True, repr=False, eq=False)
class Backtest:
    """The scores of forecasts from many origins. An origin is the label of a fit's last row.

    Attributes
    ----------
    scores : xr.Dataset
        Over (model, origin, horizon), and NaN where y is a gap. For `crps` and `log_score`, lower
        is better. `covered` is 1 if y fell in the central interval, and a share if a count is on
        its edge. `error` is y minus the forecast's median.
    baseline : xr.Dataset
        The same for the seasonal naive forecast, which repeats the last season.
    forecasts : xr.Dataset
        The `lower` and `upper` ends of that interval, the `median`, and the `y` that came.
    diagnostics : DataFrame
        For each model and origin, whether it was `refitted`. `r_hat`, `divergences` and `mixed`
        describe the run of NUTS that its draws came from.
    """

    scores: xr.Dataset
    baseline: xr.Dataset
    forecasts: xr.Dataset
    diagnostics: pd.DataFrame

    def summary(self, against: str | None = None, *, by_horizon: bool = False) -> pd.DataFrame:
        """Mean scores, and their paired differences from one model. The best CRPS comes first.

        Parameters
        ----------
        against : str, optional
            The model that the others are compared with. By default it is the best.
        by_horizon : bool
            Give each horizon its own rows.

        Returns
        -------
        DataFrame
            `crps`, `log_score`, `coverage` and `mae`, the mean absolute error. `crps_diff` and
            `log_score_diff` are above 0 for a model that is worse. Their standard errors (`_se`)
            and the `p_value` of the first allow for the overlap of the forecasts. They are NaN if
            there are too few origins to tell.
        """
        scores = self._comparable()
        means = scores["crps"].mean(("origin", "horizon")).to_series().sort_values(kind="stable")
        models = means.index.tolist()
        if against is not None and against not in models:
            raise ValueError(f"against must be one of {models}; got {against!r}")
        against = models[0] if against is None else against
        if not as_flag(by_horizon, "by_horizon"):
            return self._table(scores, models, against)
        horizons = scores["horizon"].values.tolist()
        tables = {h: self._table(scores.sel(horizon=[h]), models, against) for h in horizons}
        return pd.concat(tables, names=["horizon"])

    def plot(self, *, score: str = "crps", ax: "AxesLike | None" = None) -> "list[Axes]":
        """Draw each model's mean score by horizon and by origin, and its coverage by horizon.

        Parameters
        ----------
        score : "crps" or "log_score"
        ax : list of Axes, optional
            Three. By default a new figure is made.

        Returns
        -------
        list of Axes
        """
        from bayesmodels.plots._reports.backtest import backtest_panels

        if score not in ("crps", "log_score"):
            raise ValueError(f'score must be "crps" or "log_score"; got {score!r}')
        return backtest_panels(self._comparable(), score, self.scores.attrs["prob"], ax)

    def __repr__(self) -> str:
        return f"{self._heading()}\n{self.summary().to_string(float_format='{:.4g}'.format)}"

    def _repr_html_(self) -> str:
        return f"<p>{self._heading()}</p>{self.summary().to_html(float_format='{:.4g}'.format)}"

    def _heading(self) -> str:
        sizes, unmixed = self.scores.sizes, int((~self.diagnostics["mixed"]).sum())
        missing = sizes["model"] * sizes["origin"] - len(self.diagnostics)
        prob = self.scores.attrs["prob"]
        return (
            f"{sizes['origin']:,} origin(s), up to {sizes['horizon']:,} step(s) ahead. Lower "
            f"scores are better. Coverage is that of {100 * prob:g}% intervals, and should be near "
            f"{prob:g}."
            + f" {missing:,} fit(s) are missing, so their origins are left out." * bool(missing)
            + f" {unmixed:,} fit(s) have not mixed." * bool(unmixed)
        )

    def _comparable(self) -> xr.Dataset:
        """All models and the baseline, wherever each model that was scored at all has a score."""
        has = self.scores["crps"].notnull()
        shared = (has | ~has.any(("origin", "horizon"))).all("model") & has.any("model")
        return xr.concat([self.scores, self.baseline], "model", join="override").where(shared)

    def _table(self, scores: xr.Dataset, models: list[str], against: str) -> pd.DataFrame:
        overlap = (int(scores["horizon"].max()) - 1) // self.scores.attrs["every"]
        other, rows = scores.sel(model=against), []
        for own in (scores.sel(model=model) for model in models):
            means = own.assign(error=abs(own["error"])).mean()
            with np.errstate(invalid="ignore"):
                crps, log = (
                    mean_with_error((own[k] - other[k]).values, overlap)
                    for k in ("crps", "log_score")
                )
            rows.append([*(float(x) for x in means.values()), *crps, *log[:2]])
        names = "crps log_score coverage mae crps_diff crps_diff_se p_value"
        columns = [*names.split(), "log_score_diff", "log_score_diff_se"]
        return pd.DataFrame(rows, pd.Index(models, name="model"), columns)
