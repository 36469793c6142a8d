"""The functions that entries of models.yaml name, since YAML cannot hold them."""

from typing import Any


def ar1_transition(phi: Any) -> Any:
    return [[phi]]


def ar1_variance(shock_sd: Any) -> Any:
    return [[shock_sd**2]]


def stay(state: Any, t: Any) -> Any:
    return state


def counts_at_log_rate(state: Any, t: Any) -> Any:
    import pymc as pm

    return pm.Poisson.dist(pm.math.exp(state))


def drift(drift_sd: Any) -> Any:
    import pymc as pm

    return pm.Normal.dist(0, drift_sd)
