"""Priors, as the exact verbs and the PyMC model each need them. This module does not load PyMC."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from scipy import special, stats

from bayesmodels._backend.types import Tensor, Values
from bayesmodels.exact.domains import POSITIVE, UNIT, Covariances, Domain, Interval

if TYPE_CHECKING:
    from pymc.logprob.transforms import Transform

    from bayesmodels._backend.scope import Scope


class Prior(ABC):
    """The prior of one parameter. `others` holds the parameters that it may depend on."""

    shape: tuple[int, ...]
    proper = True
    stands_alone = True  # False if it depends on a variable of an enclosing model

    @property
    @abstractmethod
    def domain(self) -> Domain:
        """Its support."""

    @abstractmethod
    def log_density(self, x: np.ndarray, others: Values) -> np.ndarray:
        """One number for each value in a stack."""

    @abstractmethod
    def draw(self, count: int, rng: np.random.Generator, others: Values) -> np.ndarray:
        """A stack of draws."""

    @abstractmethod
    def typical(self) -> np.ndarray:
        """A value in the bulk."""

    @abstractmethod
    def distribution(self) -> Tensor:
        """A new unnamed PyMC distribution of this prior's shape."""

    def register(self, scope: "Scope", name: str, dims: tuple[str, ...], others: Values) -> Tensor:
        """Add the parameter to a PyMC model."""
        return scope.variable(name, self.distribution(), dims)

    def textbook(self, others: Values) -> Tensor:
        """`distribution` given a model's variables, with nothing in it that helps a sampler."""
        return self.distribution()

    def transform(self, textbook: Tensor) -> "Transform | None":
        """The plainest map from the support of `textbook` to all of space."""
        from bayesmodels._backend.extension_points import default_transform

        return default_transform(textbook)

    def components(self) -> np.ndarray:
        """For a mixture, a row of the 16%, 50% and 84% points of each component, however rare."""
        return np.empty((0, 3))

    def require_density(self) -> None:  # noqa: B027 (most priors have nothing to check)
        """Refuse a prior with a point mass."""

    def warn_of_hole(self) -> None:  # noqa: B027
        """Warn if the support is in several parts, between which small steps cannot pass."""

    def named_as(self, family: str) -> list[np.ndarray] | None:
        """The arguments, in PyMC's order, if this is the PyMC distribution of that name."""
        return None


type _Frozen = tuple[stats.distributions.rv_frozen, Domain]

# PyMC's name and arguments, to SciPy's distribution and its support.
_FAMILIES: dict[str, Callable[..., _Frozen]] = {
    "Beta": lambda alpha, beta: (stats.beta(alpha, beta), UNIT),
    "Gamma": lambda alpha, beta: (stats.gamma(alpha, scale=1 / beta), POSITIVE),
    "HalfCauchy": lambda beta: (stats.halfcauchy(scale=beta), POSITIVE),
    "HalfNormal": lambda sigma: (stats.halfnorm(scale=sigma), POSITIVE),
    "LogNormal": lambda mu, sigma: (stats.lognorm(sigma, scale=np.exp(mu)), POSITIVE),
    "Normal": lambda mu, sigma: (stats.norm(mu, sigma), Interval(center=mu, scale=sigma)),
    "Pareto": lambda alpha, m: (stats.pareto(alpha, scale=m), Interval(m)),
    "Uniform": lambda lower, upper: (stats.uniform(lower, upper - lower), Interval(lower, upper)),
}


class Standard(Prior):
    """Independent entries from a family that SciPy and PyMC both have: the default priors."""

    def __init__(self, family: str, shape: tuple[int, ...] = (), **arguments: ArrayLike) -> None:
        self.family, self.shape = family, shape
        in_order = inspect.signature(_FAMILIES[family]).bind(**arguments).arguments
        self.arguments = {key: np.asarray(value, dtype=float) for key, value in in_order.items()}

    @cached_property
    def _scipy(self) -> _Frozen:
        return _FAMILIES[self.family](**self.arguments)

    @property
    def domain(self) -> Domain:
        return self._scipy[1]

    def log_density(self, x: np.ndarray, others: Values) -> np.ndarray:
        return self._scipy[0].logpdf(x).reshape(len(x), -1).sum(axis=1)

    def draw(self, count: int, rng: np.random.Generator, others: Values) -> np.ndarray:
        return self._scipy[0].rvs(size=(count, *self.shape), random_state=rng)

    def typical(self) -> np.ndarray:
        return np.broadcast_to(self._scipy[0].median(), self.shape)

    def distribution(self) -> Tensor:
        import pymc as pm

        from bayesmodels._backend.scope import as_model_input

        arguments = {key: as_model_input(value) for key, value in self.arguments.items()}
        return getattr(pm, self.family).dist(**arguments, shape=self.shape)

    def named_as(self, family: str) -> list[np.ndarray] | None:
        return list(self.arguments.values()) if family == self.family else None

    def __repr__(self) -> str:
        listed = ", ".join(f"{key}={brief(value)}" for key, value in self.arguments.items())
        return f"{self.family}({listed})"


class Wishart(Prior):
    """The default prior of a covariance matrix, whose mean is `nu` times `scale`."""

    def __init__(self, nu: int, scale: np.ndarray) -> None:
        self.nu, self.scale, self.shape = nu, scale, scale.shape

    @property
    def domain(self) -> Domain:
        return Covariances(np.sqrt(np.diag(self.typical())))

    def log_density(self, x: np.ndarray, others: Values) -> np.ndarray:
        usable = np.isfinite(x).all(axis=(1, 2)) & (np.linalg.slogdet(np.nan_to_num(x))[0] > 0)
        usable &= (np.einsum("kii->ki", x) > 0).all(axis=1)
        sds = np.sqrt(np.einsum("kii->ki", x[usable]))
        usable[usable] = np.linalg.eigvalsh(x[usable] / sds[:, None] / sds[..., None])[:, 0] > 0
        n, out = len(self.scale), np.full(len(x), -np.inf)
        # SciPy's density takes one matrix at a time, which is slow for thousands of draws.
        constant = special.multigammaln(self.nu / 2, n)
        constant += self.nu / 2 * np.linalg.slogdet(2 * self.scale)[1]
        traces = np.einsum("ij,kji->k", np.linalg.inv(self.scale), x[usable])
        out[usable] = ((self.nu - n - 1) * np.linalg.slogdet(x[usable])[1] - traces) / 2 - constant
        return out

    def draw(self, count: int, rng: np.random.Generator, others: Values) -> np.ndarray:
        return stats.wishart.rvs(self.nu, self.scale, count, rng).reshape(count, *self.shape)

    def typical(self) -> np.ndarray:
        return self.nu * self.scale

    def distribution(self) -> Tensor:
        import pymc as pm

        from bayesmodels._backend.scope import as_model_input

        return pm.Wishart.dist(self.nu, scale_chol=as_model_input(np.linalg.cholesky(self.scale)))

    def __repr__(self) -> str:
        return f"Wishart(nu={self.nu}, V={brief(self.scale)})"


def brief(value: object) -> str:
    """An array, short enough for one line."""
    array = np.asarray(value)
    if array.size > 12:
        return f"<array of shape {array.shape}>"
    text = np.array2string(array, separator=", ", formatter={"float_kind": "{:.6g}".format})
    return " ".join(text.split())
