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
from circuitbook.tasks.fingerprint import fingerprint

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
        self._fingerprints: dict[tuple[type, str], str] = {}

    def _fingerprint(self, task: Task) -> str:
        """Taken once, and carried to the workers, so that they write where the parent will look."""
        identity = type(task), repr(task)
        if identity not in self._fingerprints:
            self._fingerprints[identity] = fingerprint(task)
        return self._fingerprints[identity]

    def path(self, recipe: Recipe, seed: int) -> Path:
        """Where a newly trained model goes."""
        folder = "-".join(filter(None, [recipe.key, self._fingerprint(recipe.task)]))
        return self.root / recipe.task.key / folder / f"seed-{seed}.safetensors"

    def find(self, recipe: Recipe, seed: int) -> Path | None:
        own = self.path(recipe, seed)
        folders = [own.parent]
        if not self._fingerprint(recipe.task):
            shipped = _shipped_folders(SHIPPED / recipe.task.key, own.name)
            folders.insert(0, shipped.get(recipe.key, own.parent))
        elif "key" in vars(type(recipe.task)):  # an inherited key would find the parent's models
            folders.append(own.parent.with_name(recipe.key))  # as older stores hold a user's task
        return next((each / own.name for each in folders if (each / own.name).exists()), None)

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
        return read_model(self.checked_path(recipe, seed))
