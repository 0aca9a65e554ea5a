"""Reading a notebook: its title, its parameters, and whether it is still one of the book's."""

import ast
import json
import os
import re
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from circuitbook.notebook.environment import REFRESH_VARIABLE
from circuitbook.notebook.paths import BOOK, NOTEBOOKS, chapter_names

INSTALL_TAG = "install"
"""On the cell that the site adds to its downloads, for Colab."""
Notebook = Any


def read_notebook(path: Path) -> Notebook:
    import jupytext  # which a chapter's kernel should not wait for

    suffix = path.suffix.lower()
    try:
        return jupytext.reads(
            path.read_text("utf-8-sig"), {".py": "py:percent"}.get(suffix, suffix)
        )
    except ValueError as error:
        raise ValueError(f"Cannot read the notebook {path}: {error}") from None


def read_source(chapter: str) -> Notebook:
    return read_notebook(NOTEBOOKS / f"{chapter}.py")


@cache
def _original(chapter: str) -> Notebook:
    """The stored notebook, since a reader may have edited the source where it stands."""
    stored = BOOK / f"{chapter}.ipynb"
    if os.environ.get(REFRESH_VARIABLE) or not stored.exists():
        return read_source(chapter)
    return json.loads(stored.read_bytes())


def _cells(notebook: Notebook, kind: str = "code") -> list[tuple[str, set[str]]]:
    own = (cell for cell in notebook["cells"] if cell["cell_type"] == kind)
    return [("".join(c["source"]).strip(), set(c["metadata"].get("tags", ()))) for c in own]


def assigned(code: str) -> dict[str, Any]:
    """The variables that a cell sets, with their values where those are literals."""
    from IPython.core.inputtransformer2 import TransformerManager

    try:
        statements = ast.parse(TransformerManager().transform_cell(code)).body
    except SyntaxError as error:
        raise ValueError(f"The parameters cell is not Python: {error}") from None
    found: dict[str, Any] = {}
    for node in statements:
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            name = ast.unparse(node.targets[0] if isinstance(node, ast.Assign) else node.target)
            found[name] = None
            with suppress(ValueError):
                found[name] = ast.literal_eval(node.value)
    return found


def declared_parameters(notebook: Notebook) -> dict[str, Any]:
    return assigned("\n".join(code for code, tags in _cells(notebook) if "parameters" in tags))


def default_parameters(chapter: str) -> dict[str, Any]:
    return declared_parameters(_original(chapter))


def heading(chapter: str) -> tuple[str, str]:
    """A chapter's title, and where its paper has the experiment, from the lines under that."""
    text = next((text for text, _ in _cells(read_source(chapter), "markdown")), "")
    title, section = (
        re.search(r"^# (.*)", text, re.M),
        re.search(r"^\*.*\*, ((?:.+\n?)+)", text, re.M),
    )
    return title[1] if title else chapter, " ".join(section[1].split()) if section else ""


def _code(notebook: Notebook) -> list[str]:
    aside = {"parameters", "injected-parameters", INSTALL_TAG}
    return [code for code, tags in _cells(notebook) if code and not tags & aside]


def is_edited(notebook: Notebook) -> bool:
    """Whether its code, parameters aside, is that of no chapter of the book."""
    return _code(notebook) not in (_code(_original(chapter)) for chapter in chapter_names())
