"""Results as data, and as the figures and reasons that pages quote."""

import re
from typing import Any

from circuitbook.claims.result import NOT_REPRODUCED, Null, Result, Value
from circuitbook.publish import paper_size

_ABOUT_THE_CLAIM = ("id", "source", "section", "statement", "measure", "criterion")


def quote(found: list[Result], wanted: str) -> str:
    """One figure as text: ``D17 .1%``, ``S03.half points``, ``S01.models``, or ``S03@small``.

    That is a claim, then optionally a measurement's name, the small models' column, and a format.
    """
    match = re.fullmatch(r"(\w+)(?:\.(\w+))?(@small)?(?: (\S+))?", wanted)
    if not match:
        raise ValueError(f"Cannot read {wanted!r} as a figure of the scorecard")
    id, name, small, spec = match.groups()
    result = (paper_size.stored().small.results if small else {each.id: each for each in found})[id]
    value: float | None = result.n_models if name == "models" else result.measured
    if name not in (None, "models") and value is not None:
        value = next(v.measured for v in result.values if v.label == result.claim.rows[name][0])
    return "–" if value is None else format(value, spec or "g")


def reason(result: Result) -> str:
    """Why a published claim was missed, or nothing."""
    if result.verdict != NOT_REPRODUCED or not result.claim.published:
        return ""
    miss = result.claim.miss
    return miss.reason if miss and result.is_books else "we give no reason"


def _fails(null: Null) -> bool:
    """One that lacks the figures to be judged by neither passes nor fails."""
    return any(own.needs and not own.met and not own.undecided for own in null.values)


def evidence(result: Result) -> str:
    """What a pass's null controls say of it, or nothing for any other verdict."""
    if not result:
        return ""
    if result.weak:
        return "weak"
    if result.contrast:  # which alone decides
        return "not weak"
    if not all(map(_fails, result.nulls)):
        return "null could not be scored"
    return "not weak" if result.nulls else "no null control"


def telling_values(result: Result) -> list[Value]:
    """The first condition that is missed, or else the first of all, after the values before it.

    A label such as "that, less chance" means nothing without those.
    """
    if not result.conditions:
        return []
    telling = next((own for own in result.conditions if own.met is False), result.conditions[0])
    order = {label: place for place, (label, *_) in enumerate(result.claim.values.values())}
    values = sorted(result.conditions + result.context, key=lambda own: order.get(own.label, 0))
    return values[: values.index(telling) + 1]


def as_row(result: Result) -> dict[str, Any]:
    """What ``circuitbook claims --json`` prints of a result."""
    claim = result.claim
    row = {name: getattr(claim, name) for name in _ABOUT_THE_CLAIM}
    row["paper"] = claim.papers_value()
    row |= result.model_dump(mode="json", exclude={"claim", "parameters", "is_books"})
    if not result.amended:
        del row["amended"]
    for value in (*row["conditions"], *row["context"]):
        value["paper"] = claim.papers_value(value["label"])
    miss = claim.miss if result.is_books and result.verdict == NOT_REPRODUCED else None
    row |= {"close": result.close, "weak": result.weak}
    row["caveat"] = claim.caveat if result.is_books else ""
    row |= {"reason": miss and miss.reason, "evidence": miss and miss.evidence}
    columns = {"paper_size": paper_size.at_paper_size(), "small": paper_size.stored().small}
    for name, column in columns.items():
        other = column.results.get(result.id, Result(id=result.id, claim=claim))
        row[name] = other.model_dump(include={"verdict", "measured", "n_models"})
        row[name] |= {"weak": other.weak, "recipe": column.recipes.get(other.chapter)}
    return row
