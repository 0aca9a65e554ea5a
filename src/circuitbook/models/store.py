"""The one cache: models by recipe and seed, shipped with the package or trained by the user."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import platformdirs

from circuitbook.models.file import ModelFileError, TrainedModel, read_card, read_model
from circuitbook.models.recipe import Recipe
from circuitbook.tasks.base import Task
from circuitbook.tasks.fingerprint import fingerprint, is_built_in

SHIPPED = Path(__file__).parents[1] / "pretrained"
STORE_VARIABLE = "CIRCUITBOOK_STORE"


def model_folders(root: Path) -> Iterator[tuple[Path, list[Path]]]:
    """Each ``<task>/<name>`` folder that holds models, with its files."""
    for folder in sorted(root.glob("*/*")):
        if files := sorted(folder.glob("seed-*.safetensors")):
            yield folder, files


@cache
def _shipped_folders(root: Path, name: str) -> dict[str, Path]:
    """The folders that hold a file of this name, by its recipe. A folder can mix recipes."""
    folders = {}
    for file in root.glob(f"*/{name}"):
        for witness in (file, *file.parent.iterdir()):  # a damaged file blocks only its own recipe
            with suppress(ModelFileError):
                folders[read_card(witness).recipe.key] = file.parent
                break
    return folders


class Store:
    """A folder of models: `root`, else ``$CIRCUITBOOK_STORE``, else the platform's cache folder."""

    def __init__(self, root: str | os.PathLike[str] | None = None) -> None:
        default = os.environ.get(STORE_VARIABLE) or platformdirs.user_cache_dir("circuitbook")
        self.root = Path(root or default).expanduser().resolve()
        if self.root.exists() and not self.root.is_dir():
            raise ValueError(f"The store {self.root} is a file, not a folder")
        self._digests: dict[tuple[type, str, int | None], str] = {}

    def _digest(self, task: Task, seed: int) -> str:
        """Taken once, and carried to the workers, so that they write where the parent will look."""
        key = type(task), repr(task), None if type(task).split is Task.split else seed
        if key not in self._digests:
            self._digests[key] = fingerprint(task, task.split(seed))
        return self._digests[key]

    def path(self, recipe: Recipe, seed: int) -> Path:
        """Where a newly trained model goes."""
        digest = "" if is_built_in(recipe.task) else f"-{self._digest(recipe.task, seed)}"
        return self.root / recipe.task.key / f"{recipe.key}{digest}" / f"seed-{seed}.safetensors"

    def find(self, recipe: Recipe, seed: int) -> Path | None:
        own = self.path(recipe, seed)
        shipped = _shipped_folders(SHIPPED / recipe.task.key, own.name).get(recipe.key, own.parent)
        return next((file for file in (shipped / own.name, own) if file.exists()), None)

    def checked_path(self, recipe: Recipe, seed: int) -> Path:
        """The model's file, once its card shows that it holds this recipe and seed."""
        path = self.find(recipe, seed)
        if path is None:
            raise FileNotFoundError(f"No model is stored at {self.path(recipe, seed)}")
        card = read_card(path)
        if (card.recipe.key, card.seed) != (recipe.key, seed):
            raise ModelFileError(f"{path} holds another recipe or seed than its place says")
        return path

    def read(self, recipe: Recipe, seed: int) -> TrainedModel:
        model = read_model(self.checked_path(recipe, seed))
        model.card = model.card.replace(task=recipe.task)  # not a later class of the same name
        return model
