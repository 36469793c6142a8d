"""Taking a forecast of log y back to y's own scale."""

import numpy as np
import xarray as xr

from bayesmodels._core import results
from bayesmodels._core.series import laws
from bayesmodels._input.trees import read_group
from bayesmodels._runs import forecasts, reading
from bayesmodels._version import FORMAT_VERSION, __version__
from bayesmodels.exact.mixtures import LOG_NORMAL, NORMAL

_DONE = "back_transformed"


def back_transform[F: (xr.Dataset, xr.DataTree)](forecast: F, *, name: str | None = None) -> F:
    """Turn a forecast of log y into a forecast of y itself, ready to be scored and plotted.

    A normal distribution becomes log-normal. So `y_mean` is the mean of y, exp(μ + σ² / 2), which
    is above the median. A log score is then that of y, not of log y.

    Parameters
    ----------
    forecast : xr.Dataset or xr.DataTree
        What `forecast` or `sample_forecast` returned, for a model of `np.log(y)`.
    name : str, optional
        The `name=` prefix that was passed to the verb `model`, if any.

    Returns
    -------
    xr.Dataset or xr.DataTree
        The same kind, without the states. A DataTree keeps only `predictions` and `constant_data`,
        both on the scale of y. If log y is not normal given the state, only the draws are kept.

    Examples
    --------
    >>> import bayesmodels as bm, numpy as np
    >>> ahead = bm.LocalLevel(0.1, 0.1).forecast(np.log([100, 100]), 2)
    >>> bm.back_transform(ahead)["y_mean"].values.round(1)
    array([101.3, 101.9])
    """
    coming = _exponentiated(forecasts.coming_rows(forecast, name))
    if isinstance(forecast, xr.Dataset):
        return coming
    stamp = {"bayesmodels_version": __version__, "bayesmodels_format": FORMAT_VERSION}
    tree = xr.DataTree(xr.Dataset(attrs=stamp | forecast.attrs))
    tree = results.with_draws(tree, "predictions", coming, name, replace=True)
    if (past := _history(forecast, name)) is not None:
        past = past.assign(y=_exp(past["y"]))
        tree = results.with_draws(tree, "constant_data", past, name, replace=True)
    return tree


def _history(idata: xr.DataTree, name: str | None) -> xr.Dataset | None:
    """The fitted series, with what else was stored of the data."""
    if reading.has(idata, "constant_data", "y" if name is None else f"{name}::y"):
        return read_group(idata, "constant_data", name)
    if "bayesmodels_format" in idata.attrs or not reading.has(idata, "observed_data"):
        return None
    return results.stored_data(idata, name).drop_vars("y_data", errors="ignore")


def _exponentiated(rows: xr.Dataset) -> xr.Dataset:
    if rows.attrs.get(_DONE):
        raise ValueError(
            "forecast is on y's own scale already, since it is a result of back_transform"
        )
    read, drawn = forecasts.read_forecast(rows), "y" in rows
    if read.stale:
        raise ValueError(forecasts.STALE)
    family = laws.family_of(rows) if read.law is not None else None
    if (read.law is not None and read.law.discrete) or not (drawn or family == NORMAL):
        raise ValueError(
            "forecast must be of a continuous log y, with draws or a normal distribution; got the "
            f"distribution {family!r}"
        )
    kept = [key for key, x in rows.coords.items() if not {"component", "component_2"} & {*x.dims}]
    made = xr.Dataset(coords={key: rows[key].variable for key in kept})
    made = made.assign_attrs({**rows.attrs, _DONE: 1})
    made.attrs.pop("log_likelihood", None)  # that is of log y
    if drawn:
        made["y"] = _exp(rows["y"])
    if family != NORMAL:
        return made
    normal = laws.parameters_of(rows)
    made = made.assign(law_s=normal["scale"].drop_attrs(deep=False), law_scale=_exp(normal["loc"]))
    with np.errstate(over="ignore", invalid="ignore"):  # a very wide law's moments overflow
        mean = made["law_scale"] * np.exp(made["law_s"] ** 2 / 2)
        variance = mean**2 * np.expm1(made["law_s"] ** 2)
        if "mixture" in rows["y_mean"].attrs:
            weights = made["state_probability"] = rows["state_probability"]
            means, mean = mean, xr.dot(weights, mean, dim="component")
            variance = xr.dot(weights, variance + (means - mean) ** 2, dim="component")
    made["y_mean"] = mean.drop_attrs(deep=False).assign_attrs(rows["y_mean"].attrs, law=LOG_NORMAL)
    made["y_sd"] = (variance.fillna(np.inf) ** 0.5).drop_attrs(deep=False)
    if drawn:
        made["y_cdf"] = rows["y_cdf"]
    return made


def _exp(logs: xr.DataArray) -> xr.DataArray:
    if (largest := logs.max().item()) > np.log(np.finfo(float).max):
        raise ValueError(
            f"forecast must be of np.log(y); got the value {largest:.4g}, whose exp overflows"
        )
    return logs.copy(data=np.exp(logs.values.astype(float))).drop_attrs(deep=False)
