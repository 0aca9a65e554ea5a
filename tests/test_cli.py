import re
import shutil
import subprocess
import sys

import pytest

from circuitbook.cli import main
from circuitbook.notebook.paths import BOOK, find_chapter
from circuitbook.notebook.settings import read_parameters


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("run sorting/two_algoritms", "Did you mean 'sorting/two_algorithms'"),
        ("run sorting/setup -p learning_rat 0.1", "Did you mean 'learning_rate'"),
        ("run sorting/setup -p show_seeds maybe", "show_seeds = 'maybe'"),
        ("run sorting/setup -p steps 1 -p steps 2", "given twice"),
        ("run sorting/steering -p deltas 0,01", "ambiguous comma"),
        ("run sorting/mlp1_only -p vocabs 96 -p vocab 30", "vocabs and vocab"),
        ("run ./mine.py", "There is no file mine.py"),
        ("train sorting/main -p steps 5.000", "ambiguous separator"),
        ("train sorting/mian", "Did you mean 'sorting/main'"),
        ("train sorting/main -p n_heads 5", "must divide"),
        ("train sorting/main -p learning_rate inf", "finite"),
        ("train sorting/main -p seeds 1", "--seeds"),
        ("train sorting/main --seeds 5-2", "backwards"),
        ("train sorting/main --jobs 0", "at least 1"),
        ("train sorting/main --device gpu", "Unknown device"),
        ("train sorting/main --partition short", "--partition needs --slurm"),
        ("train sorting/main --slurm --gpus 4", "at most one GPU"),
        ("train sorting/main --slurm --time 4:00", "write minutes"),
        ("train sorting/main --slurm --partition a;b", "partition = 'a;b'"),
        ("train sorting/main --slurm --device cuda", "through --gpus"),
        ("bench sorter", "Did you mean 'sorter-step'"),
        ("build --scale paper --no-execute", "must be executed"),
        ("claims --book nowhere", "no executed chapters"),
    ],
)
def test_a_mistake_is_named_without_a_traceback(command, cause, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(command.split()) == 1
    assert cause in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []


def test_a_build_does_not_replace_a_folder_of_the_users(tmp_path, capsys):
    (tmp_path / "html").mkdir()
    (tmp_path / "html" / ".buildinfo").touch()  # as in any output of Sphinx's
    assert main(["build", "--out", str(tmp_path)]) == 1
    assert "not an earlier build" in capsys.readouterr().err


def test_a_dry_run_prices_only_what_is_missing(capsys):
    assert main(["train", "sorting/main", "--seeds", "40-49", "--dry-run"]) == 0
    assert "seeds 48-49\nModels to train: 2, roughly" in capsys.readouterr().out


def test_a_search_for_a_two_stage_model_first_gives_its_time(capsys):
    assert main(["train", "sorting/main", "--seeds", "0, 48", "--until-two-stage"]) == 0
    assert capsys.readouterr().out.startswith("Models to train: 1, roughly")


def test_models_lists_what_is_shipped(capsys):
    assert main(["models"]) == 0
    assert ["shipped", "sorting/main", "0-47"] in [
        line.split()[:3] for line in capsys.readouterr().out.splitlines()
    ]


def test_help_and_claims_import_nothing_slow_and_no_command_imports_the_sites_builder():
    check = """
import sys
from circuitbook.cli import main

assert main(["claims"]) == main(["claims", "--json"]) == 0
assert not {"torch", "numpy", "nbformat", "IPython"} & sys.modules.keys()
assert main(["models"]) == 0
import circuitbook.publish.export, circuitbook.publish.site
assert not {"torch", "sphinx", "docutils"} & sys.modules.keys()
"""
    done = subprocess.run([sys.executable, "-c", check], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_build_says_what_to_install_before_it_executes_anything(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "jupyter_book", None)
    assert main(["build", "--out", str(tmp_path / "site")]) == 1
    assert 'pip install ".[site]"' in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "typed", ["notebooks/sorting/setup.py", r"book\sorting\setup.ipynb", " Sorting/Setup "]
)
def test_a_chapter_can_be_named_by_its_file(typed):
    assert find_chapter(typed) == "sorting/setup"


def test_chapter_parameters_as_papermill_passes_them():
    typed = {"lengths": "[3,4]", "show_seeds": "false", "seeds": "None", "learning_rate": "1e-3"}
    settings, recipe = read_parameters(typed)
    assert (settings.lengths, settings.show_seeds, settings.seeds) == ((3, 4), False, None)
    assert recipe == {"learning_rate": "1e-3"}


def test_a_chapters_title_leads_to_its_name():
    with pytest.raises(ValueError, match="Did you mean 'sorting/hijacks'"):
        find_chapter("Hijacking each attention")


def test_the_scorecard_prints_into_a_windows_pipe(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    done = subprocess.run([sys.executable, "-m", "circuitbook", "claims"], capture_output=True)
    assert "≥ 0.99" in done.stdout.decode(), done.stderr


def test_the_scorecard_of_one_run_has_its_rows_alone_and_fits(tmp_path, monkeypatch, capsys):
    (tmp_path / "sorting").mkdir()
    shutil.copy(BOOK / "sorting" / "two_algorithms.ipynb", tmp_path / "sorting")
    monkeypatch.setenv("COLUMNS", "100")
    assert main(["claims", "--book", str(tmp_path)]) == 0
    shown = capsys.readouterr().out
    assert re.findall(r"^\w\d\d", shown, re.M) == ["S01", "S02", "S03", "S04", "S05", "S41"]
    assert max(map(len, shown.splitlines())) <= 100
