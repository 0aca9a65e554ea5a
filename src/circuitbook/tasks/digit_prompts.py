"""The domain of base-digit extraction, its tokens and its named streams."""

import re
from functools import cache

import numpy as np

from circuitbook.tasks.base import Array, Examples

TOKENS = "0123456789NBDOE"
MAX_NUMBER, MIN_BASE, MAX_BASE, MAX_PLACE = 999, 2, 30, 9
RANGES = {"N": (0, MAX_NUMBER), "B": (MIN_BASE, MAX_BASE), "D": (0, MAX_PLACE)}
WIDTHS = {"N": 3, "B": 2, "D": 1}
CANONICAL = "NBD"

STREAMS = (
    "N_tag", "N_hundreds", "N_tens", "N_ones", "B_tag", "B_tens", "B_ones",
    "D_tag", "D_ones", "O[0]", "O[1]",
)  # fmt: skip
"""The name of each position, in the canonical order."""
D_ONES = STREAMS.index("D_ones")
OUTPUTS = (STREAMS.index("O[0]"), STREAMS.index("O[1]"))

Queries = Array
"""Rows of N, B and D."""


def last_place(number: int, base: int) -> int:
    """The largest D that is asked: one past the leading digit, if that fits in one token."""
    return min(len(np.base_repr(number, base)), MAX_PLACE)


@cache
def domain() -> Queries:
    """Every query of the task."""
    queries = np.array(
        [
            (number, base, place)
            for number in range(MAX_NUMBER + 1)
            for base in range(MIN_BASE, MAX_BASE + 1)
            for place in range(last_place(number, base) + 1)
        ]
    )
    queries.flags.writeable = False
    return queries


def answers(queries: Queries) -> Array:
    number, base, place = queries.T
    return np.asarray(number // base**place % base)


def _decimal(values: Array, width: int) -> Array:
    return values[:, None] // 10 ** np.arange(width - 1, -1, -1) % 10


def encode(queries: Queries, order: str = CANONICAL, with_end: bool = False) -> Examples:
    """Prompts with their fields in `order`. The targets are the two answer digits."""

    for (name, (low, high)), column in zip(RANGES.items(), queries.T, strict=True):
        if ((column < low) | (column > high)).any():
            raise ValueError(f"Field {name} must be {low} to {high}")

    def token(name: str) -> Array:
        return np.full((len(queries), 1), TOKENS.index(name))

    fields = {
        name: np.hstack([token(name), _decimal(column, width)])
        for (name, width), column in zip(WIDTHS.items(), queries.T, strict=True)
    }
    prompts = np.hstack([*(fields[name] for name in order), token("O")])
    digits = _decimal(answers(queries), 2)
    return Examples.from_parts(prompts, np.hstack([digits, token("E")]) if with_end else digits)


def parse_prompt(text: str) -> Queries:
    """One query, from text such as ``N 255 B 16 D 0`` or ``n255b16d0``."""
    body = re.sub(r"O\s*$", "", text.upper())
    before, *parts = re.split(r"([A-Z]+)", body)
    if before.strip():
        raise ValueError(f"{before.strip()!r} belongs to no field: start with N, B or D")
    values: dict[str, int] = {}
    for name, written in zip(parts[::2], parts[1::2], strict=True):
        if name not in WIDTHS:
            after = f" after field {list(values)[-1]}" if values else ""
            raise ValueError(f"Unknown field {name!r}{after}: the fields are N, B and D")
        if name in values:
            raise ValueError(f"Field {name} is given twice")
        digits = re.fullmatch(r"\s*[=:]?\s*(-?[0-9]{1,18})[\s,;]*", written)
        if not digits:
            raise ValueError(f"Field {name} needs one whole number, not {written.strip()!r}")
        values[name] = int(digits[1])

    def field(name: str, low: int, high: int, reason: str = "") -> int:
        if name not in values:
            raise ValueError(f"Field {name} is missing from {text!r}")
        if not low <= values[name] <= high:
            raise ValueError(f"Field {name} must be {low} to {high}{reason}, not {values[name]}")
        return values[name]

    number, base = field("N", *RANGES["N"]), field("B", *RANGES["B"])
    place = field("D", 0, last_place(number, base), f" for {number} in base {base}")
    return np.array([[number, base, place]])
