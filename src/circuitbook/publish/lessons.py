"""The student's notebook, which is a lesson's source with its solutions folded into text."""

import re
from pathlib import Path

import nbformat

from circuitbook.notebook.paths import lessons
from circuitbook.notebook.sources import SOLUTION, Notebook, read_source, tags
from circuitbook.publish.execute import as_bytes, tidy

_FOLDED = "<details><summary>Solution</summary>\n\n```python\n{}\n```\n\n</details>"
_BOOKS_PAGE = re.compile(r"\[([^\[\]]+)\]\([\w./-]+\.(?:md|ipynb)(?:#[\w-]*)?\)")


def students_file(lesson: str) -> str:
    """Not the source's name, or jupytext would take the two for a pair, and save over it."""
    return f"lesson-{lessons().index(lesson) + 1}-{Path(lesson).name}.ipynb"


def students_notebook(lesson: str) -> Notebook:
    notebook = read_source(lesson)
    for index, cell in enumerate(notebook.cells):
        if SOLUTION in tags(cell):
            notebook.cells[index] = nbformat.v4.new_markdown_cell(_FOLDED.format(cell.source))
        elif cell.cell_type == "markdown":  # the book's pages are not beside this file
            cell.source = _BOOKS_PAGE.sub(r"\1", cell.source)
    tidy(notebook)
    return notebook


def hand_out(folder: Path) -> None:
    """Write each student's notebook that the folder lacks. One that is there holds their work."""
    folder.mkdir(parents=True, exist_ok=True)
    for lesson in lessons():
        if not (path := folder / students_file(lesson)).exists():
            path.write_bytes(as_bytes(students_notebook(lesson)))
