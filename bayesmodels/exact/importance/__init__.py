"""Adaptive importance sampling on scrambled Sobol points, for a density on the whole space."""
