"""A reader's run: the executed notebook, a page that opens offline, and each figure's files."""

import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from nbconvert import HTMLExporter
from nbformat import NotebookNode

from circuitbook.files import write_atomically
from circuitbook.notebook.environment import EXPORT_VARIABLE
from circuitbook.publish.execute import execute_file, write_notebook
from circuitbook.publish.sources import locate


def page(notebook: NotebookNode, title: str) -> str:
    """nbconvert's own templates load scripts from the network, so this has one without any."""
    template = Path(__file__).with_name("page.html.j2").read_text("utf-8")
    exporter = HTMLExporter(
        template_name="classic", raw_template=template, exclude_anchor_links=True
    )
    text, _ = exporter.from_notebook_node(notebook, {"metadata": {"name": title}})
    # The book's other pages are not beside this one.
    return re.sub(
        r'<a href="[\w./-]+\.(?:md|ipynb)(?:#[\w-]*)?">(.*?)</a>', r"\1", text, flags=re.DOTALL
    )


def export_run(typed: str, parameters: Mapping[str, Any], out: Path) -> Path:
    """Run a chapter or a notebook's file. Returns the executed one, which the rest lies beside."""
    source, name = locate(typed)
    path, figures = out / f"{name}.ipynb", out / f"{name}-figures"
    if path.resolve() == source.resolve():
        raise ValueError(f"The run would replace {source} itself. Choose another --out folder.")
    if blocking := next((each for each in path.parents if each.is_file()), None):
        raise ValueError(f"The run needs a folder at {blocking}, which is a file")
    with TemporaryDirectory() as scratch:
        notebook = execute_file(source, parameters, forked=False, **{EXPORT_VARIABLE: scratch})
        write_notebook(notebook, path)
        write_atomically(path.with_suffix(".html"), page(notebook, name).encode())
        for earlier in figures.glob("*"):
            if earlier.suffix in (".svg", ".pdf", ".csv"):
                earlier.unlink()
        for file in Path(scratch).iterdir():
            figures.mkdir(exist_ok=True)
            shutil.copyfile(file, figures / file.name)
    return path
