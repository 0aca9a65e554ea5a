"""A listing of the models that are shipped and stored, from their files' headers alone."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from circuitbook.models.folders import SHIPPED, Folder, store_folder
from circuitbook.models.header import ModelFileError, read_metadata
from circuitbook.parsing import format_ranges

Json = dict[str, Any]
Row = dict[str, str]
SWITCHED_OFF: Json = {"bottleneck": 0, "snapshots": [], "stop_at": None}
"""The settings that an older file may lack."""


def _settings(card: Json) -> Json:
    start = card.get("start")
    parent = "another recipe" if isinstance(start, dict) else start
    return {**SWITCHED_OFF, **card["task"], **card["model"], **card["training"], "start": parent}


def _beside_nearest(card: Json, shipped: dict[str, Json]) -> str:
    """The shipped recipe that is most like this one, and how this one differs."""
    settings, descriptions = _settings(card), []
    for name, other in shipped.items():
        if other["name"] == settings["name"]:
            changed = [key for key in settings if settings[key] != other.get(key)]
            descriptions.append([name, *(f"{key}={settings[key]}" for key in changed)])
    if not descriptions:  # a user's own task
        task = dict(card["task"])
        return " ".join([task.pop("name"), *(f"{key}={value}" for key, value in task.items())])
    nearest: list[str] = min(descriptions, key=len)
    return " ".join(nearest)


def _folders(root: Path) -> Iterator[tuple[str, list[Json], list[str]]]:
    """Each ``<task>/<name>`` folder, its cards, and why any of its files cannot be read."""
    for folder in sorted(root.glob("*/*")):
        cards, errors = [], []
        for file in sorted(folder.glob("seed-*.safetensors")):
            try:
                cards.append(read_metadata(file))
            except ModelFileError as error:
                errors.append(str(error))
        yield folder.relative_to(root).as_posix(), cards, errors


def inventory(store: Folder = None) -> list[Row]:
    """A row for each folder, and one for each file that cannot be read."""
    rows, shipped = list[Row](), dict[str, Json]()
    for place, root in (("shipped", SHIPPED), ("stored", store_folder(store))):
        for name, cards, errors in _folders(root):
            rows += [{"where": place, "recipe": error} for error in errors]
            if not cards:
                continue
            if place == "shipped":
                shipped[name] = _settings(cards[0])
            rows.append(
                {
                    "where": place,
                    "recipe": name if place == "shipped" else _beside_nearest(cards[0], shipped),
                    "seeds": format_ranges(card["seed"] for card in cards),
                    "diverged": format_ranges(c["seed"] for c in cards if c.get("diverged_at")),
                    "trained on": ", ".join(sorted({c["provenance"]["device"] for c in cards})),
                    "folder": name,
                }
            )
    return rows
