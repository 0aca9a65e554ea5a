"""An executed notebook as one page, which needs no other file and no network."""

import re
from copy import deepcopy
from pathlib import Path
from typing import Any

from markdown_it import MarkdownIt
from mdit_py_plugins.anchors.index import anchors_plugin
from mdit_py_plugins.dollarmath.index import dollarmath_plugin
from nbconvert import HTMLExporter

from circuitbook.notebook.paths import BOOK
from circuitbook.notebook.sources import Notebook
from circuitbook.publish.article import dress
from circuitbook.publish.mathematics import mathml
from circuitbook.publish.sections import slug

_TEMPLATE = Path(__file__).parents[1] / "templates" / "page.html.j2"
_SITES_STYLE = ("circuitbook.css", "article.css")
# Dollar signs are read as `_config.yml` has the site read them.
_MARKDOWN = MarkdownIt().enable(["table", "strikethrough"])
_MARKDOWN.use(anchors_plugin, min_level=2, max_level=6, slug_func=slug)
_MARKDOWN.use(
    dollarmath_plugin,
    allow_space=False,
    allow_digits=False,
    double_inline=True,
    renderer=lambda tex, options: mathml(tex, options["display_mode"]),
)


def _prose(markdown: str, attachments: dict[str, Any] | None = None) -> str:
    for name, forms in (attachments or {}).items():
        kind, data = next(iter(forms.items()))
        markdown = markdown.replace(f"attachment:{name}", f"data:{kind};base64,{data.strip()}")
    # The book's other pages are not beside this one.
    link = r'<a href="[\w./-]+\.(?:md|ipynb)(?:#[\w-]*)?">(.*?)</a>'
    return re.sub(link, r"\1", _MARKDOWN.render(markdown), flags=re.DOTALL)


def page(notebook: Notebook, name: str) -> str:
    """nbconvert's own templates load scripts from the network, so this has one without any."""
    article = deepcopy(notebook)
    dress(article, name)
    exporter = HTMLExporter(template_name="classic", raw_template=_TEMPLATE.read_text("utf-8"))
    exporter.register_filter("prose", _prose)
    style = "".join((BOOK / "_static" / sheet).read_text("utf-8") for sheet in _SITES_STYLE)
    folds = (BOOK / "_static" / "folds.js").read_text("utf-8")
    resources = {"metadata": {"name": name}, "style": style, "folds": folds}
    text, _ = exporter.from_notebook_node(article, resources)
    return text
