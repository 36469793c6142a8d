"""Exact algorithms: arrays in, small records out. Nothing here knows of PyMC or of labels."""
