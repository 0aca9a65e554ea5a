"""A reader's own model files, in our format or the authors', in place of a group."""

import glob
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from circuitbook.devices import choose_device
from circuitbook.models.card import IMPORTED
from circuitbook.models.file import TrainedModel
from circuitbook.models.header import THEIR_SUFFIXES
from circuitbook.models.importers import import_model, seed_in
from circuitbook.notebook.departures import weights_digest
from circuitbook.notebook.settings import Settings
from circuitbook.parsing import format_ranges

SUFFIXES = (".safetensors", *THEIR_SUFFIXES)
_STEP = r"(?:ckpt|checkpoint|step|iter|epoch)[-_=]?s?(\d+)|(\d+)[-_]?(?:steps|iters|epochs)"
_END = r"(?<![a-z])(best|last|latest|final)(?![a-z])"
_SNAPSHOT = re.compile(rf"(?:{_STEP}|{_END})(?:[-_][a-z_]*(?:loss|acc)=\d+(?:\.\d+)?)*", re.I)


def _lateness(file: Path) -> list[tuple[bool, bool, int]]:
    """The digits paper studies a run's best snapshot, and the sorting paper its last."""
    marks = _SNAPSHOT.findall(str(file).lower())
    return [(end == "best", bool(end), int(step or count or 0)) for step, count, end in marks]


def find_files(typed: str) -> list[Path]:
    """The model files at a path, at any depth, or matching a glob."""
    path = Path(typed.strip()).expanduser()
    matches = [path] if path.exists() else list(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
    inside = (file for match in matches for file in (match, *match.rglob("*")))
    files = [file for file in inside if file.suffix.lower() in SUFFIXES and file.is_file()]
    if not files:
        raise ValueError(f"There is no model file ({', '.join(SUFFIXES)}) at {typed!r}")
    return sorted(set(files))


def _refuse_repeats(models: Mapping[Path, TrainedModel]) -> None:
    """Two files of one run would pass for two seeds."""
    seen: dict[Hashable, Path] = {}
    for path, model in models.items():
        marks: dict[Hashable, str] = {weights_digest([model]): "weights"}
        if model.seed or seed_in(path) is not None or model.card.provenance.device != IMPORTED:
            marks[model.card.recipe, model.seed] = "shape and seed"
        for mark, shared in marks.items():
            if (first := seen.setdefault(mark, path)) != path:
                raise ValueError(
                    f"{first} and {path} have the same {shared}, so they would count one run "
                    "twice. Narrow models to one file for each run."
                )


def one_a_run(files: Iterable[Path], n_heads: Any = None) -> dict[Path, TrainedModel]:
    """Of files that have one seed, and whose paths differ only in their step, the latest."""
    runs = {}
    for path in sorted(files, key=_lateness):
        if isinstance(model := import_model(path, n_heads), TrainedModel):
            runs[_SNAPSHOT.sub("#", str(path)), model.seed] = path, model
    models = dict(sorted(runs.values()))
    _refuse_repeats(models)
    return models


def read_files(settings: Settings, n_heads: Any) -> tuple[Sequence[TrainedModel], str]:
    """The models, and a note of which is which. Chapters tell models apart by their seeds."""
    files = find_files(settings.models)
    models = one_a_run(files, n_heads)
    renumbered = len({model.seed for model in models.values()}) < len(models)
    for index, model in enumerate(models.values() if renumbered else ()):
        model.card = model.card.replace(seed=index)
    seeds = [model.seed for model in models.values()]
    if absent := format_ranges(set(settings.seeds or ()).difference(seeds)):
        raise ValueError(f"The files have no seed {absent}, only {format_ranges(seeds)}")
    chosen = {path: own for path, own in models.items() if own.seed in (settings.seeds or seeds)}
    names = "; ".join(f"seed {model.seed} is {path.name}" for path, model in chosen.items())
    why = " Their own seeds repeat, so they are numbered in order." * renumbered
    if earlier := len(files) - len(models):
        why += f" Other snapshots of the same runs, left out: {earlier}."
    return [model.to(choose_device(settings.device)) for model in chosen.values()], f"{names}.{why}"
