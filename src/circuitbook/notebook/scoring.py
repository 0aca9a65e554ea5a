"""Scoring claims, and closing a chapter with its answer."""

from collections.abc import Iterable, Sequence
from itertools import takewhile

from circuitbook.analysis.accuracy import accuracy
from circuitbook.analysis.seeds import Population, over_models
from circuitbook.claims import report
from circuitbook.claims.claim import Claim
from circuitbook.claims.judge import (
    Measurement,
    Models,
    Nulls,
    each_model,
    judge,
    obstacle,
    overruled,
)
from circuitbook.claims.result import MIME_TYPE, NOT_RUN, Result
from circuitbook.models.file import TrainedModel
from circuitbook.notebook import claims
from circuitbook.notebook.cell_outputs import Output, say, show
from circuitbook.notebook.comparison import show_comparison
from circuitbook.notebook.run import current_run
from circuitbook.parsing import unknown

SMOKE = "this is a smoke run, which tests the plumbing"
ANOTHER = "this is another experiment than the paper's"
UNTRAINED_EXAMPLES = 20


def score(
    claim: Claim | str, on: Models = (), /, *, nulls: Nulls | None = None, **measured: Measurement
) -> None:
    """Judge a `Claim`, or one of the book's by its code, and report its card.

    `on` is the models that were `measured`: a population or a part of one, a list of models, or a
    population for each side of a comparison.

    `nulls` has the same measurements for each null control, as ``{"untrained": {name: value}}``, or
    a sentence on why it can have none. A pass is marked weak if a null passes too.
    """
    run = current_run()
    claim = claims.claim(claim) if isinstance(claim, str) else claim
    if claims.all_claims().get(claim.id, claim) != claim:
        raise ValueError(f"The book has a claim {claim.id}. Give yours another id, such as R01.")

    result = judge(claim, measured, on, nulls)
    if run.settings.scale == "smoke":
        result = overruled(result, NOT_RUN, SMOKE)
    elif run.other_experiment and claim.id in claims.all_claims():
        result = overruled(result, NOT_RUN, ANOTHER)
    recipes = {model.card.recipe for model in each_model(on) if isinstance(model, TrainedModel)}
    result.chapter, result.scale = run.chapter, run.settings.scale
    result.parameters = run.parameters(recipes)

    earlier = list(takewhile(lambda other: other.id != result.id, run.results.values()))
    run.results[result.id], run.doubt = result, ""
    unused = {name for name in ("nulls", "contrast") if not getattr(result, name)}
    forms = {  # the first is what `publish/scorecard.py` reads
        MIME_TYPE: result.model_dump(mode="json", exclude={"changes", "is_books", *unused}),
        "text/html": report.card(result, earlier),
        "text/plain": report.line(result),
    }
    run.report(result.id, Output(forms))


def audit() -> None:
    """Show what ``start(..., audit_last=True)`` has held back: the models, and then each card."""
    run = current_run()
    if run.held_back is None:
        raise RuntimeError("Nothing was held back. Call start(globals(), audit_last=True) first.")
    for subject in sorted(run.held_back, key=lambda subject: subject in run.results):
        show(run.held_back[subject])
    run.is_audited = True  # or a claim that a reader scores below would never be shown


def no_answers(on: Population | Sequence[TrainedModel]) -> str:
    """The untrained null of a measure that needs right answers: a sentence, which is no pass.

    It gives the accuracy of these seeds before training, on a few held-out examples.
    """
    sentence = "The measure needs right answers, and an untrained network has none, except by luck."
    blanks = [model.untrained() for model in (on.models if isinstance(on, Population) else on)]
    if not blanks:
        return sentence
    right = over_models(blanks, lambda model: accuracy(model, model.held_out(UNTRAINED_EXAMPLES)))
    return (
        f"{sentence} Before training, these seeds get {right.sample_accuracy.mean():.1%} of whole "
        f"answers right, and {right.token_accuracy.mean():.1%} of their tokens."
    )


def _result(claim: Claim | str) -> Result:
    id = claim if isinstance(claim, str) else claim.id
    if id not in current_run().results:
        raise ValueError(f"{id} has not been scored in this run")
    return current_run().results[id]


def holds(*ids: Claim | str) -> bool | None:
    """Whether all these claims were reproduced in this run, or None if it could not tell.

    A weak pass cannot tell, so that no answer rests on one.
    """
    results = list(map(_result, ids))
    weakness = next((result.weakness for result in results if result.weak), "")
    return _unless_in_doubt(all(results), results, weakness)


def meets(id: Claim | str, name: str) -> bool | None:
    """`holds`, for the condition that has this name. One that a null meets too cannot tell."""
    result = _result(id)
    names = result.claim.deciding
    if name not in names:
        raise unknown(f"condition of {result.id}", name, names)
    condition = result.conditions[names.index(name)]
    return _unless_in_doubt(bool(condition.met), [result], result.weakness_of([condition]))


def _unless_in_doubt(met: bool, results: Sequence[Result], weakness: str) -> bool | None:
    """Where it gives None, it leaves the reason for `answer`."""
    if not all(result.settled for result in results):
        doubt = _why_unsettled(results)
    elif met and weakness:
        doubt = f"Inconclusive: {weakness}."
    else:
        return met
    current_run().doubt = current_run().doubt or doubt
    return None


def _why_unsettled(results: Iterable[Result]) -> str:
    first = next((each for each in results if not each.settled), None)
    if first is None:
        return "This run cannot say: it has too few models of some kind."
    opening = "Inconclusive" if first.registered else "This run cannot say"
    return f"{opening}: {first.finding[0].lower()}{first.finding[1:]}"


def answer(verdict: bool | None, yes: str, no: str, *why: str, on: Models | None = None) -> None:
    """Close a chapter: `yes` or `no`, and then the sentences that say `why`.

    If `verdict` is None, or the models that it rests `on` support none, it says that instead.
    A page opens with the first few sentences.
    """
    run = current_run()
    unfit = "" if on is None else obstacle(on)
    if run.settings.scale == "smoke":
        lead, why = f"This run cannot say: {SMOKE}.", ()
    elif run.other_experiment:
        lead = f"{ANOTHER.capitalize()}, so here are its figures alone."
    elif unfit:
        lead = f"This run cannot say: {unfit}."
    elif verdict is None:
        lead = run.doubt or _why_unsettled(run.results.values())
    else:
        lead = yes if verdict else no
    run.doubt = ""
    say("\n".join([f"**{lead}**", *filter(None, why)]), name="answer")
    if run.settings.compare and run.chapter:
        show_comparison(run.chapter, run.settings.compare)
