"""Gaussian effects of groups, integrated out by a sparse factorisation.

docs/methods/regression.md has the algebra.
"""
