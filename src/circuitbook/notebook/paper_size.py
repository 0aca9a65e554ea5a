"""The scorecard's second column: verdicts on models of the paper's own size."""

from functools import cache

from pydantic import BaseModel

from circuitbook.notebook.paths import BOOK
from circuitbook.notebook.verdicts import Result

GROUP = "sorting/paper-size-unsteered"
CHAPTERS = (
    "sorting/two_algorithms", "sorting/gaps", "sorting/hijacks", "sorting/hints",
    "sorting/mlp1_only", "sorting/smoothness", "sorting/split_hints", "sorting/clean_up",
    "sorting/value_and_gap",
)  # fmt: skip
FILE = BOOK / "paper-size.json"


class Column(BaseModel):
    recipes: dict[str | None, str] = {}
    """For each chapter, its models, and how their training differs from the paper's."""
    results: dict[str, Result] = {}


@cache
def stored() -> Column:
    return Column.model_validate_json(FILE.read_bytes())


def beside(result: Result) -> Result | None:
    """The verdict to show beside one of the book's own."""
    return stored().results.get(result.id) if result.on_shipped_models else None
