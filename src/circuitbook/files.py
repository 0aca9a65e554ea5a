"""Replacing files so that none is lost, and none is ever seen in part."""

import os
import shutil
import uuid
from collections.abc import Iterable
from itertools import count
from pathlib import Path


def write_atomically(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        draft.unlink(missing_ok=True)


def set_aside(paths: Iterable[Path], root: Path) -> Path:
    """Move those that exist into the next free ``root/earlier/<number>``, which is returned."""
    numbered = (root / "earlier" / str(number) for number in count(1))
    folder = next(each for each in numbered if not each.exists())
    for path in filter(os.path.lexists, paths):
        target = folder / path.relative_to(root)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(path, target)  # which also crosses from one disk to another
    return folder
