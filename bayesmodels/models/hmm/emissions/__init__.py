"""The distribution of an observation given its hidden state."""
