"""A reader's run: the executed notebook, a page that opens offline, and each figure's files."""

import filecmp
import re
from collections.abc import Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from filelock import FileLock
from nbconvert import HTMLExporter
from nbformat import NotebookNode

from circuitbook.notebook.environment import EXPORT_VARIABLE
from circuitbook.notebook.paths import BOOK, NOTEBOOKS, find_chapter
from circuitbook.publish.execute import execute_file, write_notebook
from circuitbook.publish.mathematics import typeset
from circuitbook.publish.scorecard import notebook_outputs

_SIGNATURES = {".ipynb": b'"id": "cell-0"', ".html": b"summary, .run-note"}
"""What every notebook and page that a run wrote holds."""


def locate(typed: str) -> tuple[Path, str]:
    """A notebook's file, from its path or a chapter's name, and the name of its run."""
    path = Path(typed.strip()).expanduser()
    if path.is_file():
        folder = path.resolve().parent
        in_book = folder.parent in (NOTEBOOKS.resolve(), BOOK.resolve())
        return path, f"{folder.name if in_book else path.stem}/{path.stem}"
    try:
        chapter = find_chapter(typed)
    except ValueError:
        if path.suffix in (".py", ".ipynb"):
            raise ValueError(f"There is no file {path}, and no chapter of that name") from None
        raise
    return NOTEBOOKS / f"{chapter}.py", chapter


def page(notebook: NotebookNode, title: str) -> str:
    """nbconvert's own templates load scripts from the network, so this has one without any."""
    template = (Path(__file__).parents[1] / "templates" / "page.html.j2").read_text("utf-8")
    exporter = HTMLExporter(
        template_name="classic", raw_template=template, exclude_anchor_links=True
    )
    text, _ = exporter.from_notebook_node(notebook, {"metadata": {"name": title}})
    # The book's other pages are not beside this one.
    link = r'<a href="[\w./-]+\.(?:md|ipynb)(?:#[\w-]*)?">(.*?)</a>'
    return typeset(re.sub(link, r"\1", text, flags=re.DOTALL))


def _refuse_strangers(out: Path, name: str, source: Path) -> None:
    for path in (out / f"{name}{suffix}" for suffix in _SIGNATURES):
        ours = path.is_file() and _SIGNATURES[path.suffix] in path.read_bytes()
        if path.resolve() == source.resolve():
            raise ValueError(f"The run would replace {source} itself. Choose another --out folder.")
        if path.exists() and (not ours or BOOK in path.resolve().parents):
            raise ValueError(f"{path} is not an earlier run. Choose another --out folder.")
    figures = out / f"{name}-figures"
    if blocking := next((each for each in (figures, *figures.parents) if each.is_file()), None):
        raise ValueError(f"The run needs a folder at {blocking}, which is a file")


def _install(draft: Path, out: Path, name: str) -> Path | None:
    """Move a run's files into `out`, and an earlier run that differs to the folder returned."""
    new = {path.relative_to(draft) for path in draft.rglob("*") if path.is_file()}
    names = set(new)
    with suppress(OSError, ValueError):
        for output in notebook_outputs(out / f"{name}.ipynb"):
            drawn = any(kind.startswith("image/") for kind in output.get("data", ()))
            if drawn and "name" in output["metadata"]:
                stem = f"{name}-figures/{Path(output['metadata']['name']).name}"
                names |= {Path(f"{stem}.{kind}") for kind in ("svg", "pdf", "csv")}
    old, kept = {each for each in names if (out / each).exists()}, None
    moves = [(draft / each, out / each) for each in new]
    if not all(each in new and filecmp.cmp(draft / each, out / each, False) for each in old):
        kept = next(f for n in count(1) if not (f := out / "earlier" / str(n)).exists())
        moves[:0] = [(out / each, kept / each) for each in old]
    for _, target in moves:  # first, because this alone needs room on the disk
        target.parent.mkdir(parents=True, exist_ok=True)
    for file, target in moves:
        file.replace(target)
    return kept


def export_run(typed: str, parameters: Mapping[str, Any], out: Path) -> tuple[Path, Path | None]:
    """Run a chapter or a notebook's file. Returns the executed one, and any earlier run's place."""
    source, name = locate(typed)
    _refuse_strangers(out, name, source)
    with TemporaryDirectory() as scratch:
        notebook = execute_file(source, parameters, forked=False, **{EXPORT_VARIABLE: scratch})
        figures = {file.name: file.read_bytes() for file in Path(scratch).iterdir()}
    (out / name).parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".", dir=out) as scratch, FileLock(out / ".circuitbook.lock"):
        draft = Path(scratch)
        write_notebook(notebook, draft / f"{name}.ipynb")
        (draft / f"{name}.html").write_text(page(notebook, name), "utf-8")
        (draft / f"{name}-figures").mkdir()
        for file, content in figures.items():
            (draft / f"{name}-figures" / file).write_bytes(content)
        return out / f"{name}.ipynb", _install(draft, out, name)
