"""Integrating a density of a few unknowns."""
