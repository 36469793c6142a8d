"""Probabilistic principal components."""

from functools import partial

from bayesmodels._stored import old_name

__getattr__ = partial(old_name, __name__)  # this was a module when format 1 was written
