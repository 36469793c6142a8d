"""Point estimates: EM, the gradient, and what to do at a bound."""
