"""TeX as MathML, which a browser typesets with no script and no network."""

import re
from html import escape

from latex2mathml.converter import convert


def mathml(tex: str, block: bool = False) -> str:
    """What is not TeX after all stays the text that it was."""
    # latex2mathml passes the text inside a command through as markup.
    safe = re.sub(r"[<>]", lambda sign: r"\lt " if sign[0] == "<" else r"\gt ", tex)
    try:
        return convert(safe, display="block" if block else "inline")
    except Exception:  # its errors have no common class
        return escape(f"${tex}$")
