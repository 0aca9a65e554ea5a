"""A reader's run: the executed notebook, a page that opens offline, and each figure's files."""

import signal
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

from filelock import FileLock

from circuitbook.files import set_aside, write_atomically
from circuitbook.notebook.environment import EXPORT_VARIABLE, RECIPE_USED
from circuitbook.notebook.paths import BOOK, NOTEBOOKS, find_chapter
from circuitbook.notebook.sources import Notebook
from circuitbook.publish.execute import as_bytes, execute_notebook, prepare
from circuitbook.publish.page import page

_SIGNATURES = {".ipynb": b'"id": "cell-0"', ".html": b".run-note"}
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


def _is_replaceable(path: Path) -> bool:
    if not path.is_file() or BOOK in path.resolve().parents:
        return False
    content = path.read_bytes()
    return not content or _SIGNATURES[path.suffix] in content


def _refuse_strangers(out: Path, name: str, source: Path) -> None:
    for path in (out / f"{name}{suffix}" for suffix in _SIGNATURES):
        if path.resolve() == source.resolve():
            raise ValueError(f"The run would replace {source} itself. Choose another --out folder.")
        if path.exists() and not _is_replaceable(path):
            raise ValueError(f"{path} is not an earlier run. Choose another --out folder.")
    figures = out / f"{name}-figures"
    for path in (figures, *figures.parents):
        if not path.is_dir() and (path.exists() or path.is_symlink()):
            raise ValueError(f"The run needs a folder at {path}, which is a file or a broken link")


def _install(files: Mapping[str, bytes], out: Path, name: str) -> Path | None:
    """Write a run's files. An earlier run that differs first moves to the folder returned."""
    (out / name).parent.mkdir(parents=True, exist_ok=True)
    with FileLock(out / ".circuitbook.lock"):
        present = [file for file in files if (out / file).exists()]
        earlier = None
        if any((out / file).read_bytes() != files[file] for file in present):
            old = [out / f"{name}{suffix}" for suffix in _SIGNATURES]
            earlier = set_aside([*old, *(out / f"{name}-figures").glob("*")], out)
        for file, content in files.items():
            write_atomically(out / file, content)
    return earlier


def _rescue(files: Mapping[str, bytes]) -> Path:
    folder = Path(mkdtemp(prefix="circuitbook-run-"))
    for file, content in files.items():
        write_atomically(folder / file, content)
    return folder


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Ctrl-C, in the second that saving takes, would lose the run."""
    if threading.current_thread() is not threading.main_thread():  # which alone gets signals
        yield
        return
    usual = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)


def save_run(
    notebook: Notebook, figures: Mapping[str, bytes], out: Path, name: str
) -> tuple[Path, Path | None]:
    """Returns the notebook's path, and any earlier run's place. Any error says where it is."""
    path, files = out / f"{name}.ipynb", {f"{name}.ipynb": as_bytes(notebook)}
    files |= {f"{name}-figures/{file}": content for file, content in figures.items()}
    no_page = None
    try:
        files[f"{name}.html"] = page(notebook, name).encode(errors="replace")
    except Exception as error:  # an output can hold anything
        no_page = error
    try:
        earlier = _install(files, out, name)
    except OSError as error:
        raise OSError(f"Cannot write the run ({error}). It is kept in {_rescue(files)}") from None
    if no_page:
        raise RuntimeError(f"The run is in {path}, but its page could not be made: {no_page!r}")
    return path, earlier


def export_run(typed: str, parameters: Mapping[str, Any], out: Path) -> tuple[Path, Path | None]:
    """Run a chapter or a notebook's file. Returns the executed one, and any earlier run's place."""
    source, name = locate(typed)
    _refuse_strangers(out, name, source)
    notebook, recipe_settings = prepare(source, parameters)
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        notebook = execute_notebook(notebook, source, {EXPORT_VARIABLE: scratch})
        with _uninterrupted():
            figures = {file.name: file.read_bytes() for file in Path(scratch).glob("*")}
            recipe_used = figures.pop(RECIPE_USED, None) is not None
            path, earlier = save_run(notebook, figures, out, name)
    if recipe_settings and not recipe_used:
        raise ValueError(
            f"The run is in {path}, but it did not use {', '.join(recipe_settings)}. "
            "Apply recipe settings with recipe.change(**nb.recipe_changes())."
        )
    return path, earlier
