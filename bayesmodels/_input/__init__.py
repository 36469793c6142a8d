"""What users pass, turned into checked arrays and labels. Errors name the argument."""
