"""Every chapter parameter. A name means the same in each chapter that has it."""

from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any

from pydantic import Field
from pydantic.fields import FieldInfo

from circuitbook.parsing import AnyCase, Bool, Checked, Float, Int, Ints, Listed, Seed

Floats = Annotated[tuple[Float, ...], Listed]
Word = Annotated[str, AnyCase]


class Settings(Checked):
    """The guide to re-running chapters says what each means."""

    scale: Word = "laptop"
    device: Word = "auto"
    seeds: Ints | None = None
    group: Word = ""
    models: str = Field(default="", coerce_numbers_to_str=True)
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


_SWEPT = {"vocabs": "vocab", "widths": "d_model", "scales": "init_scale", "deltas": "layer_scales"}


@cache
def recipe_settings() -> dict[str, FieldInfo]:
    """Whatever `Recipe.change` takes, for any of the book's tasks."""
    # Imported here, so that a command which changes no recipe does not wait for torch.
    from circuitbook.config import ModelConfig
    from circuitbook.models.recipe import Recipe, Training
    from circuitbook.tasks import Coins, Digits

    parts = (Recipe, Coins, Digits, ModelConfig, Training)
    fields = {name: field for part in parts for name, field in part.model_fields.items()}
    names = (name for task in (Coins(), Digits()) for name in Recipe(task=task).settings)
    return {name: fields.get(name, FieldInfo(annotation=object)) for name in names}


def is_unset(typed: Any) -> bool:
    return str(typed).strip().lower() in ("none", "null")


def read_parameters(values: Mapping[str, Any]) -> tuple[Settings, dict[str, Any]]:
    """A chapter's own settings, and the rest, which are the changes to its recipes."""
    given = {name: value for name, value in values.items() if not is_unset(value)}
    own = {name: value for name, value in given.items() if name in Settings.model_fields}
    recipe = {name: value for name, value in given.items() if name not in own}
    for sweep, single in _SWEPT.items():
        if sweep in own and single in recipe:
            raise ValueError(f"{sweep} and {single} set the same thing. Give only one of them.")
    needs_training = [name for name in given if name in (*recipe, "vocabs") and name != "n_heads"]
    if "models" in own and needs_training:
        name = min(needs_training)
        raise ValueError(f"The files in models are already trained, so {name} cannot be set")
    return Settings().replace(**own), recipe
