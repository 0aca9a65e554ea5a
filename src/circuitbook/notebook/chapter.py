"""A running chapter: its checked parameters, its models, and what it hands to the page."""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import redirect_stderr
from dataclasses import astuple, dataclass, replace
from itertools import product
from math import isnan
from typing import Any

import pandas as pd
from IPython.display import display
from matplotlib.figure import Figure
from myst_nb import glue

from circuitbook.analysis.statistics import Estimate
from circuitbook.devices import choose_device
from circuitbook.models.file import TrainedModel
from circuitbook.models.recipe import Recipe
from circuitbook.notebook import cell_outputs, claims, style
from circuitbook.notebook.departures import describe_models
from circuitbook.notebook.settings import read_notebook_parameters
from circuitbook.papers.sorting.solution_types import TWO_STAGE, TypedPopulation
from circuitbook.parsing import format_ranges
from circuitbook.training.groups import Condition, conditions
from circuitbook.training.library import obtain

Verdicts = dict[str, tuple[Estimate, bool]]
"""For each claim, what was measured and whether it meets the criterion."""

SMOKE = "This is a smoke run. It tests the plumbing, and its numbers are not results."
UNMEASURABLE = "This run has too few models or events of a kind that the measure needs."
MET = {True: "met", False: "not met"}


@dataclass(frozen=True)
class Sweep:
    group: str
    conditions: Sequence[Condition]

    @property
    def recipes(self) -> list[Recipe]:
        return [condition.recipe for condition in self.conditions]


def if_measured(fact: bool, *basis: Estimate) -> bool | None:
    """A fact for `Chapter.answer`, or None if the run could not measure what it rests on."""
    return None if any(isnan(estimate.value) for estimate in basis) else bool(fact)


def each(setting: str, values: Iterable[Any] | None) -> list[dict[str, Any]]:
    """The changes that sweep one setting, for `Chapter.plan`."""
    return [{setting: value} for value in dict.fromkeys(values or ())]


class Chapter:
    """Made in the cell after the parameters, from the notebook's ``globals()``."""

    def __init__(self, namespace: Mapping[str, Any]) -> None:
        self.settings, self.recipe_changes, self.changes = read_notebook_parameters(namespace)
        choose_device(self.settings.device)
        self.verdicts: Verdicts = {}
        self._elsewhere: list[str] = []
        style.use()

    def _conditions(self, group: str) -> Sequence[Condition]:
        return conditions(group, self.settings.scale, self.settings.seeds, **self.recipe_changes)

    def _check(self, wanted: Sequence[Condition], task: str, min_layers: int) -> None:
        for condition in wanted:
            if condition.recipe.task.key != task:
                raise ValueError(f"This chapter needs a {task} group, not {condition.name}")
            if condition.recipe.model.n_layers < min_layers:
                raise ValueError(f"This chapter needs n_layers to be at least {min_layers}")
            if condition.recipe.settings.get("length") == 1:
                raise ValueError("This chapter needs length to be at least 2")

    def recipe(self, task: str = "sorting", min_layers: int = 1) -> Recipe:
        """The recipe of `group`, against which to check settings before anything trains."""
        wanted = self._conditions(self.settings.group)
        if len({condition.name for condition in wanted}) > 1:
            names = ", ".join(dict.fromkeys(condition.name for condition in wanted))
            raise ValueError(f"This chapter studies one recipe. Set group to one of: {names}")
        self._check(wanted, task, min_layers)
        seeds = [seed for condition in wanted for seed in condition.seeds]
        if self.settings.shown_seed not in (None, *seeds):
            raise ValueError(f"shown_seed must be among {format_ranges(seeds)}")
        if self.settings.compare:
            second = conditions(self.settings.compare, self.settings.scale)
            self._check(second, task, min_layers)
            if len({condition.recipe.task for condition in second}) > 1:
                raise ValueError("compare must name a group with one vocabulary and length")
        return wanted[0].recipe

    def _load(self, group: str, wanted: Sequence[Condition]) -> list[TrainedModel]:
        with redirect_stderr(sys.__stderr__):  # papermill would keep the progress from the terminal
            models = obtain(wanted, self.settings.device)
        display(
            cell_outputs.paragraph(describe_models(group, self.settings.scale, models), "run-note")
        )
        return models

    def _classify(self, models: Sequence[TrainedModel]) -> TypedPopulation:
        population = TypedPopulation(models, self.settings.n_sequences)
        counts = population.table["type"].value_counts().sort_index(ascending=False)
        listed = ", ".join(f"{count} {kind}" for kind, count in counts.items())
        display(cell_outputs.paragraph(f"Outcomes: {listed}.", "run-note"))
        return population

    def models(self, group: str | None = None) -> list[TrainedModel]:
        """A group's models, by default the `group` parameter's, with a note of their recipe."""
        group = group or self.settings.group
        return self._load(group, self._conditions(group))

    def population(self, group: str | None = None) -> TypedPopulation:
        """`models`, classified, with a note of how many of each type there are."""
        return self._classify(self.models(group))

    def shown(self, population: TypedPopulation) -> TrainedModel | None:
        """The two-stage model to draw: `shown_seed`, or else the lowest seed."""
        seed, two_stage = self.settings.shown_seed, population.of_type(TWO_STAGE).table["seed"]
        if seed not in (None, *two_stage):
            raise ValueError(
                "shown_seed must be a two-stage seed: "
                f"{format_ranges(two_stage) or 'there is none'}"
            )
        return population.example(TWO_STAGE, seed)

    def grid(self) -> TypedPopulation:
        """The sorters of `group`, or its first recipe at each of `vocabs` and `lengths`."""
        settings = self.settings
        wanted = self._conditions(settings.group)
        self._check(wanted, "sorting", min_layers=2)
        if settings.vocabs or settings.lengths:
            first, own = wanted[0], wanted[0].recipe.settings
            shapes = product(settings.vocabs or [own["vocab"]], settings.lengths or [own["length"]])
            wanted = [
                replace(first, recipe=first.recipe.change(vocab=n, length=k)) for n, k in shapes
            ]
        return self._classify(self._load(settings.group, wanted))

    def plan(
        self,
        group: str,
        changes: Iterable[dict[str, Any]] = (),
        task: str = "sorting",
        min_layers: int = 2,
    ) -> Sweep:
        """A sweep, checked but not yet trained. Any `changes` replace its own conditions."""
        wanted = self._conditions(group)
        if "init_scale" in self.recipe_changes and wanted[0].recipe.model.layer_scales:
            raise ValueError(f"{group} sets each layer's scale, so init_scale cannot be set")
        usual = min(wanted, key=lambda condition: len(condition.seeds))
        recipes = [usual.recipe.change(**own) for own in changes]
        if len(recipes) == 1:
            raise ValueError(f"{group} is a sweep, and needs at least two values to compare")
        declared = {condition.recipe: condition for condition in wanted}
        wanted = [declared.get(own, replace(usual, recipe=own)) for own in recipes] or wanted
        self._check(wanted, task, min_layers)
        return Sweep(group, wanted)

    def steering_plan(self) -> Sweep:
        """The sweep over Δ, or over `deltas` and 0. A positive Δ is added to the second layer."""
        group, deltas = "sorting/relative-scale", self.settings.deltas
        base = self._conditions(group)[0].recipe.model.init_scale
        scales = [
            (round(base + max(0, -delta), 12), round(base + max(0, delta), 12))
            for delta in (sorted({0, *deltas}) if deltas else ())
        ]
        return self.plan(group, each("layer_scales", scales))

    def sweep(self, plan: Sweep) -> TypedPopulation:
        """The classified models of a `plan`."""
        return self._classify(self._load(plan.group, plan.conditions))

    def reference(self, group: str) -> TypedPopulation:
        """Another group as it is declared, whatever this run's seeds and recipe settings."""
        return self._classify(self._load(group, conditions(group, self.settings.scale)))

    def glue(self, **values: object) -> None:
        """Hand numbers and phrases to the prose, which asks for them with ``{glue:text}``."""
        for name, value in values.items():
            glue(name, cell_outputs.inline(value), display=False)

    def figure(self, name: str, figure: Figure) -> None:
        """Show a figure, and hand it to ``{glue:figure}`` for its caption."""
        glue(name, cell_outputs.Output({"image/png": style.png(figure), "text/plain": f"<{name}>"}))

    def table(self, frame: pd.DataFrame, digits: int = 3) -> None:
        display(cell_outputs.table(frame, digits))

    def say(self, name: str, text: str) -> None:
        """Show a sentence that the run's own numbers chose."""
        glue(
            name,
            cell_outputs.paragraph(SMOKE if self.settings.scale == "smoke" else text, "finding"),
        )

    def score(
        self, claim: str, measured: Estimate, holds: bool, yes: str, no: str, detail: str = ""
    ) -> None:
        """Record and show a verdict, with the sentence `yes` or `no`, then `detail`."""
        holds = bool(holds) and not isnan(measured.value)
        self.verdicts[claim] = measured, holds
        finding = UNMEASURABLE if isnan(measured.value) else f"{yes if holds else no} {detail}"
        verdict = claims.REPRODUCED if holds else claims.NOT_REPRODUCED
        if self.settings.scale == "smoke":
            finding, verdict = SMOKE, claims.NOT_RUN
        value, low, high = (None if isnan(x) else round(x, 6) + 0.0 for x in astuple(measured))
        result = claims.Result(
            id=claim,
            scale=self.settings.scale,
            measured=value,
            interval=None if low is None or high is None else (low, high),
            verdict=verdict,
            finding=finding.strip(),
            changes=self.changes,
        )
        glue(claim, cell_outputs.verdict(result))

    def answer(self, *parts: tuple[str | bool | None, str, str]) -> None:
        """Close the chapter. A part is claims or a fact, then what to say if so, and if not.

        A fact of None, as from `if_measured`, is left out.
        """

        def sentence(basis: str | bool, yes: str, no: str) -> str:
            if not isinstance(basis, str):
                return yes if basis else no
            own = {id: self.verdicts[id] for id in basis.split()}
            unmeasured = [id for id, (measured, _) in own.items() if isnan(measured.value)]
            if any(not holds for id, (_, holds) in own.items() if id not in unmeasured):
                return no
            return f"This run could not measure {', '.join(unmeasured)}." if unmeasured else yes

        sentences = [sentence(basis, *texts) for basis, *texts in parts if basis is not None]
        self.say("answer", " ".join([*sentences, *self._elsewhere]))

    def _note_differences(self, where: str, verdicts: Verdicts) -> None:
        """Keep, for the answer, the criteria that come out the other way on other models."""
        changes = [
            f"{id} is {MET[bool(holds)]}"
            for id, (measured, holds) in verdicts.items()
            if not isnan(measured.value) and bool(holds) != self.verdicts[id][1]
        ]
        if changes:
            self._elsewhere.append(f"{where}, however, {' and '.join(changes)}.")

    def compare(self, judge: Callable[[TypedPopulation], Verdicts]) -> None:
        """Apply the chapter's criteria to the `compare` group, if any, and say which it meets."""
        other = self.settings.compare
        if not other or self.recipe_changes or self.settings.seeds:
            return
        if self._conditions(other) == self._conditions(self.settings.group):
            return
        rows, verdicts = [], judge(self.population(other))
        self._note_differences(f"On {other}", verdicts)
        for id, (measured, holds) in verdicts.items():
            outcome = "not measurable" if isnan(measured.value) else MET[bool(holds)]
            rows.append((id, claims.all_claims()[id].measure, measured, outcome))
        self.table(pd.DataFrame(rows, columns=["claim", "measure", other, "criterion"]))
        outcomes = ", ".join(f"{id} is {outcome}" for id, *_, outcome in rows)
        self.say("comparison", f"On {other}, {outcomes}.")

    def by_shape(self, frame: pd.DataFrame, judge: Callable[[pd.DataFrame], Verdicts]) -> None:
        """Apply the chapter's criteria to each vocabulary and length of a grid."""
        rows = []
        for (vocab, length), own in frame.groupby(["vocab", "length"]):
            verdicts = judge(own)
            self._note_differences(f"At N = {vocab} and K = {length}", verdicts)
            outcomes = {
                id: f"{value}, {MET[bool(holds)]}" for id, (value, holds) in verdicts.items()
            }
            rows.append({"N": vocab, "K": length, "two-stage models": len(own)} | outcomes)
        self.table(pd.DataFrame(rows))
