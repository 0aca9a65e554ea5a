"""Reading a notebook's source: its parameters, and whether it is still one of the book's."""

import ast
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import jupytext
from nbformat import NotebookNode

from circuitbook.notebook.paths import BOOK, NOTEBOOKS, chapter_names, find_chapter

INSTALL_TAG = "install"
"""On the cell that the site adds to its downloads, for Colab."""


def locate(typed: str) -> tuple[Path, str]:
    """A notebook's file, from its path or a chapter's name, and the name of its run."""
    path = Path(typed.strip()).expanduser()
    if path.is_file() and path.resolve().parent.parent not in (NOTEBOOKS.resolve(), BOOK.resolve()):
        return path, f"{path.stem}/{path.stem}"
    if path.is_file() and path.suffix == ".py":
        return path, f"{path.resolve().parent.name}/{path.stem}"
    try:
        chapter = find_chapter(typed)
    except ValueError:
        if path.suffix in (".py", ".ipynb") and not path.exists():
            raise ValueError(f"There is no file {path}, and no chapter of that name") from None
        raise
    return NOTEBOOKS / f"{chapter}.py", chapter


def read_notebook(path: Path) -> NotebookNode:
    try:
        suffix = path.suffix.lower()
        notebook: NotebookNode = jupytext.reads(
            path.read_text("utf-8-sig"), "py:percent" if suffix == ".py" else suffix
        )
    except ValueError as error:
        raise ValueError(f"Cannot read the notebook {path}: {error}") from None
    return notebook


def read_source(chapter: str) -> NotebookNode:
    return read_notebook(NOTEBOOKS / f"{chapter}.py")


def _tags(cell: NotebookNode) -> set[str]:
    return set(cell.metadata.get("tags", ()))


def declared_parameters(notebook: NotebookNode) -> dict[str, Any]:
    """The variables of the parameters cell, with their values where those are literals."""
    source = "\n".join(cell.source for cell in notebook.cells if "parameters" in _tags(cell))
    declared: dict[str, Any] = {}
    try:
        statements = ast.parse(source).body
    except SyntaxError as error:
        raise ValueError(f"The parameters cell is not Python: {error}") from None
    for node in statements:
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            name = ast.unparse(node.targets[0] if isinstance(node, ast.Assign) else node.target)
            declared[name] = None
            with suppress(ValueError):
                declared[name] = ast.literal_eval(node.value)
    return declared


def _code(notebook: NotebookNode) -> tuple[str, ...]:
    aside = {"parameters", "injected-parameters", INSTALL_TAG}
    cells = (cell for cell in notebook.cells if not _tags(cell) & aside)
    return tuple(
        code for cell in cells if cell.cell_type == "code" and (code := cell.source.strip())
    )


@cache
def _books_code() -> set[tuple[str, ...]]:
    return {_code(read_source(chapter)) for chapter in chapter_names()}


def is_edited(notebook: NotebookNode) -> bool:
    """Whether its code, parameters aside, is that of no chapter of the book."""
    return _code(notebook) not in _books_code()
