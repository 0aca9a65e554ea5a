"""A verdict with the facts behind it, as plain HTML that needs no style sheet."""

import re
from html import escape

from circuitbook.notebook import paper_size
from circuitbook.notebook.claims import (
    NOT_REPRODUCED,
    NOT_RUN,
    REPRODUCED,
    Result,
    Value,
    claim,
    verdict_word,
)
from circuitbook.notebook.environment import EDITED

_COLOURS = {REPRODUCED: "#00664b", NOT_REPRODUCED: "#9c3f00", NOT_RUN: "#5c5c5c"}
_MET = {True: "met", False: "<b>not met</b>", None: ""}
_NOTATION = {
    r"\d \[-?\d": "Brackets hold a 95% interval, over seeds where there are several.",
    ">clearly ": "“Clearly” means that the whole interval is on that side.",
    "†": "† marks a value from the authors' repository, not from their paper.",
}


def badge(result: Result) -> str:
    look = f"background-color: {_COLOURS[result.verdict]}; color: white; padding: 1px 6px"
    return f"<span class='badge-verdict' style='{look}'>{verdict_word(result)}</span>"


def _table(values: list[Value], result: Result) -> str:
    def row(tag: str, *cells: str) -> str:
        return (
            "<tr>"
            + "".join(f"<{tag} style='text-align: left'>{c}</{tag}>" for c in cells)
            + "</tr>"
        )

    rows = (
        row(
            "td",
            *map(escape, (v.label, v.text, v.needs or "")),
            _MET[v.met] * (result.verdict != NOT_RUN),
        )
        for v in values
    )
    head = row("th", "measure", "ours", "needs", "")
    return f"<table><thead>{head}</thead><tbody>{''.join(rows)}</tbody></table>" if values else ""


def _note(title: str, text: str) -> str:
    return f"<p class='aside'><b>{escape(title)}</b> {escape(text)}</p>" if text else ""


def count_models(n: int | None) -> str:
    return "" if n is None else f"{n} model{'s' * (n != 1)}"


def _in_words(result: Result) -> str:
    """A verdict with every condition's value, in place of a second table."""
    headline = claim(result.id).measure
    met = [
        f"Met: {v.label} ({v.text})." for v in result.conditions if v.met and v.label != headline
    ]
    opening = f"{result.verdict}, {result.ours}, on {count_models(result.n_models)}."
    return " ".join([opening, *([] if result else [result.finding]), *met])


def card_body(result: Result, key: str = "") -> str:
    about, values = claim(result.id), [*result.conditions, *result.context]
    values.sort(key=lambda value: value.label != about.measure)
    basis = [count_models(result.n_models), f"{result.scale} scale", result.changes]
    parts = [
        _note("Not run:", result.finding) if result.verdict == NOT_RUN else "",
        _table(values, result),
        _note("Ours rests on", ", ".join(filter(None, basis)) + "."),
        _note("The paper:", about.paper),
    ]
    if result.on_shipped_models:
        parts.append(_note("Keep in mind:", result.caveat))
        if about.miss and not result:
            parts.append(_note(f"Why it misses: {about.miss.reason}.", about.miss.evidence))
        if (larger := paper_size.stored().results.get(result.id)) is not None:
            parts.append(_note("At the paper's size:", _in_words(larger)))
    if result.amended and about.amended:
        parts.append(_note("Amended measure, chosen after seeing the results.", about.amended.why))
        parts.append(_table(result.amended.conditions, result))
    return "".join(parts) + _note("To read it:", key)


def explanations(result: Result) -> list[str]:
    """What a newcomer needs to be told to read this card."""
    body = card_body(result)
    return [text for pattern, text in _NOTATION.items() if re.search(pattern, body)]


def card(result: Result, key: str = "") -> str:
    statement = escape(claim(result.id).statement)
    heading = f"<p><b>{result.id}</b> {badge(result)} <b>{statement}</b></p>"
    if EDITED in result.changes:
        heading += _note("From an edited chapter.", "What ran may no longer test this claim.")
    return f"<div class='verdict' id='{result.id}'>{heading}{card_body(result, key)}</div>"
