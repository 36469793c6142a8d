"""Running NUTS on a PyMC model. This is the only package that knows of nutpie.

`nuts.sample` chooses between `pm.sample` and `direct`, which compiles a model once for all data.
"""
