"""`Regression`: a formula, a family, and the effects of groups."""
