"""Scoring claims, and closing a chapter with its answer."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from itertools import takewhile
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
from IPython.display import display

from circuitbook.models.recipe import Recipe
from circuitbook.notebook import basis, cards, claims, sources
from circuitbook.notebook.cell_outputs import Output, say, table
from circuitbook.notebook.claims import Claim
from circuitbook.notebook.environment import EDITED_VARIABLE
from circuitbook.notebook.settings import describe_changes
from circuitbook.notebook.state import running
from circuitbook.notebook.verdicts import (
    EDITED,
    INCONCLUSIVE,
    MIME_TYPE,
    NOT_RUN,
    READERS,
    Measurement,
    Result,
    judge,
)

SMOKE = "this is a smoke run, which tests the plumbing"
ANOTHER = "this is another experiment than the paper's"


def _has_setting(recipe: Recipe, name: str, value: Any) -> bool:
    with suppress(ValueError):
        return recipe.change(**{name: value}) == recipe
    return False


def _changes(claim: Claim, on: basis.Models) -> str:
    run = running()
    edited = run.other_experiment or (run.chapter and os.environ.get(EDITED_VARIABLE))
    marks = [READERS, EDITED] if edited else [READERS] * (run.chapter != claim.chapter)
    usual = sources.default_parameters(run.chapter) if run.chapter else {}
    recipes = {model.card.recipe for model in basis.trained_models(on)}
    applied = {
        name: value
        for name, value in run.recipe_changes.items()
        if not recipes or any(_has_setting(recipe, name, value) for recipe in recipes)
    }
    return ", ".join(filter(None, [*marks, describe_changes(run.settings, applied, usual)]))


def score(claim: Claim | str, on: basis.Models = (), /, **measured: Measurement) -> None:
    """Judge a `Claim`, or one of the book's by its code, and show its card.

    `on` is the models that were `measured`: a population or a part of one, a list of models, or a
    population for each side of a comparison.
    """
    run, claim = running(), claims.claim(claim) if isinstance(claim, str) else claim
    if claims.all_claims().get(claim.id, claim) != claim:
        raise ValueError(f"The book has a claim {claim.id}. Give yours another id, such as R01.")
    result = judge(claim, measured, scale=run.settings.scale, changes=_changes(claim, on))
    result = basis.weigh(result, on)
    if run.settings.scale == "smoke":
        result = result.overruled(NOT_RUN, SMOKE)
    elif run.other_experiment and not result.stated:
        result = result.overruled(NOT_RUN, ANOTHER)
    earlier = takewhile(lambda other: other.id != result.id, run.results.values())
    card, run.results[result.id] = cards.card(result, earlier), result
    line = f"{result.id}: {result.in_words}, {result.ours}. {result.finding}"
    data = result.model_dump(mode="json")
    display(Output({MIME_TYPE: data, "text/html": card, "text/plain": line}))


def _result(claim: Claim | str) -> Result:
    id = claim if isinstance(claim, str) else claim.id
    if id not in running().results:
        raise ValueError(f"{id} has not been scored in this run")
    return running().results[id]


def holds(*ids: Claim | str) -> bool | None:
    """Whether all these claims were reproduced in this run, or None if it could not tell."""
    results = list(map(_result, ids))
    return None if any(r.verdict in (NOT_RUN, INCONCLUSIVE) for r in results) else all(results)


def meets(id: Claim | str, name: str) -> bool | None:
    """`holds`, for the one condition of a claim that has this name."""
    named = [key for key, row in _result(id).claim.values.items() if row[1:]]
    return None if holds(id) is None else _result(id).conditions[named.index(name)].met


def answer(
    verdict: bool | None, yes: str, no: str, *why: str, on: basis.Models | None = None
) -> None:
    """Close a chapter: `yes` or `no`, and then the sentences that say `why`.

    If `verdict` is None, or the models that it rests `on` support none, it says that instead.
    A page of the site opens with the first few sentences.
    """
    run, reason = running(), "" if on is None else basis.obstacle(on)
    lead = f"This run cannot say: {reason}." if reason else yes if verdict else no
    if verdict is None and not reason:
        unsettled = [r for r in run.results.values() if r.verdict in (NOT_RUN, INCONCLUSIVE)]
        reason = unsettled[0].finding if unsettled else "It has too few models of some kind."
        start = "Inconclusive" if unsettled and unsettled[0].registered else "This run cannot say"
        lead = f"{start}: {reason[0].lower()}{reason[1:]}"
    if run.other_experiment:
        lead = f"{ANOTHER.capitalize()}, so here are its figures alone."
    if run.settings.scale == "smoke":
        lead, why = f"This run cannot say: {SMOKE}.", ()
    say("\n".join([f"**{lead}**", *filter(None, why)]), name="answer")
    _compare()


def _compare() -> None:
    """Run the book's own chapter on the `compare` group, and show its verdicts beside ours."""
    run = running()
    if not (other := run.settings.compare) or not run.chapter:
        return
    names = run.names & {"scale", "device", "n_sequences", "n_events"}
    shared = run.settings.model_dump(include=set(names)) | {"group": other}
    options = [word for pair in shared.items() for word in ("-p", *map(str, pair))]
    with TemporaryDirectory() as out:
        for words in (["run", run.chapter, *options, "--out"], ["claims", "--json", "--book"]):
            command = [sys.executable, "-m", "circuitbook", *words, out]
            done = subprocess.run(command, stdout=subprocess.PIPE, check=True)
    theirs = {row["id"]: Result(**row) for row in json.loads(done.stdout)}
    rows = [
        (id, ours.claim.measure, *(f"{each.in_words}, {each.ours}" for each in (theirs[id], ours)))
        for id, ours in run.results.items()
        if id in theirs
    ]
    table(pd.DataFrame(rows, columns=["claim", "measure", other, "this run"]))
