"""Gaussian rows whose covariance is of low rank plus noise."""
