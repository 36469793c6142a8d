"""Priors for parameters that have a value in each state. None loads PyMC until a model is built."""
