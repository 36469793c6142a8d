"""Autoregressive integrated moving averages, seasonal or not, with a regression."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from bayesmodels._backend.priors import Standard
from bayesmodels._backend.types import Parameter
from bayesmodels._core.description import Description, declare, optional, parameter, setting
from bayesmodels._core.parameters import Slot, data_scale
from bayesmodels._core.series.covariates import CovariateData
from bayesmodels._input.arrays import as_count
from bayesmodels.exact.domains import POSITIVE, REAL
from bayesmodels.models.structural import lags
from bayesmodels.models.structural.arima_likelihood import Differenced
from bayesmodels.models.structural.arima_target import ARIMATarget, least_squares
from bayesmodels.models.structural.spec import BlockSpec

_LETTERS = {"order": "p, d, q", "seasonal": "P, D, Q, s"}


def _check_order(value: object, name: str) -> tuple[int, ...] | None:
    if value is None and name == "seasonal":
        return None
    letters = _LETTERS[name].split(", ")
    if not isinstance(value, list | tuple | np.ndarray) or len(value) != len(letters):
        raise TypeError(f"{name} must be the whole numbers ({_LETTERS[name]}); got {value!r}")
    order = tuple(as_count(x, f"{name}'s {key}") for key, x in zip(letters, value, strict=True))
    if name == "seasonal" and any(order[:3]) and order[3] < 2:
        raise ValueError(f"seasonal's s, the rows in a season, must be at least 2; got {order[3]}")
    return None if name == "seasonal" and not any(order[:3]) else order


def _has_lags(spec: Description, name: str) -> bool:
    return len(spec._lags()[name]) > 0


def _has_weights(spec: Description, name: str) -> bool:
    return spec._arguments[name] is not None or spec._predictors is not None


class ARIMA(BlockSpec[ARIMATarget]):
    """A series that is a stationary ARMA once it is differenced, with an optional regression.

        y[t] = mean + x[t] · weights + u[t]
        (1 − Σ ar[i] Bⁱ) (1 − B)ᵈ u[t] = (1 + Σ ma[j] Bʲ) Normal(0, noise_sd)

    B is the backshift operator: B u[t] = u[t − 1]. The seasonal terms multiply each side by similar
    factors in Bˢ. The signs are those of R and statsmodels. The likelihood is the exact one of the
    differenced series. With gaps, a row adds to it only if the earlier rows are enough to predict
    that row.

    The data are one series `y`, with NaN for gaps, and optionally `x=` and `groups=`.

    Parameters
    ----------
    order : (p, d, q)
        The numbers of `ar` coefficients, of differences and of `ma` coefficients.
    seasonal : (P, D, Q, s), optional
        The same for the seasonal terms, and the number of rows in a season.
    ar, ma, seasonal_ar, seasonal_ma : array, prior or variable, optional
        By default `ar` is uniform over the coefficients that are stationary, and `ma` over those
        that are invertible.
    noise_sd : number, prior or variable, optional
        By default half-normal, on the scale of the differenced series.
    mean : number, prior or variable, optional
        A parameter only if nothing is differenced. For a drift, pass the row numbers in `x=`.
    weights : array, prior or variable, optional
        A parameter only with `x=`. By default normal, and wide for the units of y and of x.

    References
    ----------
    Box, Jenkins, Reinsel and Ljung (2015), Time Series Analysis, fifth edition.

    Examples
    --------
    >>> import numpy as np, bayesmodels as bm
    >>> y = np.log(bm.datasets.air_passengers())
    >>> fit = bm.ARIMA((0, 1, 1), seasonal=(0, 1, 1, 12)).mle(y)
    >>> fit.ma.round(4), fit.seasonal_ma.round(4)
    (array([-0.4018]), array([-0.5569]))
    """

    _ARGUMENTS = declare(
        order=setting(_check_order, recorded=False),
        seasonal=setting(_check_order, recorded=False),
        **dict.fromkeys(
            ("ar", "ma", "seasonal_ar", "seasonal_ma"), parameter(lags.check_vector, when=_has_lags)
        ),
        noise_sd=parameter(within=POSITIVE),
        weights=optional(lags.check_vector, when=_has_weights),
        mean=parameter(when=lambda spec, _: not len(spec._differences())),
    )
    _TARGET = ARIMATarget

    def __init__(
        self,
        order: Sequence[int],
        seasonal: Sequence[int] | None = None,
        *,
        ar: Parameter = None,
        ma: Parameter = None,
        seasonal_ar: Parameter = None,
        seasonal_ma: Parameter = None,
        noise_sd: Parameter = None,
        mean: Parameter = None,
        weights: Parameter = None,
    ) -> None:
        coefficients = {"ar": ar, "ma": ma, "seasonal_ar": seasonal_ar, "seasonal_ma": seasonal_ma}
        rest = {"noise_sd": noise_sd, "mean": mean, "weights": weights}
        super().__init__(order=order, seasonal=seasonal, **coefficients, **rest)

    @property
    def _seasonal(self) -> tuple[int, ...]:
        return self.seasonal or (0, 0, 0, 0)

    def _check_together(self) -> None:
        (p, d, q), (P, D, Q, s) = self.order, self._seasonal
        advice = "for a long season, use Structural with a few harmonics"
        lags.require_few_states(max(p + s * P, q + s * Q + 1) + d + s * D, "this order", advice)
        lags.check_coefficients(self._lags(), self._arguments)
        if self.mean is not None and d + D:
            raise ValueError(
                "mean must be None, since differencing removes it. For a drift, pass the row "
                "numbers as a column of x="
            )

    def _lags(self) -> lags.Lags:
        (p, _, q), (P, _, Q, s) = self.order, self._seasonal
        steps = {"ar": (p, 1), "ma": (q, 1), "seasonal_ar": (P, s), "seasonal_ma": (Q, s)}
        return {name: step * np.arange(1, count + 1) for name, (count, step) in steps.items()}

    def _differences(self) -> np.ndarray:
        """y[t] is its differenced value, plus these weights times y[t − 1], y[t − 2], ..."""
        (_, d, _), (_, D, _, s) = self.order, self._seasonal
        polynomial = np.ones(1)
        for lag in [1] * d + [s] * D:
            polynomial = np.convolve(polynomial, np.r_[1, np.zeros(lag - 1), -1])
        return 0 - polynomial[1:]

    def _periods(self) -> list[float]:
        return [self.seasonal[3]] if self.seasonal else []

    def _check_covariates(self, names: tuple[str, ...]) -> None:
        if self.weights is not None and not names:
            raise TypeError("x is needed: the covariates that weights belong to; got none")
        if isinstance(self.weights, np.ndarray) and len(self.weights) != len(names):
            raise ValueError(
                f"weights must have one entry for each of {list(names)}; got {len(self.weights)}"
            )

    def _slots(self, data: CovariateData) -> dict[str, Slot]:
        rough = cache(lambda: least_squares(self._likelihood(data)))

        def spread(name: str) -> float:
            return data_scale(rough().y_sd, name, "still vary after differencing")

        def weights() -> Standard:
            sigma = 5 * spread("weights") / rough().x_sd
            return Standard("Normal", sigma.shape, mu=0, sigma=sigma)

        def mean() -> Standard:
            reach = np.sqrt(1 + np.sum((rough().x_mean / rough().x_sd) ** 2))
            return Standard("Normal", mu=rough().y_mean, sigma=5 * spread("mean") * reach)

        def noise() -> Standard:
            return Standard("HalfNormal", sigma=2 * spread("noise_sd"))

        slots = lags.lag_slots(self._lags())
        if "ar" in slots:
            slots["ar"] = slots["ar"]._replace(guess=lambda: rough().ar)
        return slots | {
            "noise_sd": Slot((), (), noise, POSITIVE, lambda: rough().noise_sd or np.nan),
            "weights": Slot(
                data.x.shape[1:], ("predictor",), weights, REAL, lambda: rough().weights
            ),
            "mean": Slot((), (), mean, REAL, lambda: rough().mean),
        }

    def _likelihood(self, data: CovariateData) -> Differenced:
        return Differenced(self, data)
