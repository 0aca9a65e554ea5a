"""The verdicts that executed chapters hold."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from circuitbook.notebook import paper_size
from circuitbook.notebook.claims import all_claims
from circuitbook.notebook.paths import BOOK
from circuitbook.notebook.sources import is_edited, read_notebook
from circuitbook.notebook.verdicts import (
    EDITED,
    MIME_TYPE,
    NOT_REPRODUCED,
    READERS,
    Result,
)


def notebook_outputs(path: Path) -> Iterator[dict[str, Any]]:
    return (output for cell in read_notebook(path).cells for output in cell.get("outputs", ()))


def named_output(path: Path, name: str) -> dict[str, Any]:
    """The forms of a figure or a sentence that a chapter gave a name."""
    (found,) = (o for o in notebook_outputs(path) if o.get("metadata", {}).get("name") == name)
    return dict(found["data"])


def notebook_results(path: Path) -> list[Result]:
    notebook, found = read_notebook(path), []
    for output in (output for cell in notebook.cells for output in cell.get("outputs", ())):
        if (data := output.get("data", {}).get(MIME_TYPE)) is None:
            continue
        result = Result(**{**data, "chapter": f"{path.parent.name}/{path.stem}"})
        if result.scale == "smoke":  # its numbers are not results
            result = Result(
                **result.model_dump(include={"id", "scale", "chapter", "finding", "stated"})
            )
        elif READERS not in result.changes and is_edited(notebook):
            result.changes = ", ".join(filter(None, [READERS, EDITED, result.changes]))
        found.append(result)
    return found


def results(book: Path) -> list[Result]:
    """Every claim's verdicts in a folder of executed chapters. An unmeasured claim is "not run"."""
    notebooks = sorted(book.glob("*/*.ipynb"))
    if not notebooks:
        raise ValueError(f"{book} holds no executed chapters, such as sorting/setup.ipynb")
    found = [result for path in notebooks for result in notebook_results(path)]
    measured = {result.id for result in found}
    found += [Result(id=id) for id in all_claims() if id not in measured]
    order = {id: place for place, id in enumerate(all_claims())}
    return sorted(found, key=lambda result: order.get(result.id, len(order)))


def column(folder: Path) -> paper_size.Column:
    """The verdicts in a folder of executed chapters, and the models that each chapter studied."""
    found = {result.id: result for result in results(folder) if result.chapter}

    def recipe(chapter: str | None) -> str:
        outputs = notebook_outputs(folder / f"{chapter}.ipynb")
        notes = (output for output in outputs if output.get("metadata") == {"name": "models"})
        return " ".join(note["data"]["text/plain"] for note in notes)

    chapters = dict.fromkeys(result.chapter for result in found.values())
    return paper_size.Column(recipes={name: recipe(name) for name in chapters}, results=found)


@cache
def at_paper_size() -> paper_size.Column:
    """The book's own verdicts where its models have the paper's size, and the stored ones."""
    book, stored = column(BOOK), paper_size.stored()
    own = {id: book.results[id] for id in stored.small.results if id in book.results}
    return paper_size.Column(
        recipes=book.recipes | stored.larger.recipes, results=own | stored.larger.results
    )


def quote(found: list[Result], wanted: str) -> str:
    """One figure as text: ``D17 .1%``, ``S03.half points``, ``S01.models``, or ``S03@small``.

    That is a claim, then optionally a measurement's name, the small models' column, and a format.
    """
    match = re.fullmatch(r"(\w+)(?:\.(\w+))?(@small)?(?: (\S+))?", wanted)
    if not match:
        raise ValueError(f"Cannot read {wanted!r} as a figure of the scorecard")
    id, name, small, spec = match.groups()
    result = (paper_size.stored().small.results if small else {each.id: each for each in found})[id]
    value: float | None = result.n_models if name == "models" else result.measured
    if name not in (None, "models") and value is not None:
        value = next(v.measured for v in result.values if v.label == result.claim.rows[name][0])
    return "–" if value is None else format(value, spec or "g")


def reason(result: Result) -> str:
    """Why a published claim was missed, or nothing."""
    if result.verdict != NOT_REPRODUCED or not result.claim.published:
        return ""
    miss = result.claim.miss
    return miss.reason if miss and result.on_shipped_models else "we give no reason"


def as_row(result: Result) -> dict[str, Any]:
    """What ``circuitbook claims --json`` prints of a result."""
    about, shipped = result.claim, result.on_shipped_models
    miss = about.miss if shipped and result.verdict == NOT_REPRODUCED else None
    names = ("id", "source", "section", "statement", "measure", "criterion")
    row = {name: getattr(about, name) for name in names}
    row["paper"] = about.papers_value()
    row |= result.model_dump(mode="json", exclude={"stated", "" if result.amended else "amended"})
    row |= {"close": result.close, "caveat": about.caveat * shipped}
    row |= {"reason": miss and miss.reason, "evidence": miss and miss.evidence}
    for value in (*row["conditions"], *row["context"]):
        value["paper"] = about.papers_value(value["label"])
    for name, own in (("paper_size", at_paper_size()), ("small", paper_size.stored().small)):
        other = own.results.get(result.id, Result(id=result.id))
        row[name] = other.model_dump(include={"verdict", "measured", "n_models"})
        row[name]["recipe"] = own.recipes.get(other.chapter)
    return row
