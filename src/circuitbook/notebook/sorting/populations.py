"""The sorting paper's populations and sweeps, with each model's solution type."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import product

from circuitbook.models.file import TrainedModel
from circuitbook.models.recipe import Recipe
from circuitbook.notebook.cell_outputs import note
from circuitbook.notebook.loading import Sweep, check, chosen, each, load, plan
from circuitbook.notebook.run import current_run
from circuitbook.papers.sorting.solution_types import TWO_STAGE, TypedPopulation
from circuitbook.parsing import format_ranges
from circuitbook.training.groups import Condition, conditions

SMALL = "sorting/main"


def _typed(group: str, wanted: Sequence[Condition]) -> TypedPopulation:
    if any(own.recipe.settings.get("length") == 1 for own in wanted):
        raise ValueError("This chapter needs length to be at least 2")
    found = TypedPopulation(load(group, wanted), current_run().settings.n_sequences)
    counts = found.table["type"].value_counts().sort_index(ascending=False)
    note(f"Outcomes: {', '.join(f'{count} {kind}' for kind, count in counts.items())}.")
    return found


def nearest(group: str) -> str | None:
    """`group`, the models nearest to the paper's, or None if the run's parameters choose others.

    Seeds or recipe settings with no group choose the small sorters, which train in a minute.
    """
    run = current_run()
    if not (run.settings.group or run.settings.models):
        if run.settings.seeds is None and not run.recipe_changes:
            return group
        run.settings = run.settings.replace(group=SMALL)  # so that the cards name them
    return None


def require_length(recipes: Recipe | Iterable[Recipe], longest: int) -> None:
    """Before anything trains, refuse recipes with too few positions for a list of this length."""
    for recipe in [recipes] if isinstance(recipes, Recipe) else recipes:
        given, needed = recipe.model.n_positions, recipe.task.replace(length=longest).n_positions
        if 0 < given < needed:
            raise ValueError(
                f"This chapter tests lists of {longest} values, so n_positions must be at least "
                f"{needed}, not {given}"
            )


def population(group: str | None = None) -> TypedPopulation:
    """A group's models and their solution types, by default the `group` parameter's."""
    return _typed(group or current_run().settings.group, chosen(group))


def sweep(plan: Sweep) -> TypedPopulation:
    """The models of a `plan`."""
    found = _typed(plan.group, plan.conditions)
    found.seeds_a_value = min(len(own.seeds) for own in plan.conditions)
    return found


def reference(group: str) -> TypedPopulation:
    """Another group as it is declared, whatever this run's seeds and recipe settings."""
    return _typed(group, conditions(group, current_run().settings.scale))


def grid() -> TypedPopulation:
    """The sorters of `group`, or its first recipe at each of `vocabs` and `lengths`."""
    settings, wanted = current_run().settings, chosen()
    check(wanted, "sorting", min_layers=2)
    if settings.lengths and "length" in current_run().recipe_changes:
        raise ValueError("lengths and length set the same thing here. Give only one of them.")
    if settings.models and settings.lengths:
        raise ValueError("The files in models are already trained, so lengths cannot be set here")
    if settings.vocabs or settings.lengths:
        first, own = wanted[0], wanted[0].recipe.settings
        shapes = product(settings.vocabs or [own["vocab"]], settings.lengths or [own["length"]])
        wanted = [replace(first, recipe=first.recipe.change(vocab=n, length=k)) for n, k in shapes]
    return _typed(settings.group, wanted)


def steering_plan() -> Sweep:
    """The sweep over Δ, or over `deltas` and 0. A positive Δ is added to the second layer."""
    group, deltas = "sorting/relative-scale", current_run().settings.deltas
    base = chosen(group)[0].recipe.model.init_scale
    scales = [
        (round(base + max(0, -delta), 12), round(base + max(0, delta), 12))
        for delta in (sorted({0, *deltas}) if deltas else ())
    ]
    return plan(group, each("layer_scales", scales))


def shown(population: TypedPopulation, kind: str = TWO_STAGE) -> TrainedModel:
    """The model for one case by hand: `shown_seed`, else the lowest seed of that type, else any."""
    seed, two_stage = current_run().settings.shown_seed, population.of_type(TWO_STAGE).table["seed"]
    if kind == TWO_STAGE and seed not in (None, *two_stage):
        listed = format_ranges(two_stage) or "there is none"
        raise ValueError(f"shown_seed must be a two-stage seed: {listed}")
    model = population.example(kind, seed) or population.models[0]
    found = population.table["type"].iloc[population.models.index(model)]
    note(f"The example is seed {model.seed}, which is {found}.")
    return model
