"""Plots. Each takes `ax=` and returns the axes it drew on."""

__all__: list[str] = []
