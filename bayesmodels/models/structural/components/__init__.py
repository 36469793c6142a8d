"""The components of a structural model. `bayesmodels.components` makes them public."""
