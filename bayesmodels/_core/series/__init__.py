"""Models with a hidden state for each row: their data, likelihoods, targets and verbs."""
