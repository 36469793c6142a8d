"""What the emissions share: their base classes, starting values and default priors."""
