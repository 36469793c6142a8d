"""Priors for covariance matrices and ordered states. None loads PyMC."""

import numpy as np
from scipy import special

from bayesmodels._backend.priors import Prior, Wishart
from bayesmodels._backend.types import Tensor, Values
from bayesmodels.exact.domains import Covariances, Domain, Interval


class Wisharts(Prior):
    """`count` independent Wishart matrices, whose mean is diagonal with the sds `scale`."""

    def __init__(self, count: int, scale: np.ndarray) -> None:
        nu = len(scale) + 2
        self._one, self._scale = Wishart(nu, np.diag(scale**2) / nu), scale
        self.shape = (count, *self._one.shape)

    @property
    def domain(self) -> Domain:
        return StackedCovariances(self._scale)

    def log_density(self, x: np.ndarray, others: Values) -> np.ndarray:
        each = self._one.log_density(x.reshape(-1, *self._one.shape), others)
        return each.reshape(len(x), -1).sum(axis=1)

    def draw(self, count: int, rng: np.random.Generator, others: Values) -> np.ndarray:
        return self._one.draw(count * self.shape[0], rng, others).reshape(count, *self.shape)

    def typical(self) -> np.ndarray:
        return np.broadcast_to(self._one.typical(), self.shape)

    def distribution(self) -> Tensor:
        from pymc.distributions.shape_utils import change_dist_size

        return change_dist_size(self._one.distribution(), self.shape[:1])

    def __repr__(self) -> str:
        return repr(self._one)


class StackedCovariances:
    """`Covariances`, one for each state."""

    def __init__(self, scale: np.ndarray) -> None:
        self._one = Covariances(scale)

    def constrain(self, u: np.ndarray) -> np.ndarray:
        matrices = self._one.constrain(u.reshape(-1, u.shape[-1]))
        return matrices.reshape(*u.shape[:2], *matrices.shape[1:])

    def unconstrain(self, x: np.ndarray) -> np.ndarray:
        return self._one.unconstrain(x.reshape(-1, *x.shape[2:])).reshape(*x.shape[:2], -1)

    def log_jacobian(self, u: np.ndarray) -> np.ndarray:
        return self._one.log_jacobian(u.reshape(-1, u.shape[-1])).reshape(u.shape[:2]).sum(axis=1)


class Ordered(Prior):
    """A prior that treats all states alike, kept to where one `entry` rises from state to state."""

    def __init__(self, base: Prior, entry: int) -> None:
        self.base, self.entry, self.shape, self.proper = base, entry, base.shape, base.proper

    def _keys(self, x: np.ndarray) -> np.ndarray:
        return x.reshape(len(x), self.shape[0], -1)[..., self.entry]

    @property
    def domain(self) -> Domain:
        return self.base.domain

    def log_density(self, x: np.ndarray, others: Values) -> np.ndarray:
        inside = (np.diff(self._keys(x)) >= 0).all(axis=1)
        density = self.base.log_density(x, others) + special.gammaln(self.shape[0] + 1)
        return np.where(inside, density, -np.inf)

    def draw(self, count: int, rng: np.random.Generator, others: Values) -> np.ndarray:
        x = self.base.draw(count, rng, others)
        return x[np.arange(count)[:, None], np.argsort(self._keys(x), axis=1)]

    def typical(self) -> np.ndarray:
        return self.base.typical()

    def distribution(self) -> Tensor:
        return self.base.distribution()

    def textbook(self, others: Values) -> Tensor:
        """Rows of probabilities have no order in any PyMC model; `sample` sorts their draws."""
        import pytensor.tensor as pt
        from pymc.distributions.distribution import support_point

        from bayesmodels._backend.start_transforms import in_order
        from bayesmodels._backend.started_priors import starting_at

        if (interval := support(self.base)) is None:
            return self.base.textbook(others)
        base = self.distribution()
        tied = self.typical() if self.base.stands_alone else support_point(base)
        transform, start = in_order(interval, pt.specify_shape(tied, self.shape), self.entry)
        return starting_at(base, pt.specify_shape(start, self.shape), transform, self.entry)

    def require_density(self) -> None:
        self.base.require_density()

    def warn_of_hole(self) -> None:
        self.base.warn_of_hole()

    def __repr__(self) -> str:
        by = f" of column {self.entry}" if len(self.shape) > 1 else ""
        return f"{self.base!r}, in increasing order{by}"


def support(prior: Prior) -> Interval | None:
    """The interval that every entry lies in, if all entries are bounded on the same sides."""
    if prior.stands_alone:
        domain = prior.domain
        ends = (domain.lower, domain.upper) if isinstance(domain, Interval) else None
    else:
        from bayesmodels._backend.user_priors import bounds

        ends = bounds(prior.distribution())
    if ends is None or any(np.isfinite(end).any() != np.isfinite(end).all() for end in ends):
        return None
    return Interval(*ends)
