"""The record of a judgement, as a notebook stores it. Reading one needs no PyTorch."""

from typing import Any

from pydantic import BaseModel, field_serializer, field_validator

from circuitbook.claims.claim import Claim, Criterion

MIME_TYPE = "application/vnd.circuitbook.verdict+json"
VERDICTS = ("reproduced", "not reproduced", "inconclusive", "not run")
REPRODUCED, NOT_REPRODUCED, INCONCLUSIVE, NOT_RUN = VERDICTS
READERS = "the reader's measurement"
"""Among a result's `changes`, the mark of code or criteria that are not the book's."""


def figure_text(value: float | None, interval: tuple[float, float] | None, whole: bool) -> str:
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

    @property
    def undecided(self) -> bool:
        """Whether it lacks the value, or the interval, by which it would be judged."""
        return self.measured is None or (not self.interval and Criterion(self.needs or "").clearly)

    @property
    def close(self) -> bool:
        return bool(self.needs and self.interval and Criterion(self.needs).divides(*self.interval))


class Amended(BaseModel):
    measure: str
    measured: float | None
    met: bool | None
    conditions: list[Value]


class Null(BaseModel):
    """A claim's measurements where its mechanism is absent, as in an untrained network."""

    name: str
    met: bool | None = False
    """Whether it meets every condition of the claim."""
    values: list[Value] = []
    unscored: str = ""
    """Why it has no values."""

    def meets(self, conditions: list[Value]) -> bool:
        met = {(value.label, value.needs) for value in self.values if value.met}
        return all((condition.label, condition.needs) in met for condition in conditions)


class Result(BaseModel):
    """A claim's verdict in one run. It is true if the claim is reproduced."""

    # From `judge`.
    id: str
    claim: Claim
    """As it stood when it was judged."""
    measured: float | None = None
    interval: tuple[float, float] | None = None
    verdict: str = NOT_RUN
    registered: str | None = None
    """Beside an inconclusive verdict, what the criteria alone give."""
    finding: str = ""
    n_models: int | None = None
    conditions: list[Value] = []
    context: list[Value] = []
    amended: Amended | None = None
    nulls: list[Null] = []
    contrast: list[Value] = []

    # From the run.
    chapter: str | None = None
    scale: str = "laptop"
    parameters: dict[str, str] = {}
    """Those that could change the verdict."""

    # From the scorecard, which alone can compare a run with the book's.
    changes: str = ""
    """How the run differs from the book's own."""
    is_books: bool = False

    @field_serializer("claim")
    def _write_claim(self, claim: Claim) -> str:
        """As text, since a notebook's file sorts every key, and the order of values matters."""
        return claim.model_dump_json(exclude_defaults=True)

    @field_validator("claim", mode="before")
    @classmethod
    def _read_claim(cls, claim: Any) -> Any:
        return Claim.model_validate_json(claim) if isinstance(claim, str) else claim

    def __bool__(self) -> bool:
        return self.verdict == REPRODUCED

    @property
    def settled(self) -> bool:
        return self.verdict in (REPRODUCED, NOT_REPRODUCED)

    @property
    def is_readers(self) -> bool:
        return self.changes.startswith(READERS)

    @property
    def values(self) -> list[Value]:
        amended = self.amended.conditions if self.amended else []
        return [*self.conditions, *self.context, *amended, *self.contrast]

    @property
    def headline(self) -> str:
        return figure_text(self.measured, self.interval, "(count)" in self.claim.measure)

    @property
    def close(self) -> bool:
        """Whether values within the intervals would give the other verdict."""
        if self.verdict == NOT_REPRODUCED:
            return all(value.close for value in self.conditions if not value.met)
        return bool(self) and any(value.close for value in self.conditions)

    def weakness_of(self, conditions: list[Value]) -> str:
        """Why meeting these conditions would be no evidence for the claim, or nothing."""
        if self.contrast:
            found = all(value.met for value in self.contrast)
            return "" if found else "the test finds nothing here, but its contrast fails too"
        names = ", ".join(null.name for null in self.nulls if null.meets(conditions))
        return names and f"the models pass the test, but so does its null control ({names})"

    @property
    def weakness(self) -> str:
        return self.weakness_of(self.conditions) if self else ""

    @property
    def weak(self) -> bool:
        """Whether it passes, and that is no evidence."""
        return bool(self.weakness)

    @property
    def marks(self) -> list[str]:
        """The words that qualify the verdict, wherever it is shown."""
        return [mark for mark, applies in (("weak", self.weak), ("close", self.close)) if applies]

    def word(self, verdict: str = "") -> str:
        """A study of one's own has nothing to reproduce, so it has another word."""
        verdict = verdict or self.verdict
        return verdict if self.claim.published else verdict.replace(REPRODUCED, "supported")

    @property
    def in_words(self) -> str:
        asides = [f"{self.word(self.registered)} as registered"] if self.registered else []
        return self.word() + "".join(f" ({aside})" for aside in (*asides, *self.marks))
