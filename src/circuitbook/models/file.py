"""A trained model, and the safetensors file that holds it."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from circuitbook.files import write_atomically
from circuitbook.model import Transformer
from circuitbook.models.recipe import Recipe
from circuitbook.models.unseen import unseen
from circuitbook.parsing import Checked, explain
from circuitbook.tasks.base import Examples, Split, Task
from circuitbook.tasks.fingerprint import fingerprint

FORMAT = 1
METADATA_KEY = "circuitbook"
THEIR_SUFFIXES = (".pt", ".pth")
IMPORTED = "imported"
"""The `device` in an imported model's provenance. Its card's training settings mean nothing."""

Curve = dict[str, list[float]]


class ModelFileError(ValueError):
    """A file is not a model that this release can read."""


class Provenance(Checked):
    versions: dict[str, str]
    """Of the libraries, and under ``task``, the digest of a user's task."""
    device: str
    precision: str | None = None
    """Of the matrix products in training. Files that do not say used bfloat16 only on a GPU."""
    hardware: str
    seconds: float


class Card(Recipe):
    """A model file's metadata: the recipe, and what came of it."""

    format: int = FORMAT
    seed: int
    split: Split
    curve: Curve
    kept_step: int
    """The step whose weights the file holds."""
    diverged_at: int | None = None
    """The step by which the run was no longer finite, if it diverged."""
    provenance: Provenance

    @property
    def recipe(self) -> Recipe:
        return Recipe(task=self.task, model=self.model, training=self.training)


class TrainedModel(Transformer):
    """A transformer with its `card`. It computes in float64, so that processors agree."""

    def __init__(self, card: Card, weights: dict[str, Tensor]) -> None:
        super().__init__(card.model, card.task.n_tokens, card.seed)
        self.card = card
        self.double().requires_grad_(False).load_state_dict(weights)

    @property
    def task(self) -> Task:
        return self.card.task

    @property
    def seed(self) -> int:
        return self.card.seed

    def held_out(self, n: int = 1000) -> Examples:
        """Up to `n` examples that it was not trained on: its test split, or else new draws."""
        trained_on = self.card.provenance.versions.get("task")
        if trained_on and trained_on != fingerprint(self.task, self.card.split):
            raise ValueError(
                f"{type(self.task).__name__} has changed since this model was trained, so what it "
                "never saw is unknown. Restore that code, or train again."
            )
        if self.card.split or self.card.provenance.device == IMPORTED:
            return self.task.test(self.card.split, n)
        return unseen(self.card.recipe, n)

    def untrained(self) -> "TrainedModel":
        """The same network before its first step. An imported one gets new initial weights."""
        initial = Transformer(self.config, self.n_tokens, self.seed)
        card = self.card.replace(kept_step=0, curve={}, diverged_at=None)
        return TrainedModel(card, initial.state_dict()).to(self.device)


def write_model(model: TrainedModel, path: str | os.PathLike[str]) -> None:
    """Save a model and its card, with the weights in float16."""
    if Path(path).suffix.lower() in THEIR_SUFFIXES:
        raise ValueError(f"{path} would pass for a PyTorch checkpoint. End it in .safetensors.")
    weights = {name: w.to("cpu", torch.float16) for name, w in model.state_dict().items()}
    for name in (name for name, weight in weights.items() if not weight.isfinite().all()):
        raise ValueError(f"{name} does not fit in float16, which holds finite values up to 65,504")
    TrainedModel(model.card, weights)  # which refuses weights that are not those of the card
    metadata = {METADATA_KEY: model.card.model_dump_json()}
    write_atomically(Path(path), safetensors.torch.save(weights, metadata))


@contextmanager
def name_in_errors(path: Path, kind: str = "model") -> Iterator[None]:
    """Report anything wrong with a file's contents under its name."""
    try:
        yield
    except (safetensors.SafetensorError, ValueError, RuntimeError) as error:
        raise ModelFileError(f"Cannot read the {kind} {path}: {explain(error)}") from None


def read_metadata(path: Path) -> dict[str, Any]:
    """A file's card as JSON, which needs no task to be defined."""
    with name_in_errors(path):
        if path.is_dir() or path.suffix.lower() in THEIR_SUFFIXES:
            raise ValueError("for other people's checkpoints, use circuitbook.import_model")
        with safetensors.safe_open(path, "pt") as file:
            content = json.loads((file.metadata() or {}).get(METADATA_KEY, "null"))
        version = content.get("format") if isinstance(content, dict) else None
        if not isinstance(version, int) or version < 1:
            raise ValueError("it was not written by circuitbook")
        if version > FORMAT:
            raise ValueError(f"it has format {version}; this release reads {FORMAT}. Upgrade.")
        return dict(content)


def read_card(path: Path) -> Card:
    content = read_metadata(path)
    with name_in_errors(path):
        return Card.model_validate(content)


def read_model(path: str | os.PathLike[str]) -> TrainedModel:
    """Open a model file."""
    card = read_card(Path(path))
    with name_in_errors(Path(path)):
        weights = safetensors.torch.load_file(path)
        if not all(weight.isfinite().all() for weight in weights.values()):
            raise ValueError("its weights are not finite")
        return TrainedModel(card, weights)
