"""Anyone's PyMC model as functions of many points at once."""
