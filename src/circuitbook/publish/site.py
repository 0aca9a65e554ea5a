"""Building the site from a copy of the book, so that the sources stay as they are."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import as_completed
from pathlib import Path
from typing import Any

from circuitbook.files import write_atomically
from circuitbook.notebook.environment import REFRESH_VARIABLE
from circuitbook.notebook.paths import BOOK, ROOT, offline_chapters
from circuitbook.publish.figures import figures

MARKER = ".circuitbook"
"""Lists the files that a build wrote in its folder, which alone a new one may replace."""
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

    from circuitbook.devices import choose_device
    from circuitbook.publish.execute import execute
    from circuitbook.training.processes import count_workers, worker_pool

    workers = count_workers(None, len(chapters), torch.device("cpu"))
    if choose_device(parameters.get("device", "auto")).type != "cpu":
        workers = min(workers, GPU_WORKERS)
    # At paper scale each chapter trains, and already fills the machine.
    pool = worker_pool(1 if parameters.get("scale") == "paper" else workers)
    seconds: dict[str, int] = {}
    try:
        futures = {
            pool.submit(execute, name, parameters, out, forked=True): name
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
    """Run every chapter that needs no network, and keep their times for the list of chapters."""
    from circuitbook.devices import choose_device, hardware_name

    seconds = execute_all(offline_chapters(), parameters, out)
    device = choose_device(parameters.get("device", "auto"))
    times = json.dumps({"hardware": hardware_name(device), "seconds": seconds}, indent=1)
    write_atomically(out / TIMES, f"{times}\n".encode())


def readme_picture() -> bytes:
    return figures(BOOK, "sorting/two_algorithms")["headline"].svg.encode()


def refresh(chapters: Sequence[str]) -> None:
    """Rewrite some stored notebooks, or else all, and the README's copy of one figure."""
    os.environ[REFRESH_VARIABLE] = "yes"
    if chapters:
        execute_all(chapters, {}, BOOK)
    else:
        execute_book({}, BOOK)
    write_atomically(PICTURE, readme_picture())


def _render(source: Path) -> None:
    command = "from jupyter_book.cli.main import main; main()"
    options = ["build", str(source), "--warningiserror", "--keep-going", "--quiet"]
    done = subprocess.run([sys.executable, "-c", command, *options], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"The site did not build:\n{done.stderr}")


def _install(built: Path, folder: Path) -> None:
    """Put a build in place of the last, and leave whatever else the folder holds."""
    new = {path.relative_to(built).as_posix() for path in built.rglob("*") if path.is_file()}
    marker = folder / MARKER
    old = set(marker.read_text("utf-8").splitlines() if marker.exists() else ())
    for name in new - old if old else ():  # a marker with no list vouches for any name of ours
        if (folder / name).exists():
            raise ValueError(f"{folder / name} is not from an earlier build. Move it away.")
    write_atomically(marker, "\n".join(sorted(old | new)).encode())
    shutil.copytree(built, folder, dirs_exist_ok=True)
    for stale in [
        path for path in folder.rglob("*") if path.relative_to(folder).as_posix() in old - new
    ]:
        stale.unlink()
    write_atomically(marker, "\n".join(sorted(new)).encode())


def build(out: Path, scale: str = "laptop", execute: bool = True, device: str = "auto") -> Path:
    """Write the site to ``out/html`` and its notebooks to ``out/book``. Returns the front page."""
    if scale != "laptop" and not execute:
        raise ValueError("The stored notebooks are at laptop scale; other scales must be executed")
    for folder in (out / "html", out / "book"):
        if (folder.is_file() or any(folder.glob("*"))) and not (folder / MARKER).exists():
            raise ValueError(f"{folder} is not an earlier build. Choose another --out folder.")
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch)
        shutil.copytree(BOOK, source / "book", copy_function=shutil.copyfile)
        for name in ("_config.yml", "_toc.yml"):
            shutil.copyfile(ROOT / name, source / name)
        if execute:
            chosen = {"scale": scale, "device": device}.items()
            execute_book({k: v for k, v in chosen if v not in ("laptop", "auto")}, source / "book")
        print("Rendering the site", flush=True)
        _render(source)
        for built in (source / "_build" / "html", source / "book"):
            _install(built, out / built.name)
    return out / "html" / "index.html"
