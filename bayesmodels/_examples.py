"""The functions that entries of models.yaml name, since YAML cannot hold them."""

from typing import Any


def ar1_transition(phi: Any) -> Any:
    return [[phi]]


def ar1_variance(shock_sd: Any) -> Any:
    return [[shock_sd**2]]
