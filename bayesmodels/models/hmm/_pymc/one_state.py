"""A user's PyMC distribution for one state, as functions of arrays."""

import threading
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy import ndarray
from pymc.distributions.shape_utils import change_dist_size
from pymc.pytensorf import find_rng_nodes, reseed_rngs
from scipy import integrate, special

from bayesmodels._backend import user_priors
from bayesmodels._backend.extension_points import family_name
from bayesmodels._backend.graphs import ArrayFunction, is_random, numpy_function, random_ancestors
from bayesmodels._backend.support import has_point_mass
from bayesmodels._backend.symbolic import is_symbolic
from bayesmodels._backend.types import Tensor
from bayesmodels._core.provenance import trial_value

type Values = Sequence[float] | ndarray

_LEVELS = [0, 0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99, 1]  # at which an integral is cut into pieces
_MOST_TERMS = 10**7


@lru_cache(maxsize=64)
def one_state(function: Callable[..., Tensor], names: tuple[str, ...]) -> "OneState":
    return OneState(function, names)


class OneState:
    """Each method takes the parameters' `values`, in the order of their names."""

    def __init__(self, function: Callable[..., Tensor], names: tuple[str, ...]) -> None:
        self._function, self._inputs = function, [pt.dscalar(name) for name in names]
        with pm.Model(model=None):
            made = function(**dict(zip(names, self._inputs, strict=True)))
        if not (is_symbolic(made) and is_random(made)) or made.name is not None or made.ndim:
            raise TypeError(
                "function must return an unnamed PyMC distribution of one number, such as "
                f"pm.Laplace.dist(mu, b); got {made!r} with {getattr(made, 'ndim', 'no')} axes"
            )
        if named := random_ancestors([made])[0]:
            raise ValueError(f"function uses the variable {named[0].name!r}; pass it in parameters")
        self._made, self._y, self._lock = made, pt.dvector("y"), threading.Lock()
        self.discrete, self.name = not made.dtype.startswith("float"), family_name(made.owner.op)

    def _at(self, values: Values) -> Tensor:
        pairs = zip(self._inputs, values, strict=True)
        return self._function(**{x.name: pt.constant(np.float64(value)) for x, value in pairs})

    @property
    def _trial(self) -> ndarray:
        return np.array([trial_value(x.name, ()) for x in self._inputs])

    @cached_property
    def fixed_support(self) -> tuple[float, float] | None:
        """The ends of a continuous support, unless they move with the parameters."""
        if self.discrete:
            return None
        first, second = (self._support(self._trial + shift) for shift in (0, 0.11))
        return first if first == second else None

    def _support(self, values: Values) -> tuple[float, float]:
        ends = user_priors.bounds(self._at(values)) if not self._has_atoms else None
        return (-np.inf, np.inf) if ends is None else (float(ends[0]), float(ends[1]))

    @cached_property
    def _has_atoms(self) -> bool:
        return has_point_mass(self._at(self._trial))

    def _of_y(self, graph: Callable[[Tensor, Tensor], Tensor]) -> ArrayFunction:
        return numpy_function(
            [self._y, *self._inputs], [graph(self._made, self._y.astype(self._made.dtype))]
        )

    @cached_property
    def _logp(self) -> ArrayFunction:
        return self._of_y(pm.logp)

    def log_density(self, y: ndarray, values: Values) -> ndarray:
        logs = self._logp(np.ravel(y), *values)[0]
        return np.broadcast_to(logs, np.size(y)).reshape(np.shape(y))

    def allows(self, y: float) -> bool:
        """Whether the density there is finite and above 0, as at an end it may never be."""
        return bool(np.isfinite(self.log_density(np.array([y]), self._trial)[0]))

    @cached_property
    def _draws(self) -> tuple[ArrayFunction, list[Tensor]]:
        draws = change_dist_size(self._made, (count := pt.lscalar("count"),))
        return numpy_function([count, *self._inputs], [draws]), find_rng_nodes([draws])

    def draw(self, count: int, values: Values, rng: np.random.Generator) -> ndarray:
        function, streams = self._draws
        with self._lock:
            reseed_rngs(streams, int(rng.integers(2**62)))
            return function(count, *values)[0].astype(float)

    # What PyMC has no formula for.

    def _landmarks(self, values: Values) -> ndarray:
        """Points that span the mass, with every value that has a mass of its own among them."""
        draws = self.draw(4000, values, np.random.default_rng(0))
        distinct, counts = np.unique(draws, return_counts=True)
        atoms = distinct[(counts > 1) & self._has_atoms]
        return np.union1d(np.quantile(draws, _LEVELS, method="lower"), atoms)

    def _whole_numbers(self, values: Values, also: ndarray) -> tuple[ndarray, ndarray]:
        """All those that have any mass to speak of, and `also`, with their log probabilities."""
        low, high = (end(np.r_[self._landmarks(values), also]) for end in (np.min, np.max))
        while high - low < _MOST_TERMS:
            low, high = low - (high - low) - 10, high + (high - low) + 10
            logs = self.log_density(y := np.arange(low, high + 1), values)
            if not logs[[0, -1]].max() > np.min(logs[(also - low).astype(int)], initial=0) - 50:
                return y, logs
        raise ValueError(f"function's {self.name} has too long a tail to be summed")

    def _log_integral(
        self, values: Values, low: ndarray, high: ndarray, middle: float = 0, power: int = 0
    ) -> ndarray:
        """Of the density times |y − middle| ** power. It is NaN if it does not settle."""

        def logs(y: ndarray) -> ndarray:
            factor = special.xlogy(power, abs(y - middle))
            return np.fmax(self.log_density(y, values) + factor, -1e300)

        found = integrate.tanhsinh(logs, low, high, log=True, rtol=np.log(1e-9))
        settled = found.success | (found.error.real < found.integral.real - 14)
        has_mass = (low < high) & ~(found.integral.real < -1e200)
        return np.where(has_mass, np.where(settled, found.integral.real, np.nan), -np.inf)

    def _pieces(self, values: Values, also: ndarray) -> tuple[ndarray, ndarray]:
        """The edges of the stretches to integrate over, and the log mass on each edge."""
        marks, ends = self._landmarks(values), self._support(values)
        edges = np.union1d(np.r_[marks, also], ends)
        masses = np.full(len(edges), -np.inf)
        if self._has_atoms:
            draws = self.draw(4000, values, np.random.default_rng(0))
            atoms = np.array([np.sum(draws == edge) > 1 for edge in edges])
            masses[atoms] = self.log_density(edges[atoms], values)
        return edges, masses

    def moments(self, values: Values) -> tuple[float, float]:
        """The mean and the variance; NaN if the tails are too heavy for them."""
        if self.discrete:
            y, logs = self._whole_numbers(values, np.empty(0))
            mean = np.exp(logs) @ y
            return mean, np.exp(logs) @ (y - mean) ** 2
        edges, masses = self._pieces(values, np.empty(0))
        middle, atoms = edges[len(edges) // 2], masses > -np.inf
        raw = []
        for power in (1, 2):
            sizes = self._log_integral(values, edges[:-1], edges[1:], middle, power)
            signs = np.where(edges[:-1] < middle, -1, 1) ** power
            raw.append(
                signs @ np.exp(sizes) + np.exp(masses[atoms]) @ (edges[atoms] - middle) ** power
            )
        return middle + raw[0], raw[1] - raw[0] ** 2

    def log_cuts(self, y: ndarray, values: Values) -> tuple[ndarray, ...]:
        """The logs of the density at y, and of P(Y < y), P(Y > y) and P(Y = y)."""
        if self.discrete:
            edges, masses = self._whole_numbers(values, y[np.isfinite(self.log_density(y, values))])
            between = np.full(len(edges) - 1, -np.inf)
        else:
            edges, masses = self._pieces(values, y)
            between = self._log_integral(values, edges[:-1], edges[1:])
        at = np.searchsorted(edges, y).clip(max=len(edges) - 1)
        below = np.logaddexp.accumulate(np.r_[-np.inf, np.logaddexp(masses[:-1], between)])
        from_the_top = np.r_[np.logaddexp(masses[1:], between), -np.inf][::-1]
        above = np.logaddexp.accumulate(from_the_top)[::-1]
        if not abs(special.logsumexp([below[-1], masses[-1]])) < 1e-5:
            shown = np.round(values, 6).tolist()
            raise ValueError(f"function's {self.name} could not be integrated at {shown}")
        return self.log_density(y, values), below[at], above[at], masses[at]
