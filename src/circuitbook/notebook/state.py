"""The chapter that is running in this kernel, and its parameters."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any

from circuitbook.devices import choose_device
from circuitbook.models.file import TrainedModel
from circuitbook.notebook import style
from circuitbook.notebook.environment import DECLARED_VARIABLE
from circuitbook.notebook.own_models import read_files
from circuitbook.notebook.paths import find_chapter
from circuitbook.notebook.settings import KNOWN, RECIPE_SETTINGS, Settings, read_parameters
from circuitbook.notebook.sources import assigned, default_parameters
from circuitbook.notebook.verdicts import Result
from circuitbook.parsing import unknown


@dataclass
class Running:
    namespace: Mapping[str, Any]
    chapter: str | None
    names: frozenset[str]
    given: dict[str, Any]
    settings: Settings
    recipe_changes: dict[str, Any]
    results: dict[str, Result] = field(default_factory=dict)
    other_experiment: bool = False

    @cached_property
    def files(self) -> tuple[Sequence[TrainedModel], str]:
        """The models that the `models` parameter names, and a note of which is which."""
        return read_files(self.settings, self.recipe_changes.get("n_heads"))


_started: list[Running] = []


def _parameters(namespace: Mapping[str, Any], names: frozenset[str]) -> dict[str, Any]:
    return {name: value for name, value in namespace.items() if name in names}


def _refuse_strangers(namespace: Mapping[str, Any], names: frozenset[str], ours: bool) -> None:
    """papermill only warns about a misspelt parameter, and the run would go on without it."""
    allowed, cells = (
        {*names, *os.environ.get(DECLARED_VARIABLE, "").split()},
        namespace.get("In", []),
    )
    for before, cell in pairwise(cells):
        # papermill adds such a cell after the one that holds only the parameters.
        if cell.startswith("# Parameters\n") and assigned(before) and "import " not in before:
            known = {*RECIPE_SETTINGS, *(allowed if ours else ()), *assigned(before)}
            for name in assigned(cell).keys() - known:
                raise unknown("parameter", name, known)
    for name, value in namespace.items() if ours else ():
        plain = isinstance(value, str | int | float | list | tuple | None)
        suspect = name.islower() or name.lower() in names
        if plain and suspect and name[0] != "_" and name not in allowed:
            advice = "Put a variable of your own below the set-up cell, or name it in capitals."
            raise ValueError(f"{unknown('parameter', name, names)} {advice}")


def start(namespace: Mapping[str, Any], chapter: str | None = None) -> Settings:
    """Begin a chapter, in the cell after its parameters: ``settings = start(globals())``.

    Reads the parameters from the notebook's variables, and returns them checked and converted.
    Given a `chapter` of the book, it refuses a variable that is not among that one's parameters.
    """
    chapter = chapter and find_chapter(chapter)
    earlier = [run for run in _started if run.namespace is namespace]
    if chapter:
        own = [*default_parameters(chapter), *os.environ.get(DECLARED_VARIABLE, "").split()]
        names = RECIPE_SETTINGS | KNOWN.intersection(own)
    else:
        names = earlier[0].names if earlier else RECIPE_SETTINGS | KNOWN.intersection(namespace)
    if not earlier:  # afterwards, the later cells' variables are there too
        _refuse_strangers(namespace, names, bool(chapter))
    given = _parameters(namespace, names)
    settings, changes = read_parameters(given, names)
    choose_device(settings.device)
    style.use()
    _started[:] = [Running(namespace, chapter, names, given, settings, changes)]
    return settings


def running() -> Running:
    if not _started:
        raise RuntimeError("Call start(globals()) first, in the cell after the parameters")
    run = _started[0]
    for name, value in _parameters(run.namespace, run.names).items():
        if repr(value) != repr(run.given.get(name)):
            raise ValueError(
                f"The parameter {name} changed after the set-up cell read it. Set it above that "
                "cell, and run from there again. For a variable of your own, choose another name."
            )
    return run


def recipe_changes() -> dict[str, Any]:
    """The recipe settings among the parameters, for `Recipe.change`."""
    return dict(running().recipe_changes)


def is_papers_experiment(same: bool) -> None:
    """Say whether the interventions are still the paper's. If not, its claims get no verdict."""
    running().other_experiment = not same
