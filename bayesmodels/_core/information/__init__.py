"""Standard errors, AIC and BIC, from the likelihood around its maximum."""
