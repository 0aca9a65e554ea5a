"""The run: all that the kit remembers of the notebook that is executing."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from inspect import ismodule
from pathlib import Path
from typing import Any

from circuitbook.claims.result import Result
from circuitbook.devices import choose_device
from circuitbook.models.file import TrainedModel
from circuitbook.models.recipe import Recipe
from circuitbook.notebook import style
from circuitbook.notebook.cell_outputs import Output, show
from circuitbook.notebook.environment import EXPORT_VARIABLE, RECIPE_USED
from circuitbook.notebook.own_models import read_files
from circuitbook.notebook.paths import find_chapter
from circuitbook.notebook.settings import Settings, read_parameters, recipe_settings
from circuitbook.notebook.sources import assigned, imports_anything
from circuitbook.parsing import format_ranges, unknown

_NO_EFFECT_ON_VERDICTS = {"scale", "device", "compare", "show_seeds", "shown_seed", "prompt"}
_PAPERMILLS_HEADING = "# Parameters\n"


@dataclass
class Run:
    chapter: str | None
    names: list[str]
    """Those of the kit's parameters that the notebook has."""
    settings: Settings
    recipe_changes: dict[str, Any]
    held_back: dict[str, Output] | None
    """The notes on models, and the cards, that wait for `audit`. None shows each at once."""
    results: dict[str, Result] = field(default_factory=dict)
    is_audited: bool = False
    other_experiment: bool = False
    doubt: str = ""
    """Why `holds` or `meets` first could not tell, since the last score or answer."""

    @cached_property
    def files(self) -> tuple[Sequence[TrainedModel], str]:
        """The models that the `models` parameter names, and a note of which is which."""
        return read_files(self.settings, self.use_recipe_changes().get("n_heads"))

    def report(self, subject: str, output: Output) -> None:
        """Show a part of the audit, now or later. A later report on a subject replaces this one."""
        if self.held_back is not None:
            self.held_back[subject] = output
        if self.held_back is None or self.is_audited:
            show(output)

    def use_recipe_changes(self) -> dict[str, Any]:
        """The changes, for code that applies them. ``circuitbook run`` is told that some did."""
        if folder := os.environ.get(EXPORT_VARIABLE):
            Path(folder, RECIPE_USED).touch()
        return dict(self.recipe_changes)

    def parameters(self, recipes: Collection[Recipe]) -> dict[str, str]:
        """As text, those that could change a verdict on models with these recipes."""
        idle = set(_NO_EFFECT_ON_VERDICTS)
        if self.chapter:  # which scores the paper's layer, whichever it draws
            idle.add("layer")
        own = self.settings.model_dump(include={*self.names, "group"} - idle, exclude_none=True)
        applied = {
            name: value
            for name, value in self.recipe_changes.items()
            if not recipes or any(_has_setting(recipe, name, value) for recipe in recipes)
        }
        return {name: _as_typed(value) for name, value in (own | applied).items() if value != ""}


def _has_setting(recipe: Recipe, name: str, value: Any) -> bool:
    with suppress(ValueError):
        return recipe.change(**{name: value}) == recipe
    return False


def _as_typed(value: Any) -> str:
    if not isinstance(value, tuple):
        return str(value)
    whole = all(isinstance(item, int) for item in value)
    return format_ranges(value) if whole else ", ".join(map(str, value))


_current: Run | None = None
_namespace: Mapping[str, Any] | None = None


def current_run() -> Run:
    if _current is None:
        raise RuntimeError("Call start(globals()) first, in the cell after the parameters")
    return _current


@contextmanager
def another_run() -> Iterator[None]:
    """Inside this, `start` begins a run that exports nothing. Afterwards, ours goes on."""
    global _current, _namespace
    ours, folder = (_current, _namespace), os.environ.pop(EXPORT_VARIABLE, None)
    try:
        yield
    finally:
        _current, _namespace = ours
        if folder:
            os.environ[EXPORT_VARIABLE] = folder


def _check_papermills_cell(cells: Sequence[str], is_chapter: bool) -> None:
    """Plain papermill only warns about a misspelt parameter, and the run would go on without it."""
    headed = [index for index, cell in enumerate(cells) if cell.startswith(_PAPERMILLS_HEADING)]
    if not headed:
        return
    *before, injected = cells[: headed[-1] + 1]
    # It follows the parameters cell. One that follows imports is a reader's, with that heading.
    if not before or not assigned(before[-1]) or (imports_anything(before[-1]) and not is_chapter):
        return
    allowed = {*recipe_settings(), *(name for cell in before for name in assigned(cell))}
    if strangers := assigned(injected).keys() - allowed:
        raise unknown("parameter", min(strangers), allowed)


def _declared_since(names: Sequence[str], cells: Sequence[str]) -> set[str]:
    """These parameters, and any that were added to their cell, or to the one before the set-up."""
    latest_first = [assigned(cell).keys() for cell in reversed(cells)]
    their_cell = max(latest_first, key=lambda variables: len(variables & set(names)))
    return {*names, *their_cell, *latest_first[0]}


def start(
    namespace: Mapping[str, Any], chapter: str | None = None, audit_last: bool = False
) -> Settings:
    """Begin a run, in the cell after its parameters: ``settings = start(globals())``.

    Reads the kit's parameters once, by name, and returns them checked and converted. A `chapter` of
    the book gives its name, for `compare`. With `audit_last`, the notes on the models and the cards
    wait for `audit`.
    """
    global _current, _namespace
    chapter = chapter and find_chapter(chapter)
    cells = namespace.get("In", [])[:-1]  # those that IPython has executed before this one
    _check_papermills_cell(cells, bool(chapter))
    names = [name for name in (*Settings.model_fields, *recipe_settings()) if name in namespace]
    if _current and namespace is _namespace and cells:
        # The cell is being run again, so the later cells' variables are there too.
        declared = _declared_since(_current.names, cells)
        names = [name for name in names if name in declared]
    given = {name: namespace[name] for name in names if not _is_code(namespace[name])}
    settings, changes = read_parameters(given)
    choose_device(settings.device)
    style.use()
    _current = Run(chapter, list(given), settings, changes, held_back={} if audit_last else None)
    _namespace = namespace
    return settings


def _is_code(value: Any) -> bool:
    """An import, such as the module `lengths`, can have a parameter's name."""
    return callable(value) or ismodule(value)


def recipe_changes() -> dict[str, Any]:
    """The recipe settings among the parameters, for `Recipe.change`."""
    return current_run().use_recipe_changes()


def is_papers_experiment(same: bool) -> None:
    """Say whether the interventions are still the paper's. If not, its claims get no verdict."""
    current_run().other_experiment = not same
