"""The one cache: models by recipe and seed, shipped with the package or trained by the user."""

from contextlib import suppress
from functools import cache
from pathlib import Path

from circuitbook.models.file import TrainedModel, read_card, read_model
from circuitbook.models.folders import SHIPPED, Folder, store_folder
from circuitbook.models.header import ModelFileError
from circuitbook.models.recipe import Recipe
from circuitbook.tasks.base import Task
from circuitbook.tasks.fingerprint import digests, is_built_in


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

    def __init__(self, root: Folder = None) -> None:
        self.root = store_folder(root)
        self._digests: dict[tuple[type, str, int, int, int | None], list[str]] = {}

    def _code_digests(self, recipe: Recipe, seed: int) -> list[str]:
        """Of any code of the user's that a run, or the run before it, depends on."""
        task, steps, batch_size = recipe.task, recipe.training.steps, recipe.training.batch_size
        split_seed = None if type(task).split is Task.split else seed
        key = type(task), repr(task), steps, batch_size, split_seed
        if key not in self._digests:
            split = {} if is_built_in(task) else task.split(seed)
            self._digests[key] = list(digests(task, split, steps, batch_size).values())
        earlier = self._code_digests(recipe.start, seed) if isinstance(recipe.start, Recipe) else []
        return self._digests[key] + earlier

    def path(self, recipe: Recipe, seed: int) -> Path:
        """Where a newly trained model goes."""
        folder = "-".join([recipe.key, *self._code_digests(recipe, seed)])
        return self.root / recipe.task.key / folder / f"seed-{seed}.safetensors"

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
        if card.edited:
            raise ModelFileError(f"{path} was changed after training. Move it out of the store.")
        return path

    def read(self, recipe: Recipe, seed: int) -> TrainedModel:
        model = read_model(self.checked_path(recipe, seed))
        model.card = model.card.replace(task=recipe.task)  # not a later class of the same name
        return model
