"""What the models of labels share, whichever family they are in."""
