"""Getting models: from the package, from the store, or by training them."""

from collections.abc import Iterable
from typing import Any

from circuitbook.devices import choose_device
from circuitbook.models.card import Card
from circuitbook.models.file import TrainedModel
from circuitbook.models.folders import Folder
from circuitbook.models.recipe import Recipe
from circuitbook.models.start import Start
from circuitbook.models.store import Store
from circuitbook.parsing import parse_seeds
from circuitbook.training.groups import Condition, conditions
from circuitbook.training.sweep import train_missing
from circuitbook.training.worker import Job

Seeds = int | str | Iterable[int]


def jobs_for(wanted: Iterable[Condition], bfloat16: bool = False) -> list[Job]:
    return [Job(each.recipe, seed, each.name, bfloat16) for each in wanted for seed in each.seeds]


def obtain(
    wanted: Iterable[Condition], device: str, folder: Folder = None, progress: bool = True
) -> list[TrainedModel]:
    return _models_of(jobs_for(wanted), device, folder, progress)


def _models_of(jobs: list[Job], device: str, folder: Folder, progress: bool) -> list[TrainedModel]:
    store, where = Store(folder), choose_device(device)
    train_missing(jobs, store, where, progress=progress)
    return [store.read(job.recipe, job.seed).to(where) for job in jobs]


def train(
    recipe: Recipe,
    seeds: Seeds = 0,
    *,
    start: TrainedModel | Recipe | None = None,
    device: str = "auto",
    store: Folder = None,
    progress: bool = True,
) -> list[TrainedModel]:
    """One model for each seed. Those not yet in the store are trained, in parallel.

    With a model as `start`, every seed continues from its weights, on batches of its own. With a
    recipe, each continues from the same seed's model of that recipe.
    """
    if isinstance(recipe, Card) or isinstance(start, Card):
        raise ValueError("That is a model's card. Give card.recipe, or for start, the model itself")
    weights = None
    if isinstance(start, TrainedModel):
        recipe.require_shape_of(start.card)
        weights = Start.of(start)
        recipe = recipe.replace(start=weights.digest)
    elif isinstance(start, Recipe):
        recipe = recipe.replace(start=start)
    elif start is not None:
        kind = type(start).__name__
        raise ValueError(f"start must be one model, or a recipe to continue by seed, not a {kind}")
    jobs = [Job(recipe, seed, recipe.task.key, start=weights) for seed in parse_seeds(seeds)]
    return _models_of(jobs, device, store, progress)


def load_all(
    group: str,
    seeds: Seeds | None = None,
    *,
    scale: str = "laptop",
    device: str = "auto",
    store: Folder = None,
    **settings: Any,
) -> list[TrainedModel]:
    """A group's models. Other seeds, or changed recipe settings, train what is missing."""
    return obtain(conditions(group, scale, seeds, **settings), device, store)


def load(
    group: str,
    seed: int | None = None,
    *,
    scale: str = "laptop",
    device: str = "auto",
    store: Folder = None,
    **settings: Any,
) -> TrainedModel:
    """One model of a group, by default its first. See `load_all`."""
    first, *others = conditions(group, scale, seed, **settings)
    if any(other.name != first.name for other in others):
        names = ", ".join(dict.fromkeys(each.name for each in (first, *others)))
        raise ValueError(f"{group} is a sweep. Name one of its conditions: {names}")
    if seed is not None and (others or len(first.seeds) > 1):
        raise ValueError(f"load takes one seed, not {seed!r}. Use load_all for several.")
    return obtain([Condition(first.name, first.recipe, first.seeds[:1])], device, store)[0]
