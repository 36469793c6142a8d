"""What all models share: their arguments, their hooks, and the verbs built on those."""
