"""The default priors that several emissions have."""

import numpy as np

from bayesmodels._backend.priors import Standard
from bayesmodels._backend.types import Parameter
from bayesmodels._core.description import Argument, parameter
from bayesmodels._core.parameters import Slot, check_parameter, data_scale
from bayesmodels.exact.domains import POSITIVE, REAL, Interval
from bayesmodels.models.hmm.data import Observations
from bayesmodels.models.hmm.probabilities import stacked


def per_state(within: Interval = REAL, open_ends: bool = False, ndim: int = 2) -> Argument:
    """A parameter with an entry for each state, or for each state and column of y."""

    def check(value: Parameter, name: str) -> Parameter:
        return check_parameter(stacked(value), name, within, ndim, open_ends=open_ends)

    return parameter(check)


def location_slot(
    data: Observations, name: str, shape: tuple[int, ...], dims: tuple[str, ...]
) -> Slot:
    """Normal about the middle of the data's range, with half that range as its sd."""

    def default() -> Standard:
        data_scales(data, name)
        low, high = (end(data.y, axis=1).reshape(shape[1:]) for end in (np.nanmin, np.nanmax))
        return Standard("Normal", shape, mu=(low + high) / 2, sigma=(high - low) / 2)

    return Slot(shape, dims, default)


def scale_slot(
    data: Observations, name: str, shape: tuple[int, ...], dims: tuple[str, ...]
) -> Slot:
    """Log-normal about the data's sd over the number of states."""

    def default() -> Standard:
        typical = data_scales(data, name).reshape(shape[1:]) / shape[0]
        return Standard("LogNormal", shape, mu=np.log(typical), sigma=1)

    return Slot(shape, dims, default, POSITIVE)


def rate_slot(data: Observations, name: str, shape: tuple[int, ...], dims: tuple[str, ...]) -> Slot:
    """A gamma about the mean of some counts, with twice their variance or so."""

    def default() -> Standard:
        columns = data.observed_columns()
        means = [data_scale(x.sum(), name, "are not all 0") / len(x) for x in columns]
        mean = np.reshape(means, shape[1:])
        variance = np.maximum(data.spread.reshape(shape[1:]) ** 2, mean)
        alpha = np.maximum(mean**2 / (2 * variance), 1)
        return Standard("Gamma", shape, alpha=alpha, beta=alpha / (mean + variance / mean))

    return Slot(shape, dims, default, POSITIVE)


def data_scales(data: Observations, name: str) -> np.ndarray:
    """The sd of each series. Refuses one that does not vary, since `name` then has no default."""
    return np.array([data_scale(spread, name) for spread in data.spread])
