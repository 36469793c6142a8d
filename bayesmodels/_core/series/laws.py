"""How a forecast's Dataset holds the law of each coming entry of y.

`y_mean.attrs["law"]` names a family of `scipy.stats`, and the variables `law_<name>` hold its
parameters. A normal law that has none of those is given by `y_mean` and `y_sd`. With the
attribute `mixture`, the parameters lie along `component` and `state_probability` weighs them. The
law `"categorical"` is given by `y_probability`.

A Dataset of draws has one law for each draw, and the forecast is their mixture. Its `y_cdf` is the
cdf of each drawn `y` under its own law, which shows whether the two still belong together.
"""

import math

import numpy as np
import xarray as xr

from bayesmodels._core.series.data import Variables
from bayesmodels.exact.mixtures import NORMAL, MixtureLaw, Parameters

CATEGORICAL = "categorical"
DRAW_DIMS = ("sample", "chain", "draw")
_PARAMETER = "law_"
_OTHERS = ("y_mean", "y_sd", "y_cdf", "y_probability", "state_probability")
_CDF_SLACK = 1e-3  # allows for a file of 32-bit numbers


def is_law_variable(name: str) -> bool:
    return name in _OTHERS or name.startswith(_PARAMETER)


def parameter_variables(parameters: Parameters, dims: tuple[str, ...]) -> Variables:
    return {_PARAMETER + name: (dims, values) for name, values in parameters.items()}


def family_of(forecast: xr.Dataset) -> str | None:
    return forecast["y_mean"].attrs.get("law") if "y_mean" in forecast else None


def marked(forecast: xr.Dataset, family: str | None) -> xr.Dataset:
    """The forecast with the name of its law's family, if it has one, and any draws' `y_cdf`."""
    if family is None or "y_mean" not in forecast:
        return forecast
    attrs = {"law": family} | ({"mixture": 1} if "state_probability" in forecast else {})
    forecast = forecast.assign(y_mean=forecast["y_mean"].assign_attrs(attrs))
    if "y" in forecast and (law := read_law(forecast)) is not None:
        y = forecast["y"]
        forecast["y_cdf"] = y.dims, _own_cdf(forecast, law).reshape(y.shape)
    return forecast


def parameters_of(forecast: xr.Dataset) -> dict[str, xr.DataArray]:
    """Those of the law's family, under SciPy's names."""
    names = [str(key) for key in forecast.data_vars if str(key).startswith(_PARAMETER)]
    if not names and family_of(forecast) == NORMAL and "mixture" not in forecast["y_mean"].attrs:
        return {"loc": forecast["y_mean"], "scale": forecast["y_sd"]} if "y_sd" in forecast else {}
    return {name.removeprefix(_PARAMETER): forecast[name] for name in names}


def entry_dims(forecast: xr.Dataset) -> list[str]:
    """The dimensions of one draw of y, time first."""
    like = forecast["y" if "y" in forecast else "y_mean"]
    return [dim for dim in ("time", "series") if dim in like.dims]


def read_law(forecast: xr.Dataset) -> MixtureLaw | None:
    """The law of the entries (time, series), flattened; None if it is not all there."""
    if (family := family_of(forecast)) is None:
        return None
    if family == CATEGORICAL:
        weights, mixed = forecast.get("y_probability"), "category"
        if weights is None or weights[mixed].dtype.kind not in "biuf" or (weights[mixed] % 1).any():
            return None
        levels = weights[mixed].astype(float)
        family, parameters = "randint", {"low": levels, "high": levels + 1}  # each is one point
    else:
        parameters, mixed = parameters_of(forecast), "component"
        is_mixture = "mixture" in forecast["y_mean"].attrs
        weights = forecast.get("state_probability") if is_mixture else xr.DataArray(1.0)
    if weights is None or not parameters:
        return None
    draws = {dim: forecast.sizes[dim] for dim in DRAW_DIMS if dim in forecast.dims}
    entries = {dim: forecast.sizes[dim] for dim in entry_dims(forecast)}
    sizes = {**draws, mixed: weights.sizes.get(mixed, 1), **entries}

    def laid_out(x: xr.DataArray) -> np.ndarray:
        values = np.asarray(x.variable.set_dims(sizes).values, float)
        return values.reshape(math.prod(draws.values()), sizes[mixed], -1)

    return MixtureLaw(family, {k: laid_out(x) for k, x in parameters.items()}, laid_out(weights))


def is_current(forecast: xr.Dataset, law: MixtureLaw) -> bool:
    """Whether the law is still that of the forecast's draws or, without any, of its moments."""
    if "y" in forecast:
        if "y_cdf" not in forecast:
            return False
        saved, now = by_draw(forecast, "y_cdf"), _own_cdf(forecast, law)
        return np.allclose(saved, now, rtol=0, atol=_CDF_SLACK, equal_nan=True)
    if family_of(forecast) == CATEGORICAL:
        return True
    proper = law.proper()
    mean, sd = law.at(proper).moments_by_draw()
    moved = np.abs(by_draw(forecast, "y_mean")[:, proper] - mean)
    return not (moved > 1e-3 * sd + 1e-6 * np.abs(mean)).any()


def by_draw(forecast: xr.Dataset, name: str) -> np.ndarray:
    """A variable that is shaped like y, as (draw, entry)."""
    dims = entry_dims(forecast)
    values = forecast[name].transpose(*DRAW_DIMS, *dims, missing_dims="ignore").values
    return values.reshape(-1, math.prod(forecast.sizes[dim] for dim in dims))


def _own_cdf(forecast: xr.Dataset, law: MixtureLaw) -> np.ndarray:
    return law.cdf_by_draw(by_draw(forecast, "y")[:, None].astype(float))
