"""A Sphinx extension that puts a lab in a page, and exports its weights as the site is built."""

import json
import shutil
from pathlib import Path
from typing import Any

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.util.docutils import SphinxDirective

SHARED_SCRIPTS = ("transformer", "page", "state")
OWN_SCRIPTS = {
    "digits": ("data", "queries", "notes", "view", "streams"),
    "sorting": ("data", "experiment", "notes", "view"),
}
"""Classic scripts in order, because a page opened from a file may load no module and no data."""


class Lab(SphinxDirective):
    """The form in ``book/lab/<name>.html``, brought to life by ``_static/lab/<name>.js``."""

    required_arguments = 1

    def run(self) -> list[nodes.Node]:
        self.env.note_reread()  # the weights may change while the page does not
        self.env.metadata[self.env.docname]["lab"] = name = self.arguments[0]
        form = Path(self.env.srcdir) / "book" / "lab" / f"{name}.html"
        return [nodes.raw("", form.read_text("utf-8"), format="html")]


def export(lab: str, folder: Path) -> None:
    """Write a lab's data, and a script for each model that it fetches only when it is chosen."""
    from circuitbook.publish.lab_data import LABS  # imports torch

    data, weights = LABS[lab](), folder / f"{lab}-weights"
    shutil.rmtree(weights, ignore_errors=True)
    for name, model in data.pop("on_demand", {}).items():
        weights.mkdir(parents=True, exist_ok=True)
        (weights / f"{name}.js").write_text(f'WEIGHTS["{name}"] = {json.dumps(model)};\n', "utf-8")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{lab}-data.js").write_text(f"const LAB_DATA = {json.dumps(data)};\n", "utf-8")


def _attach(app: Sphinx, page: str, template: str, context: dict[str, Any], tree: Any) -> None:
    if lab := app.env.metadata.get(page, {}).get("lab"):
        export(lab, Path(app.outdir) / "_static" / "lab")
        app.add_css_file("lab/lab.css")
        for script in (*SHARED_SCRIPTS, *(f"{lab}-{part}" for part in OWN_SCRIPTS[lab]), lab):
            app.add_js_file(f"lab/{script}.js", loading_method="defer")


def setup(app: Sphinx) -> dict[str, Any]:
    app.add_directive("lab", Lab)
    app.connect("html-page-context", _attach)
    return {"parallel_read_safe": True}
