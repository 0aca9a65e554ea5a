"""The kit with which the book's chapters are written, and with which you can write your own."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from circuitbook.notebook.cell_outputs import figure, say, source, table
    from circuitbook.notebook.claims import claim
    from circuitbook.notebook.loading import each, models, plan, recipe
    from circuitbook.notebook.path_diagrams import draw_paths, draw_routes
    from circuitbook.notebook.populations import (
        grid,
        population,
        reference,
        shown,
        steering_plan,
        sweep,
    )
    from circuitbook.notebook.scoring import answer, holds, meets, score
    from circuitbook.notebook.state import is_papers_experiment, recipe_changes, start

__all__ = [
    "answer", "claim", "draw_paths", "draw_routes", "each", "figure", "grid", "holds",
    "is_papers_experiment", "meets", "models", "plan", "population", "recipe", "recipe_changes",
    "reference", "say", "score", "shown", "source", "start", "steering_plan", "sweep", "table",
]  # fmt: skip

_MODULES = ("state", "cell_outputs", "loading", "populations", "scoring", "path_diagrams")


def __getattr__(name: str) -> Any:
    # Reading the scorecard needs only `claims`, and should not wait for torch.
    for module in _MODULES if name in __all__ else ():
        if value := getattr(import_module(f"{__name__}.{module}"), name, None):
            return value
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*globals(), *__all__]
