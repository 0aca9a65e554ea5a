"""A Sphinx extension for what a chapter's page has beyond its notebook: links and downloads."""

import json
import re
from pathlib import Path
from typing import Any
from urllib.parse import quote_plus

import nbformat
from docutils import nodes
from sphinx.application import Sphinx
from sphinx.errors import ConfigError

from circuitbook.notebook.paths import DOWNLOADS
from circuitbook.notebook.sources import INSTALL_TAG
from circuitbook.publish import scorecard

PAGES_BRANCH = "gh-pages"
"""The workflow puts the site there, so Colab can open the copies that install the package."""
_INSTALL = """\
import sys

if "google.colab" in sys.modules:  # anywhere else, this cell does nothing
    %pip install --quiet "circuitbook{extras} @ git+https://github.com/{repository}"\
"""


def repository(app: Sphinx) -> str:
    """``owner/name``, from the repository's URL in ``_config.yml``, or nothing."""
    url = (app.config.html_theme_options.get("repository_url") or "").strip()
    host = r"(?:https?://)?(?:www\.|git@)?github\.com[/:]"
    match = re.fullmatch(host + r"([\w-]+/[\w.-]+?)(?:\.git)?/?", url, re.IGNORECASE)
    if url and not match:
        raise ConfigError(f"repository.url must be like https://github.com/owner/name, not {url!r}")
    return match[1] if match else ""


def _tidy_repository(app: Sphinx, config: Any) -> None:
    """The theme reads the same setting, and takes only this spelling."""
    name = repository(app)
    config.html_theme_options["repository_url"] = name and f"https://github.com/{name}"


def _link(text: str, url: str, *classes: str) -> list[nodes.Node]:
    return [nodes.Text(" · "), nodes.reference("", text, refuri=url, classes=list(classes))]


def _ways_on(app: Sphinx, chapter: str, notebook: Path) -> nodes.paragraph:
    command = nodes.literal(text=f"circuitbook run {chapter}")
    line = nodes.paragraph("", "", classes=["chapter-links"])
    line += [nodes.reference("", "Re-run", refuri="../guide/rerunning.html"), nodes.Text(": ")]
    line += [command, *_link("Download", f"../../_sources/book/{chapter}.ipynb", "download-page")]
    if found := scorecard.notebook_results(notebook):
        paper = quote_plus(found[0].claim.source)
        line += _link("Scorecard", f"../scorecard.html?paper={paper}#{found[0].id}")
    if name := repository(app):
        colab = f"https://colab.research.google.com/github/{name}/blob/{PAGES_BRANCH}"
        line += _link("Source", f"https://github.com/{name}/blob/HEAD/notebooks/{chapter}.py")
        line += _link("Open in Colab", f"{colab}/_sources/book/{chapter}.ipynb")
    return line


def _dress(app: Sphinx, tree: nodes.document) -> None:
    if (path := Path(app.env.doc2path(app.env.docname))).suffix != ".ipynb":
        return
    figures = [o for o in scorecard.notebook_outputs(path) if "image/png" in o.get("data", ())]
    images = (image for image in tree.findall(nodes.image) if "jupyter_execute" in image["uri"])
    for image, output in zip(images, figures, strict=False):
        if name := output["metadata"].get("name"):  # a reader's plain plot has none
            image["alt"] = output["metadata"]["image/png"]["alt"]  # which myst-nb leaves out
            image["ids"] = [f"figure-{name}"]
    for raw in list(tree.findall(nodes.raw)):
        back = r"\1<a href='../scorecard.html#\2' title='In the scorecard'>\2</a>"
        raw[:] = [nodes.Text(re.sub(r"(class='verdict' id='(\w+)'><p><b>)\2", back, raw.astext()))]
    for title in list(tree.findall(nodes.title))[:1]:
        title.parent.insert(1, _ways_on(app, app.env.docname.removeprefix("book/"), path))


def _add_install_cell(path: Path, name: str) -> None:
    notebook = nbformat.read(path, as_version=4)
    extras = "[gpt2]" * (f"{path.parent.name}/{path.stem}" in DOWNLOADS)
    code = _INSTALL.format(extras=extras, repository=name)
    cell = nbformat.v4.new_code_cell(code, id="install", metadata={"tags": [INSTALL_TAG]})
    notebook.cells = [each for each in notebook.cells if each.id != cell.id]
    notebook.cells.insert(1, cell)
    nbformat.write(notebook, path)


def _prepare_downloads(app: Sphinx, error: Exception | None) -> None:
    """A page opened from a file can read no other file, but it can run one as a script."""
    for path in [] if error else list(Path(app.outdir, "_sources").rglob("*")):
        if path.suffix == ".ipynb" and repository(app):
            _add_install_cell(path, repository(app))
        if path.suffix in (".ipynb", ".md"):
            arguments = json.dumps([path.name, path.read_text("utf-8")])
            Path(f"{path}.js").write_text(f"saveFile(...{arguments});\n", "utf-8")


def setup(app: Sphinx) -> dict[str, Any]:
    app.connect("config-inited", _tidy_repository)
    app.connect("doctree-read", _dress)
    app.connect("build-finished", _prepare_downloads)
    return {"parallel_read_safe": True}
