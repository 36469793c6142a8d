"""Emissions that are angles."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy import ndarray
from scipy import integrate, special

from bayesmodels._backend.priors import Standard
from bayesmodels._backend.types import Parameter, Tensor, Values
from bayesmodels._core.description import declare
from bayesmodels._core.parameters import Slot
from bayesmodels.exact.domains import POSITIVE, REAL
from bayesmodels.exact.observations.base import Distribution, weighted_mean
from bayesmodels.models.hmm.data import Observations, Point
from bayesmodels.models.hmm.emissions.common.base import Emission, Outlook, refuse
from bayesmodels.models.hmm.emissions.common.per_state import SHARED
from bayesmodels.models.hmm.emissions.common.slots import per_state
from bayesmodels.models.hmm.priors.circle import Circle, wrapped

if TYPE_CHECKING:
    from bayesmodels.models.hmm._pymc.rows import Rows


@dataclass(frozen=True)
class Angle(Distribution):
    """Von Mises. Its cdf goes round from the direction opposite that of the tightest state."""

    mu: ndarray
    kappa: ndarray
    lower, upper = -np.pi, np.pi

    def log_density(self, y: ndarray) -> ndarray:
        along = np.cos(y) * np.cos(self.mu) + np.sin(y) * np.sin(self.mu)
        return self.kappa * (along - 1) - np.log(2 * np.pi * special.i0e(self.kappa))

    def scores(self, y: ndarray) -> dict[str, ndarray]:
        cos, sin, towards = np.cos(y), np.sin(y), self.resultant()
        across = self.kappa * (sin * np.cos(self.mu) - cos * np.sin(self.mu))
        return {"mu": across, "kappa": cos * np.cos(self.mu) + sin * np.sin(self.mu) - abs(towards)}

    def resultant(self) -> ndarray:
        """The mean of exp(i y)."""
        return special.i1e(self.kappa) / special.i0e(self.kappa) * np.exp(1j * self.mu)

    def cdf(self, y: ndarray) -> ndarray:
        return np.exp(self.log_tails(y)[0])

    def log_tails(self, y: ndarray) -> tuple[ndarray, ndarray]:
        ahead = np.take_along_axis(self.mu, np.argmax(self.kappa, -2, keepdims=True), -2)
        start = wrapped(ahead + np.pi - self.mu)
        stop = start + (y - ahead - np.pi) % (2 * np.pi)
        return _log_arc(start, stop, self.kappa), _log_arc(stop, start + 2 * np.pi, self.kappa)

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> ndarray:
        return wrapped(rng.vonmises(self.mu, self.kappa, shape))

    def moments(self) -> tuple[ndarray, ndarray]:
        """The mean direction, and the square of the circular sd."""
        return wrapped(self.mu), -2 * np.log(np.abs(self.resultant()))

    @classmethod
    def estimate(cls, y: ndarray, weights: ndarray) -> Self:
        """With the approximation of Banerjee and others to the kappa of greatest likelihood."""
        cos, sin = weighted_mean(np.cos(y), weights), weighted_mean(np.sin(y), weights)
        length = np.hypot(cos, sin)
        return cls(np.arctan2(sin, cos), length * (2 - length**2) / (1 - length**2))

    def pymc_arguments(self) -> dict[str, ndarray]:
        return {"mu": self.mu, "kappa": self.kappa}


def _log_arc(start: ndarray, stop: ndarray, kappa: ndarray) -> ndarray:
    """The log probability of an arc, whose ends are measured from the mean and lie in (−π, 3π).

    It is cut wherever the density turns, since the rule is accurate for a peak at an end.
    """
    start, stop, kappa = np.broadcast_arrays(start, stop, kappa)
    edges = np.pi * np.arange(-1, 4)
    low, high = (x.clip(start[..., None], stop[..., None]) for x in (edges[:-1], edges[1:]))
    pieces, logs = np.flatnonzero(low < high), np.full(low.shape, -np.inf)
    for some in np.split(pieces, np.arange(5000, len(pieces), 5000)):
        logs.flat[some] = integrate.tanhsinh(
            lambda t, k: -2 * k * np.sin(t / 2) ** 2,
            low.flat[some],
            high.flat[some],
            args=(kappa.flat[some // 4],),
            log=True,
        ).integral.real
    return special.logsumexp(logs, axis=-1) - np.log(2 * np.pi * special.i0e(kappa))


class VonMises(Emission):
    """Angles in radians, such as an animal's turns.

    In state k, p(y) = exp(kappa[k] · cos(y − mu[k])) / (2π I₀(kappa[k])), where I₀ is a modified
    Bessel function.

    The draws of each state's `mu` lie within π of its mode, so they may pass beyond π and need no
    unwrapping. `y_mean` and `y_sd` are the circular mean and the circular sd.

    Parameters
    ----------
    mu : optional
        (state,), or (state, series). By default uniform on the circle.
    kappa : optional
        Shaped like `mu`. The concentration about `mu`: 0 means no preferred direction. By default
        LogNormal(0, 1.5).
    shared : list of str
        The parameters that are the same in every state.

    Examples
    --------
    >>> import numpy as np, bayesmodels as bm
    >>> turns = bm.emissions.VonMises(mu=[0, np.pi], kappa=2)
    >>> bm.Mixture(2, turns, [0.5, 0.5]).decode([0.2, 3.0, -3.1]).values
    array([0, 1, 1])
    """

    _ARGUMENTS = declare(mu=per_state(), kappa=per_state(POSITIVE), shared=SHARED)
    _DISTRIBUTION = Angle
    _centers: tuple[float, ...] = ()  # of the range that each column is written in
    _ANGLES = ("mu",)
    _COLLAPSE_REMEDY = "Use map() or sample(), use fewer states, or give kappa a value"

    def __init__(
        self, mu: Parameter = None, kappa: Parameter = None, *, shared: Collection[str] = ()
    ) -> None:
        super().__init__(mu=mu, kappa=kappa, shared=shared)

    def _check_together(self) -> None:
        if isinstance(self.mu, float | ndarray) and np.abs(self.mu).max() > 2 * np.pi + 0.01:
            raise ValueError(f"mu must be in radians; got {self.mu}. Convert it with np.radians")

    def _check_data(self, data: Observations) -> None:
        needs = "angles in radians, from −π to π or from 0 to 2π"
        remedy = "If they are in degrees, convert them with np.radians"
        refuse(data, np.abs(data.values) > 2 * np.pi + 0.01, needs, remedy)

    def _slots(self, data: Observations, states: int) -> dict[str, Slot]:
        shape, dims = self._layout(data, states)
        kappa = partial(Standard, "LogNormal", shape, mu=0, sigma=1.5)
        mu = Slot(shape, dims, partial(Circle, shape), REAL)
        return {"mu": mu, "kappa": Slot(shape, dims, kappa, POSITIVE)}

    def _resultant(self, point: Point) -> ndarray:
        return Angle(point["mu"], point["kappa"]).resultant()

    def _y_moments(
        self, data: Observations, point: Point, outlook: Outlook
    ) -> tuple[ndarray, ndarray]:
        mean = outlook.weights[outlook.steps] @ self._resultant(point)
        # Near the mu that pulls hardest, so that draws of it stay in one piece as mu's do.
        pulls = outlook.weights[outlook.steps][..., None] * np.abs(self._resultant(point))
        near = np.take_along_axis(point["mu"], pulls.argmax(axis=1), axis=0)
        with np.errstate(divide="ignore"):
            return wrapped(np.angle(mean), near), np.sqrt(-2 * np.log(np.abs(mean)))

    def _redraw(
        self, data: Observations, point: Point, states: ndarray, rng: np.random.Generator
    ) -> ndarray:
        y = super()._redraw(data, point, states, rng)
        return wrapped(y, np.array(self._centers)) if any(self._centers) else y

    def _for_data(self, data: Observations) -> Self:
        """Its draws run from 0 to 2π where the data do, so that the two can be compared."""
        if not data.n_observed:
            return self
        from_zero = (data.y > np.pi + 0.01).any(axis=1) & ~(data.y < 0).any(axis=1)
        return self._with({}, _centers=tuple((np.pi * from_zero).tolist()))

    def _features(self, data: Observations) -> ndarray:
        return np.vstack([np.cos(data.y), np.sin(data.y)])

    def _has_collapsed(self, data: Observations, point: Point, free: Collection[str]) -> bool:
        return "kappa" in free and not (point["kappa"] < 1e10).all()

    def _position(self, points: Point, reference: Point) -> ndarray:
        towards = self._resultant(points) * np.sqrt(2 + points["kappa"])
        return np.concatenate([towards.real, towards.imag], axis=-1)

    def _table_graph(self, rows: "Rows", values: Values) -> Tensor:
        import pytensor.tensor as pt

        y, mu, kappa = rows.y, values["mu"], values["kappa"]
        constant = -kappa - pt.log(2 * np.pi * pt.ive(0, kappa))
        terms = [(pt.cos(y), kappa * pt.cos(mu)), (pt.sin(y), kappa * pt.sin(mu))]
        return rows.factored([*terms, (pt.ones_like(y), constant)])

    def _draw_graph(self, rows: "Rows", values: Values, path: Tensor) -> Tensor:
        return rows.draws(self._distribution(values), path, "VonMises")
