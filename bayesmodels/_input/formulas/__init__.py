"""From a formula and a data frame to the arrays of a regression."""
