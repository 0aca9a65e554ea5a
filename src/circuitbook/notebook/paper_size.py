"""The stored verdicts on other models, which stand beside the chapters' own."""

from functools import cache

from pydantic import BaseModel

from circuitbook.notebook.paths import BOOK
from circuitbook.notebook.verdicts import Result

SMALL, LARGER = "sorting/main", "sorting/paper-size-unsteered"
POOLED = ("sorting/mlp1_only", "sorting/clean_up")
"""These pool several sizes, so their verdicts at the paper's size alone are measured apart."""
CHAPTERS = (
    "sorting/two_algorithms", "sorting/gaps", "sorting/hijacks", "sorting/hints",
    "sorting/smoothness", "sorting/split_hints", "sorting/value_and_gap", *POOLED,
)  # fmt: skip
FILE = BOOK / "paper-size.json"


class Column(BaseModel):
    recipes: dict[str | None, str] = {}
    """For each chapter, its models, and how their training differs from the paper's."""
    results: dict[str, Result] = {}


class Columns(BaseModel):
    small: Column = Column()
    larger: Column = Column()


@cache
def stored() -> Columns:
    return Columns.model_validate_json(FILE.read_bytes())


def beside(result: Result) -> dict[str, Result]:
    """The verdicts to show beside one of the book's own, by a name for their models."""
    small, larger = (column.results.get(result.id) for _, column in stored())
    size = "paper scale" if larger is not None and larger.scale == "paper" else "paper's size"
    found = {"small models": small, size: larger} if result.on_shipped_models else {}
    return {name: other for name, other in found.items() if other is not None}
