"""Classic Bayesian models for PyMC, each with its exact answer.

Names load on first use, so importing the package costs nothing and does not import PyMC.
"""

import lazy_loader as _lazy_loader

from bayesmodels import _stored  # noqa: F401 (it lets older pickles open)

# The public names are those that __init__.pyi imports.
__getattr__, __dir__, __all__ = _lazy_loader.attach_stub(__name__, __file__)
