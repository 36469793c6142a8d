"""The functions that entries of models.yaml name, since YAML cannot hold them."""

from bayesmodels._backend.types import Operand, Tensor


def ar1_transition(phi: Operand) -> list[list[Operand]]:
    return [[phi]]


def ar1_variance(shock_sd: Operand) -> list[list[Operand]]:
    return [[shock_sd**2]]


def stay(state: Tensor, t: Tensor) -> Tensor:
    return state


def counts_at_log_rate(state: Tensor, t: Tensor) -> Tensor:
    import pymc as pm

    return pm.Poisson.dist(pm.math.exp(state))


def drift(drift_sd: Tensor) -> Tensor:
    import pymc as pm

    return pm.Normal.dist(0, drift_sd)
