"""A running chapter: its checked parameters, its models, and what it hands to the page."""

import html
from collections.abc import Mapping
from dataclasses import dataclass
from math import isnan
from typing import Any

import pandas as pd
from IPython.display import display
from matplotlib.figure import Figure
from myst_nb import glue

from circuitbook.analysis.population import Population
from circuitbook.analysis.statistics import Estimate
from circuitbook.devices import choose_device
from circuitbook.parsing import format_ranges
from circuitbook.publish import claims, style
from circuitbook.publish.settings import assigned_names, parameter_cells, read_parameters
from circuitbook.training.groups import conditions
from circuitbook.training.library import load_all
from circuitbook.training.model_file import TrainedModel
from circuitbook.training.recipe import Recipe

SMOKE = "This is a smoke run. It tests the plumbing, and its numbers are not results."
UNMEASURABLE = "This run has too few models or events of a kind that the measure needs."


@dataclass(frozen=True)
class _Output:
    """A cell output in several forms. nbval compares all of them but images."""

    forms: dict[str, Any]

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        return self.forms


class Chapter:
    """Made in the cell after the parameters, from the notebook's ``globals()``."""

    def __init__(self, name: str, namespace: Mapping[str, Any]) -> None:
        own_cell, injected_cell = parameter_cells(namespace["In"])
        declared, injected = assigned_names(own_cell), assigned_names(injected_cell)
        values = {name: namespace[name] for name in (*declared, *injected)}
        self.name = name
        self.settings, self.recipe_changes = read_parameters(values, declared)
        choose_device(self.settings.device)
        given = dict(self.settings) | self.recipe_changes
        changed = [name for name in injected if name in given and name not in ("scale", "device")]
        self.changes = ", ".join(f"{name} = {_typed(given[name])}" for name in changed)
        style.use()

    def recipes(self, group: str | None = None) -> list[Recipe]:
        """A group's recipes in this run, which lets a chapter check its settings before training."""
        settings = self.settings
        found = conditions(group or settings.group, settings.scale, None, **self.recipe_changes)
        return [condition.recipe for condition in found]

    def models(self, group: str | None = None) -> list[TrainedModel]:
        """The models of a group, by default the `group` parameter. Missing ones are trained."""
        settings = self.settings
        return load_all(
            group or settings.group,
            settings.seeds,
            scale=settings.scale,
            device=settings.device,
            **self.recipe_changes,
        )

    def population(self, group: str | None = None) -> Population:
        return Population(self.models(group), self.settings.n_sequences)

    def comparison(self) -> Population | None:
        """The `compare` group. It is left out of a run with other seeds or a changed recipe."""
        settings = self.settings
        if self.recipe_changes or settings.seeds or settings.compare in (None, settings.group):
            return None
        return self.population(settings.compare)

    def glue(self, **values: object) -> None:
        """Hand numbers and phrases to the prose, which asks for them with ``{glue:text}``."""
        for name, value in values.items():
            text = f"{value:.3f}" if isinstance(value, float | Estimate) else str(value)
            shown = "not measurable" if text == "nan" else text
            glue(name, _Output({"text/plain": shown}), display=False)

    def figure(self, name: str, figure: Figure) -> None:
        """Show a figure, and hand it to ``{glue:figure}`` for its caption."""
        glue(name, _Output({"image/png": style.png(figure), "text/plain": f"<Figure {name}>"}))

    def table(self, frame: pd.DataFrame, digits: int = 3) -> None:
        """Show every row and column, so that nbval sees them all."""

        def cell(value: Any) -> str:
            if pd.isna(value.value if isinstance(value, Estimate) else value):
                return "–"
            return f"{value:.{digits}f}" if isinstance(value, float | Estimate) else str(value)

        text = frame.astype(object).map(cell)
        if any(text.index.names):
            text = text.reset_index()
        page = text.rename_axis(columns=None).to_html(index=False, border=0, justify="left")
        display(
            _Output(
                {"text/html": page, "text/plain": text.to_csv(index=False, lineterminator="\n")}
            )
        )

    def say(self, name: str, text: str) -> None:
        """Show a sentence that the run's own numbers chose."""
        text = SMOKE if self.settings.scale == "smoke" else text
        glue(
            name,
            _Output(
                {"text/html": f"<p class='finding'>{html.escape(text)}</p>", "text/plain": text}
            ),
        )

    def score(
        self, claim_id: str, measured: Estimate, holds: bool, yes: str, no: str, detail: str = ""
    ) -> bool:
        """Record and show a verdict, with the sentence `yes` or `no`, then `detail`."""
        holds = bool(holds) and not isnan(measured.value)
        finding = UNMEASURABLE if isnan(measured.value) else f"{yes if holds else no} {detail}"
        verdict = claims.REPRODUCED if holds else claims.NOT_REPRODUCED
        if self.settings.scale == "smoke":
            finding, verdict = SMOKE, claims.NOT_RUN
        value, low, high = (
            None if isnan(x) else round(x, 4) + 0.0 for x in vars(measured).values()
        )
        result = claims.Result(
            id=claim_id,
            scale=self.settings.scale,
            measured=value,
            interval=None if low is None or high is None else (low, high),
            verdict=verdict,
            finding=finding.strip(),
            changes=self.changes,
        )
        forms = {
            claims.MIME_TYPE: result.model_dump(mode="json"),
            "text/html": claims.verdict_html(result),
            "text/plain": f"{claim_id}: {verdict}, {result.ours}. {result.finding}",
        }
        glue(claim_id, _Output(forms))
        return holds


def _typed(value: Any) -> str:
    return format_ranges(value) if isinstance(value, tuple) else str(value)
