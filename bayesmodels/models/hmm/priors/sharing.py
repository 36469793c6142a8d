"""A parameter that is the same in every state, and so has no axis for the states."""

from copy import copy

from bayesmodels._backend.priors import Prior
from bayesmodels._core.categories.dirichlet import DirichletRows
from bayesmodels._core.parameters import Slot
from bayesmodels.exact.domains import Domain, Interval
from bayesmodels.exact.hmm.simplex import Simplex
from bayesmodels.models.hmm.priors.arrays import StackedCovariances, Wisharts


def shared_slot(slot: Slot) -> Slot:
    """From the parameter's slot in a model with one state."""
    default = slot.default
    return Slot(
        slot.shape[1:],
        slot.dims[1:],
        default and (lambda: _shared_prior(default())),
        slot.domain and shared_domain(slot.domain, slot.shape[1:]),
    )


def shared_domain(domain: Domain, shape: tuple[int, ...]) -> Domain:
    if isinstance(domain, Interval) and not shape:
        return domain.entries((1,))[0]
    if isinstance(domain, Simplex):
        return Simplex(domain.free[0], domain.fixed[0])
    return domain._one if isinstance(domain, StackedCovariances) else domain


def _shared_prior(prior: Prior) -> Prior:
    """The arguments of a default prior have no axis for the states either."""
    if isinstance(prior, DirichletRows):
        return DirichletRows(prior.alpha[0])
    if isinstance(prior, Wisharts):
        return prior._one
    one = copy(prior)
    one.shape = prior.shape[1:]
    return one
