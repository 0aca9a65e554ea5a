"""Only what a command wrote is ever replaced, and an executed notebook is never lost."""

import errno
import os
import re
import signal
import tempfile
from pathlib import Path

import nbformat
import pytest

from circuitbook.cli import main
from circuitbook.publish import export, site

SOURCE = """\
# %% tags=["parameters"]
stop = False
# %%
# rm results.csv when the paper is done
# %%
import sys
print("roughly a minute", file=sys.stderr)
if stop:
    sys.exit()
"""


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def contents(folder):
    files = (path for path in Path(folder).rglob("[!.]*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def write(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{folder.name}'s {name}")


def save(text):
    """A run that printed this text, and drew a figure of that name."""
    printed = [nbformat.v4.new_output("stream", text=text)]
    cell = nbformat.v4.new_code_cell("run()", id="cell-0", outputs=printed)
    figures = {f"{text[:5]}.svg": b"<svg/>"}
    return export.save_run(nbformat.v4.new_notebook(cells=[cell]), figures, Path("runs"), "m/m")


def printed(path):
    return nbformat.read(path, as_version=4).cells[0].outputs[0].text


def fail(error):
    def failing(*_):
        raise error

    return failing


@pytest.mark.slow
def test_a_run_deletes_nothing_and_one_that_fails_changes_nothing(capsys):
    Path("mine.py").write_text(SOURCE)
    Path("results.csv").touch()
    assert main(["run", "mine.py", "-p", "d_model", "64"]) == 1
    errors, first = capsys.readouterr().err, contents("runs")
    assert "roughly a minute" in errors and "did not use d_model" in errors
    assert first.keys() == {"mine/mine.ipynb", "mine/mine.html"}
    assert Path("results.csv").exists()
    assert main(["run", "mine.py", "-p", "stop", "true"]) == 1
    assert "exited in cell" in capsys.readouterr().err
    assert contents("runs") == first


@pytest.mark.parametrize(
    ("name", "cause"),
    [("mine/mine.html", "mine.html is not an earlier run"), ("mine", "needs a folder")],
)
def test_a_readers_file_in_the_way_stops_a_run_before_it_starts(name, cause, capsys):
    Path("mine.py").write_text(SOURCE)
    write(Path("runs"), name)
    assert main(["run", "mine.py"]) == 1
    assert cause in capsys.readouterr().err
    assert list(contents("runs")) == [name]


def test_a_runs_own_files_are_not_in_the_way_even_if_emptied():
    path, _ = save("first")
    assert export._is_replaceable(path) and export._is_replaceable(path.with_suffix(".html"))
    path.write_bytes(b"")
    assert export._is_replaceable(path)


def test_an_earlier_run_that_differs_moves_with_all_that_is_among_its_figures():
    write(Path("runs"), "m/notes.txt", "m/m-figures/mine.pdf", "m/m-figures/more/a.csv")
    assert save("first")[1] is None
    first = contents("runs")
    assert save("first")[1] is None
    assert contents("runs") == first
    assert save("other")[1] == Path("runs/earlier/1")
    assert contents("runs/earlier/1") | {"m/notes.txt": first["m/notes.txt"]} == first
    assert contents("runs/m").keys() == {"notes.txt", "m.ipynb", "m.html", "m-figures/other.svg"}


def test_a_run_is_written_through_a_link_to_another_disk(tmp_path, monkeypatch):
    def on_one_disk(move):
        def checked(source, target):
            if len({"disk" in Path(path).resolve().parts for path in (source, target)}) > 1:
                raise OSError(errno.EXDEV, "Invalid cross-device link")
            move(source, target)

        return checked

    for name in ("rename", "replace"):
        monkeypatch.setattr(os, name, on_one_disk(getattr(os, name)))
    for folder in ("disk", "runs"):
        Path(folder).mkdir()
    Path("runs/m").symlink_to(tmp_path / "disk")
    save("first")
    save("other")
    assert (printed("disk/m.ipynb"), printed("runs/earlier/1/m/m.ipynb")) == ("other", "first")


def test_a_page_that_cannot_be_made_loses_no_run(monkeypatch):
    save("first")
    monkeypatch.setattr(export, "page", fail(KeyError("odd")))
    with pytest.raises(RuntimeError, match=r"The run is in runs.m.m\.ipynb"):
        save("other")
    assert contents("runs/m").keys() == {"m.ipynb", "m-figures/other.svg"}
    assert (printed("runs/m/m.ipynb"), printed("runs/earlier/1/m/m.ipynb")) == ("other", "first")


def test_a_run_that_cannot_be_written_is_kept_elsewhere(tmp_path, monkeypatch):
    save("first")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(export, "set_aside", fail(OSError(errno.ENOSPC, "No space left")))
    with pytest.raises(OSError, match="No space left") as raised:
        save("other")
    kept = Path(re.search("kept in (.*)", str(raised.value))[1])
    assert (printed(kept / "m/m.ipynb"), printed("runs/m/m.ipynb")) == ("other", "first")


def test_neither_odd_text_nor_ctrl_c_loses_a_run():
    with export._uninterrupted():
        signal.raise_signal(signal.SIGINT)
        path, _ = save("a file named \udc80")
    assert printed(path) == "a file named \udc80"


def test_a_build_replaces_only_what_the_last_one_wrote(tmp_path):
    first, second, third, out = (tmp_path / name for name in ("first", "second", "third", "out"))
    write(first, "index.html", "old/page.html")
    write(second, "index.html")
    write(third, "index.html", "CNAME")
    site._install(first, out)
    write(out, "CNAME", ".git/HEAD")
    site._install(second, out)
    with pytest.raises(ValueError, match="CNAME is not from an earlier build"):
        site._install(third, out)
    assert contents(out) == {
        "index.html": b"second's index.html",
        "CNAME": b"out's CNAME",
        ".git/HEAD": b"out's .git/HEAD",
    }
    assert not Path("earlier").exists()


def test_what_was_edited_in_a_built_site_is_kept(tmp_path):
    write(tmp_path / "first", "a.ipynb", "gone.ipynb", "same.ipynb")
    write(tmp_path / "second", "a.ipynb", "same.ipynb")
    site._install(tmp_path / "first", tmp_path / "out" / "book")
    write(tmp_path / "out" / "book", "a.ipynb", "gone.ipynb")
    site._install(tmp_path / "second", tmp_path / "out" / "book")
    assert contents("out") == {
        "book/a.ipynb": b"second's a.ipynb",
        "book/same.ipynb": b"second's same.ipynb",
        "earlier/1/book/a.ipynb": b"book's a.ipynb",
        "earlier/1/book/gone.ipynb": b"book's gone.ipynb",
    }


def test_a_site_that_does_not_render_loses_no_executed_chapter(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(site, "execute_book", lambda _, out: write(out, "digits/setup.ipynb"))
    monkeypatch.setattr(site, "_render", fail(RuntimeError("The site did not build")))
    assert main(["build"]) == 1
    kept = Path(re.search("chapters are in (.*)", capsys.readouterr().out)[1])
    assert (kept / "digits" / "setup.ipynb").read_text() == "book's digits/setup.ipynb"
