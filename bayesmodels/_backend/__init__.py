"""The link to PyMC and PyTensor. `types`, `symbolic` and `priors` do not import them."""
