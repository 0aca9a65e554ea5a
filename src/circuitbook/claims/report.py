"""A result as a card, and as a line of text."""

import re
from collections.abc import Iterable, Mapping

from circuitbook.claims.result import Result
from circuitbook.templates import render, without_mathematics

_NOTATION = {
    r"\d \[-?\d": "Brackets hold a 95% interval, over seeds where there are several.",
    ">clearly ": "“Clearly” means that the whole interval is on that side.",
    "†": "† marks a value from the authors' repository, not from their paper.",
}


def explanations(result: Result) -> list[str]:
    """What a newcomer needs to be told to read this card."""
    body = render("cards", "body", result)
    return [text for pattern, text in _NOTATION.items() if re.search(pattern, body)]


def card(
    result: Result, earlier: Iterable[Result] = (), links: Mapping[str, str] | None = None
) -> str:
    """It explains the notation that the `earlier` cards have not.

    On a page, it leads to the addresses in `links`, by their text.
    """
    known = {text for other in earlier for text in explanations(other)}
    key = [text for text in explanations(result) if text not in known]
    return without_mathematics(str(render("cards", "card", result, key, links or {})))


def line(result: Result) -> str:
    text = f"{result.id} in this run: {result.in_words}, {result.headline}. {result.finding}"
    return f"{text} It is weak: {result.weakness}." if result.weak else text
