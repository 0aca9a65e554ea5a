"""Building the site from a copy of the book, so that the sources stay as they are."""

import hashlib
import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import as_completed
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from circuitbook.files import set_aside, write_atomically
from circuitbook.notebook.paths import BOOK, ROOT, is_lesson, lessons, offline_chapters
from circuitbook.publish.figures import chapter_figures

MARKER = ".circuitbook"
"""Lists the files that a build wrote, with their digests. A new one may replace those alone."""
TIMES, PICTURE = "times.json", BOOK / "_static" / "headline.svg"
GPU_WORKERS = 3
"""Each has a CUDA context of its own, which takes memory."""


def _slowest_first(chapters: Sequence[str]) -> list[str]:
    """So that no core waits at the end for one long chapter."""
    seconds = json.loads((BOOK / TIMES).read_bytes())["seconds"]
    return sorted(chapters, key=lambda name: -seconds.get(name, 0))


def execute_all(
    chapters: Sequence[str], parameters: Mapping[str, Any], out: Path
) -> dict[str, int]:
    """Run chapters side by side, one to a core. Reports, and returns, the seconds of each."""
    import torch  # only here, so that rendering alone starts quickly

    from circuitbook.devices import cards_are_exclusive, choose_device
    from circuitbook.publish.execute import execute
    from circuitbook.training.processes import count_workers, worker_pool

    workers = count_workers(None, len(chapters), torch.device("cpu"))
    if choose_device(parameters.get("device", "auto")).type != "cpu":
        workers = 1 if cards_are_exclusive() else min(workers, GPU_WORKERS)
    # At paper scale each chapter trains, and already fills the machine.
    pool = worker_pool(1 if parameters.get("scale") == "paper" else workers)
    seconds: dict[str, int] = {}
    try:
        futures = {
            pool.submit(execute, name, {} if is_lesson(name) else parameters, out, True): name
            for name in _slowest_first(chapters)
        }
        for count, future in enumerate(as_completed(futures), 1):
            name = futures[future]
            seconds[name] = round(future.result()[1])
            print(f"[{count}/{len(chapters)}] {name}: {seconds[name]} s", flush=True)
    finally:
        pool.shutdown(kill_workers=len(seconds) < len(chapters))
    return {name: seconds[name] for name in chapters}


def execute_book(parameters: Mapping[str, Any], out: Path) -> None:
    """Run all that needs no network, and keep the chapters' times for the list of them."""
    from circuitbook.devices import choose_device, hardware_name

    taken = execute_all([*offline_chapters(), *lessons()], parameters, out)
    seconds = {name: taken[name] for name in offline_chapters()}
    device = choose_device(parameters.get("device", "auto"))
    times = json.dumps({"hardware": hardware_name(device), "seconds": seconds}, indent=1)
    write_atomically(out / TIMES, f"{times}\n".encode())


def readme_picture() -> bytes:
    return chapter_figures(BOOK, "sorting/two_algorithms")["headline"].svg.encode()


def refresh(chapters: Sequence[str]) -> None:
    """Rewrite some stored notebooks, or else all, and the README's copy of one figure."""
    if chapters:
        execute_all(chapters, {}, BOOK)
    else:
        execute_book({}, BOOK)
    write_atomically(PICTURE, readme_picture())


def _copy_book(folder: Path) -> None:
    no_caches = shutil.ignore_patterns("__pycache__")
    shutil.copytree(BOOK, folder / "book", ignore=no_caches, copy_function=shutil.copyfile)
    for name in ("_config.yml", "_toc.yml"):
        shutil.copyfile(ROOT / name, folder / name)


def _render(source: Path) -> None:
    command = "from jupyter_book.cli.main import main; main()"
    options = ["build", str(source), "--warningiserror", "--keep-going", "--quiet"]
    done = subprocess.run([sys.executable, "-c", command, *options], capture_output=True, text=True)
    shutil.rmtree(source / "book" / "_ext" / "__pycache__", ignore_errors=True)
    if done.returncode:
        raise RuntimeError(f"The site did not build:\n{done.stderr}")


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _write_marker(folder: Path, digests: Mapping[str, str]) -> None:
    lines = (f"{name}\t{digests[name]}" for name in sorted(digests))
    write_atomically(folder / MARKER, "\n".join(lines).encode())


def _read_marker(folder: Path) -> dict[str, str]:
    lines = (folder / MARKER).read_text("utf-8").splitlines() if (folder / MARKER).exists() else []
    return {name: digest for name, _, digest in (line.partition("\t") for line in lines)}


def _install(built: Path, folder: Path) -> None:
    """Put a build in place of the last, and leave whatever else the folder holds."""
    files = (path for path in built.rglob("*") if path.is_file())
    new = {path.relative_to(built).as_posix(): _digest(path) for path in files}
    old = _read_marker(folder)
    for name in new.keys() - old.keys():
        if (folder / name).exists():
            raise ValueError(f"{folder / name} is not from an earlier build. Move it away.")
    # Found in the folder, so that no line of the marker can lead outside it.
    present = [path for path in folder.rglob("*") if path.relative_to(folder).as_posix() in old]
    edited, stale = [], []
    for path in filter(Path.is_file, present):
        name = path.relative_to(folder).as_posix()
        if _digest(path) not in (old[name], new.get(name)):
            edited.append(path)
        elif name not in new:
            stale.append(path)
    if edited:
        kept = set_aside(edited, folder.parent)
        print(f"Files in {folder} that had changed since the last build are now in {kept}")
    _write_marker(folder, new | old)  # in case the copying is cut short
    shutil.copytree(built, folder, dirs_exist_ok=True)
    for path in stale:
        path.unlink()
    _write_marker(folder, new)


def _check(out: Path, scale: str, execute: bool) -> None:
    if not find_spec("jupyter_book"):
        raise ImportError(
            'Building the site needs the extra "site". In a clone, run: pip install ".[site]". '
            'Otherwise: pip install "circuitbook[site] @ git+URL", with the URL of the repository.'
        )
    if scale != "laptop" and not execute:
        raise ValueError("The stored notebooks are at laptop scale; other scales must be executed")
    for folder in (out / "html", out / "book"):
        if (folder.is_file() or any(folder.glob("*"))) and not (folder / MARKER).exists():
            raise ValueError(f"{folder} is not an earlier build. Choose another --out folder.")


def build(out: Path, scale: str = "laptop", execute: bool = True, device: str = "auto") -> Path:
    """Write the site to ``out/html`` and its notebooks to ``out/book``. Returns the front page."""
    _check(out, scale, execute)
    out.mkdir(parents=True, exist_ok=True)
    source = Path(tempfile.mkdtemp(prefix="circuitbook-build-"))
    try:
        _copy_book(source)
        if execute:
            print(f"Until the site is built, the executed chapters are in {source / 'book'}")
            changes = {"scale": scale, "device": device}.items()
            execute_book({k: v for k, v in changes if v not in ("laptop", "auto")}, source / "book")
        print("Rendering the site", flush=True)
        _render(source)
        for built in (source / "book", source / "_build" / "html"):
            _install(built, out / built.name)
    except BaseException:
        if not execute:  # or the folder may hold the only copy of hours of work
            shutil.rmtree(source)
        raise
    shutil.rmtree(source)
    return out / "html" / "index.html"
