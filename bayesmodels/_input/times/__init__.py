"""Time in a series: reading it, checking its spacing, and continuing it for a forecast."""
