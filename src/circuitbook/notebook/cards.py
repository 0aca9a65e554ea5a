"""Verdicts as HTML, from the macros in ``templates/``."""

import re
from collections.abc import Iterable
from typing import Any

from jinja2 import Environment, PackageLoader
from markupsafe import Markup, escape

from circuitbook.notebook import paper_size, verdicts
from circuitbook.notebook.verdicts import Result

_NOTATION = {
    r"\d \[-?\d": "Brackets hold a 95% interval, over seeds where there are several.",
    ">clearly ": "“Clearly” means that the whole interval is on that side.",
    "†": "† marks a value from the authors' repository, not from their paper.",
}
TEMPLATES = Environment(
    loader=PackageLoader("circuitbook"), autoescape=True, trim_blocks=True, lstrip_blocks=True
)


def _with_powers(text: str) -> Markup:
    return Markup(re.sub(r"(?<=\w)\^(\w+)", r"<sup>\1</sup>", str(escape(text))))


def render(template: str, macro: str, *arguments: Any) -> str:
    return str(getattr(TEMPLATES.get_template(f"{template}.html.j2").module, macro)(*arguments))


def explanations(result: Result) -> list[str]:
    """What a newcomer needs to be told to read this card."""
    body = render("cards", "body", result)
    return [text for pattern, text in _NOTATION.items() if re.search(pattern, body)]


def card(result: Result, earlier: Iterable[Result] = ()) -> str:
    """It explains the notation that the `earlier` cards have not."""
    known = {text for other in earlier for text in explanations(other)}
    return render("cards", "card", result, [t for t in explanations(result) if t not in known])


TEMPLATES.globals.update(verdicts=verdicts, paper_size=paper_size, explanations=explanations)
TEMPLATES.filters.update(powers=_with_powers)
