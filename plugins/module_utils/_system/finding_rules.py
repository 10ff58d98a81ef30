"""The severities of the image check."""

ERROR, WARNING = "error", "warning"
