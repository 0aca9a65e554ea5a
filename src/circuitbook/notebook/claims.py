"""The claims as data, and the verdict that some measurements earn."""

import operator
from collections.abc import Mapping
from dataclasses import astuple
from functools import cache
from math import isnan
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from pydantic import BaseModel

from circuitbook.analysis.statistics import Estimate
from circuitbook.parsing import unknown

MIME_TYPE = "application/vnd.circuitbook.verdict+json"
REPRODUCED, NOT_REPRODUCED, NOT_RUN = "reproduced", "not reproduced", "not run"
OWN_STUDIES = "X"
NARROW = "An interval reaches across its criterion, so other seeds could miss it."
_RELATIONS = {
    "≥": operator.ge,
    ">": operator.gt,
    "≤": operator.le,
    "<": operator.lt,
    "=": operator.eq,
}

Measurement = Estimate | float | bool
Values = dict[str, list[str]]
"""For each measurement's name, its label, and what it needs if it is a condition."""


def meets(found: Estimate, needs: str) -> bool:
    """*Clearly* means that the whole interval is on that side. What is missing meets nothing."""
    match needs.split():
        case ["yes"]:
            return found.value == 1
        case ["clearly", relation, bound]:
            return all(_RELATIONS[relation](end, float(bound)) for end in (found.low, found.high))
        case ["within", distance, "of", centre]:
            return abs(found.value - float(centre)) <= float(distance)
        case [low, "to", high]:
            return float(low) <= found.value <= float(high)
        case [relation, bound]:
            return bool(_RELATIONS[relation](found.value, float(bound)))
    raise ValueError(f"Cannot read the condition {needs!r}")


def rounded(found: Estimate) -> tuple[float | None, tuple[float, float] | None]:
    """The value and its interval, to the digits on which processors agree."""
    value, low, high = (None if isnan(x) else round(x, 6) + 0.0 for x in astuple(found))
    return value, None if low is None or high is None else (low, high)


def figure_text(value: float | None, interval: tuple[float, float] | None, whole: bool) -> str:
    if value is None:
        return "–"
    spec = "g" if whole else "z.3f"
    return f"{value:{spec}}" + (
        f" [{interval[0]:{spec}}, {interval[1]:{spec}}]" if interval else ""
    )


class Value(BaseModel):
    """One measurement. It is a condition of its claim if it `needs` something."""

    label: str
    measured: float | None
    interval: tuple[float, float] | None = None
    text: str
    needs: str | None = None
    met: bool | None = None

    @classmethod
    def judge(cls, given: Measurement, label: str, needs: str | None = None) -> "Value":
        found = given if isinstance(given, Estimate) else Estimate(float(given))
        value, interval = rounded(found)
        text = figure_text(value, interval, isinstance(given, int) or "(count)" in label)
        if isinstance(given, bool | np.bool_):
            text = "yes" if given else "no"
        met = bool(meets(found, needs)) if needs else None
        return cls(label=label, measured=value, interval=interval, text=text, needs=needs, met=met)

    @property
    def undecided(self) -> bool:
        """Whether it lacks the value, or the interval, by which it would be judged."""
        return self.measured is None or ("clearly" in (self.needs or "") and not self.interval)

    @property
    def narrow(self) -> bool:
        """Whether it is met, though an end of its interval would not be."""
        ends = (Estimate(end, end, end) for end in self.interval or ())
        return bool(self.met and self.needs and not all(meets(end, self.needs) for end in ends))


class Amendment(BaseModel):
    why: str
    values: Values


class Amended(BaseModel):
    """The outcome of an `Amendment`."""

    measure: str
    measured: float | None
    met: bool
    conditions: list[Value]


class Miss(BaseModel):
    reason: str
    evidence: str


class Result(BaseModel):
    """A claim's verdict in one run. It is true if every condition is met."""

    id: str
    scale: str = "laptop"
    measured: float | None = None
    interval: tuple[float, float] | None = None
    verdict: str = NOT_RUN
    chapter: str | None = None
    finding: str = ""
    changes: str = ""
    """How the run differs from the book's own."""
    n_models: int | None = None
    conditions: list[Value] = []
    context: list[Value] = []
    amended: Amended | None = None

    def __bool__(self) -> bool:
        return self.verdict == REPRODUCED

    @property
    def ours(self) -> str:
        whole = "(count)" in claim(self.id).measure
        return figure_text(self.measured, self.interval, whole)

    @property
    def on_shipped_models(self) -> bool:
        return self.scale == "laptop" and not self.changes and self.verdict != NOT_RUN

    @property
    def caveat(self) -> str:
        """What to keep in mind about a verdict on the shipped models."""
        narrow = self and any(value.narrow for value in self.conditions)
        notes = [claim(self.id).caveat, NARROW if narrow else ""]
        return " ".join(filter(None, notes)) * self.on_shipped_models


class Claim(BaseModel):
    """An entry of `claims.yaml`, whose head says what each field means."""

    id: str
    chapter: str
    anchor: str = ""
    section: str = ""
    statement: str
    paper: str = ""
    limits: dict[str, float] = {}
    values: Values
    amended: Amendment | None = None
    caveat: str = ""
    miss: Miss | None = None

    def _filled(self, values: Values) -> Values:
        return {name: [text.format(**self.limits) for text in row] for name, row in values.items()}

    @property
    def measure(self) -> str:
        return next(iter(self._filled(self.values).values()))[0]

    @property
    def criterion(self) -> str:
        rows = (row for row in self._filled(self.values).values() if len(row) > 1)
        return "; ".join(
            needs if label == self.measure else f"{label}: {needs}" for label, needs in rows
        )

    def judge(self, given: Mapping[str, Measurement], **about: Any) -> Result:
        """The verdict on some measurements. `about` fills the result's other fields."""
        later = self.amended.values if self.amended else {}
        for name in given.keys() - self.values.keys() - later.keys():
            raise unknown(f"measurement of {self.id}", name, [*self.values, *later])
        if absent := [name for name in (*self.values, *later) if name not in given]:
            raise ValueError(f"{self.id} also needs: {', '.join(absent)}")
        own, amended = (
            [Value.judge(given[name], *row) for name, row in self._filled(values).items()]
            for values in (self.values, later)
        )
        conditions = [value for value in own if value.needs]
        missed = [value for value in conditions if not value.met]
        failed = NOT_RUN if all(value.undecided for value in missed) else NOT_REPRODUCED
        return Result(
            id=self.id,
            measured=own[0].measured,
            interval=own[0].interval,
            verdict=failed if missed else REPRODUCED,
            finding=" ".join(map(_shortfall, missed)) or "Every condition is met.",
            conditions=conditions,
            context=[value for value in own if not value.needs],
            amended=Amended(
                measure=amended[0].label,
                measured=amended[0].measured,
                met=all(value.met for value in amended if value.needs),
                conditions=amended,
            )
            if amended
            else None,
            **about,
        )


def _shortfall(value: Value) -> str:
    if value.undecided:
        return f"Too few models or events of the right kind to measure: {value.label}."
    return f"Not met: {value.label} ({value.text}, where it needs {value.needs})."


@cache
def all_claims() -> dict[str, Claim]:
    entries = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_bytes())
    return {id: Claim(id=id, **entry) for id, entry in entries.items()}


def claim(id: str) -> Claim:
    """A claim by its code, such as ``claim("S19").limits["close"]``."""
    if id not in all_claims():
        raise unknown("claim", id, all_claims())
    return all_claims()[id]


def verdict_word(result: Result) -> str:
    """A study of our own has nothing to reproduce, so it has another word."""
    own = result.id.startswith(OWN_STUDIES)
    return result.verdict.replace(REPRODUCED, "supported") if own else result.verdict
