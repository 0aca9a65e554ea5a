"""Every rule by which measurements, and the models that they rest on, earn a verdict."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple
from math import isnan

import numpy as np

from circuitbook.analysis.patching import answered_correctly
from circuitbook.analysis.seeds import LEARNED, Population, run_outcome
from circuitbook.analysis.statistics import Estimate
from circuitbook.claims.claim import MIN_MODELS, Claim, Criterion
from circuitbook.claims.result import (
    INCONCLUSIVE,
    NOT_REPRODUCED,
    NOT_RUN,
    REPRODUCED,
    Amended,
    Null,
    Result,
    Value,
    figure_text,
)
from circuitbook.model import Transformer
from circuitbook.models.file import TrainedModel, weights_changed
from circuitbook.parsing import listed, unknown

Measurement = Estimate | float | bool
Nulls = Mapping[str, Mapping[str, Measurement] | str]
"""By the name of each null control, its measurements, or a sentence on why it can have none."""
Models = Population | Transformer | Sequence[Population] | Sequence[Transformer]


def judge(
    claim: Claim, values: Mapping[str, Measurement], models: Models, nulls: Nulls | None = None
) -> Result:
    """The verdict by the claim's criteria, unless the models cannot support one."""
    result = by_criteria(claim, values, nulls)
    unfit = obstacle(models, claim.min_models, claim.needs_learning)
    sides = _sides(claim, models)
    result.n_models = len(set(each_model(sides or models)))
    if unfit:
        return overruled(result, NOT_RUN, unfit)
    if len(claim.types) > 1 and not all(sides):
        why = "it compares the types of model, and one never appeared"
        return overruled(result, NOT_REPRODUCED, why)
    picked = [len(side) for side in sides if claim.picked and len(side) < len(side.whole.learned)]
    if 0 < (fewest := min(picked, default=0)) < MIN_MODELS:
        why = f"a verdict needs {MIN_MODELS} models of each kind, and one kind has only {fewest}"
        return overruled(result, INCONCLUSIVE, why)
    return result


def by_criteria(
    claim: Claim, values: Mapping[str, Measurement], nulls: Nulls | None = None
) -> Result:
    """The verdict by the measurements alone, whatever models they are of."""
    contrast = claim.contrast if claim.contrast.keys() & values.keys() else {}
    checked = _checked(claim, values, [*claim.values, *claim.amendments, *contrast], claim.id)
    headline = checked[next(iter(claim.values))]
    conditions = [checked[name] for name in claim.deciding]
    missed = [value for value in conditions if not value.met]
    if not missed:
        verdict = REPRODUCED
    elif all(value.undecided for value in missed):
        verdict = NOT_RUN
    else:
        verdict = NOT_REPRODUCED
    result = Result(
        id=claim.id,
        claim=claim,
        measured=headline.measured,
        interval=headline.interval,
        verdict=verdict,
        finding=" ".join(map(_shortfall, missed)) or "Every condition is met.",
        conditions=conditions,
        context=[checked[name] for name, row in claim.values.items() if not row[1:]],
        amended=_amended([checked[name] for name in claim.amendments]),
        nulls=[_null(claim, name, given) for name, given in (nulls or {}).items()],
        contrast=[checked[name] for name in contrast],
    )
    if verdict != NOT_RUN and not all(checked[name].met for name in claim.controls):
        why = "its control failed, so the measure cannot settle it"
        return overruled(result, INCONCLUSIVE, why)
    return result


def _checked(
    claim: Claim, values: Mapping[str, Measurement], needed: Sequence[str], whose: str
) -> dict[str, Value]:
    if strangers := values.keys() - claim.rows.keys():
        raise unknown(f"measurement of {whose}", min(strangers), claim.rows)
    if absent := [name for name in needed if name not in values]:
        raise ValueError(f"{whose} also needs: {', '.join(absent)}")
    given = (name for name in claim.rows if name in values)
    return {name: check(values[name], claim.rows[name][0], claim.needs(name)) for name in given}


def _null(claim: Claim, name: str, given: Mapping[str, Measurement] | str) -> Null:
    if isinstance(given, str):
        return Null(name=name, unscored=given)
    if not isinstance(given, Mapping):
        raise ValueError('Write nulls as {"untrained": {name: value}}, with a name for each null')
    # With no interval, a null is judged by its value. It must not fail for want of seeds.
    checked = _checked(claim, given, claim.deciding, f"{claim.id}'s null {name!r}")
    for value in checked.values():
        if value.needs and value.undecided and value.measured is not None:
            value.met = Criterion(value.needs).allows(value.measured)
    met = all(checked[condition].met for condition in claim.deciding)
    return Null(name=name, met=met, values=list(checked.values()))


def check(given: Measurement, label: str, needs: str | None = None) -> Value:
    """One measurement against its criterion. It is rounded only afterwards."""
    if not isinstance(given, Estimate) and np.ndim(given):
        raise ValueError(f"{label!r} needs one number or estimate, such as from stats.mean")
    exact = given if isinstance(given, Estimate) else Estimate(float(given))
    met = None
    if needs:
        criterion = Criterion(needs)
        decisive = (exact.low, exact.high) if criterion.clearly else (exact.value,)
        met = all(map(criterion.allows, decisive))
    value, low, high = (None if isnan(x) else round(x, 6) + 0.0 for x in astuple(exact))
    interval = None if low is None or high is None else (low, high)
    if isinstance(given, bool | np.bool_):
        text = "yes" if given else "no"
    else:
        text = figure_text(value, interval, whole=isinstance(given, int) or "(count)" in label)
    return Value(label=label, measured=value, interval=interval, text=text, needs=needs, met=met)


def _shortfall(value: Value) -> str:
    if value.undecided:
        return f"Too few models or events of the right kind to measure: {value.label}."
    return f"Not met: {value.label} ({value.text}, where it needs {value.needs})."


def _amended(values: list[Value]) -> Amended | None:
    if not values:
        return None
    met = all(value.met for value in values if value.needs)
    return Amended(measure=values[0].label, measured=values[0].measured, met=met, conditions=values)


def overruled(result: Result, verdict: str, why: str) -> Result:
    """The same figures under another verdict. With none, no condition is judged either."""
    other = result.model_copy(deep=True)
    other.verdict, other.finding = verdict, f"{why[0].upper()}{why[1:]}."
    other.registered = (result.registered or result.verdict) if verdict == INCONCLUSIVE else None
    if verdict == NOT_RUN:
        for value in other.values:
            value.met = None
        if other.amended:
            other.amended.met = None
        for null in other.nulls:
            null.met = None
            for value in null.values:
                value.met = None
    return other


def each_model(models: Models) -> list[Transformer]:
    parts = (part.models if isinstance(part, Population) else [part] for part in listed(models))
    return [model for part in parts for model in part]


def obstacle(models: Models, min_models: int | None = None, needs_learning: bool = True) -> str:
    """Why these models support no verdict, or nothing.

    Each model of a list must have learned. A population may hold some failures, and a part of one
    is judged by the whole.
    """
    given, counted = listed(models), ""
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


def _has_learned(model: Transformer) -> bool:
    if not isinstance(model, TrainedModel):  # it has no task to fail at
        return True
    if (curve := model.card.curve) and not weights_changed(model):
        validated = curve["sample_accuracy"][curve["step"].index(model.card.kept_step)]
    else:
        validated = answered_correctly(model, model.task.validation(model.card.split)).mean()
    return run_outcome(validated, model.card.diverged_at is not None) == LEARNED


def _sides(claim: Claim, models: Models) -> list[Population]:
    """The populations that a measure compares: those given, or one's part of each type."""
    sides = [each for each in listed(models) if isinstance(each, Population)]
    if claim.types and not sides:
        raise ValueError(f"{claim.id} is measured by type, so it needs a population, not a list")
    if claim.types and len(sides) == 1:
        return [sides[0].of_type(kind) for kind in claim.types]
    return sides
