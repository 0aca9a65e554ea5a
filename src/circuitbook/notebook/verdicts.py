"""The result that some measurements earn by a claim's criteria."""

from collections.abc import Mapping
from dataclasses import astuple
from math import isnan
from typing import Any

import numpy as np
from pydantic import BaseModel

from circuitbook.analysis.statistics import Estimate
from circuitbook.notebook import claims
from circuitbook.notebook.claims import Claim, Criterion
from circuitbook.parsing import unknown

MIME_TYPE = "application/vnd.circuitbook.verdict+json"
VERDICTS = ("reproduced", "not reproduced", "inconclusive", "not run")
REPRODUCED, NOT_REPRODUCED, INCONCLUSIVE, NOT_RUN = VERDICTS
READERS, EDITED = "the reader's measurement", "from an edited chapter"
"""The marks, among a result's `changes`, of code that is not the book's."""

Measurement = Estimate | float | bool


def _text(value: float | None, interval: tuple[float, float] | None, whole: bool) -> str:
    spec = "g" if whole else "z.3f"
    ends = f" [{interval[0]:{spec}}, {interval[1]:{spec}}]" if interval else ""
    return "–" if value is None else f"{value:{spec}}{ends}"


class Value(BaseModel):
    """One measurement, to the digits on which processors agree."""

    label: str
    measured: float | None
    interval: tuple[float, float] | None = None
    text: str
    needs: str | None = None
    met: bool | None = None

    @classmethod
    def judge(cls, given: Measurement, label: str, needs: str | None = None) -> "Value":
        if not isinstance(given, Estimate) and np.ndim(given):
            raise ValueError(f"{label!r} needs one number or estimate, such as from stats.mean")
        exact = astuple(given if isinstance(given, Estimate) else Estimate(float(given)))
        value, low, high = (None if isnan(x) else round(x, 6) + 0.0 for x in exact)
        interval = None if low is None or high is None else (low, high)
        text = _text(value, interval, isinstance(given, int) or "(count)" in label)
        if isinstance(given, bool | np.bool_):
            text = "yes" if given else "no"
        rule = Criterion(needs) if needs else None
        met = all(map(rule.allows, exact[1:] if rule.clearly else exact[:1])) if rule else None
        return cls(label=label, measured=value, interval=interval, text=text, needs=needs, met=met)

    @property
    def undecided(self) -> bool:
        """Whether it lacks the value, or the interval, by which it would be judged."""
        return self.measured is None or (not self.interval and Criterion(self.needs or "").clearly)

    @property
    def close(self) -> bool:
        return bool(self.needs and self.interval and Criterion(self.needs).divides(*self.interval))

    @property
    def shortfall(self) -> str:
        if self.undecided:
            return f"Too few models or events of the right kind to measure: {self.label}."
        return f"Not met: {self.label} ({self.text}, where it needs {self.needs})."


class Amended(BaseModel):
    measure: str
    measured: float | None
    met: bool | None
    conditions: list[Value]


class Result(BaseModel):
    """A claim's verdict in one run. It is true if the claim is reproduced."""

    id: str
    scale: str = "laptop"
    measured: float | None = None
    interval: tuple[float, float] | None = None
    verdict: str = NOT_RUN
    registered: str | None = None
    """Beside an inconclusive verdict, what the criteria alone give."""
    chapter: str | None = None
    finding: str = ""
    changes: str = ""
    """How the run differs from the book's own."""
    n_models: int | None = None
    conditions: list[Value] = []
    context: list[Value] = []
    amended: Amended | None = None
    stated: Claim | None = None
    """A reader's own claim, which travels with its result."""

    def __bool__(self) -> bool:
        return self.verdict == REPRODUCED

    @property
    def claim(self) -> Claim:
        return self.stated or claims.claim(self.id)

    @property
    def values(self) -> list[Value]:
        return [*self.conditions, *self.context, *(self.amended.conditions if self.amended else ())]

    @property
    def ours(self) -> str:
        return _text(self.measured, self.interval, "(count)" in self.claim.measure)

    @property
    def on_shipped_models(self) -> bool:
        return self.scale == "laptop" and not self.changes and self.verdict != NOT_RUN

    @property
    def close(self) -> bool:
        """Whether values within the intervals would give the other verdict."""
        if self.verdict == NOT_REPRODUCED:
            return all(value.close for value in self.conditions if not value.met)
        return bool(self) and any(value.close for value in self.conditions)

    def word(self, verdict: str = "") -> str:
        """A study of one's own has nothing to reproduce, so it has another word."""
        verdict = verdict or self.verdict
        return verdict if self.claim.published else verdict.replace(REPRODUCED, "supported")

    @property
    def in_words(self) -> str:
        aside = f" ({self.word(self.registered)} as registered)" if self.registered else ""
        return self.word() + aside + " (close)" * self.close

    def overruled(self, verdict: str, why: str) -> "Result":
        """The same figures under another verdict. With none, no condition is judged either."""
        other = self.model_copy(deep=True)
        other.verdict, other.finding = verdict, f"{why[0].upper()}{why[1:]}."
        other.registered = self.registered or self.verdict if verdict == INCONCLUSIVE else None
        judged: list[Any] = [*other.values, *filter(None, [other.amended])]
        for value in judged if verdict == NOT_RUN else ():
            value.met = None
        return other


def judge(claim: Claim, given: Mapping[str, Measurement], **about: Any) -> Result:
    """The verdict by the measurements alone. `about` fills the result's other fields."""
    for name in given.keys() - claim.rows.keys():
        raise unknown(f"measurement of {claim.id}", name, claim.rows)
    if absent := [name for name in claim.rows if name not in given]:
        raise ValueError(f"{claim.id} also needs: {', '.join(absent)}")
    found = {
        name: Value.judge(given[name], label, claim.controls.get(name, "".join(needs)) or None)
        for name, (label, *needs) in claim.rows.items()
    }
    own, later = [*found.values()][: len(claim.values)], [*found.values()][len(claim.values) :]
    conditions = [found[name] for name, row in claim.values.items() if row[1:]]
    missed = [value for value in conditions if not value.met]
    failed = NOT_RUN if all(value.undecided for value in missed) else NOT_REPRODUCED
    result = Result(
        id=claim.id,
        measured=own[0].measured,
        interval=own[0].interval,
        verdict=failed if missed else REPRODUCED,
        finding=" ".join(value.shortfall for value in missed) or "Every condition is met.",
        conditions=conditions,
        context=[value for value in own if value not in conditions],
        stated=None if claim == claims.all_claims().get(claim.id) else claim,
        **about,
    )
    if later:
        met, first = all(value.met for value in later if value.needs), later[0]
        result.amended = Amended(
            measure=first.label, measured=first.measured, met=met, conditions=later
        )
    if result.verdict != NOT_RUN and not all(found[name].met for name in claim.controls):
        return result.overruled(INCONCLUSIVE, "its control failed, so the measure cannot settle it")
    return result
