"""Running NUTS on a PyMC model. This is the only package that knows of nutpie."""
