"""Checks that a sampler is right: against the exact posterior, and by simulation."""
