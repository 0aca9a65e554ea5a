"""The scorecard as one HTML table, whose rows `site.js` filters and opens."""

from collections.abc import Iterable
from html import escape

from circuitbook.notebook import cards, paper_size
from circuitbook.notebook.claims import (
    NOT_REPRODUCED,
    NOT_RUN,
    OWN_STUDIES,
    Result,
    claim,
    verdict_word,
)

_HEADINGS = ("Claim", "In words", "Verdict", "Ours", "At the paper's size", "Evidence")


def paper(id: str) -> str:
    return {"D": "digits", OWN_STUDIES: "our own"}.get(id[0], "sorting")


def reason(result: Result) -> str:
    """Why a paper's claim was missed, or nothing."""
    if result.verdict != NOT_REPRODUCED or result.id[0] == OWN_STUDIES:
        return ""
    miss = claim(result.id).miss
    return miss.reason if miss and result.on_shipped_models else "not explained"


def has_caveat(result: Result) -> bool:
    return bool(result and result.caveat)


def _facets(result: Result) -> dict[str, str]:
    why = "with a caveat" if has_caveat(result) else reason(result)
    return {"paper": paper(result.id), "verdict": verdict_word(result), "reason": why}


def _filter(name: str, values: Iterable[str]) -> str:
    options = "".join(f"<option>{escape(value)}</option>" for value in sorted({*values} - {""}))
    menu = f"<select name='{name}' autocomplete='off'><option value=''>any</option>{options}"
    return f"<label>{name.capitalize()} {menu}</select></label>"


def _deciding_value(result: Result) -> str:
    """The first condition that is not met, or else the claim's headline figure."""
    if not result.conditions:
        return ""
    values, headline = [*result.conditions, *result.context], claim(result.id).measure
    value = min(values, key=lambda v: (v.met is not False, v.label != headline))
    needs = f"<small>needs {escape(value.needs)}</small>" if value.needs else ""
    return f"<span title='{escape(value.label)}'>{value.text.partition(' ')[0]}</span> {needs}"


def _rows(result: Result) -> str:
    about, facets = claim(result.id), _facets(result)
    larger = paper_size.stored().results.get(result.id)
    kind = "figure" if about.anchor.startswith("figure-") else "section"
    cells = [
        f"<button type='button' aria-expanded='false'>{result.id}</button>",
        escape(about.statement),
        f"{cards.badge(result)} <small>{escape(facets['reason'])}</small>",
        _deciding_value(result),
        f"<small>{NOT_RUN}</small>" if larger is None else cards.badge(larger),
        f"<a href='{about.chapter}.html#{about.anchor}'>{kind}</a>" * bool(result.chapter),
    ]
    data = "".join(f" data-{name}='{escape(value)}'" for name, value in facets.items())
    section = f"<p class='aside'><b>In the paper:</b> §{about.section}</p>" * bool(about.section)
    key = " ".join(cards.explanations(result))
    card = f"<div class='verdict'>{section}{cards.card_body(result, key)}</div>"
    return (
        f"<tbody id='{result.id}'{data}><tr class='claim'><td>{'</td><td>'.join(cells)}</td></tr>"
        f"<tr class='card-row' hidden><td colspan='{len(cells)}'>{card}</td></tr></tbody>"
    )


def table(results: list[Result]) -> str:
    facets = list(map(_facets, results))
    filters = "".join(_filter(name, (each[name] for each in facets)) for name in facets[0])
    head = "".join(f"<th scope='col'>{escape(text)}</th>" for text in _HEADINGS)
    return (
        f"<div id='filters'>{filters}<output></output></div><table id='claim-table'>"
        f"<thead><tr>{head}</tr></thead>{''.join(map(_rows, results))}</table>"
    )
