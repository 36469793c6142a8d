"""The version of the package, and of the layout of a saved fit."""

__version__ = "0.1.0"

FORMAT_VERSION = 1
