"""Filters and smoothers for a state-space model that is given as plain functions."""
