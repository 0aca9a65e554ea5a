"""Released import paths that have moved, served from one table."""

import sys
from collections.abc import Callable
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

MOVED = {
    "analysis.accuracy": "papers.sorting.lengths",
    "analysis.attention": "papers.sorting.attention",
    "analysis.components": "papers.sorting.components",
    "analysis.digits": "papers.digits",
    "analysis.erasure": "papers.digits.erasure",
    "analysis.forecast": "papers.sorting.forecast",
    "analysis.gaps": "papers.sorting.gaps",
    "analysis.hints": "papers.sorting.hints",
    "analysis.minima": "papers.sorting.minima",
    "analysis.outputs": "papers.digits.output_streams",
    "analysis.pathways": "papers.sorting.pathways",
    "analysis.population": "papers.sorting.solution_types analysis.seeds",
    "analysis.spare": "analysis.removals papers.sorting.gaps",
    "interchange": "analysis.interchange",
    "lens": "models.lens",
    "publish.chapter": "notebook.chapter",
    "publish.claims": "notebook.claims publish.scorecard",
    "publish.departures": "notebook.departures",
    "publish.diagrams": "notebook.diagrams",
    "publish.outputs": "notebook.cell_outputs",
    "publish.paths": "notebook.paths",
    "publish.plots": "notebook.plots",
    "publish.settings": "notebook.settings",
    "publish.style": "notebook.style",
    "publish.sweep_plots": "notebook.sweep_plots",
    "tasks.cases": "papers.sorting.cases",
    "tasks.digit_swaps": "papers.digits.swaps",
    "tasks.minimum_cases": "papers.sorting.minimum_cases",
    "tasks.own": "tasks.fingerprint",
    "training.alignment": "papers.digits.alignment",
    "training.cuda": "training.fast.cuda",
    "training.folded": "training.fast.folded",
    "training.model_file": "models.file",
    "training.outcomes": "papers.sorting.solution_types analysis.seeds",
    "training.recipe": "models.recipe",
    "training.screening": "papers.sorting.screening",
    "training.stages": "training.fast.nonlinearities",
    "training.store": "models.store",
    "training.subspaces": "papers.digits.subspaces",
}
"""Each old module, and the modules that now hold its names."""
RENAMED = {
    "analysis.population": {"Population": "TypedPopulation"},
    "training.model_file": {"naming": "name_in_errors"},
}


def _names(module: str) -> dict[str, Any]:
    old, names = module.removeprefix("circuitbook."), dict[str, Any]()
    for new in reversed(MOVED[old].split()):
        names |= {k: v for k, v in vars(import_module(f"circuitbook.{new}")).items() if k[0] != "_"}
    return names | {was: names[now] for was, now in RENAMED.get(old, {}).items()}


def fallback(module: str) -> Callable[[str], Any]:
    """The ``__getattr__`` of a module that still exists, for the names that left it."""

    def find(name: str) -> Any:
        if name[0] == "_" or name not in _names(module):
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return _names(module)[name]

    return find


class _Importer:
    """Last on `sys.meta_path`, so it is asked only for modules that have no file."""

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        package, _dot, old = name.partition(".")
        return ModuleSpec(name, self) if package == "circuitbook" and old in MOVED else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module).update(_names(module.__name__))


def install() -> None:
    sys.meta_path.append(_Importer())
