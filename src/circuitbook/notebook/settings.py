"""Every chapter parameter. A name means the same in each chapter that has it."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Annotated, Any

from pydantic import Field, TypeAdapter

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

_RECIPE_FIELDS = {
    name: field
    for part in (Coins, Digits, ModelConfig, Training)
    for name, field in part.model_fields.items()
}
RECIPE_SETTINGS = frozenset(_RECIPE_FIELDS)
Floats = Annotated[tuple[Float, ...], Listed]
Word = Annotated[str, AnyCase]


class Settings(Checked):
    """The guide to re-running chapters says what each means."""

    scale: Word = "laptop"
    device: Word = "auto"
    seeds: Ints | None = None
    group: Word = ""
    models: str = ""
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


KNOWN = frozenset({*Settings.model_fields, *RECIPE_SETTINGS})
_SWEPT = {"vocabs": "vocab", "widths": "d_model", "scales": "init_scale", "deltas": "layer_scales"}
_NO_EFFECT_ON_VERDICTS = {"scale", "device", "compare", "show_seeds", "shown_seed", "prompt"}


def is_unset(typed: Any) -> bool:
    return str(typed).strip().lower() in ("none", "null")


def as_value(name: str, typed: Any) -> Any:
    """A known parameter's number or truth value as such, for a cell that uses its variable."""
    field = (_RECIPE_FIELDS | Settings.model_fields)[name]
    with suppress(ValueError):  # the set-up cell names the mistake
        value = TypeAdapter(field.rebuild_annotation()).validate_python(typed)
        return value if isinstance(value, int | float) else typed
    return typed


def read_parameters(
    values: Mapping[str, Any], declared: Collection[str]
) -> tuple[Settings, dict[str, Any]]:
    """A chapter's own settings, and the changes to its recipes. Any recipe setting is allowed."""
    own, recipe = dict[str, Any](), dict[str, Any]()
    for name, value in values.items():
        if name not in {*declared, *RECIPE_SETTINGS}:
            raise unknown("parameter", name, {*declared, *RECIPE_SETTINGS})
        if name in KNOWN and not is_unset(value):
            (recipe if name in RECIPE_SETTINGS else own)[name] = value
    for sweep, single in _SWEPT.items():
        if sweep in own and single in recipe:
            raise ValueError(f"{sweep} and {single} set the same thing. Give only one of them.")
    if "models" in own and (clash := sorted({*recipe, *{"vocabs"} & own.keys()} - {"n_heads"})):
        raise ValueError(f"The files in models are already trained, so {clash[0]} cannot be set")
    return Settings().replace(**own), recipe


def _as_typed(value: Any) -> str:
    if not isinstance(value, tuple):
        return str(value)
    whole = all(isinstance(item, int) for item in value)
    return format_ranges(value) if whole else ", ".join(f"{item:g}" for item in value)


def describe_changes(
    settings: Settings, recipe: Mapping[str, Any], usual: Mapping[str, Any]
) -> str:
    """The parameters that differ from a chapter's `usual` ones, and could change a verdict."""
    before = read_parameters(usual, usual)[0]
    idle = _NO_EFFECT_ON_VERDICTS | ({"layer"} & usual.keys())  # the book scores the paper's layer
    given = settings.model_dump(exclude=idle, exclude_unset=True)
    changed = {name: value for name, value in given.items() if value != getattr(before, name)}
    return ", ".join(
        f"{name} = {_as_typed(value)}" for name, value in {**changed, **recipe}.items()
    )
