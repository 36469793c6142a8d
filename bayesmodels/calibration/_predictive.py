"""Predictive distributions beside the observed values: as draws, or in closed form."""

from abc import ABC, abstractmethod
from typing import Protocol, cast

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from scipy import integrate, special

from bayesmodels._input.arrays import (
    as_floats,
    place,
    require_column_order,
    require_same_index,
    row_labels,
)
from bayesmodels._input.label_order import are_positions, axis_labels, require_label_order
from bayesmodels._input.types import DataLike
from bayesmodels._runs import forecasts, reading
from bayesmodels._warnings import warn
from bayesmodels.calibration import _weighting
from bayesmodels.calibration._proper import warn_if_not_finite
from bayesmodels.exact.mixtures import MixtureLaw

_BLOCK = 2**18
_TAIL = 1e-10  # the mass at each end that an exact CRPS takes as lying at that quantile
_MOST_TERMS = 2e8
_MOST_INTEGRATED = 100  # draws, in a mixture whose CRPS has no formula
_FEWEST_STATES = 10  # effective draws, at which a density is off by about a third
_OUT_OF_RANGE = (
    "y lies outside the predictive's range, or so far in its tail that the density rounds to 0. "
    "Check y's units, or use crps"
)
_NO_LIKELIHOOD = (
    "the log_likelihood of y is −inf under every draw, so the model rules that value out. Check "
    "the data against the model's range, or use crps"
)


class Distribution(Protocol):
    """A frozen SciPy distribution, or an exact posterior's predictive."""

    def cdf(self, x: ArrayLike, /) -> ArrayLike: ...

    def ppf(self, q: ArrayLike, /) -> ArrayLike: ...


type Predictions = xr.DataTree | xr.Dataset | Distribution | DataLike
type Ranks = tuple[np.ndarray, np.ndarray]


class Entries:
    """The values that are scored, as `layout` labels them."""

    def __init__(self, layout: xr.DataArray, scored_on: str) -> None:
        self.layout, self.scored_on = layout, scored_on
        self.kept = ~np.isnan(layout.values)
        self.y = layout.values[self.kept]
        self.gaps = layout.size - len(self.y)
        if not len(self.y):
            raise ValueError("y must have an observed value; got none")

    def labelled(self, values: np.ndarray, name: str) -> xr.DataArray:
        """One number for each observed entry, laid out like y, with NaN at its gaps."""
        full = np.full(self.layout.shape, np.nan)
        full[self.kept] = values
        result = self.layout.copy(data=full).rename(name)
        result.attrs = {"scored_on": self.scored_on, "gaps": self.gaps}
        return result


class Predictive(Entries, ABC):
    """Each method gives one number for each observed entry of `layout`."""

    is_forecast = False
    why_no_density = (
        "which draws of a continuous y do not give. Pass an exact predictive, a forecast that "
        "includes its distribution, or a DataTree with a pointwise log_likelihood (and omit y); or "
        "use crps"
    )

    @abstractmethod
    def ranks(self) -> Ranks:
        """The predictive cdf just below y, and at y. They differ where y itself has mass."""

    @abstractmethod
    def crps(self) -> np.ndarray: ...

    @abstractmethod
    def log_scores(self) -> np.ndarray | None:
        """−log of the predictive density or mass at y, if known. It warns if one is not finite."""


class Sampled(Predictive):
    """Draws (sample, entry), with their pointwise log-likelihood `terms` if that is known."""

    def __init__(
        self, layout: xr.DataArray, scored_on: str, drawn: np.ndarray, terms: np.ndarray | None
    ) -> None:
        super().__init__(layout, scored_on)
        self._drawn, self._terms, self._weights = drawn, terms, None
        if scored_on == _weighting.LEFT_OUT:
            assert terms is not None
            self._weights = _weighting.loo_weights(terms)

    def _share(self, mask: np.ndarray) -> np.ndarray:
        return mask.mean(axis=0) if self._weights is None else np.sum(self._weights, 0, where=mask)

    def ranks(self) -> Ranks:
        """The middle of y's place among the S draws and itself, so never 0 or 1."""
        count = len(self._drawn)
        below, through = (
            (count * self._share(mask) + 0.5) / (count + 1)
            for mask in (self._drawn < self.y, self._drawn <= self.y)
        )
        return below, through

    def crps(self) -> np.ndarray:
        """E|X − y| − E|X − X′| / 2, as twice the mean pinball loss of the sorted draws."""
        count, scores = len(self._drawn), np.empty(len(self.y))
        step = max(1, _BLOCK // count)
        for start in range(0, len(self.y), step):
            part = slice(start, start + step)
            errors = np.subtract(self._drawn[:, part].T, self.y[part, None], order="C")
            if self._weights is None:
                errors.sort(axis=1)
                weights = np.full((1, count), 1 / count)
            else:
                order = errors.argsort(axis=1)
                errors = np.take_along_axis(errors, order, 1)
                weights = np.take_along_axis(self._weights[:, part].T, order, 1)
            levels = np.cumsum(weights, axis=1) - weights / 2
            scores[part] = 2 * np.sum(weights * errors * ((errors > 0) - levels), axis=1)
        return scores

    def log_scores(self) -> np.ndarray | None:
        if self._terms is not None:
            return mixed_log_scores(self._terms, self._weights)
        if np.any(self.y % 1) or np.any(self._drawn % 1):
            return None
        with np.errstate(divide="ignore"):
            scores = 0 - np.log(self._share(self._drawn == self.y))
        cause = (
            f"none of the {len(self._drawn):,} draws equals y, so its estimated probability is 0. "
            "Pass an exact predictive or more draws, or use crps"
        )
        return warn_if_not_finite(scores, "log_score", cause)


def mixed_log_scores(terms: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """−log of each entry's likelihood, averaged over the draws."""
    scores = -special.logsumexp(terms, axis=0, b=1 / len(terms) if weights is None else weights)
    return warn_if_not_finite(scores, "log_score", _NO_LIKELIHOOD)


class Exact(Predictive):
    """A distribution with SciPy's methods, which apply entry by entry."""

    def __init__(self, layout: xr.DataArray, distribution: Distribution) -> None:
        super().__init__(layout, _weighting.GIVEN)
        self._distribution = distribution
        self._discrete = bool(getattr(distribution, "discrete", hasattr(distribution, "pmf")))
        self._median = self._quantile(0.5)
        if not np.isfinite(self._median).all():
            raise ValueError("the predictive must have valid parameters; its median is NaN")
        if self._discrete:
            _require_whole(layout)

    def _quantile(self, q: float) -> np.ndarray:
        values = np.broadcast_to(self._distribution.ppf(q), self.layout.shape)
        return values[self.kept].astype(float)

    def _at(self, method: str, x: np.ndarray) -> np.ndarray:
        """The distribution's method at x, whose last axis is the observed entries."""
        full = np.zeros((*x.shape[:-1], *self.layout.shape))
        full[..., self.kept] = x
        return np.asarray(getattr(self._distribution, method)(full))[..., self.kept]

    def ranks(self) -> Ranks:
        through = self._at("cdf", self.y)
        return self._at("cdf", self.y - 1) if self._discrete else through, through

    def log_scores(self) -> np.ndarray:
        method = "logpmf" if hasattr(self._distribution, "logpmf") else "logpdf"
        return warn_if_not_finite(-self._at(method, self.y), "log_score", _OUT_OF_RANGE)

    def crps(self) -> np.ndarray:
        """∫ (F(x) − [x ≥ y])² dx."""
        low, high = self._quantile(_TAIL), self._quantile(1 - _TAIL)
        inside = np.clip(self.y, low, high)
        core = self._sum(low, high) if self._discrete else self._integral(low, inside, high)
        return core + np.abs(self.y - inside)

    def _sum(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        width, total = int(np.max(high - low)), np.zeros(len(low))
        if width * len(low) > _MOST_TERMS:
            raise ValueError(
                f"crps would sum {width * len(low):.2g} terms of this predictive, over the limit "
                f"of {_MOST_TERMS:.0g}; pass draws of it instead"
            )
        step = max(1, _BLOCK // len(low))
        for start in range(0, width, step):
            k = low + np.arange(start, min(start + step, width))[:, None]
            total += np.sum((self._at("cdf", k) - (k >= self.y)) ** 2, axis=0, where=k < high)
        return total

    def _integral(self, low: np.ndarray, y: np.ndarray, high: np.ndarray) -> np.ndarray:
        """In three pieces, cut at y and the median, along x = median + scale · sinh(t)."""
        spread = self._quantile(0.75) - self._quantile(0.25)
        scale = np.where(spread > 0, spread, 1)
        cuts = np.arcsinh((np.sort([low, y, self._median, high], axis=0) - self._median) / scale)
        lengths = np.diff(cuts, axis=0)
        beyond = np.array([np.zeros(len(y)), y < self._median, np.ones(len(y))])
        size = 1 + np.abs(y - self._median) / scale

        def height(share: float) -> np.ndarray:
            t = cuts[:-1] + share * lengths
            below = self._at("cdf", self._median + scale * np.sinh(t))
            return np.sum((below - beyond) ** 2 * np.cosh(t) * lengths, axis=0) / size

        area, error = integrate.quad_vec(height, 0, 1, 1e-8, 0, norm="max", limit=200)
        if not error < 1e-4:
            raise ValueError("crps could not integrate this predictive's cdf; pass draws instead")
        return area * size * scale


class Mixed(Predictive):
    """A forecast by its own `law`, which is that of the observed entries."""

    def __init__(self, layout: xr.DataArray, forecast: forecasts.Forecast, law: MixtureLaw) -> None:
        super().__init__(layout, _weighting.HELD_OUT)
        self._law, self._of_states, self._drawn = law, forecast.given_states, forecast.draws
        if law.discrete:
            _require_whole(layout)

    def ranks(self) -> Ranks:
        through = self._law.cdf(self.y)
        return self._law.cdf(self.y - 1) if self._law.discrete else through, through

    def crps(self) -> np.ndarray:
        if (scores := self._law.crps(self.y)) is not None:
            return scores
        if self._drawn is None or len(self._law.weights) <= _MOST_INTEGRATED:
            return Exact(xr.DataArray(self.y), self._law).crps()
        return Sampled(self.layout, self.scored_on, self._drawn[:, self.kept.ravel()], None).crps()

    def log_scores(self) -> np.ndarray:
        terms = self._law.log_density_by_draw(self.y)
        scores = np.log(len(terms)) - special.logsumexp(terms, axis=0)
        if self._of_states and (finite := np.isfinite(scores)).any():
            effective = 1 / np.sum(special.softmax(terms[:, finite], axis=0) ** 2, axis=0)
            if few := int(np.sum(effective < _FEWEST_STATES)):
                warn(
                    f"log_score is unreliable for {few} of {len(scores)} entries, since fewer "
                    f"than {_FEWEST_STATES} of the {len(terms):,} drawn states could have given "
                    "that y. Forecast from more draws, or use crps"
                )
        return warn_if_not_finite(scores, "log_score", _OUT_OF_RANGE)


def _require_whole(layout: xr.DataArray) -> None:
    if (wrong := layout.values % 1 > 0).any():
        raise ValueError(
            "y must hold whole numbers, for a predictive of counts; "
            f"got {layout.values[wrong][0]:g}{place(wrong)}"
        )


def _of_forecast(forecast: forecasts.Forecast, y: DataLike) -> Predictive:
    """By the forecast's law if it has a usable one, and otherwise by its draws."""
    layout, scored_on = forecast.beside(y), _weighting.HELD_OUT
    kept = ~np.isnan(layout.values.ravel())
    law = None if forecast.law is None else forecast.law.at(kept)
    read: Predictive
    if law is not None and law.proper().all():
        read = Mixed(layout, forecast, law)
    elif forecast.draws is not None:
        read = Sampled(layout, scored_on, forecast.draws[:, kept], None)
        if forecast.stale:
            read.why_no_density = f"but {forecasts.STALE}"
    else:
        raise ValueError(
            "the forecast's y_sd must be positive and finite wherever y is observed. It is "
            "infinite if there are too few observed values to determine a diffuse initial state, "
            "and 0 if the model has no noise"
        )
    read.is_forecast = True
    return read


def read_predictive(
    first: Predictions, y: DataLike | None, var_name: str | None, loo: bool
) -> Predictive:
    """Check the arguments that `pit` and its siblings share."""
    scored_on = _weighting.scored_on(first, y, loo, var_name)
    if isinstance(first, xr.DataTree):
        if y is not None and scored_on == _weighting.HELD_OUT:
            drawn_y = reading.predictive_draws(first, var_name, held_out=True)[1]
            if reading.is_series(drawn_y):
                name = str(drawn_y.name).rpartition("::")[0] or None
                return _of_forecast(forecasts.read_forecast(first, name), y)
        found = reading.predicted(first, var_name, y)
        terms = reading.pointwise_log_likelihood(first, found.layout) if y is None else None
        if scored_on == _weighting.LEFT_OUT:
            _weighting.require_terms(first, terms, found.name, len(found.draws), "loo=True")
        sampled = Sampled(found.layout, scored_on, found.draws, terms)
        sampled.gaps = found.gaps
        return sampled
    if y is None:
        raise TypeError("y is needed: the values that were predicted; got None")
    if isinstance(first, xr.Dataset):
        return _of_forecast(forecasts.read_forecast(first), y)
    if hasattr(first, "cdf"):
        return _exact(cast(Distribution, first), y)
    if isinstance(first, xr.DataArray) and (named := reading.by_chain_and_draw(first)) is not None:
        tree = xr.DataTree.from_dict({"predictions": named.to_dataset(name="y")})
        found = reading.predicted(tree, "y", y)
        return Sampled(found.layout, scored_on, found.draws, None)
    drawn, layout = as_floats(first, "draws"), _layout(y)
    lead = drawn.ndim - layout.ndim
    if lead not in (1, 2) or drawn.shape[lead:] != layout.shape or not drawn.size:
        raise ValueError(
            f"draws must have shape (draw, ...) or (chain, draw, ...), ending in y's "
            f"{layout.shape}; got {drawn.shape}"
        )
    if layout.ndim == 1:
        require_column_order(first, "draws", row_labels(y), "y's index")
    for labels, expected in zip(axis_labels(first)[lead:], axis_labels(y), strict=False):
        require_label_order(labels, expected, "draws", "y")
    kept = ~np.isnan(layout.values.ravel())
    drawn = drawn.reshape(-1, layout.size)
    return Sampled(layout, scored_on, drawn if kept.all() else drawn[:, kept], None)


def _layout(y: DataLike) -> xr.DataArray:
    """y with its labels. A single column is taken as a vector."""
    values = as_floats(y, "y", gaps=True)
    if isinstance(y, xr.DataArray):
        return y.copy(data=values)
    values = values[:, 0] if values.shape[1:] == (1,) else values
    dims = ["obs", *(f"obs_{axis}" for axis in range(1, values.ndim))][: values.ndim]
    index = row_labels(y)
    return xr.DataArray(
        values, None if index is None else {"obs": index.to_flat_index().rename("obs")}, dims
    )


def _exact(distribution: Distribution, y: DataLike) -> Exact:
    if not hasattr(distribution, "ppf"):
        raise TypeError(
            f"the predictive needs cdf and ppf, as a frozen SciPy distribution has; "
            f"got a {type(distribution).__name__}"
        )
    layout, shape = _layout(y), np.shape(distribution.ppf(0.5))
    if layout.ndim == 0:
        layout = layout.expand_dims("obs")
    if shape not in ((), (1,), layout.shape):
        raise ValueError(f"y must have the predictive's shape {shape}; got {layout.shape}")
    _require_same_rows(distribution, y)
    return Exact(layout, distribution)


def _require_same_rows(distribution: Distribution, y: DataLike) -> None:
    """Compare y's labels with those of the rows predicted, or of a SciPy distribution's arrays."""
    labelled = [*getattr(distribution, "args", ()), *getattr(distribution, "kwds", {}).values()]
    if (rows := getattr(distribution, "_row_labels", None)) is not None:
        labelled.append(pd.Series(0, rows))
    for part in labelled:
        for found, expected in zip(axis_labels(y), axis_labels(part), strict=False):
            if found is None or expected is None or len(found) != len(expected):
                continue
            if not (are_positions(found) or are_positions(expected)):
                require_label_order(found, expected, "y", "the predictive's rows")
        try:
            require_same_index(y, part, "y", "the predictive")
        except ValueError as disagreement:  # one of the two may have been numbered anew
            warn(f"{disagreement} if the order is right. For now, the rows are paired by position")
            return
