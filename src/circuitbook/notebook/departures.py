"""How a group's recipes differ from the paper's, worked out from the recipes themselves."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any

from circuitbook.models.card import Provenance
from circuitbook.models.file import TrainedModel
from circuitbook.models.recipe import Recipe
from circuitbook.training.groups import conditions, parent_group

_ONLY_MEASURING = {"curve_points", "curve_ablations", "snapshots"}
_IN_NO_PAPER = {"digits/fixed-order": "digits/companion", "digits/bottleneck": "digits/companion"}
"""Groups of our own, and the paper's model that each is changed from."""


def _text(value: Any) -> str:
    if isinstance(value, tuple):
        return "/".join(map(_text, value)) or "equal"
    if value is None:
        return "none"
    return f"{value:g}" if isinstance(value, float) else str(value)


def _start(recipe: Recipe) -> str:
    if isinstance(recipe.start, Recipe):
        plan = recipe.start.training
        return f"after {plan.last_step} steps of batch {plan.batch_size}"
    return "from another model" if recipe.start else "random"


def _values(recipes: Iterable[Recipe]) -> dict[str, str]:
    settings = [recipe.settings | {"start": _start(recipe)} for recipe in dict.fromkeys(recipes)]
    names = (name for name in settings[0] if name not in _ONLY_MEASURING)
    return {
        name: ", ".join(map(_text, sorted({each[name] for each in settings}))) for name in names
    }


def departures(group: str, recipes: Iterable[Recipe]) -> dict[str, tuple[str, str]]:
    """Each setting that differs from the group's at paper scale: our values, then the paper's."""
    ours, original = _values(recipes), _IN_NO_PAPER.get(group) or parent_group(group)
    theirs = _values(condition.recipe for condition in conditions(original, "paper"))
    return {name: (ours[name], theirs[name]) for name in ours if ours[name] != theirs[name]}


def _hardware(provenance: Provenance) -> str:
    if provenance.device == "cuda":
        return "a GPU"
    return "a CPU in bfloat16" if provenance.precision == "bfloat16" else "a CPU"


def weights_digest(models: Sequence[TrainedModel]) -> str:
    """With this in a notebook's output, nbval notices a change to any one weight."""
    digest = hashlib.sha256()
    for weight in (weight for model in models for weight in model.parameters()):
        digest.update(weight.half().cpu().numpy().tobytes())
    return digest.hexdigest()[:8]


def describe_models(group: str, scale: str, models: Sequence[TrainedModel]) -> str:
    devices = " or ".join(sorted({_hardware(model.card.provenance) for model in models}))
    changed = departures(group, (model.card.recipe for model in models))
    listed = "; ".join(f"{name} {ours} ({theirs})" for name, (ours, theirs) in changed.items())
    count = f"{len(models)} model{'s' * (len(models) > 1)}"
    recipe = f"Departures (in brackets, the paper's values, or ours where it has none): {listed}."
    digest = weights_digest(models)
    return f"{group} at {scale} scale: {count}, trained on {devices}, weights {digest}. " + (
        recipe if changed else "The recipe is the paper's, as far as that states it."
    )
