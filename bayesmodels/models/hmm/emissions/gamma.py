"""Gamma emissions, which may also be exactly zero."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy import ndarray
from scipy import special

from bayesmodels._backend.priors import Prior, Standard
from bayesmodels._backend.types import Parameter, Tensor, Values
from bayesmodels._core.description import declare
from bayesmodels._core.parameters import Kind, Slot, data_scale, kind_of
from bayesmodels.exact.domains import POSITIVE, UNIT
from bayesmodels.exact.observations.base import Distribution, weighted_mean
from bayesmodels.models.hmm.data import Observations, Point
from bayesmodels.models.hmm.emissions.common.base import Emission, refuse
from bayesmodels.models.hmm.emissions.common.per_state import SHARED
from bayesmodels.models.hmm.emissions.common.slots import per_state
from bayesmodels.models.hmm.priors.relative import Relative

if TYPE_CHECKING:
    from bayesmodels.models.hmm._pymc.rows import Rows


@dataclass(frozen=True)
class HurdleGamma(Distribution):
    """`mean` and `sd` are those of the values that are not zero."""

    mean: ndarray
    sd: ndarray
    zero_probability: ndarray
    lower = 0

    def shape_and_rate(self) -> tuple[ndarray, ndarray]:
        return (self.mean / self.sd) ** 2, self.mean / self.sd**2

    def log_density(self, y: ndarray) -> ndarray:
        shape, rate = self.shape_and_rate()
        constant = np.log1p(-self.zero_probability) + shape * np.log(rate) - special.gammaln(shape)
        logs = constant + (shape - 1) * np.log(y) - rate * y
        return np.where(y > 0, logs, self.log_mass(y)) if (y <= 0).any() else logs

    def log_mass(self, y: ndarray) -> ndarray:
        return np.where(y == 0, np.log(self.zero_probability), -np.inf)

    def scores(self, y: ndarray) -> dict[str, ndarray]:
        (shape, rate), zero = self.shape_and_rate(), y == 0
        by_shape = np.where(zero, 0, shape * (np.log(y) + np.log(rate) - special.digamma(shape)))
        by_rate = np.where(zero, 0, shape - rate * y)  # both are slopes in a logarithm
        return {
            "mean": (2 * by_shape + by_rate) / self.mean,
            "sd": -2 * (by_shape + by_rate) / self.sd,
            "zero_probability": 1 / (self.zero_probability - ~zero),
        }

    def cdf(self, y: ndarray) -> ndarray:
        return np.exp(self.log_tails(y)[0]) + np.exp(self.log_mass(y))

    def log_tails(self, y: ndarray) -> tuple[ndarray, ndarray]:
        (shape, rate), zero = self.shape_and_rate(), self.zero_probability
        z = rate * np.maximum(y, 0)
        below, above = np.log(special.gammainc(shape, z)), np.log(special.gammaincc(shape, z))
        # Where those underflow, the first terms of their series take over.
        lead = shape * np.log(z) - z - special.gammaln(shape)
        below = np.where(
            below > -600, below, lead + np.log(special.hyp1f1(1, shape + 1, z) / shape)
        )
        above = np.where(
            above > -600, above, lead - np.log(z - shape + 1 + (shape - 1) / (z - shape + 3))
        )
        zeros = np.where(y > 0, np.log(zero), -np.inf)
        return np.logaddexp(zeros, np.log1p(-zero) + below), np.log1p(-zero) + above

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> ndarray:
        """A draw that underflows is the least positive number, since 0 means something else."""
        size, rate = self.shape_and_rate()
        y = np.maximum(rng.standard_gamma(size, shape) / rate, np.finfo(float).tiny)
        return y * (rng.random(shape) >= self.zero_probability)

    def moments(self) -> tuple[ndarray, ndarray]:
        zero = self.zero_probability
        return (1 - zero) * self.mean, (1 - zero) * (self.sd**2 + zero * self.mean**2)

    @classmethod
    def estimate(cls, y: ndarray, weights: ndarray) -> Self:
        """With Thom's approximation to the shape of greatest likelihood."""
        positive, own = y[y > 0], weights[..., y > 0]
        mean = weighted_mean(positive, own)
        gap = np.log(mean) - weighted_mean(np.log(positive), own)
        shape = (1 + np.sqrt(1 + 4 * gap / 3)) / (4 * gap)
        return cls(mean, mean / np.sqrt(shape), (weights @ (y == 0) + 0.25) / (weights.sum(-1) + 1))

    def pymc_arguments(self) -> dict[str, ndarray]:
        return {"psi": 1 - self.zero_probability, "mu": self.mean, "sigma": self.sd}

    def scipy_arguments(self) -> dict[str, ndarray]:
        shape, rate = self.shape_and_rate()
        return {"a": shape, "scale": 1 / rate}


class Gamma(Emission):
    """Positive amounts, such as the lengths of an animal's steps, which may also be exactly zero.

    In state k, y is 0 with probability `zero_probability[k]`. Otherwise it is gamma distributed
    with the mean `mean[k]` and the standard deviation `sd[k]`.

    Parameters
    ----------
    mean, sd : optional
        (state,), or (state, series). By default `mean` is log-normal, scaled to the positive values
        of y, and `sd` is a log-normal multiple of it.
    zero_probability : optional
        Shaped like `mean`. With None it is learned, under a Beta(1, 9) prior.
    shared : list of str
        The parameters that are the same in every state.

    Examples
    --------
    >>> import bayesmodels as bm
    >>> steps = bm.emissions.Gamma(mean=[0.3, 5], sd=[0.3, 2], zero_probability=[0.1, 0])
    >>> bm.Mixture(2, steps, [0.5, 0.5]).decode([0.2, 4.1, 0]).values
    array([0, 1, 0])
    """

    _ARGUMENTS = declare(
        mean=per_state(POSITIVE, open_ends=True),
        sd=per_state(POSITIVE, open_ends=True),
        zero_probability=per_state(UNIT),
        shared=SHARED,
    )
    _DISTRIBUTION = HurdleGamma
    _SCALES = ("sd",)

    def __init__(
        self,
        mean: Parameter = None,
        sd: Parameter = None,
        zero_probability: Parameter = 0,
        *,
        shared: Collection[str] = (),
    ) -> None:
        super().__init__(mean=mean, sd=sd, zero_probability=zero_probability, shared=shared)

    @property
    def _has_zeros(self) -> bool:
        return kind_of(self.zero_probability) is not Kind.KNOWN or bool(
            np.any(self.zero_probability)
        )

    @property
    def _family(self) -> str | None:
        return None if self._has_zeros else "gamma"

    def _check_data(self, data: Observations) -> None:
        remedy = "If that stands for a missing value, write NaN"
        refuse(data, data.values < 0, "amounts that are not negative", remedy)
        remedy = (
            "To allow zeros, use Gamma(zero_probability=None), which learns how common they are"
        )
        refuse(data, (data.values == 0) & (not self._has_zeros), "positive amounts", remedy)

    def _slots(self, data: Observations, states: int) -> dict[str, Slot]:
        shape, dims = self._layout(data, states)

        def default(name: str) -> Prior:
            """From the 10% and 90% points of the positive values, in logarithms."""
            ends = [data.positive_quantiles(level) for level in (0.1, 0.9)]
            low, high = np.log(
                [[data_scale(x, name, "are not all 0") for x in end] for end in ends]
            )
            middle, half = np.reshape([(low + high) / 2, (high - low) / 2], (2, *shape[1:]))
            level = partial(Standard, "LogNormal", shape, sigma=np.hypot(half, 1))
            shift = np.log(np.clip(half / states, 1e-4, 0.5)) * (name == "sd")
            # Independent priors would often make sd many times the mean, and y all but zero.
            if name == "sd" and self.mean is None and not {"mean", "sd"} & {*self._shared}:
                return Relative("mean", level(mu=middle), shift)
            return level(mu=middle + shift)

        slots = {k: Slot(shape, dims, partial(default, k), POSITIVE) for k in ("mean", "sd")}
        zeros = partial(Standard, "Beta", shape, alpha=1, beta=9)
        return slots | {"zero_probability": Slot(shape, dims, zeros, UNIT)}

    def _features(self, data: Observations) -> ndarray:
        return np.log(data.y + data.positive_quantiles(0.01)[:, None] + 1e-300)

    def _has_collapsed(self, data: Observations, point: Point, free: Collection[str]) -> bool:
        return "sd" in free and not (point["sd"] > 1e-5 * point["mean"]).all()

    def _collapsible(self, data: Observations) -> list[ndarray]:
        return [x[x > 0] for x in data.observed_columns()]

    def _position(self, points: Point, reference: Point) -> ndarray:
        relative = np.exp(np.log(reference["sd"] / reference["mean"]).mean(axis=0))
        logs = np.log(points["mean"]) / relative, np.log(points["sd"] / points["mean"])
        return np.concatenate([*logs, 2 * np.sqrt(points["zero_probability"])], axis=-1)

    def _table_graph(self, rows: "Rows", values: Values) -> Tensor:
        import pytensor.tensor as pt

        y, zero = rows.y, values["zero_probability"]
        shape, rate = HurdleGamma(values["mean"], values["sd"], zero).shape_and_rate()
        constant = pt.log1p(-zero) + shape * pt.log(rate) - pt.gammaln(shape)
        terms = [(y > 0, constant), (pt.log(y + pt.eq(y, 0)), shape - 1), (y, -rate)]
        return rows.factored([*terms, (pt.eq(y, 0), pt.switch(zero > 0, pt.log(zero), -1e300))])
