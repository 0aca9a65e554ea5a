"""A listing of the models that are shipped and stored."""

from typing import Any

from circuitbook.models.file import Card, ModelFileError, read_metadata
from circuitbook.models.recipe import Recipe
from circuitbook.models.store import SHIPPED, Store, model_folders
from circuitbook.parsing import format_ranges
from circuitbook.training.groups import SCALES, catalogue, conditions


def _nearest_group(card: dict[str, Any], known: list[tuple[str, Recipe]]) -> str:
    """The declared recipe that is most like this one, and how this one differs."""
    if all(other.task.key != card["task"]["name"] for _, other in known):  # a user's own task
        return " ".join(f"{key}={value}" for key, value in card["task"].items())[len("name=") :]
    recipe = Card.model_validate(card).recipe
    own = recipe.settings
    descriptions = (
        [name, *(f"{key}={own[key]}" for key, value in other.settings.items() if own[key] != value)]
        for name, other in known
        if other.task.key == recipe.task.key
    )
    nearest: list[str] = min(descriptions, key=len)
    return " ".join(nearest)


def inventory(store: Store) -> list[dict[str, str]]:
    """A row for each folder, and one for each file that cannot be read."""
    known = [
        (condition.name + ("" if scale == "laptop" else f" ({scale})"), condition.recipe)
        for scale in SCALES
        for group in catalogue()
        for condition in conditions(group, scale)
    ]
    rows = []
    for place, root in (("shipped", SHIPPED), ("stored", store.root)):
        for folder, files in model_folders(root):
            cards = []
            for file in files:
                try:
                    cards.append(read_metadata(file))
                except ModelFileError as error:
                    rows.append({"where": place, "recipe": str(error)})
            if cards:
                rows.append(
                    {
                        "where": place,
                        "recipe": _nearest_group(cards[0], known),
                        "seeds": format_ranges(card["seed"] for card in cards),
                        "diverged": format_ranges(c["seed"] for c in cards if c.get("diverged_at")),
                        "trained on": ", ".join(sorted({c["provenance"]["device"] for c in cards})),
                        "folder": folder.relative_to(root).as_posix(),
                    }
                )
    return rows
