"""A Sphinx extension that makes a page of each notebook, with its figures and its download."""

import json
import re
from pathlib import Path
from typing import Any
from urllib.parse import quote_plus

import nbformat
from sphinx.application import Sphinx
from sphinx.errors import ConfigError

from circuitbook.notebook.paths import DOWNLOADS, LEARN, is_lesson, lessons
from circuitbook.notebook.sources import COLAB_CELL, Notebook
from circuitbook.publish import scorecard
from circuitbook.publish.article import dress
from circuitbook.publish.figures import figures
from circuitbook.publish.lessons import students_file, students_notebook
from circuitbook.templates import render

PAGES_BRANCH = "gh-pages"
"""The workflow puts the site there, so Colab can open the copies that install the package."""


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


def _in_colab(name: str, download: str) -> str:
    site = f"https://colab.research.google.com/github/{name}/blob/{PAGES_BRANCH}"
    return f"{site}/_sources/book/{download}"


def _lessons_link(app: Sphinx, lesson: str) -> str:
    name, file = repository(app), students_file(lesson)
    return render("lesson", "exercises", file, name and _in_colab(name, f"{LEARN}/{file}"))


def _links(app: Sphinx, chapter: str, notebook: Notebook) -> str:
    more = {}
    if found := scorecard.scored(notebook):
        paper = quote_plus(found[0].claim.source)
        more["Scorecard"] = f"../scorecard.html?paper={paper}#{found[0].id}"
    if name := repository(app):
        more["Source"] = f"https://github.com/{name}/blob/HEAD/notebooks/{chapter}.py"
        more["Open in Colab"] = _in_colab(name, f"{chapter}.ipynb")
    return render("article", "links", chapter, more)


def _dress(app: Sphinx, page: str, source: list[str]) -> None:
    if Path(app.env.doc2path(page)).suffix == ".ipynb":
        chapter, notebook = page.removeprefix("book/"), nbformat.reads(source[0], as_version=4)
        for figure in figures(notebook, chapter).values():
            figure.save(Path(app.outdir, "book"))
        links = (
            _lessons_link(app, chapter) if is_lesson(chapter) else _links(app, chapter, notebook)
        )
        dress(notebook, chapter, links)
        source[0] = json.dumps(notebook)
        app.env.metadata[page]["html_theme.sidebar_secondary.remove"] = True  # room for figures


def _add_install_cell(path: Path, name: str) -> None:
    notebook = nbformat.read(path, as_version=4)
    extras = "[gpt2]" if f"{path.parent.name}/{path.stem}" in DOWNLOADS else ""
    code = f'{COLAB_CELL}"circuitbook{extras} @ git+https://github.com/{name}"'
    cell = nbformat.v4.new_code_cell(code, id="install", metadata={"tags": ["install"]})
    notebook.cells = [each for each in notebook.cells if each.id != cell.id]
    notebook.cells.insert(1, cell)
    nbformat.write(notebook, path)


def _add_students_notebooks(app: Sphinx, error: Exception | None) -> None:
    built = [lesson for lesson in lessons() if f"book/{lesson}" in app.env.found_docs]
    for lesson in [] if error else built:
        path = Path(app.outdir, "_sources", "book", LEARN, students_file(lesson))
        nbformat.write(students_notebook(lesson), path)


def _write_as_script(path: Path) -> None:
    """A page opened from a file can read no other file, but it can run one as a script."""
    arguments = json.dumps([path.name, path.read_text("utf-8")])
    Path(f"{path}.js").write_text(f"saveFile(...{arguments});\n", "utf-8")


def _prepare_downloads(app: Sphinx, error: Exception | None) -> None:
    for path in [] if error else list(Path(app.outdir, "_sources").rglob("*")):
        if path.suffix == ".ipynb" and repository(app):
            _add_install_cell(path, repository(app))
        if path.suffix in (".ipynb", ".md"):
            _write_as_script(path)
    for path in [] if error else list(Path(app.outdir, "book").glob("*/*-figures/*")):
        if path.suffixes in ([".svg"], [".csv"]):
            _write_as_script(path)


def setup(app: Sphinx) -> dict[str, Any]:
    app.connect("config-inited", _tidy_repository)
    app.connect("source-read", _dress)
    app.connect("build-finished", _add_students_notebooks)
    app.connect("build-finished", _prepare_downloads)
    return {"parallel_read_safe": True}
