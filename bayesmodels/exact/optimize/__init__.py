"""Maximising smooth functions."""
