"""What the checks and the workflow share: reading draws, and repeating a task many times."""
