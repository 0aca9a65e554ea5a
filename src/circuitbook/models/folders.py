"""Where models are kept."""

import os
from pathlib import Path

import platformdirs

SHIPPED = Path(__file__).parents[1] / "pretrained"
STORE_VARIABLE = "CIRCUITBOOK_STORE"

Folder = str | os.PathLike[str] | None


def store_folder(given: Folder = None) -> Path:
    """`given`, else ``$CIRCUITBOOK_STORE``, else the platform's cache folder."""
    default = os.environ.get(STORE_VARIABLE) or platformdirs.user_cache_dir("circuitbook")
    root = Path(given or default).expanduser().resolve()
    if root.exists() and not root.is_dir():
        raise ValueError(f"The store {root} is a file, not a folder")
    return root
