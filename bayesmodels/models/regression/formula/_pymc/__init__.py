"""This family's Ops, distributions and transforms. Importing any of them loads PyMC."""
