"""Gaussian effects of groups, integrated out by a sparse factorisation.

docs/mixed-models.md has the algebra.
"""
