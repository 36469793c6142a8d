"""Judging forecasts against what happened: backtests, and the impact of an event."""
