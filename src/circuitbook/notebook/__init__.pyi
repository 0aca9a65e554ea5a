from .cell_outputs import figure, say, source, table
from .claims import Claim, claim
from .loading import each, models, plan, recipe
from .path_diagrams import draw_paths, draw_routes
from .scoring import answer, holds, meets, score
from .sorting.populations import grid, population, reference, shown, steering_plan, sweep
from .state import is_papers_experiment, recipe_changes, start

__all__ = [
    "Claim", "answer", "claim", "draw_paths", "draw_routes", "each", "figure", "grid", "holds",
    "is_papers_experiment", "meets", "models", "plan", "population", "recipe", "recipe_changes",
    "reference", "say", "score", "shown", "source", "start", "steering_plan", "sweep", "table",
]  # fmt: skip
