"""Likelihoods with the latent states integrated out, for use in any PyMC model."""

import lazy_loader as _lazy_loader

# Older pickles pass through this package, and must not import PyMC on the way. The names are listed
# again in __init__.pyi, since lazy_loader reads only stubs that import from their own package.
__getattr__, __dir__, __all__ = _lazy_loader.attach(
    "bayesmodels.models",
    submod_attrs={
        "hmm._pymc.hidden_markov": ["HiddenMarkov"],
        "kalman._pymc.linear_gaussian": ["LinearGaussian"],
    },
)
