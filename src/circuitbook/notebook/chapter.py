"""`Chapter`, with which earlier notebooks were written, as a thin layer over the kit."""

from collections.abc import Callable, Mapping
from html import escape
from math import isnan
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from myst_nb import glue

from circuitbook.analysis.statistics import Estimate
from circuitbook.notebook import cell_outputs, claims, loading, populations, scoring, state, style
from circuitbook.notebook.cell_outputs import Output
from circuitbook.notebook.loading import Sweep, each
from circuitbook.notebook.settings import describe_changes
from circuitbook.papers.sorting.solution_types import TypedPopulation

__all__ = ["Chapter", "Sweep", "each", "if_measured"]

Verdicts = dict[str, tuple[Estimate, bool]]
SMOKE = "This is a smoke run. It tests the plumbing, and its numbers are not results."
UNMEASURABLE = "This run has too few models or events of a kind that the measure needs."
MET = {True: "met", False: "not met"}


def if_measured(fact: bool, *basis: Estimate) -> bool | None:
    """A fact for `Chapter.answer`, or None if the run could not measure what it rests on."""
    return None if any(isnan(estimate.value) for estimate in basis) else bool(fact)


class Chapter:
    """Made in the cell after the parameters, from the notebook's ``globals()``."""

    recipe = staticmethod(loading.recipe)
    models = staticmethod(loading.models)
    plan = staticmethod(loading.plan)
    population = staticmethod(populations.population)
    shown = staticmethod(populations.two_stage_example)
    grid = staticmethod(populations.grid)
    steering_plan = staticmethod(populations.steering_plan)
    sweep = staticmethod(populations.sweep)
    reference = staticmethod(populations.reference)
    table = staticmethod(cell_outputs.table)

    def __init__(self, namespace: Mapping[str, Any]) -> None:
        self.settings = state.start(dict(namespace))  # a copy, so later cells may reuse the names
        self.recipe_changes = state.recipe_changes()
        self.changes = describe_changes(
            self.settings, self.recipe_changes, {"group": self.settings.group}
        )
        self.verdicts: Verdicts = {}

    def glue(self, **values: object) -> None:
        for name, value in values.items():  # quoted, because myst-nb evaluates the text
            text = repr(cell_outputs.as_text(value, missing="not measurable"))
            glue(name, Output({"text/plain": text}), display=False)

    def figure(self, name: str, figure: Figure) -> None:
        glue(name, Output({"image/png": style.png(figure), "text/plain": f"<{name}>"}))

    def say(self, name: str, text: str) -> None:
        text = SMOKE if self.settings.scale == "smoke" else text
        glue(name, Output({"text/html": f"<p>{escape(text)}</p>", "text/plain": text}))

    def score(
        self, claim: str, measured: Estimate, holds: bool, yes: str, no: str, detail: str = ""
    ) -> None:
        value, interval = claims.rounded(measured)
        holds = bool(holds) and value is not None
        self.verdicts[claim] = measured, holds
        verdict = claims.REPRODUCED if holds else claims.NOT_REPRODUCED
        finding = UNMEASURABLE if value is None else f"{yes if holds else no} {detail}".strip()
        result = claims.Result(
            id=claim, measured=value, interval=interval, verdict=verdict, finding=finding
        )
        scoring.record(result, scoring.obstacle())

    def answer(self, *parts: tuple[str | bool | None, str, str]) -> None:
        """A part is claims or a fact, then what to say if so, and if not. None is left out."""

        def sentence(basis: str | bool, yes: str, no: str) -> str:
            if not isinstance(basis, str):
                return yes if basis else no
            own = {id: self.verdicts[id] for id in basis.split()}
            unmeasured = [id for id, (measured, _) in own.items() if isnan(measured.value)]
            if any(not holds for id, (_, holds) in own.items() if id not in unmeasured):
                return no
            return f"This run could not measure {', '.join(unmeasured)}." if unmeasured else yes

        self.say("answer", " ".join(sentence(b, *texts) for b, *texts in parts if b is not None))

    def compare(self, judge: Callable[[TypedPopulation], Verdicts]) -> None:
        other = self.settings.compare
        if (
            other
            and other != self.settings.group
            and not (self.recipe_changes or self.settings.seeds)
        ):
            found = judge(self.reference(other)).items()
            rows = [
                (id, claims.claim(id).measure, value, MET[bool(met)]) for id, (value, met) in found
            ]
            self.table(pd.DataFrame(rows, columns=["claim", "measure", other, "criterion"]))
            self.say(
                "comparison", f"On {other}, {', '.join(f'{row[0]} is {row[3]}' for row in rows)}."
            )

    def by_shape(self, frame: pd.DataFrame, judge: Callable[[pd.DataFrame], Verdicts]) -> None:
        rows = [
            {"N": vocab, "K": length, "two-stage models": len(own)}
            | {id: f"{value}, {MET[bool(met)]}" for id, (value, met) in judge(own).items()}
            for (vocab, length), own in frame.groupby(["vocab", "length"])
        ]
        self.table(pd.DataFrame(rows))
