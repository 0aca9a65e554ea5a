"""Every chapter parameter. A name means the same in each chapter that has it."""

import ast
import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from pydantic import Field

from circuitbook.config import ModelConfig
from circuitbook.models.recipe import Training
from circuitbook.parsing import (
    AnyCase,
    Bool,
    Checked,
    Float,
    Int,
    Ints,
    Listed,
    Seed,
    format_ranges,
    unknown,
)
from circuitbook.tasks import Coins, Digits

RECIPE_SETTINGS = frozenset(
    name for part in (Coins, Digits, ModelConfig, Training) for name in part.model_fields
)
Floats = Annotated[tuple[Float, ...], Listed]
Word = Annotated[str, AnyCase]


class Settings(Checked):
    """The guide to re-running chapters says what each means."""

    scale: Word = "laptop"
    device: Word = "auto"
    seeds: Ints | None = None
    group: Word = ""
    compare: Word | None = None
    n_sequences: Int = Field(default=1000, ge=1, le=100_000)
    n_events: Int = Field(default=200, ge=200, le=5_000)
    lengths: Ints | None = None
    vocabs: Ints | None = Field(default=None, max_length=16)
    widths: Ints | None = Field(default=None, max_length=16)
    scales: Floats | None = Field(default=None, min_length=1, max_length=16)
    deltas: Floats | None = Field(default=None, min_length=1, max_length=16)
    gaps: Ints | None = Field(default=None, max_length=24)
    offsets: Ints | None = Field(default=None, max_length=32)
    spacings: Ints | None = Field(default=None, max_length=6)
    value: Int | None = None
    shown_seed: Seed | None = None
    show_seeds: Bool = True
    layer: Int = Field(default=1, ge=0)
    prompt: str = ""


def assigned_names(source: str) -> list[str]:
    assignments = (node for node in ast.parse(source).body if isinstance(node, ast.Assign))
    return [t.id for node in assignments for t in node.targets if isinstance(t, ast.Name)]


def read_parameters(
    values: Mapping[str, Any], declared: Sequence[str]
) -> tuple[Settings, dict[str, Any]]:
    """A chapter's own settings, and the changes to its recipes. Any recipe setting is allowed."""
    own, recipe = dict[str, Any](), dict[str, Any]()
    for name, value in values.items():
        if name not in {*declared, *RECIPE_SETTINGS}:
            raise unknown("parameter", name, {*declared, *RECIPE_SETTINGS})
        if value is not None and str(value).strip().lower() not in ("none", "null"):
            (recipe if name in RECIPE_SETTINGS else own)[name] = value
    return Settings().replace(**own), recipe


def _as_typed(value: Any) -> str:
    if not isinstance(value, tuple):
        return str(value)
    whole = all(isinstance(item, int) for item in value)
    return format_ranges(value) if whole else ", ".join(f"{item:g}" for item in value)


def read_notebook_parameters(namespace: Mapping[str, Any]) -> tuple[Settings, dict[str, Any], str]:
    """`read_parameters` inside a kernel, and a description of those that papermill changed.

    papermill only warns about a misspelt name, so the names come from the kernel's history: those
    of the parameters cell, and those of the cell that papermill put after it. nbval keeps no
    history, and there every setting defined so far is a parameter.
    """
    declared = [name for name in namespace if name in {*Settings.model_fields, *RECIPE_SETTINGS}]
    injected: list[str] = []
    for cell in namespace["In"]:
        if cell.startswith("# Parameters\n"):
            injected = assigned_names(cell)
        elif re.search(r"^scale = ", cell, re.MULTILINE):
            declared = assigned_names(cell)
    values = {name: namespace[name] for name in (*declared, *injected)}
    settings, recipe = read_parameters(values, declared)
    given = settings.model_dump(exclude={"scale", "device"}, exclude_unset=True) | recipe
    changes = (f"{name} = {_as_typed(value)}" for name, value in given.items() if name in injected)
    return settings, recipe, ", ".join(changes)
