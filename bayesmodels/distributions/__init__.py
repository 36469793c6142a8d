"""Likelihoods with the latent states integrated out, for use in any PyMC model."""

import typing as _typing

from bayesmodels._lazy import lazy_names as _lazy_names

if _typing.TYPE_CHECKING:
    from bayesmodels.models.hmm._pymc.hidden_markov import HiddenMarkov
    from bayesmodels.models.kalman._pymc.linear_gaussian import LinearGaussian

__all__ = ["HiddenMarkov", "LinearGaussian"]

# The exact verbs pass through this package, and must not import PyMC on the way.
__getattr__ = _lazy_names(
    "bayesmodels.models",
    {"HiddenMarkov": "hmm._pymc.hidden_markov", "LinearGaussian": "kalman._pymc.linear_gaussian"},
)


def __dir__() -> list[str]:
    return list(__all__)
