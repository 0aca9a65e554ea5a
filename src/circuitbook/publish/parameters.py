"""From what was typed after ``-p`` to the cell that sets it.

papermill's own cell would make text of a tuple, of a set, and of a dictionary's keys.
"""

import ast
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any

import nbformat
from pydantic import Field, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from circuitbook.notebook.settings import Settings, is_unset, read_parameters, recipe_settings
from circuitbook.notebook.sources import (
    INJECTED,
    PARAMETERS,
    Notebook,
    declared_parameters,
    tags,
)
from circuitbook.parsing import AMBIGUOUS, Bool, Float, Int, Listed, Ranges, unknown

_WholeIfItCanBe = Annotated[Int | Float, Field(union_mode="left_to_right")]
_SCALARS: dict[type, Any] = {bool: Bool, int: _WholeIfItCanBe, float: Float}
_LISTS: dict[type, Any] = {
    bool: Annotated[list[Bool], Listed],
    int: Annotated[list[_WholeIfItCanBe], Ranges],
    float: Annotated[list[Float], Listed],
}
_WORDS = {"true": True, "false": False}


def _checked(kind: Any, name: str, text: str) -> Any:
    try:
        return TypeAdapter(kind).validate_python(text)
    except ValidationError as error:
        cause = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise ValueError(f"{name} = {text!r}: {cause}") from None


def _literal(text: str) -> Any:
    """The Python value, or else the text itself."""
    with suppress(ValueError, SyntaxError, TypeError):
        return ast.literal_eval(text.strip())
    return text


def _collection(default: Any, name: str, text: str) -> Any:
    """One that is written without Python's brackets or quotes: ``0-7``, or ``Rome, New York``."""
    first = next(iter(default), None)
    if type(first) in _LISTS:
        return type(default)(_checked(_LISTS[type(first)], name, text))
    if first is None and re.fullmatch(r"[\d\s,-]+", text):
        return type(default)(_checked(_LISTS[int], name, text))
    items = re.split("[,;]", text.strip().removeprefix("[").removesuffix("]"))
    if isinstance(first, str):
        return type(default)(item.strip().strip("'\"") for item in items if item.strip())
    return type(default)(_literal(item.strip()) for item in items if item.strip())


def _kits_field(name: str) -> FieldInfo | None:
    return Settings.model_fields.get(name) or recipe_settings().get(name)


def _kits_number(name: str, text: str) -> int | float | None:
    """The kit knows which of its parameters are whole, and so that ``5.000`` is ambiguous."""
    field = _kits_field(name)
    try:
        value = field and _checked(field.rebuild_annotation(), name, text)
    except ValueError as error:
        if AMBIGUOUS in str(error):
            raise
        return None  # the kit will name the mistake, if the parameter is meant for it
    return value if isinstance(value, int | float) else None


def _refuse_round_thousands(name: str, text: str) -> None:
    """Where a decimal or a list is allowed too, ``1.125`` and ``1,256`` are taken as such."""
    if re.fullmatch(r"[1-9]\d{0,2}([.,]\d{3})*[.,]\d\d0", text.strip()):
        _checked(Int, name, text)


def _without_default(name: str, text: str) -> Any:
    if (number := _kits_number(name, text)) is not None:
        return number
    value = _WORDS.get(text.strip().lower(), _literal(text))
    if not _kits_field(name):
        _refuse_round_thousands(name, text)
    return list(value) if isinstance(value, tuple) else value


def as_code(default: Any, name: str, text: str) -> str:
    """Python for a typed value, of the kind of its default. A literal is taken as it stands."""
    if isinstance(default, str):
        return repr(text)
    if is_unset(text):
        return "None"
    if type(default) is int and "." in text and (number := _kits_number(name, text)) is not None:
        return repr(number)
    if type(default) is int:
        _refuse_round_thousands(name, text)
    if isinstance(default, range):
        default = [0]
    if type(default) in _SCALARS:
        return repr(_checked(_SCALARS[type(default)], name, text))
    bracketed = text.strip().startswith(("[", "(", "{"))
    if bracketed and isinstance(value := _literal(text), list | tuple | set | dict):
        return repr(list(value)) if (type(default), type(value)) == (list, tuple) else text.strip()
    if isinstance(default, dict):
        raise ValueError(f"{name} = {text!r}: write a dictionary as Python does: {default!r}")
    if isinstance(default, list | tuple | set):
        return repr(_collection(default, name, text))
    return repr(_without_default(name, text))


def set_parameters(notebook: Notebook, typed: Mapping[str, Any], is_chapter: bool) -> list[str]:
    """Add the cell, and name any mistake that needs no kernel.

    Returns the names that the parameters cell lacks, which are all recipe settings.
    """
    if not typed:
        return []
    declared = declared_parameters(notebook)
    undeclared = [name for name in typed if name not in declared]
    for name in undeclared:
        if name not in recipe_settings():
            if not declared:
                raise ValueError(f'{name} cannot be set: no cell is tagged "{PARAMETERS}"')
            raise unknown("parameter", name, {*declared, *recipe_settings()})
    if is_chapter:  # it uses the kit, whose checks then need not wait for a kernel
        read_parameters({name: typed[name] for name in typed if _kits_field(name)})
    lines = [f"{name} = {as_code(declared.get(name), name, str(typed[name]))}" for name in typed]
    cell = nbformat.v4.new_code_cell("\n".join(lines), metadata={"tags": [INJECTED]})
    cells = [each for each in notebook.cells if INJECTED not in tags(each)]
    places = [index + 1 for index, each in enumerate(cells) if PARAMETERS in tags(each)]
    cells.insert(max(places, default=0), cell)
    notebook.cells = cells
    return undeclared
