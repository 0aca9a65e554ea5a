"""A claim as data: what is measured, and what each measurement needs."""

import math
import operator
import re
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from circuitbook.parsing import Checked, listed, unknown

MIN_MODELS = 8
_RELATIONS = {
    **dict.fromkeys(["≥", ">="], operator.ge), ">": operator.gt,
    **dict.fromkeys(["≤", "<="], operator.le), "<": operator.lt,
    **dict.fromkeys(["=", "=="], operator.eq),
}  # fmt: skip
Row = Annotated[list[str], BeforeValidator(listed), Field(min_length=1, max_length=2)]


class Criterion:
    """What a measurement needs. *Clearly* means that its whole interval must do so."""

    def __init__(self, needs: str) -> None:
        words = re.findall(r"[<>=≥≤]+|[^\s<>=≥≤]+", needs.lower().replace("\N{MINUS SIGN}", "-"))
        self.clearly = words[:1] == ["clearly"]
        try:
            match words[self.clearly :]:
                case ["yes"]:
                    self.bounds = [("=", 1.0)]
                case ["within", distance, "of", centre]:
                    low, high = float(centre) - float(distance), float(centre) + float(distance)
                    self.bounds = [("≥", round(low, 12)), ("≤", round(high, 12))]
                case [first, "to", last] if float(first) <= float(last):
                    self.bounds = [("≥", float(first)), ("≤", float(last))]
                case [relation, bound] if relation in _RELATIONS:
                    self.bounds = [(relation, float(bound))]
                case _:
                    raise ValueError
        except ValueError:
            forms = "'>= 0.9', 'clearly > 0', '0.2 to 0.8', 'within 0.1 of 0.5' or 'yes'"
            raise ValueError(f"Cannot read the criterion {needs!r}. Write {forms}.") from None

    def allows(self, value: float) -> bool:
        return all(_RELATIONS[relation](value, bound) for relation, bound in self.bounds)

    def divides(self, low: float, high: float) -> bool:
        """Whether an interval reaches across it."""
        inside = any(low < bound < high for _, bound in self.bounds)
        return inside or self.allows(low) != self.allows(high)


class Amendment(Checked):
    why: str
    values: dict[str, Row]


class Miss(Checked):
    reason: str
    evidence: str


class Claim(Checked):
    """A statement, and the measurements that decide it."""

    id: str = Field(pattern=r"^[A-Za-z]\w*$")
    statement: str
    source: str
    """Whose claim it is, such as a paper's title. The scorecard can filter by this."""
    values: dict[str, Row]
    """What `score` is handed, as ``name: [label, criterion]``. The first is the headline figure.
    One with no criterion is shown for context, and decides nothing."""
    controls: dict[str, str] = Field(default={})
    """Criteria for some of those others, by name. If one fails, the verdict is inconclusive."""
    contrast: dict[str, Row] = Field(default={})
    """For a claim that something is absent, more values, which show that the same test finds what
    is present. Where `score` is handed them, they alone decide whether a pass is weak."""
    limits: dict[str, float] = Field(default={})
    """Thresholds inside a measure, for the chapter to read, and for a label as ``{name}``."""
    published: bool = False
    """Whether the verdict is worded *reproduced*, and not *supported*."""
    paper: str | dict[str, str] = ""
    """The source's own value of the headline figure, or its values by name."""
    min_models: int = Field(default=MIN_MODELS, ge=1)
    """Fewer models than this support no verdict."""
    needs_learning: bool = True
    """Whether the models must have learned their task."""
    types: list[str] = Field(default=[])
    """The types of model that the measure is taken over, each as one side."""
    picked: bool = True
    """False if a part of a population is chosen by a setting, and not by type or outcome."""
    amended: Amendment | None = None
    """`why`, and the `values` of a measure chosen after the results. It changes no verdict."""
    nulls_came_later: bool = False
    """Whether its null controls were chosen after the results, which its card then says."""
    # Where the book and the paper have it, and what to know about the book's own run.
    chapter: str = ""
    anchor: str = ""
    section: str = ""
    first_appendix: int | None = None
    caveat: str = ""
    miss: Miss | None = None

    @model_validator(mode="after")
    def _can_fail(self) -> Self:
        if not any(row[1:] for row in self.values.values()):
            raise ValueError(f"{self.id} needs a value with a criterion, as [label, criterion]")
        if not all(row[1:] for row in self.contrast.values()):
            raise ValueError(f"Each value of {self.id}'s contrast needs a criterion")
        for name in self.rows:
            if needs := self.needs(name):
                Criterion(needs)
        return self

    @model_validator(mode="after")
    def _names_each_value_once(self) -> Self:
        for name in self.controls:
            if name not in self.values:
                raise unknown("value", name, self.values)
            if self.values[name][1:]:
                raise ValueError(f"{name} has a criterion in both values and controls")
        if repeated := self.amendments.keys() & self.values.keys():
            raise ValueError(f"{min(repeated)} names both a value and an amended one")
        if repeated := self.contrast.keys() & (self.values | self.amendments).keys():
            raise ValueError(f"{min(repeated)} names both a value and one of the contrast")
        if "nulls" in self.rows:
            raise ValueError("score takes the null controls as nulls, so rename that value")
        if isinstance(self.paper, dict) and (strangers := self.paper.keys() - self.rows.keys()):
            raise unknown("value", min(strangers), self.rows)
        return self

    @model_validator(mode="after")
    def _fill_labels(self) -> Self:
        for row in self.rows.values():
            row[0] = re.sub(r"\{(\w+)\}", lambda key: str(self.limits.get(key[1], key[0])), row[0])
        return self

    def needs(self, name: str) -> str | None:
        """The criterion of any of its `rows`, if it has one."""
        return self.controls.get(name) or "".join(self.rows[name][1:]) or None

    @property
    def terms(self) -> dict[str, Any]:
        """What it asserts and how that is decided, without the remarks on the book's own run."""
        return self.model_dump(exclude={"anchor", "caveat", "miss"})

    @property
    def amendments(self) -> dict[str, list[str]]:
        return self.amended.values if self.amended else {}

    @property
    def rows(self) -> dict[str, list[str]]:
        return self.values | self.amendments | self.contrast

    @property
    def deciding(self) -> list[str]:
        """The names of the values whose criteria decide it."""
        return [name for name, row in self.values.items() if row[1:]]

    @property
    def measure(self) -> str:
        return next(iter(self.values.values()))[0]

    def papers_value(self, label: str = "") -> str:
        """The source's value of the measure with this label, by default the headline figure."""
        if isinstance(self.paper, str):
            return self.paper if label in ("", self.measure) else ""
        by_label = {self.rows[name][0]: text for name, text in self.paper.items()}
        return by_label.get(label or self.measure, "")

    @property
    def cited(self) -> str:
        """Its `section` as the paper names it, such as "§4.1, Appendix 22"."""
        first = self.first_appendix or math.inf
        parts = re.findall(r"(\d+)([\d.]*)", self.section)
        return ", ".join(f"{'Appendix ' if int(n) >= first else '§'}{n}{rest}" for n, rest in parts)

    @property
    def criterion(self) -> str:
        rows = (row for row in self.values.values() if row[1:])
        return "; ".join(row[1] if row[0] == self.measure else ": ".join(row) for row in rows)
