"""Whether the models that a measurement rests on can support a verdict."""

from collections.abc import Sequence

from circuitbook.analysis.patching import answered_correctly
from circuitbook.analysis.seeds import LEARNED, Population, run_outcome
from circuitbook.model import Transformer
from circuitbook.models.file import TrainedModel
from circuitbook.notebook.claims import MIN_MODELS, Claim
from circuitbook.notebook.verdicts import INCONCLUSIVE, NOT_REPRODUCED, NOT_RUN, Result
from circuitbook.parsing import listed

Models = Population | Transformer | Sequence[Population] | Sequence[Transformer]


def trained_models(on: Models) -> list[TrainedModel]:
    parts = (each.models if isinstance(each, Population) else [each] for each in listed(on))
    return [model for part in parts for model in part if isinstance(model, TrainedModel)]


def _has_learned(model: Transformer) -> bool:
    if not isinstance(model, TrainedModel):  # it has no task to fail at
        return True
    if curve := model.card.curve:
        validated = curve["sample_accuracy"][curve["step"].index(model.card.kept_step)]
    else:
        validated = answered_correctly(model, model.task.validation(model.card.split)).mean()
    return run_outcome(validated, model.card.diverged_at is not None) == LEARNED


def obstacle(on: Models, min_models: int | None = None, needs_learning: bool = True) -> str:
    """Why these models support no verdict, or nothing.

    Each model of a list must have learned. A population may hold some failures, and a part of one
    is judged by the whole.
    """
    given, counted = listed(on), ""
    if given and all(isinstance(each, Population) for each in given):
        wholes = dict.fromkeys(each.whole for each in given)
        total, learned = sum(map(len, wholes)), sum(len(whole.learned) for whole in wholes)
        failed, count = 2 * learned <= total, learned if needs_learning else total
        if swept := [whole.seeds_a_value for whole in wholes if whole.seeds_a_value]:
            count, counted = min(swept), " for each value"
        min_models = min_models or MIN_MODELS
    elif given and all(isinstance(each, Transformer) for each in given):
        total = count = len(set(given))
        learned = sum(map(_has_learned, set(given))) if needs_learning else total
        failed = learned < total
    else:
        raise ValueError(
            "Name the models that were measured: a population, a list of models, or a population "
            "for each side of a comparison, as in score(claim, population, name=value)"
        )
    if failed and needs_learning:
        return f"{total - learned} of {total} models did not learn the task"
    if count < (min_models or 1):
        return f"too few seeds: a verdict needs {min_models}{counted}, and this run has {count}"
    return ""


def _sides(claim: Claim, on: Models) -> list[Population]:
    sides = [each for each in listed(on) if isinstance(each, Population)]
    if claim.types and not sides:
        raise ValueError(f"{claim.id} is measured by type, so it needs a population, not a list")
    return (
        [sides[0].of_type(kind) for kind in claim.types] if claim.types and not sides[1:] else sides
    )


def weigh(result: Result, on: Models) -> Result:
    """The result, with the count of its models, and overruled if they cannot support it."""
    claim = result.claim
    why, sides = obstacle(on, claim.min_models, claim.needs_learning), _sides(claim, on)
    models = {model for side in sides for model in side.models} if sides else set(listed(on))
    result = result.model_copy(update={"n_models": len(models)})
    if why:
        return result.overruled(NOT_RUN, why)
    if len(claim.types) > 1 and not all(sides):
        why = "it compares the types of model, and one never appeared"
        return result.overruled(NOT_REPRODUCED, why)
    picked = [len(side) for side in sides if claim.picked and len(side) < len(side.whole.learned)]
    if 0 < (fewest := min(picked, default=0)) < MIN_MODELS:
        why = f"a verdict needs {MIN_MODELS} models of each kind, and one kind has only {fewest}"
        return result.overruled(INCONCLUSIVE, why)
    return result
