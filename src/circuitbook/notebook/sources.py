"""Reading a notebook's file: its cells, its title and its parameters."""

import ast
import re
from contextlib import suppress
from functools import cache, wraps
from pathlib import Path
from typing import Any

from circuitbook.notebook.paths import NOTEBOOKS

PARAMETERS, INJECTED, SCORING = "parameters", "injected-parameters", "scoring"
"""papermill's tags, for the cell of defaults and for the one that overrides them."""
EXERCISE, SOLUTION = "exercise", "solution"
"""A lesson's tags, for a stub and for the cell after it, which defines the same name in full."""
COLAB_CELL = """\
import sys

if "google.colab" in sys.modules:  # anywhere else, this cell does nothing
    %pip install --quiet """
"""How the cell begins that the site adds to its downloads. The package's address ends it."""
Notebook = Any
_LITERALS = (ast.Constant, ast.List, ast.Tuple, ast.Set, ast.Dict)
_PLAIN = (
    *_LITERALS,
    ast.UnaryOp,
    ast.unaryop,
    ast.BinOp,
    ast.operator,
    ast.Call,
    ast.Name,
    ast.Load,
)
_BUILDERS = {kind.__name__: kind for kind in (range, list, tuple, set, int, float)}


@cache
def spare_comments() -> None:
    """In this process, let jupytext take only ``# %…`` and ``# !…`` for magics.

    It also uncomments ``# rm a file``, ``# files = !ls`` and ``# why?``, which a kernel then runs.
    Its one setting for this turns off every magic.
    """
    from jupytext import magics

    usual = magics.is_magic

    @wraps(usual)
    def is_magic(line: str, *arguments: Any, **options: Any) -> bool:
        return bool(re.match(r"[\s#]*[%!]", line) and usual(line, *arguments, **options))

    magics.is_magic = is_magic


def read_notebook(path: Path) -> Notebook:
    import jupytext  # which a chapter's kernel should not wait for

    spare_comments()
    suffix = path.suffix.lower()
    try:
        return jupytext.reads(
            path.read_text("utf-8-sig"), {".py": "py:percent"}.get(suffix, suffix)
        )
    except ValueError as error:
        raise ValueError(f"Cannot read the notebook {path}: {error}") from None


def read_source(chapter: str) -> Notebook:
    return read_notebook(NOTEBOOKS / f"{chapter}.py")


def tags(cell: Any) -> list[str]:
    return list(cell["metadata"].get("tags", ()))


def outputs(notebook: Notebook) -> list[Any]:
    return [output for cell in notebook["cells"] for output in cell.get("outputs", ())]


def _statements(code: str) -> list[ast.stmt]:
    """None, if it is not Python."""
    with suppress(SyntaxError):
        return ast.parse(code).body
    return []


def imports_anything(code: str) -> bool:
    return any(isinstance(node, ast.Import | ast.ImportFrom) for node in _statements(code))


def assigned(code: str) -> dict[str, Any]:
    """The variables that some code sets, with their values where those are plain to see."""
    found: dict[str, Any] = {}
    for node in _statements(code):
        if not isinstance(node, ast.Assign | ast.AnnAssign) or not node.value:
            continue
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            found |= _unpacked(target, node.value)
    return found


def _unpacked(target: ast.expr, value: ast.expr) -> dict[str, Any]:
    if isinstance(target, ast.Tuple):
        values = value.elts if isinstance(value, ast.Tuple) else [value] * len(target.elts)
        pairs = zip(target.elts, values, strict=False)
        return {name: own for pair in pairs for name, own in _unpacked(*pair).items()}
    if not isinstance(target, ast.Name):
        return {}
    return {target.id: _value(value)}


def _value(code: ast.expr) -> Any:
    """That of a literal, or of arithmetic and ranges over literals. Other code gives None."""
    if all(isinstance(node, _PLAIN) for node in ast.walk(code)):
        with suppress(NameError, ArithmeticError, ValueError, TypeError):
            return eval(ast.unparse(code), {"__builtins__": _BUILDERS})
    return None


def declared_parameters(notebook: Notebook) -> dict[str, Any]:
    """What its parameters cell sets."""
    from IPython.core.inputtransformer2 import TransformerManager

    cells = (cell for cell in notebook["cells"] if PARAMETERS in tags(cell))
    code = TransformerManager().transform_cell("\n".join(cell["source"] for cell in cells))
    try:
        ast.parse(code)
    except SyntaxError as error:
        raise ValueError(f"The parameters cell is not Python: {error}") from None
    return assigned(code)


def default_parameters(chapter: str) -> dict[str, Any]:
    return declared_parameters(read_source(chapter))


def heading(chapter: str) -> tuple[str, str]:
    """A chapter's title, and where its paper has the experiment, from the lines under that."""
    prose = (cell.source for cell in read_source(chapter).cells if cell.cell_type == "markdown")
    text = next(prose, "")
    title = re.search(r"^# (.*)", text, re.M)
    section = re.search(r"^\*.*\*, ((?:.+\n?)+)", text, re.M)
    return title[1] if title else chapter, " ".join(section[1].split()) if section else ""
