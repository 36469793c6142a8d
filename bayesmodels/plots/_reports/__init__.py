"""The plots that results draw of themselves."""
