"""The functions that entries of models.yaml name, since YAML cannot hold them."""

from bayesmodels._backend.types import Operand, Tensor


def ar1_transition(phi: Operand) -> list[list[Operand]]:
    return [[phi]]


def ar1_variance(shock_sd: Operand) -> list[list[Operand]]:
    return [[shock_sd**2]]


def velocity_drift(east_drift_sd: Operand, north_drift_sd: Operand) -> list[list[Operand]]:
    """What a wandering velocity adds in one step, to the position and velocity on each axis."""
    east, north = east_drift_sd**2, north_drift_sd**2
    return [
        [east / 3, east / 2, 0, 0],
        [east / 2, east, 0, 0],
        [0, 0, north / 3, north / 2],
        [0, 0, north / 2, north],
    ]


def position_noise(east_noise_sd: Operand, north_noise_sd: Operand) -> list[Operand]:
    return [east_noise_sd**2, north_noise_sd**2]


def stay(state: Tensor, t: Tensor) -> Tensor:
    return state


def counts_at_log_rate(state: Tensor, t: Tensor) -> Tensor:
    import pymc as pm

    return pm.Poisson.dist(pm.math.exp(state))


def drift(drift_sd: Tensor) -> Tensor:
    import pymc as pm

    return pm.Normal.dist(0, drift_sd)
