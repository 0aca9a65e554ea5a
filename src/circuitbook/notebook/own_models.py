"""A reader's own model files, in our format or the authors', in place of a group."""

import glob
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from circuitbook.devices import choose_device
from circuitbook.models.file import TrainedModel
from circuitbook.models.importers import import_model
from circuitbook.notebook.settings import Settings
from circuitbook.parsing import format_ranges

SUFFIXES = (".safetensors", ".pt", ".pth")
_SNAPSHOT = re.compile(r"(?:ckpt|checkpoint|step|iter|epoch)[-_=]?s?(\d+)|_(?:best|last)\b", re.I)


def _lateness(file: Path) -> tuple[bool, list[int]]:
    """The digits paper studies a run's best snapshot, and the sorting paper its last."""
    return "_best" in file.name, [int(step or 0) for step in _SNAPSHOT.findall(file.name)]


def find_files(typed: str) -> list[Path]:
    """The model files at a path, at any depth, or matching a glob. One stands for each run."""
    path = Path(typed.strip()).expanduser()
    matches = [path] if path.exists() else list(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
    inside = (file for match in matches for file in (match, *match.rglob("*")))
    files = [file for file in inside if file.suffix.lower() in SUFFIXES and file.is_file()]
    if not files:
        raise ValueError(f"There is no model file ({', '.join(SUFFIXES)}) at {typed!r}")
    files.sort(key=_lateness)
    return sorted({file.with_name(_SNAPSHOT.sub("#", file.name)): file for file in files}.values())


def read_files(settings: Settings, n_heads: Any) -> tuple[Sequence[TrainedModel], str]:
    """The models, and a note of which is which. Chapters tell models apart by their seeds."""
    opened = {path: import_model(path, n_heads) for path in find_files(settings.models)}
    models = {path: model for path, model in opened.items() if isinstance(model, TrainedModel)}
    renumbered = len({model.seed for model in models.values()}) < len(models)
    for index, model in enumerate(models.values() if renumbered else ()):
        model.card = model.card.replace(seed=index)
    seeds = [model.seed for model in models.values()]
    if absent := format_ranges(set(settings.seeds or ()).difference(seeds)):
        raise ValueError(f"The files have no seed {absent}, only {format_ranges(seeds)}")
    chosen = {path: own for path, own in models.items() if own.seed in (settings.seeds or seeds)}
    names = "; ".join(f"seed {model.seed} is {path.name}" for path, model in chosen.items())
    why = " Their own seeds repeat, so they are numbered in order." * renumbered
    return [model.to(choose_device(settings.device)) for model in chosen.values()], f"{names}.{why}"
