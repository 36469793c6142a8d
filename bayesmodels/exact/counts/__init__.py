"""Distributions of counts that SciPy lacks, or computes too coarsely."""
