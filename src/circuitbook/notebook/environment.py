"""The names through which ``circuitbook run`` and a notebook's kernel speak to each other."""

SVG = "image/svg+xml"
"""The media type of a figure."""
EXPORT_VARIABLE = "CIRCUITBOOK_EXPORT"
"""A folder for each figure's vector files and data."""
RECIPE_USED = ".recipe-used"
"""A file in that folder, once the notebook has asked for its recipe settings."""
