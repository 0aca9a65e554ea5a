"""The scorecard's second column: verdicts on models of the paper's own size."""

from functools import cache

from pydantic import BaseModel

from circuitbook.notebook.claims import Result
from circuitbook.notebook.paths import BOOK

GROUP = "sorting/paper-size-unsteered"
CHAPTERS = tuple(
    f"sorting/{name}"
    for name in [
        "two_algorithms",
        "gaps",
        "hijacks",
        "hints",
        "mlp1_only",
        "smoothness",
        "split_hints",
        "clean_up",
        "value_and_gap",
    ]
)
FILE = BOOK / "paper-size.json"


class Column(BaseModel):
    recipe: str = ""
    """The models that were really used, and how their training differs from the paper's."""
    results: dict[str, Result] = {}


@cache
def stored() -> Column:
    return Column.model_validate_json(FILE.read_bytes())
