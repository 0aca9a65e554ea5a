"""Chapters run through real kernels."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time

import jupytext
import nbformat
import pandas as pd
import papermill
import pytest
import torch

import circuitbook
from checkpoints import digit_checkpoint, sorter_checkpoint
from circuitbook.claims.result import NOT_RUN
from circuitbook.cli import STOPPED, main
from circuitbook.models.store import SHIPPED
from circuitbook.notebook.paths import BOOK, NOTEBOOKS, ROOT
from circuitbook.notebook.sources import outputs, read_notebook
from circuitbook.publish import pairing, scorecard

pytestmark = pytest.mark.slow
HEADLINE = BOOK / "sorting" / "two_algorithms.ipynb"


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, tmp_path_factory, monkeypatch, private_store):
    """Work outside the checkout, and train each smoke model only once."""
    monkeypatch.setenv("CIRCUITBOOK_STORE", str(tmp_path_factory.getbasetemp() / "smoke store"))
    monkeypatch.chdir(tmp_path)


def outputs_of(path):
    return outputs(read_notebook(path))


def verdicts(book):
    return {result.id: result for result in scorecard.results(book) if result.chapter}


def test_a_copy_of_a_chapter_with_another_experiment_runs_and_is_marked(tmp_path, capsys):
    source = (NOTEBOOKS / "digits" / "patch_route.py").read_text("utf-8")
    edited = source.replace('STREAM = "D_ones"', 'STREAM = "B_ones"').replace("\n", "\r\n")
    (tmp_path / "my chapter.py").write_bytes(edited.encode("utf-8-sig"))
    assert main(["run", "./my chapter.py", "-p", "seeds", "0"]) == 0

    shown, result = capsys.readouterr().out, verdicts(tmp_path / "runs")["D16"]
    assert re.search(r"D16 +not run", shown)
    assert "not reproduced" not in shown
    assert (result.verdict, result.conditions[0].met) == (NOT_RUN, None)
    assert result.measured < 0.5
    assert result.is_readers and scorecard.EDITED_CODE in result.changes
    drawn = pd.read_csv(tmp_path / "runs" / "my chapter" / "my chapter-figures" / "matches.csv")
    assert drawn.set_index("patch").donor_match.idxmax() == "B"


@pytest.mark.parametrize("chapter", ["digits/setup", "sorting/setup", "sorting/hijacks"])
def test_a_chapter_runs_on_the_authors_layout(chapter, tmp_path):
    content, heads = (
        (digit_checkpoint(), "4") if "digits" in chapter else (sorter_checkpoint(), "1")
    )
    torch.save(content, "their file.pt")
    assert main(["run", chapter, "-p", "models", "their*.pt", "-p", "n_heads", heads]) == 0
    assert "seed 0 is their file.pt" in (tmp_path / "runs" / f"{chapter}.html").read_text("utf-8")


def test_a_notebook_that_is_no_chapter_takes_its_own_parameters(tmp_path):
    (tmp_path / "my study").mkdir()
    (tmp_path / "my study" / "helper.py").write_text("TWO = 2")
    source = (
        '# %% tags=["parameters"]\n%load_ext autoreload\nrate = 0.1\nloud = True\nheads = [0, 1]\n'
        "pair = None\n# %%\nimport helper\nprint(rate * helper.TWO, loud, heads, pair)"
    )
    jupytext.write(jupytext.reads(source, "py:percent"), "my study/plain.ipynb")
    typed = "-p rate 3E-2 -p loud false -p heads 2,4-5 -p pair 2,3"
    assert main(["run", "my study/plain.ipynb", *typed.split()]) == 0
    (output,) = outputs_of(tmp_path / "runs" / "plain" / "plain.ipynb")
    assert output["text"] == "0.06 False [2, 4, 5] [2, 3]\n"


def test_a_chapter_is_also_a_script():
    done = subprocess.run([sys.executable, NOTEBOOKS / "sorting" / "setup.py"], capture_output=True)
    assert b"20 learned to sort" in done.stdout, done.stderr


@pytest.mark.parametrize("folder", sorted({path.parent.name for path in NOTEBOOKS.glob("*/*.py")}))
def test_no_chapter_is_taken_for_a_library_by_a_kernel_in_its_folder(folder):
    """JupyterLab starts a kernel there, and that puts the folder ahead of the libraries."""
    imports = "import pandas, circuitbook.notebook, circuitbook.analysis.probes"
    subprocess.run([sys.executable, "-B", "-c", imports], cwd=NOTEBOOKS / folder, check=True)


def test_negative_values_and_another_python3_kernel(tmp_path, monkeypatch):
    kernel = tmp_path / "jupyter" / "kernels" / "python3"
    kernel.mkdir(parents=True)
    (kernel / "kernel.json").write_text(
        '{"argv": ["false"], "display_name": "", "language": "python"}'
    )
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path / "jupyter"))
    assert main(["run", "sorting/steering", "-p", "deltas", "-0.02,0.01", "-p", "seeds", "0"]) == 0
    drawn = pd.read_csv(tmp_path / "runs" / "sorting" / "steering-figures" / "shares.csv")
    assert list(drawn.delta) == [-0.02, 0, 0.01]


def test_ctrl_c_during_training_prints_one_line(tmp_path):
    words = ["run", "sorting/two_algorithms", "-p", "seeds", "100", "--store", "store"]
    command = [sys.executable, "-m", "circuitbook", *words]
    run = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True)
    while run.poll() is None and not any(tmp_path.glob("store/**/*.lock")):
        time.sleep(0.2)
    os.killpg(run.pid, signal.SIGINT)
    errors = run.communicate(timeout=60)[1]
    assert run.returncode == 130
    assert errors.splitlines()[-1].endswith(STOPPED)
    assert "Traceback" not in errors


def test_an_edit_to_a_paired_notebook_reaches_its_source_and_changes_nothing_else(
    tmp_path, monkeypatch
):
    copy = shutil.copytree(
        NOTEBOOKS, tmp_path / "notebooks", ignore=shutil.ignore_patterns("*.ipynb")
    )
    monkeypatch.setattr(pairing, "NOTEBOOKS", copy)
    pairing.pair_chapters()
    pair, source = (copy / "digits" / f"patch_route.{kind}" for kind in ("ipynb", "py"))
    before, notebook = source.read_text("utf-8"), nbformat.read(pair, as_version=4)
    for cell in notebook.cells:
        cell.source = cell.source.replace('STREAM = "D_ones"', 'STREAM = "B_ones"')
    nbformat.write(notebook, pair)
    subprocess.run([sys.executable, "-m", "jupytext", "--sync", pair], check=True)
    assert source.read_text("utf-8") == before.replace('STREAM = "D_ones"', 'STREAM = "B_ones"')


def test_plain_papermill_takes_typed_parameters_and_the_prose_follows_the_numbers(tmp_path):
    (tmp_path / "sorting").mkdir()
    typed = {
        "seeds": "[0, 1]",
        "show_seeds": "false",
        "stop_at": "2E1",
        "lengths": "2, 4",
        "n_sequences": "50",
    }
    options = [word for name, value in typed.items() for word in ("-p", name, value)]
    subprocess.run(
        [
            sys.executable,
            "-m",
            "papermill",
            HEADLINE,
            "sorting/own.ipynb",
            "--cwd",
            ".",
            "--report-mode",
            "--log-output",
            *options,
        ],
        check=True,
    )

    found = verdicts(tmp_path)
    assert found["S01"].verdict == found["S03"].verdict == NOT_RUN
    assert "seeds = 0-1" in found["S01"].changes
    text = (tmp_path / "sorting" / "own.ipynb").read_text("utf-8")
    assert "Outcomes: 2 not learned" in text
    assert "This run cannot say" in text


def test_plain_papermill_stops_at_a_misspelt_parameter():
    with pytest.raises(papermill.PapermillExecutionError, match=r"'seed'\. Did you mean 'seeds'"):
        papermill.execute_notebook(HEADLINE, "out.ipynb", {"seed": 3})


def test_a_chapter_that_is_edited_where_it_stands_is_marked(tmp_path, monkeypatch):
    for folder in (SHIPPED.parents[1], NOTEBOOKS):
        shutil.copytree(folder, tmp_path / folder.name, ignore=shutil.ignore_patterns("*.ipynb"))
    (tmp_path / "book").symlink_to(BOOK)
    shutil.copy(ROOT / "_toc.yml", tmp_path)
    source = tmp_path / "notebooks" / "digits" / "setup.py"
    text = source.read_text("utf-8").replace("seeds = None", 'seeds = "0"')
    source.write_text(text.replace("loaded[0]", "loaded[-1]"), "utf-8")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "src"))
    subprocess.run([sys.executable, "-m", "circuitbook", "run", "digits/setup"], check=True)
    page = (tmp_path / "runs" / "digits" / "setup.html").read_text("utf-8")
    assert f"{scorecard.EDITED_CODE}, seeds = 0" in page.partition("<figure")[0]


def nbval(notebook, **environment):
    command = [
        sys.executable,
        "-m",
        "pytest",
        "--nbval",
        "--nbval-current-env",
        "-q",
        "-x",
        notebook,
    ]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


def test_nbval_fails_on_a_changed_result(tmp_path):
    notebook = json.loads((BOOK / "sorting" / "setup.ipynb").read_bytes())
    outputs = [output for cell in notebook["cells"] for output in cell.get("outputs", ())]
    answer = next(o["data"] for o in outputs if o.get("metadata") == {"name": "answer"})
    answer.update({kind: "".join(text).replace("20", "19") for kind, text in answer.items()})
    (tmp_path / "changed.ipynb").write_text(json.dumps(notebook))
    done = nbval("changed.ipynb")
    assert done.returncode == 1
    assert "Cell outputs differ" in done.stdout


def test_nbval_fails_on_a_changed_weight(tmp_path):
    package = tmp_path / "src" / "circuitbook"
    shutil.copytree(SHIPPED.parent, package)
    for folder in (BOOK, NOTEBOOKS):
        (tmp_path / folder.name).symlink_to(folder)
    path = package / "pretrained" / "sorting" / "paper-size" / "seed-3.safetensors"
    model = circuitbook.read_model(path)
    model.embed.weight[40, 0] += 0.01
    model.card = model.card.replace(digest="")  # as if training had given these weights
    circuitbook.write_model(circuitbook.TrainedModel(model.card, model.state_dict()), path)
    done = nbval(BOOK / "sorting" / "setup.ipynb", PYTHONPATH=str(package.parent))
    assert done.returncode == 1
    assert "Cell outputs differ" in done.stdout


def test_nbval_passes_over_a_librarys_warning(tmp_path):
    cell = nbformat.v4.new_code_cell(
        "import circuitbook, warnings; warnings.warn('old')", execution_count=1
    )
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), tmp_path / "warns.ipynb")
    done = nbval("warns.ipynb")
    assert done.returncode == 0, done.stdout
