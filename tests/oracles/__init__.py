"""Slow, obvious code that reaches each answer by another route. Imports nothing of the package."""
