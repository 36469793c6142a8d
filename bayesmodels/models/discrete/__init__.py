"""What `HMM` and `Mixture` share: emissions, EM, the labels of states, and the exact posterior."""
