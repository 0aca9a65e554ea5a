"""A reader's own model files, in our format or the authors', in place of a group."""

import glob
from collections.abc import Sequence
from pathlib import Path

from circuitbook.devices import choose_device
from circuitbook.models.file import TrainedModel
from circuitbook.models.importers import import_model
from circuitbook.notebook.settings import Settings
from circuitbook.parsing import format_ranges

SUFFIXES = (".safetensors", ".pt", ".pth")


def find_files(typed: str) -> list[Path]:
    """The model files at a path, or matching a glob. A folder is searched at any depth."""
    path = Path(typed.strip()).expanduser()
    matches = [path] if path.exists() else list(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
    inside = (
        file for match in matches for file in (match.rglob("*") if match.is_dir() else [match])
    )
    if files := sorted({file for file in inside if file.suffix in SUFFIXES}):
        return files
    raise ValueError(f"There is no model file ({', '.join(SUFFIXES)}) at {typed!r}")


def read_files(settings: Settings) -> tuple[Sequence[TrainedModel], str]:
    """The models, and a note of which is which. Chapters tell models apart by their seeds."""
    models = {
        path: model
        for path in find_files(settings.models)
        if isinstance(model := import_model(path), TrainedModel)
    }
    renumbered = len({model.seed for model in models.values()}) < len(models)
    for index, model in enumerate(models.values() if renumbered else ()):
        model.card = model.card.replace(seed=index)
    seeds = [model.seed for model in models.values()]
    if absent := set(settings.seeds or ()).difference(seeds):
        raise ValueError(
            f"The files have no seed {format_ranges(absent)}, only {format_ranges(seeds)}"
        )
    chosen = {
        path: model for path, model in models.items() if model.seed in (settings.seeds or seeds)
    }
    names = "; ".join(f"seed {model.seed} is {path.name}" for path, model in chosen.items())
    why = " Their own seeds repeat, so they are numbered in order." * renumbered
    return [model.to(choose_device(settings.device)) for model in chosen.values()], f"{names}.{why}"
