"""Only what a command wrote is ever replaced, and an earlier run is never lost."""

import errno
from pathlib import Path

import pytest

from circuitbook.cli import main
from circuitbook.publish import export, site

SOURCE = """\
# %% tags=["parameters"]
name = "first"
stop = False
# %%
import sys, pandas as pd
from circuitbook import notebook as nb
from circuitbook.notebook import style
style.use()
nb.figure(name, style.panels()[0], pd.DataFrame({"x": [1]}), "A caption.")
# %%
if stop:
    sys.exit()
"""


def contents(folder):
    files = (path for path in Path(folder).rglob("[!.]*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def write(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{folder.name}'s {name}")


@pytest.mark.slow
def test_runs_keep_the_readers_files_and_each_other(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(SOURCE)
    write(Path("runs"), "mine/mine.html", "mine/mine-figures/data.csv", "mine/mine-figures/a.pdf")
    theirs = contents("runs")
    assert main(["run", "mine.py"]) == 1
    assert "mine.html is not an earlier run" in capsys.readouterr().err
    assert contents("runs") == theirs

    Path("runs/mine/mine.html").unlink()
    del theirs["mine/mine.html"]
    assert main(["run", "mine.py"]) == 0
    first = contents("runs")
    assert main(["run", "mine.py"]) == 0
    assert main(["run", "mine.py", "-p", "name", "other", "-p", "stop", "true"]) == 1
    assert contents("runs") == first

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(export, "page", full)
        assert main(["run", "mine.py", "-p", "name", "other"]) == 1
    assert contents("runs") == first

    assert main(["run", "mine.py", "-p", "name", "other"]) == 0
    assert f"is now in {Path('runs/earlier/1')}" in capsys.readouterr().out
    assert contents("runs/earlier/1") | theirs == first
    assert theirs.items() <= contents("runs").items()
    assert [path.name for path in Path("runs/mine").rglob("*.svg")] == ["other.svg"]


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
