"""A pytest plugin: in a notebook that uses circuitbook, nbval skips warnings and figures."""

from pathlib import Path
from typing import Any


def pytest_collectstart(collector: Any) -> None:
    if hasattr(collector, "skip_compare") and b"circuitbook" in collector.path.read_bytes():
        collector.skip_compare += ("stderr", "image/svg+xml")


def pytest_ignore_collect(collection_path: Path) -> bool | None:
    """The book's one page that downloads a model is checked only when it is named."""
    return collection_path.parts[-3:] == ("book", "guide", "language_model.ipynb") or None
