from .cell_outputs import figure, say, source, table
from .claims import Claim, claim
from .lab_links import in_lab
from .loading import each, models, plan, recipe, shipped
from .path_diagrams import draw_paths, draw_routes
from .run import is_papers_experiment, recipe_changes, start
from .scoring import answer, audit, holds, meets, no_answers, score
from .sorting.populations import (
    grid,
    nearest,
    population,
    reference,
    require_length,
    shown,
    steering_plan,
    sweep,
)

__all__ = [
    "Claim", "answer", "audit", "claim", "draw_paths", "draw_routes", "each", "figure", "grid",
    "holds", "in_lab", "is_papers_experiment", "meets", "models", "nearest", "no_answers",
    "plan", "population", "recipe", "recipe_changes", "reference", "require_length", "say",
    "score", "shipped", "shown", "source", "start", "steering_plan", "sweep", "table",
]  # fmt: skip
