"""One number for each group, whose own parameter is drawn from a population."""
