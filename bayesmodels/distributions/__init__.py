"""Likelihoods with the latent states integrated out, for use in any PyMC model."""

import typing as _typing

from bayesmodels._lazy import lazy_names as _lazy_names

if _typing.TYPE_CHECKING:
    from bayesmodels.distributions.hidden_markov import HiddenMarkov
    from bayesmodels.distributions.linear_gaussian import LinearGaussian

__all__ = ["HiddenMarkov", "LinearGaussian"]

# The exact verbs pass through this package, and must not import PyMC on the way.
__getattr__ = _lazy_names(
    __name__, {"HiddenMarkov": "hidden_markov", "LinearGaussian": "linear_gaussian"}
)


def __dir__() -> list[str]:
    return list(__all__)
