"""Scoring claims, and closing a chapter with its answer."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Iterable, Sequence
from itertools import takewhile
from tempfile import TemporaryDirectory

import pandas as pd
from IPython.display import display

from circuitbook.analysis.seeds import Population
from circuitbook.models.file import TrainedModel
from circuitbook.notebook import cards, paper_size
from circuitbook.notebook.cell_outputs import Output, say, table
from circuitbook.notebook.claims import (
    MIME_TYPE,
    NOT_RUN,
    Measurement,
    Result,
    claim,
    verdict_word,
)
from circuitbook.notebook.environment import EDITED, EDITED_VARIABLE
from circuitbook.notebook.paths import default_parameters
from circuitbook.notebook.settings import describe_changes
from circuitbook.notebook.state import running

SMOKE = "this is a smoke run, which tests the plumbing"
_UNMEASURED = re.compile(r"\bnan\b|not measurable")


def obstacle(models: Iterable[TrainedModel] = ()) -> str:
    """Why these models, or else all that the run has loaded, cannot support a verdict."""
    run = running()
    reasons = [run.obstacles.get(model, "") for model in models] or run.obstacles.values()
    return SMOKE if run.settings.scale == "smoke" else next(filter(None, reasons), "")


def record(result: Result, reason: str = "") -> Result:
    """Keep and show a result, as "not run" if there is a `reason`."""
    run, usual = running(), default_parameters(claim(result.id).chapter)
    edited = EDITED if run.other_experiment or os.environ.get(EDITED_VARIABLE) else ""
    changes = filter(None, [edited, describe_changes(run.settings, run.recipe_changes, usual)])
    about = {"scale": run.settings.scale, "changes": ", ".join(changes)}
    if reason:
        about |= {"verdict": NOT_RUN, "finding": f"{reason[0].upper()}{reason[1:]}."}
    result = result.model_copy(update=about)
    earlier = takewhile(lambda other: other.id != result.id, run.results.values())
    explained = {text for other in earlier for text in cards.explanations(other)}
    card = cards.card(result, " ".join(t for t in cards.explanations(result) if t not in explained))
    run.results[result.id] = result
    line = f"{result.id}: {verdict_word(result)}, {result.ours}. {result.finding}"
    data = result.model_dump(mode="json")
    display(Output({MIME_TYPE: data, "text/html": card, "text/plain": line}))
    return result


def score(
    id: str, on: Population | Sequence[TrainedModel] | None = None, /, **measured: Measurement
) -> None:
    """Judge a claim by the measurements that `claims.yaml` names for it, and show its card.

    `on` is the models that the measurements rest on: by default, all that the run has loaded.
    """
    models = (
        on.models if isinstance(on, Population) else [*(running().obstacles if on is None else on)]
    )
    reason = obstacle(models)
    if id == "D07" and reason != SMOKE:  # it rests on the splits alone
        reason = ""
    if id == "D19" and len(models) < 2:
        reason = reason or "too few seeds: comparing circuits needs 2 models"
    record(claim(id).judge(measured, n_models=len(models)), reason)


def holds(*ids: str) -> bool | None:
    """Whether all these claims were reproduced in this run, or None if it could not tell."""
    results = [running().results[id] for id in ids]
    if any(result.verdict == NOT_RUN or result.measured is None for result in results):
        return None
    return all(results)


def meets(id: str, name: str) -> bool | None:
    """`holds`, for the one condition of a claim that has this name."""
    named = [key for key, row in claim(id).values.items() if len(row) > 1]
    return None if holds(id) is None else running().results[id].conditions[named.index(name)].met


def answer(verdict: bool | None, yes: str, no: str, *why: str) -> None:
    """Close a chapter: `yes` or `no`, and then the sentences that say `why`.

    A run whose models support no verdict says that instead. A sentence about something that the
    run could not measure is left out.
    """
    reason = obstacle() or "it has too few models of a kind that the question needs" * (
        verdict is None
    )
    lead = f"This run cannot say: {reason}." if reason else yes if verdict else no
    if running().other_experiment and not reason:
        lead = "This is another experiment than the paper's, so here are its figures alone."
    sentences = [text for text in why if text and not _UNMEASURED.search(text)]
    paragraphs = [" ".join([f"**{lead}**", *sentences * (reason != SMOKE)]), _at_the_papers_size()]
    say("\n\n".join(filter(None, paragraphs)), name="answer")
    _compare()


def _at_the_papers_size() -> str:
    larger = paper_size.stored().results
    differing = [
        f"“{claim(id).statement[:-1]}” {'holds' if larger[id] else 'does not hold'}."
        for id, result in running().results.items()
        if result.on_shipped_models and id in larger and bool(larger[id]) != bool(result)
    ]
    lead = "On models of the paper's own size, the outcome differs:"
    return " ".join([lead, *differing]) if differing else ""


def _compare() -> None:
    """Run the book's own chapter on the `compare` group, and show its verdicts beside ours."""
    run = running()
    if not (other := run.settings.compare) or not run.chapter:
        return
    names = run.names & {"scale", "device", "n_sequences", "n_events"}
    shared = run.settings.model_dump(include=set(names))
    options = [
        word for pair in {**shared, "group": other}.items() for word in ("-p", *map(str, pair))
    ]
    with TemporaryDirectory() as out:
        for words in (
            ["run", run.chapter, *options, "--out", out],
            ["claims", "--json", "--book", out],
        ):
            done = subprocess.run(
                [sys.executable, "-m", "circuitbook", *words], stdout=subprocess.PIPE, check=True
            )
    theirs = {row["id"]: Result(**row) for row in json.loads(done.stdout)}
    rows = [
        (id, claim(id).measure, *(f"{each.verdict}, {each.ours}" for each in (theirs[id], ours)))
        for id, ours in run.results.items()
    ]
    table(pd.DataFrame(rows, columns=["claim", "measure", other, "this run"]))
