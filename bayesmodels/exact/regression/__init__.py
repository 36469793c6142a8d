"""Least squares, and the likelihoods of other regressions."""
