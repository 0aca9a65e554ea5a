"""The stored verdicts on other models, which stand beside the chapters' own."""

from functools import cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel, field_serializer, field_validator

from circuitbook.claims.result import Result
from circuitbook.notebook.claims import all_claims
from circuitbook.notebook.paths import BOOK
from circuitbook.notebook.sources import outputs
from circuitbook.publish import scorecard

FILE = BOOK / "paper-size.json"


class Column(BaseModel):
    recipes: dict[str | None, str] = {}
    """For each chapter, its models, and how their training differs from the paper's."""
    results: dict[str, Result] = {}

    @field_serializer("results")
    def _without_claims(self, results: dict[str, Result]) -> dict[str, Any]:
        left_out = {"claim", "is_books"}
        return {id: own.model_dump(mode="json", exclude=left_out) for id, own in results.items()}

    @field_validator("results", mode="before")
    @classmethod
    def _with_claims(cls, results: dict[str, Any]) -> dict[str, Result]:
        return {id: scorecard.restore(data) for id, data in results.items() if id in all_claims()}


class Columns(BaseModel):
    small: Column = Column()
    larger: Column = Column()


@cache
def stored() -> Columns:
    return Columns.model_validate_json(FILE.read_bytes())


def beside(result: Result) -> dict[str, Result]:
    """The verdicts to show beside one of the book's own, by a name for their models."""
    if not result.is_books:
        return {}
    found = {}
    if (small := stored().small.results.get(result.id)) is not None:
        found["small models"] = small
    if (larger := stored().larger.results.get(result.id)) is not None:
        found["paper scale" if larger.scale == "paper" else "paper's size"] = larger
    return found


def column(folder: Path) -> Column:
    """The verdicts in a folder of executed chapters, and the models that each chapter studied."""
    found = Column()
    for path in sorted(folder.glob("*/*.ipynb")):
        chapter, notebook = f"{path.parent.name}/{path.stem}", scorecard.read_executed(path)
        notes = (each for each in outputs(notebook) if each.get("metadata") == {"name": "models"})
        recipe = " ".join("".join(note["data"]["text/plain"]) for note in notes)
        for result in scorecard.scored(notebook):
            result.chapter = chapter
            found.results[result.id], found.recipes[chapter] = result, recipe
    return found


@cache
def at_paper_size() -> Column:
    """The book's own verdicts where its models have the paper's size, and the stored ones."""
    found = column(BOOK)
    found.results = {id: own for id, own in found.results.items() if id in stored().small.results}
    found.results |= stored().larger.results
    found.recipes |= stored().larger.recipes
    return found
