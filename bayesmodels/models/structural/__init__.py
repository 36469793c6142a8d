"""Structural time series and ARIMA: one series, with states that the augmented filter removes."""
