"""Executing a notebook through papermill."""

import os
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import nbformat
import papermill
from nbconvert.preprocessors import CoalesceStreamsPreprocessor
from nbformat import NotebookNode

from circuitbook.files import write_atomically
from circuitbook.notebook.paths import NOTEBOOKS
from circuitbook.notebook.sources import SOLUTION, read_notebook, tags
from circuitbook.publish.kernels import kernel_manager
from circuitbook.publish.parameters import set_parameters

_KERNEL = {"display_name": "Python 3 (ipykernel)", "language": "python", "name": "python3"}
_KEPT = ("tags", "lines_to_next_cell")  # the second lets jupytext write the source back unchanged
_FOLD_LABELS = ("code_prompt_show", "code_prompt_hide")


class ChapterError(RuntimeError):
    """A chapter stopped with an error."""


def _is_chapter(path: Path) -> bool:
    return path.resolve().parent.parent == NOTEBOOKS.resolve()


def tidy(notebook: NotebookNode) -> None:
    """Drop whatever differs between two runs with the same results."""
    language = {"name": "python", "pygments_lexer": "ipython3"}
    notebook.metadata = {"kernelspec": _KERNEL, "language_info": language}
    notebook.nbformat_minor = 5  # the first with cell ids
    for index, cell in enumerate(notebook.cells):
        cell.id = f"cell-{index}"
        cell.metadata = {key: cell.metadata[key] for key in _KEPT if cell.metadata.get(key)}
        if "hide-input" in cell.metadata.get("tags", ()):  # in the form that JupyterLab reads
            cell.metadata["jupyter"] = {"source_hidden": True}
        if SOLUTION in tags(cell):  # the label of its fold, on a page
            cell.metadata["mystnb"] = dict.fromkeys(_FOLD_LABELS, "Solution")
        if cell.cell_type == "code":  # stderr holds progress bars, which were shown as it ran
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
    # Where a kernel cuts its printed text into outputs depends on timing.
    CoalesceStreamsPreprocessor().preprocess(notebook, {})


def prepare(path: Path, parameters: Mapping[str, Any]) -> tuple[NotebookNode, list[str]]:
    """A notebook with its parameters set, and the recipe settings that it does not declare."""
    notebook = read_notebook(path)
    notebook.metadata["kernelspec"] = _KERNEL
    return notebook, set_parameters(notebook, parameters, _is_chapter(path))


def execute_notebook(
    source: NotebookNode, path: Path, environment: Mapping[str, str], forked: bool = False
) -> NotebookNode:
    """Run what `prepare` made of the file at `path`, with more variables in its environment."""
    environment, readers = dict(environment), not _is_chapter(path)
    if readers:  # it may import its neighbours
        folders = [str(path.resolve().parent), os.environ.get("PYTHONPATH")]
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
    try:
        notebook: NotebookNode = papermill.execute_notebook(
            source, None, progress_bar=False,
            stderr_file=sys.stderr if readers else None,  # such as training's time and progress
            kernel_manager_class=kernel_manager(environment, forked),
            extra_arguments=["--IPKernelApp.log_level=CRITICAL"],
        )  # fmt: skip
    except papermill.PapermillExecutionError as error:
        cause = error.evalue if error.ename == "ValueError" else f"{error.ename}: {error.evalue}"
        raise ChapterError(f"{path.name} stopped in cell {error.exec_count}: {cause}") from None
    for cell in notebook.cells:  # papermill takes sys.exit() for a success
        if any(output.output_type == "error" for output in cell.get("outputs", ())):
            raise ChapterError(f"{path.name} exited in cell {cell.execution_count}, before its end")
    tidy(notebook)
    return notebook


def as_bytes(notebook: NotebookNode) -> bytes:
    # Printed text can hold half of a surrogate pair, which JSON can only write as an escape.
    return f"{nbformat.writes(notebook)}\n".encode(errors="backslashreplace")


def execute(
    chapter: str, parameters: Mapping[str, Any], out: Path, forked: bool = False
) -> tuple[Path, float]:
    """Run a chapter into ``out/<chapter>.ipynb``, which a failed run leaves as it was.

    Returns that path, and the seconds taken.
    """
    source, path, start = NOTEBOOKS / f"{chapter}.py", out / f"{chapter}.ipynb", time.monotonic()
    notebook, _ = prepare(source, parameters)
    write_atomically(path, as_bytes(execute_notebook(notebook, source, {}, forked)))
    return path, time.monotonic() - start
