"""What a release offered and what it saved, to hold every later one to."""
