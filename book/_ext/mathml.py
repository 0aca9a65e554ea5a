"""A Sphinx extension that typesets mathematics as the site is built."""

from typing import Any

from docutils import nodes
from sphinx.application import Sphinx

from circuitbook.publish.mathematics import mathml


def _visit(translator: Any, node: nodes.Element) -> None:
    translator.body.append(mathml(node.astext(), block=isinstance(node, nodes.math_block)))
    raise nodes.SkipNode


def setup(app: Sphinx) -> dict[str, Any]:
    app.add_html_math_renderer("mathml", (_visit, None), (_visit, None))
    return {"parallel_read_safe": True}
