"""What a model file says of itself. Reading that needs neither PyTorch nor the model's task."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import safetensors

from circuitbook.parsing import explain

FORMAT = 2
METADATA_KEY = "circuitbook"
THEIR_SUFFIXES = (".pt", ".pth")


class ModelFileError(ValueError):
    """A file is not a model that this release can read."""


@contextmanager
def name_in_errors(path: Path, kind: str = "model") -> Iterator[None]:
    """Report anything wrong with a file's contents under its name."""
    try:
        yield
    except (safetensors.SafetensorError, ValueError, RuntimeError) as error:
        raise ModelFileError(f"Cannot read the {kind} {path}: {explain(error)}") from None


def read_metadata(path: Path) -> dict[str, Any]:
    """A file's card, as JSON."""
    with name_in_errors(path):
        if path.is_dir() or path.suffix.lower() in THEIR_SUFFIXES:
            raise ValueError("for other people's checkpoints, use circuitbook.import_model")
        with safetensors.safe_open(path, "numpy") as file:
            content = json.loads((file.metadata() or {}).get(METADATA_KEY, "null"))
        version = content.get("format") if isinstance(content, dict) else None
        if not isinstance(version, int) or version < 1:
            raise ValueError("it was not written by circuitbook")
        if version > FORMAT:
            raise ValueError(f"it has format {version}; this release reads {FORMAT}. Upgrade.")
        return dict(content)
