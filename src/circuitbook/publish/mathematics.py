"""TeX as MathML, which a browser typesets with no script and no network."""

import html
import re
from typing import Any

from docutils import nodes
from latex2mathml.converter import convert
from sphinx.application import Sphinx


def _mathml(tex: str, display: str = "inline") -> str:
    # latex2mathml passes the text inside a command through as markup.
    safe = re.sub(r"[<>]", lambda sign: r"\lt " if sign[0] == "<" else r"\gt ", tex)
    return convert(safe, display=display)


def typeset(page: str) -> str:
    """The same page, with each ``$…$`` of its prose converted."""
    pattern = r"(?s:<(pre|code|style)\b.*?</\1>)|<[^>]*>|\$(?=\S)([^$<]*[^\s$<])\$(?!\d)"
    return re.sub(pattern, lambda m: _mathml(html.unescape(m[2])) if m[2] else m[0], page)


def _visit(translator: Any, node: nodes.Element) -> None:
    display = "block" if isinstance(node, nodes.math_block) else "inline"
    translator.body.append(_mathml(node.astext(), display))
    raise nodes.SkipNode


def setup(app: Sphinx) -> dict[str, Any]:
    app.add_html_math_renderer("mathml", (_visit, None), (_visit, None))
    return {"parallel_read_safe": True}
