"""HTML from the macros in this folder, in which whatever a user wrote stays text."""

import re
from typing import Any

from jinja2 import Environment, PackageLoader
from markupsafe import Markup, escape


def without_mathematics(page: str) -> str:
    """JupyterLab would typeset what lies between two dollar signs, unless they are set apart."""
    return page.replace("$", "<span>$</span>")


def _with_powers(text: str) -> Markup:
    return Markup(re.sub(r"(?<=\w)\^(\w+)", r"<sup>\1</sup>", str(escape(text))))


_ENVIRONMENT = Environment(
    loader=PackageLoader("circuitbook"), autoescape=True, trim_blocks=True, lstrip_blocks=True
)
_ENVIRONMENT.filters["powers"] = _with_powers


def render(template: str, macro: str, *arguments: Any) -> Markup:
    module = _ENVIRONMENT.get_template(f"{template}.html.j2").module
    return Markup(getattr(module, macro)(*arguments))
