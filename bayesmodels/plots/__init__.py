"""Plots. Each takes `ax=` and returns the axes it drew on."""

import lazy_loader as _lazy_loader

# The public names are those that __init__.pyi imports.
__getattr__, __dir__, __all__ = _lazy_loader.attach_stub(__name__, __file__)
