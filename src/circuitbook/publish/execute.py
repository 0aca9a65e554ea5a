"""Executing a chapter through papermill."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jupytext
import nbformat
import papermill
from nbformat import NotebookNode

from circuitbook.files import write_atomically
from circuitbook.notebook.settings import assigned_names, read_parameters
from circuitbook.publish.paths import NOTEBOOKS


class ChapterError(RuntimeError):
    """A chapter stopped with an error."""


def read_source(chapter: str) -> NotebookNode:
    notebook: NotebookNode = jupytext.read(NOTEBOOKS / f"{chapter}.py")
    return notebook


def declared_parameters(notebook: NotebookNode) -> list[str]:
    cell = next(cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ()))
    return assigned_names(cell.source)


def _tidy(notebook: NotebookNode) -> None:
    """Drop whatever differs between two runs with the same results."""
    notebook.metadata = {
        "kernelspec": notebook.metadata.kernelspec,
        "language_info": {"name": "python", "pygments_lexer": "ipython3"},
    }
    for index, cell in enumerate(notebook.cells):
        cell.id = f"cell-{index}"
        cell.metadata = {"tags": cell.metadata.tags} if cell.metadata.get("tags") else {}
        if cell.cell_type == "code":  # stderr holds progress bars, which were shown as it ran
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]


def execute(chapter: str, parameters: Mapping[str, Any], out: Path) -> tuple[Path, float]:
    """Run a chapter into ``out/<chapter>.ipynb``, which a failed run leaves as it was.

    Returns that path, and the seconds taken.
    """
    source, path, start = read_source(chapter), out / f"{chapter}.ipynb", time.monotonic()
    read_parameters(parameters, declared_parameters(source))
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        notebook = papermill.execute_notebook(
            source, None, dict(parameters), progress_bar=False,
            extra_arguments=["--IPKernelApp.log_level=CRITICAL"],
        )  # fmt: skip
    except papermill.PapermillExecutionError as error:
        cause = error.evalue if error.ename == "ValueError" else f"{error.ename}: {error.evalue}"
        raise ChapterError(f"{chapter} stopped in cell {error.exec_count}: {cause}") from None
    _tidy(notebook)
    write_atomically(path, (nbformat.writes(notebook) + "\n").encode())
    return path, time.monotonic() - start
