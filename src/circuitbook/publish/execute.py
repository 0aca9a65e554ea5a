"""Executing a notebook through papermill."""

import ast
import json
import os
import re
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import nbformat
import papermill
from nbconvert.preprocessors import CoalesceStreamsPreprocessor
from nbformat import NotebookNode
from pydantic import create_model

from circuitbook.files import write_atomically
from circuitbook.notebook.environment import DECLARED_VARIABLE, EDITED_VARIABLE
from circuitbook.notebook.paths import NOTEBOOKS
from circuitbook.notebook.settings import (
    KNOWN,
    RECIPE_SETTINGS,
    as_value,
    is_unset,
    read_parameters,
)
from circuitbook.notebook.sources import declared_parameters, is_edited, read_notebook
from circuitbook.parsing import Bool, Checked, Float, Int, Listed, Ranges, listed, unknown
from circuitbook.publish.kernels import kernel_manager

_KERNEL = {"display_name": "Python 3 (ipykernel)", "language": "python", "name": "python3"}
_KEPT = ("tags", "lines_to_next_cell")  # the second lets jupytext write the source back unchanged
_READS_RECIPE = re.compile(r"\b(recipe_changes|models|population|grid|plan|steering_plan|recipe)\(")
_WORDS = {"true": True, "false": False, "none": None}


class ChapterError(RuntimeError):
    """A chapter stopped with an error."""


def _like(default: Any, name: str, typed: Any) -> Any:
    """What was typed for a notebook's own parameter, as the kind of value of its default."""
    kinds: dict[type, Any] = {bool: Bool, int: Int | Float, float: Float, str: str}
    kind, several = kinds.get(type(default)), isinstance(default, list | tuple)
    if several and not default and re.fullmatch(r"[\d\s,-]+", str(typed)):
        default = [0]
    if several and (item := kinds.get(type([*default, None][0]))):
        kind = Annotated[list[item], Ranges if item == kinds[int] else Listed]  # type: ignore[valid-type]
    if kind:
        field: Any = {name: (kind, default)}
        return dict(create_model(name, __base__=Checked, **field)().replace(**{name: typed}))[name]
    value: Any = _WORDS.get(str(typed).strip().lower(), typed)
    with suppress(ValueError, SyntaxError):
        value = ast.literal_eval(value)
    value = listed(value) if several and value is not None else value
    return json.loads(json.dumps(value, default=str))  # papermill would write a tuple as text


def _known(default: Any, name: str, typed: Any) -> Any:
    if is_unset(typed):
        return None
    if default is None:
        return as_value(name, typed)
    return typed if isinstance(default, str) else _like(default, name, typed)


def _checked(parameters: Mapping[str, Any], source: NotebookNode) -> dict[str, Any]:
    """A mistake is named here, before a kernel starts."""
    declared, code = declared_parameters(source), "".join(cell.source for cell in source.cells)
    in_kit = KNOWN if "circuitbook" in code and "globals()" in code else frozenset()
    if in_kit:
        read_parameters(parameters, declared)
    for name in parameters.keys() - declared.keys():
        if name in in_kit & RECIPE_SETTINGS:
            if _READS_RECIPE.search(code):
                continue
            advice = "Apply it with recipe.change(**nb.recipe_changes())."
            raise ValueError(f"This notebook would not use {name}. {advice}")
        if not declared:
            raise ValueError(f'{name} cannot be set: the notebook has no cell tagged "parameters"')
        raise unknown("parameter", name, declared)
    return {
        name: (_known if name in in_kit else _like)(declared.get(name), name, typed)
        for name, typed in parameters.items()
    }


def _tidy(notebook: NotebookNode) -> None:
    """Drop whatever differs between two runs with the same results."""
    language = {"name": "python", "pygments_lexer": "ipython3"}
    notebook.metadata = {"kernelspec": _KERNEL, "language_info": language}
    notebook.nbformat_minor = 5  # the first with cell ids
    for index, cell in enumerate(notebook.cells):
        cell.id = f"cell-{index}"
        cell.metadata = {key: cell.metadata[key] for key in _KEPT if cell.metadata.get(key)}
        if "hide-input" in cell.metadata.get("tags", ()):  # in the form that JupyterLab reads
            cell.metadata["jupyter"] = {"source_hidden": True}
        if cell.cell_type == "code":  # stderr holds progress bars, which were shown as it ran
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
    # Where a kernel cuts its printed text into outputs depends on timing.
    CoalesceStreamsPreprocessor().preprocess(notebook, {})


def execute_file(
    path: Path, parameters: Mapping[str, Any], forked: bool = False, **environment: str
) -> NotebookNode:
    source = read_notebook(path)
    source.metadata["kernelspec"] = _KERNEL
    values = _checked(parameters, source)
    environment[DECLARED_VARIABLE] = " ".join(declared_parameters(source))
    environment[EDITED_VARIABLE] = "yes" * is_edited(source)
    readers = path.resolve().parent.parent != NOTEBOOKS.resolve()
    if readers:  # it may import its neighbours
        folders = [str(path.resolve().parent), os.environ.get("PYTHONPATH")]
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
    try:
        notebook: NotebookNode = papermill.execute_notebook(
            source, None, values, progress_bar=False,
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
    _tidy(notebook)
    return notebook


def write_notebook(notebook: NotebookNode, path: Path) -> None:
    write_atomically(path, (nbformat.writes(notebook) + "\n").encode())


def execute(
    chapter: str, parameters: Mapping[str, Any], out: Path, forked: bool = False
) -> tuple[Path, float]:
    """Run a chapter into ``out/<chapter>.ipynb``, which a failed run leaves as it was.

    Returns that path, and the seconds taken.
    """
    path, start = out / f"{chapter}.ipynb", time.monotonic()
    write_notebook(execute_file(NOTEBOOKS / f"{chapter}.py", parameters, forked=forked), path)
    return path, time.monotonic() - start
