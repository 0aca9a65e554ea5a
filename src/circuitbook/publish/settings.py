"""Every chapter parameter. A name means the same in each chapter that has it."""

import ast
import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from pydantic import Field

from circuitbook.config import ModelConfig
from circuitbook.parsing import AnyCase, Bool, Checked, Int, Ints, Seed, unknown
from circuitbook.tasks import Coins, Digits
from circuitbook.training.recipe import Training

RECIPE_SETTINGS = frozenset(
    name for part in (Coins, Digits, ModelConfig, Training) for name in part.model_fields
)
Word = Annotated[str, AnyCase]


class Settings(Checked):
    scale: Word = Field("laptop", description="`laptop`, `paper` or `smoke`")
    device: Word = Field("auto", description="`auto`, `cpu` or `cuda`")
    seeds: Ints | None = Field(None, description="the seeds to use, in place of the group's own")
    group: Word = Field("", description="the group of models to study")
    compare: Word | None = Field(None, description="a second group on which to check the finding")
    n_sequences: Int = Field(
        1000, ge=1, le=100_000, description="how many fresh sequences score a model"
    )
    n_events: Int = Field(
        200, ge=200, le=20_000, description="how many built sequences score each bin"
    )
    lengths: Ints | None = Field(None, description="the list lengths to evaluate")
    gaps: Ints | None = Field(None, description="the gaps to the successor to evaluate")
    offsets: Ints | None = Field(None, description="how far above the current value a hijack aims")
    spacings: Ints | None = Field(None, description="the distances δ between split hints")
    value: Int | None = Field(None, ge=0, description="the current value z; N/2 by default")
    shown_seed: Seed | None = Field(
        None, description="the model drawn where a figure shows one; the lowest seed by default"
    )
    show_seeds: Bool = Field(True, description="whether curves show each seed, or only the mean")
    prompt: str = Field("", description="a digit prompt, such as `N 255 B 16 D 0`")


def assigned_names(source: str) -> list[str]:
    assignments = (node for node in ast.parse(source).body if isinstance(node, ast.Assign))
    return [t.id for node in assignments for t in node.targets if isinstance(t, ast.Name)]


def parameter_cells(history: Sequence[str]) -> tuple[str, str]:
    """The latest parameters cell that a kernel ran, and the cell that papermill injected."""
    injected = [cell for cell in history if cell.startswith("# Parameters\n")]
    own = [c for c in history if c not in injected and re.search(r"^scale = ", c, re.MULTILINE)]
    return own[-1] if own else "", injected[-1] if injected else ""


def read_parameters(
    values: Mapping[str, Any], declared: Sequence[str]
) -> tuple[Settings, dict[str, Any]]:
    """A chapter's own settings, and the changes to its recipes. Any recipe setting is allowed."""
    own, recipe = {}, {}
    for name, value in values.items():
        if name not in {*declared, *RECIPE_SETTINGS}:
            raise unknown("parameter", name, {*declared, *RECIPE_SETTINGS})
        if value is not None and str(value).strip().lower() not in ("none", "null"):
            (recipe if name in RECIPE_SETTINGS else own)[name] = value
    return Settings().replace(**own), recipe
