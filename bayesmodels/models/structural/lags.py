"""What `ARIMA` and the component `ARMA` share: polynomials in the lag, as states and parameters."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesmodels._backend.priors import brief
from bayesmodels._backend.types import Operand, Values
from bayesmodels._core.parameters import Kind, Slot, check_parameter, frozen, kind_of
from bayesmodels._input.types import Coords
from bayesmodels.exact.autoregression import is_stationary
from bayesmodels.exact.domains import Interval
from bayesmodels.models.structural.blocks import Block, Entry, side_by_side
from bayesmodels.models.structural.lag_priors import INVERTIBLE, STATIONARY, uniform_over

type Lags = dict[str, np.ndarray]
"""The lags of each polynomial, by the name of its coefficients, which ends in `ar` or `ma`."""

MOST_STATES = 1000


def check_vector(value: object, name: str) -> object:
    """A parameter with one axis. One number stands for a vector of one."""
    value = check_parameter(value, name, ndim=1)
    return frozen(np.atleast_1d(value)) if kind_of(value) is Kind.KNOWN else value


def check_coefficients(lags: Lags, given: dict[str, object]) -> None:
    """Refuse coefficients that do not fit the orders, or that are not stationary."""
    for name, own in lags.items():
        if (value := given[name]) is not None and not len(own):
            raise ValueError(f"{name} must be None, since its order is 0")
        if not isinstance(value, np.ndarray):
            continue
        if len(value) != len(own):
            raise ValueError(
                f"{name} must have {len(own)} coefficient(s), as its order says; got {len(value)}"
            )
        if name.endswith("ar") and not is_stationary(value):
            raise ValueError(
                f"{name} must be stationary; got {brief(value)}. For a series that wanders, "
                "difference it in ARIMA's order, or use a Level or a Trend"
            )


def lag_slots(lags: Lags) -> dict[str, Slot]:
    def slot(name: str, order: int) -> Slot:
        region = STATIONARY if name.endswith("ar") else INVERTIBLE
        domain = Interval(-1.0, 1.0) if order == 1 else region
        return Slot((order,), (f"{name}_lag",), lambda: uniform_over(region, order), domain)

    return {name: slot(name, len(own)) for name, own in lags.items() if len(own)}


def lag_coords(lags: Lags) -> Coords:
    return {f"{name}_lag": pd.Index(own) for name, own in lags.items() if len(own)}


def product_lags(lags: Lags, kind: str) -> np.ndarray:
    """The lag of each term, from 0, in the product of the polynomials of one kind."""
    terms = np.zeros(1, np.int64)
    for own in (own for name, own in lags.items() if name.endswith(kind)):
        terms = np.add.outer(np.r_[0, own], terms).ravel()
    return terms


def arma_coefficients(lags: Lags, values: Values, sd: Operand) -> list[Operand]:
    """Those of `arma_block`: the terms of each product, in the order of `product_lags`."""
    ar, ma = np.zeros(0), sd[..., None]
    for name in (name for name, own in lags.items() if len(own)):
        if name.endswith("ma"):
            ma = side_by_side([ma, _outer(values[name], ma)])
        else:  # (1 − Σ a)(1 − Σ b) = 1 − Σ a − Σ b (1 − Σ a)
            rest = side_by_side([np.ones(1), -ar])
            first = isinstance(ar, np.ndarray) and not ar.size
            ar = values[name] if first else side_by_side([ar, _outer(values[name], rest)])
    return [ar, ma]


def _outer(a: Operand, b: Operand) -> Operand:
    both = a[..., :, None] * b[..., None, :]
    return both.reshape((*both.shape[:-2], -1)) if both.ndim > 2 else both.ravel()


def arma_block(lags: Lags, differences: ArrayLike = ()) -> Block:
    """Harvey's form, whose first state is the ARMA itself.

    With `differences`, y is that plus these weights times its own earlier values.
    """
    ar, ma, weights = (
        product_lags(lags, "ar")[1:],
        product_lags(lags, "ma"),
        np.asarray(differences),
    )
    size, count = max(ar.max(initial=0), ma.max() + 1), len(weights)
    moves = [Entry(lag - 1, 0, c) for c, lag in enumerate(ar)]
    moves += [Entry(i, i + 1) for i in range(size - 1)]
    loading = np.r_[1, np.zeros(size - 1), weights]
    if count:
        moves += [Entry(size, j, weight=x) for j, x in enumerate(loading) if x]
        moves += [Entry(size + i + 1, size + i) for i in range(count - 1)]
    return Block(
        ["arma", *(f"arma_{i}" for i in range(1, size)), *(f"lag_{i + 1}" for i in range(count))],
        loading,
        [False] * size + [True] * count,
        moves,
        [Entry(lag, 0, len(ar) + c) for c, lag in enumerate(ma)],
        len(ar) + len(ma),
        count,
    )


def require_few_states(count: float, what: str, advice: str) -> None:
    if count > MOST_STATES:
        raise ValueError(
            f"{what} would need {count:,.0f} states, over the limit of {MOST_STATES:,}; {advice}"
        )
