"""A Sphinx extension that puts a lab in a page, and exports its weights as the site is built."""

import json
from pathlib import Path
from typing import Any

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.util.docutils import SphinxDirective

SCRIPTS = ("transformer", "page", "state", "{lab}-data", "{lab}-view", "{lab}")
"""Classic scripts in order, because a page opened from a file may load no module and no data."""


class Lab(SphinxDirective):
    """The form in ``book/lab/<name>.html``, brought to life by ``_static/lab/<name>.js``."""

    required_arguments = 1

    def run(self) -> list[nodes.Node]:
        self.env.note_reread()  # the weights may change while the page does not
        self.env.metadata[self.env.docname]["lab"] = name = self.arguments[0]
        form = Path(self.env.srcdir) / "book" / "lab" / f"{name}.html"
        return [nodes.raw("", form.read_text("utf-8"), format="html")]


def _attach(app: Sphinx, page: str, template: str, context: dict[str, Any], tree: Any) -> None:
    if lab := app.env.metadata.get(page, {}).get("lab"):
        from circuitbook.publish.lab_data import LABS  # imports torch

        path = Path(app.outdir) / "_static" / "lab" / f"{lab}-data.js"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"const LAB_DATA = {json.dumps(LABS[lab]())};\n", "utf-8")
        app.add_css_file("lab/lab.css")
        for script in SCRIPTS:
            app.add_js_file(f"lab/{script.format(lab=lab)}.js", loading_method="defer")


def setup(app: Sphinx) -> dict[str, Any]:
    app.add_directive("lab", Lab)
    app.connect("html-page-context", _attach)
    return {"parallel_read_safe": True}
