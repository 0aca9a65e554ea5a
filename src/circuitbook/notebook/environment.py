"""The environment variables through which ``circuitbook run`` speaks to a notebook's kernel."""

DECLARED_VARIABLE = "CIRCUITBOOK_DECLARED"
"""The names in the notebook's parameters cell."""
EXPORT_VARIABLE = "CIRCUITBOOK_EXPORT"
"""A folder for each figure's vector files and data."""
EDITED_VARIABLE = "CIRCUITBOOK_EDITED"
"""Not empty if the notebook's code is not the book's. Its verdicts are then marked `EDITED`."""
EDITED = "from an edited chapter"
