"""Turn what people type into checked values, with errors that name the cause."""

import difflib
import re
from collections.abc import Iterable
from numbers import Real
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

MAX_LIST_LENGTH = 10_000
AMBIGUOUS = "ambiguous"
"""The word in each refusal of a number that could be read in two ways."""


def listed(values: Any) -> tuple[Any, ...]:
    """One thing is taken wherever a list of them is."""
    several = isinstance(values, Iterable) and getattr(values, "ndim", None) != 0
    return tuple(values) if several and not isinstance(values, str) else (values,)


def unknown(kind: str, name: object, known: Iterable[str], nearest: str = "") -> ValueError:
    """An error for a misspelt name, which offers the nearest right one."""
    choices = sorted(known)
    guesses = [nearest] if nearest else difflib.get_close_matches(str(name).lower(), choices, 1, 0)
    hint = f" Did you mean {guesses[0]!r}?" if guesses else ""
    return ValueError(f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(choices)}.")


def explain(error: Exception) -> str:
    """One line for each cause, without pydantic's type codes and links."""
    if not isinstance(error, ValidationError):
        return str(error)
    lines = []
    for problem in error.errors():
        message = problem["msg"].removeprefix("Value error, ")
        names = [part for part in problem["loc"] if isinstance(part, str)]
        if names and not isinstance(problem["input"], dict):
            message = f"{names[-1]} = {problem['input']!r}: {message}"
        elif names:
            message = f"{names[-1]}: {message}"
        lines.append(message)
    return "\n".join(lines)


def _number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("expected a number, not true or false")
    if isinstance(value, str):
        value = value.replace("\N{MINUS SIGN}", "-")  # as the book's figures print it
    if isinstance(value, str) and re.fullmatch(r"\s*[+-]?[\d.]+[eE][+-]?\d+\s*", value):
        return float(value)  # lets 5e3 stand for a whole number
    return value


def _whole_number(value: Any) -> Any:
    if isinstance(value, str) and re.fullmatch(r"\s*[1-9]\d{0,2}([.,]\d{3})+\s*", value):
        raise ValueError(f"{AMBIGUOUS} separator: write a thousand as 1000")
    return _number(value)


def _items(value: Any) -> Any:
    if isinstance(value, Real):
        return [value]
    if not isinstance(value, str):
        return value
    text = value.strip()
    if text[:1] + text[-1:] in ("[]", "()"):
        text = text[1:-1]
    if re.search(r"\d,0\d", text):
        raise ValueError(f"{AMBIGUOUS} comma: write 1000 or 0.01 for a number, and 1, 0 for a list")
    return [item.strip("'\"") for item in re.split(r"[\s,;]+", text) if item]


def _decimal_items(value: Any) -> Any:
    if isinstance(value, str) and re.search(r"(?<![\d.eE])(?<![eE][+-])\d+,\d+(?![\d.eE])", value):
        raise ValueError(f"{AMBIGUOUS} comma: write 0.5 for a number, and 0, 5 for a list")
    return _items(value)


def _items_and_ranges(value: Any) -> Any:
    if isinstance(value, str):
        value = re.sub(r"(?<=\d)\s*(?:-|\u2013|\.\.)\s*(?=\d)", "-", value)
    items = _items(value)
    if not isinstance(items, Iterable):
        return items
    expanded: list[Any] = []
    for item in items:
        span = re.fullmatch(r"(\d+)-(\d+)", item) if isinstance(item, str) else None
        first, last = map(int, span.groups()) if span else (0, 0)
        if last < first:
            raise ValueError(f"the range {item} runs backwards")
        if len(expanded) + last - first >= MAX_LIST_LENGTH:
            raise ValueError(f"a list may hold at most {MAX_LIST_LENGTH:,} values")
        expanded.extend(range(first, last + 1) if span else [item])
    return expanded


def _distinct(values: tuple[int, ...]) -> tuple[int, ...]:
    if not values:
        raise ValueError("the list is empty")
    if len(set(values)) < len(values):
        raise ValueError("the list repeats a value")
    return values


def _word(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


Int = Annotated[int, BeforeValidator(_whole_number)]
Float = Annotated[float, Field(allow_inf_nan=False), BeforeValidator(_number)]
Bool = Annotated[bool, BeforeValidator(_word)]
Seed = Annotated[Int, Field(ge=0, lt=2**32)]
Fraction = Annotated[Float, Field(ge=0, le=1)]
Ranges = BeforeValidator(_items_and_ranges)
Ints = Annotated[tuple[Seed, ...], Ranges, AfterValidator(_distinct)]
"""Distinct whole numbers from zero up: ``3``, ``"0-7"``, ``"1, 2"`` or ``"[3,4]"``."""
Listed = BeforeValidator(_decimal_items)
AnyCase = BeforeValidator(_word)


def format_ranges(values: Iterable[int]) -> str:
    """Write whole numbers as `Ints` reads them, such as ``0-7, 42``."""
    runs: list[list[int]] = []
    for value in sorted(values):
        if runs and runs[-1][1] == value - 1:
            runs[-1][1] = value
        else:
            runs.append([value, value])
    return ", ".join(str(a) if a == b else f"{a}-{b}" for a, b in runs)


class Checked(BaseModel):
    """An immutable value whose fields are converted and validated, and cannot be misspelt."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _known_names(cls, data: Any) -> Any:
        for name in data if isinstance(data, dict) else ():
            if name not in cls.model_fields:
                raise unknown("setting", name, cls.model_fields)
        return data

    def replace(self, **changes: Any) -> Self:
        """A validated copy with some fields changed."""
        try:
            return self.model_validate(dict(self) | changes)
        except ValidationError as error:
            raise ValueError(explain(error)) from None


class _Seeds(Checked):
    seeds: Ints = (0,)


def parse_seeds(seeds: Any) -> tuple[int, ...]:
    return _Seeds().replace(seeds=seeds).seeds
