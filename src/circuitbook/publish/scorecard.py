"""Reading verdicts back from executed notebooks, and deciding whether a run is the book's own."""

import ast
import json
import re
from pathlib import Path
from typing import Any

from circuitbook.claims.result import MIME_TYPE, READERS, Result
from circuitbook.notebook.claims import all_claims, claim
from circuitbook.notebook.paths import BOOK
from circuitbook.notebook.sources import COLAB_CELL, INJECTED, PARAMETERS, Notebook, outputs, tags

EDITED_CODE, EDITED_CRITERIA = "from an edited chapter", "by edited criteria"


def read_executed(path: Path) -> Notebook:
    """As plain JSON, in which text may be a list of lines. nbformat would take a second more."""
    try:
        notebook = json.loads(path.read_bytes())
        outputs(notebook)
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"Cannot read the notebook {path}: {error}") from None
    return notebook


def restore(data: dict[str, Any]) -> Result:
    """A result that was stored without its claim is of the book's claim with its id."""
    stated = data.get("claim") or data.get("stated") or claim(data["id"])
    return Result.model_validate(data | {"claim": stated})


def scored(notebook: Notebook) -> list[Result]:
    """Its results as its kernel gave them, which speak of that run alone."""
    forms = (output.get("data", {}) for output in outputs(notebook))
    return [restore(data[MIME_TYPE]) for data in forms if MIME_TYPE in data]


def attributed(notebook: Notebook) -> list[Result]:
    """Its results, each compared with that of the stored notebook, which is the book's own run.

    The sources cannot serve for that, since a reader may edit them where they stand.
    """
    found = scored(notebook)
    for chapter in {result.claim.chapter for result in found}:
        path = BOOK / f"{chapter}.ipynb"
        stored = read_executed(path) if path.is_file() else {"cells": []}
        originals = {result.id: result for result in scored(stored)}
        same_code = code(notebook) == code(stored)
        for result in (each for each in found if each.claim.chapter == chapter):
            changes = _changes(result, originals.get(result.id), same_code)
            result.changes = result.changes or ", ".join(changes)
            result.is_books = not result.changes and result.scale == "laptop"
    return found


def _changes(result: Result, original: Result | None, same_code: bool) -> list[str]:
    if original is None or not (same_code or result.chapter):  # a study of the reader's own
        return [READERS, *(f"{name} = {value}" for name, value in result.parameters.items())]
    edits = [] if same_code else [EDITED_CODE]
    if result.claim.terms != original.claim.terms:
        edits.append(EDITED_CRITERIA)
    parameters = [
        f"{name} = {result.parameters.get(name)}"
        for name in result.parameters | original.parameters
        if result.parameters.get(name) != original.parameters.get(name)
    ]
    return [READERS, *edits, *parameters] if edits else parameters


def code(notebook: Notebook) -> list[str]:
    """All that a notebook does besides setting parameters, which its results record."""
    found = []
    for cell in (cell for cell in notebook["cells"] if cell["cell_type"] == "code"):
        text = "".join(cell["source"]).strip()
        if {PARAMETERS, INJECTED}.intersection(tags(cell)):
            found += _other_than_values(text)
        elif text and not re.fullmatch(re.escape(COLAB_CELL) + '"[^"]*"', text):
            found.append(text)
    return found


def _other_than_values(text: str) -> list[str]:
    try:
        return [ast.unparse(node) for node in ast.parse(text).body if not _sets_a_value(node)]
    except SyntaxError:  # such as a magic
        return [text]


def _sets_a_value(node: ast.stmt) -> bool:
    """Such as ``seeds = "0-7"`` or ``seeds = range(8)``, but not ``digits.OUTPUTS = (9,)``."""
    match node:
        case ast.Assign([ast.Name()], value) | ast.AnnAssign(ast.Name(), _, ast.expr() as value):
            names = {part.id for part in ast.walk(value) if isinstance(part, ast.Name)}
            return names <= {"range", "list", "tuple"}
    return False


def differences(result: Result) -> str:
    """How its run differs from the book's own, with the scale."""
    scale = "" if result.scale == "laptop" else f"{result.scale} scale"
    return ", ".join(filter(None, [scale, result.changes]))


def notebook_results(path: Path) -> list[Result]:
    found = []
    for result in attributed(read_executed(path)):
        if result.scale == "smoke":  # its numbers are not results
            result = Result(id=result.id, claim=result.claim, scale="smoke", finding=result.finding)
        result.chapter = f"{path.parent.name}/{path.stem}"
        found.append(result)
    return found


def results(book: Path) -> list[Result]:
    """Every claim's verdicts in a folder of executed chapters. An unmeasured claim is "not run"."""
    notebooks = sorted(book.glob("*/*.ipynb"))
    if not notebooks:
        raise ValueError(f"{book} holds no executed chapters, such as sorting/setup.ipynb")
    found = [result for path in notebooks for result in notebook_results(path)]
    measured = {result.id for result in found}
    found += [Result(id=id, claim=own) for id, own in all_claims().items() if id not in measured]
    order = {id: place for place, id in enumerate(all_claims())}
    return sorted(found, key=lambda result: order.get(result.id, len(order)))
