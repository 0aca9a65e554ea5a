"""A chapter's models, as its parameters choose them."""

import sys
from collections.abc import Iterable, Sequence
from contextlib import redirect_stderr
from dataclasses import dataclass, replace
from typing import Any

from circuitbook.models.file import TrainedModel
from circuitbook.models.recipe import Recipe
from circuitbook.notebook.cell_outputs import small_print
from circuitbook.notebook.departures import describe_models, weights_digest
from circuitbook.notebook.run import current_run
from circuitbook.parsing import format_ranges
from circuitbook.training.groups import Condition, conditions
from circuitbook.training.library import obtain

FILES = "the files in models"


@dataclass(frozen=True)
class Sweep:
    """Recipes to compare, checked but not yet trained."""

    group: str
    conditions: Sequence[Condition]

    @property
    def recipes(self) -> list[Recipe]:
        return [condition.recipe for condition in self.conditions]


def chosen(group: str | None = None) -> Sequence[Condition]:
    """A group's conditions, under the run's scale, seeds and recipe settings."""
    run = current_run()
    if run.settings.models and not group:
        return [Condition(FILES, model.card.recipe, (model.seed,)) for model in run.files[0]]
    group = group or run.settings.group
    if not group:
        raise ValueError('Name a group of models, or set the parameter group = "sorting/main"')
    return conditions(group, run.settings.scale, run.settings.seeds, **run.use_recipe_changes())


def check(wanted: Sequence[Condition], task: str, min_layers: int) -> None:
    for condition in wanted:
        if task and condition.recipe.task.key != task:
            raise ValueError(f"This chapter needs a {task} group, not {condition.name}")
        if condition.recipe.model.n_layers < min_layers:
            raise ValueError(f"This chapter needs n_layers to be at least {min_layers}")


def recipe(task: str = "", min_layers: int = 1, group: str | None = None) -> Recipe:
    """A group's recipe, by default the parameter's, to check settings before anything trains."""
    settings, wanted = current_run().settings, chosen(group)
    if len(names := dict.fromkeys(condition.name for condition in wanted)) > 1:
        raise ValueError(f"This chapter studies one recipe. Set group to: {' or '.join(names)}")
    check(wanted, task, min_layers)
    shapes = {
        f"{c.recipe.task!r} with {c.recipe.model.n_layers} layers of width {c.recipe.model.d_model}"
        for c in wanted
    }
    if settings.models and len(shapes) > 1:
        raise ValueError(
            f"This chapter studies one shape. Narrow models to one of: {'; '.join(sorted(shapes))}"
        )
    seeds = [seed for condition in wanted for seed in condition.seeds]
    if settings.shown_seed not in (None, *seeds):
        raise ValueError(f"shown_seed must be among {format_ranges(seeds)}")
    if settings.compare:
        second = conditions(settings.compare, settings.scale)
        check(second, task, min_layers)
        if len({condition.recipe.task for condition in second}) > 1:
            raise ValueError("compare must name a group with one vocabulary and length")
    return wanted[0].recipe


def each(setting: str, values: Iterable[Any] | None) -> list[dict[str, Any]]:
    """The changes that sweep one setting, for `plan`."""
    return [{setting: value} for value in dict.fromkeys(values or ())]


def plan(
    group: str, changes: Iterable[dict[str, Any]] = (), task: str = "", min_layers: int = 2
) -> Sweep:
    """A sweep, checked but not yet trained. Any `changes` replace its own conditions."""
    wanted = chosen(group)
    if "init_scale" in current_run().recipe_changes and wanted[0].recipe.model.layer_scales:
        raise ValueError(f"{group} sets each layer's scale, so init_scale cannot be set")
    usual = min(wanted, key=lambda condition: len(condition.seeds))
    recipes = [usual.recipe.change(**own) for own in changes]
    if len(recipes) == 1:
        raise ValueError(f"{group} is a sweep, and needs at least two values to compare")
    declared = {condition.recipe: condition for condition in wanted}
    wanted = [declared.get(own, replace(usual, recipe=own)) for own in recipes] or wanted
    check(wanted, task, min_layers)
    return Sweep(group, wanted)


def _report(description: str) -> None:
    current_run().report(description, small_print(description, name="models"))


def load(group: str, wanted: Sequence[Condition], scale: str = "") -> list[TrainedModel]:
    settings = current_run().settings
    if wanted[0].name == FILES:
        own, names = current_run().files
        _report(f"From {settings.models}, with weights {weights_digest(own)}: {names}")
        return list(own)
    with redirect_stderr(sys.__stderr__):  # papermill would keep the progress from the terminal
        found = obtain(wanted, settings.device)
    _report(describe_models(group, scale or settings.scale, found))
    return found


def shipped(group: str) -> list[TrainedModel]:
    """A group's shipped models, whatever this run's parameters. A smoke run trains its own."""
    scale = "smoke" if current_run().settings.scale == "smoke" else "laptop"
    return load(group, conditions(group, scale), scale)


def models(group: str | None = None) -> list[TrainedModel]:
    """A group's models, by default the `group` parameter's, with a note of their recipe."""
    return load(group or current_run().settings.group, chosen(group))
