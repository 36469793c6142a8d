"""Running NUTS. This is the only package that knows of nutpie.

`nuts` chooses between `pm.sample` and `direct`, which samples machine code that serves all data.
That code is a PyMC model's, from `compiled`, or a kernel that needs no PyMC, from `arrays`.
"""
