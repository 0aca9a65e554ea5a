"""Named groups of models, as `groups.yaml` declares them at each scale."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from circuitbook.models.recipe import Recipe, Training
from circuitbook.parsing import parse_seeds, unknown
from circuitbook.tasks import Task

SCALES = ("laptop", "paper", "smoke")


@dataclass(frozen=True)
class Condition:
    """One recipe of a group, and its seeds. Those of a sweep have names of their own."""

    name: str
    recipe: Recipe
    seeds: tuple[int, ...]


@cache
def catalogue() -> dict[str, dict[str, Any]]:
    groups: dict[str, Any] = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_bytes())
    return groups


def _label(changes: dict[str, Any]) -> str:
    values = (value if isinstance(value, list) else [value] for value in changes.values())
    return "".join("-" + "_".join(map(str, value)) for value in values)


def parent_group(name: str) -> str:
    """The group with this name, or the sweep that a condition of this name would belong to."""
    for group in sorted(catalogue(), key=len, reverse=True):
        if name == group or name.startswith(f"{group}-"):
            return group
    raise unknown("group", name, catalogue())


def _by_seed(
    group: str,
    recipe: Recipe,
    seeds: Sequence[int],
    exceptions: dict[str, dict[str, Any]],
    settings: dict[str, Any],
) -> list[Condition]:
    """One population in which some seeds have a changed recipe."""
    changes = {seed: own for named, own in exceptions.items() for seed in parse_seeds(named)}
    members: dict[Recipe, list[int]] = {}
    for seed in seeds:
        members.setdefault(recipe.change(**changes.get(seed, {}) | settings), []).append(seed)
    return [Condition(group, own, tuple(its_seeds)) for own, its_seeds in members.items()]


def conditions(
    group: str, scale: str = "laptop", seeds: Any = None, /, **settings: Any
) -> Sequence[Condition]:
    """A group's conditions, with other seeds or changed settings if any are given."""
    group, scale = group.strip().lower(), scale.strip().lower()
    if scale not in SCALES:
        raise unknown("scale", scale, SCALES)
    if group not in catalogue():
        within = {c.name: c for c in conditions(parent_group(group), scale, seeds, **settings)}
        if group not in within:
            raise unknown("group", group, within)
        return [within[group]]

    common = dict(catalogue()[group][scale])
    if "groups" in common:
        # Only the first is trained anew: the later ones can cost twenty times as much.
        pooled = common["groups"][:1] if settings or seeds is not None else common["groups"]
        found = [c for name in pooled for c in conditions(name, scale, seeds, **settings)]
        return list({(c.recipe.key, c.seeds): c for c in found}.values())  # sweeps can coincide
    base, own_seeds = Recipe(task=Task.create(group.split("/")[0])), common.pop("seeds")
    start = common.pop("start", None)
    if "by_seed" in common:
        exceptions = common.pop("by_seed")
        chosen = parse_seeds(own_seeds if seeds is None else seeds)
        return _by_seed(group, base.change(**common), chosen, exceptions, settings)
    result = []
    for declared in common.pop("conditions", [{}]):
        changes = {name: value for name, value in declared.items() if name != "seeds"}
        for name in changes.keys() & settings.keys():
            raise ValueError(f"{group} sweeps {name}, so it cannot be set")
        chosen = declared.get("seeds", own_seeds) if seeds is None else seeds
        recipe = base.change(**common | changes | settings)
        if start is not None:  # the same network and task, with its own training settings
            recipe = recipe.replace(start=recipe.replace(training=Training().replace(**start)))
        result.append(Condition(group + _label(changes), recipe, parse_seeds(chosen)))
    return result
