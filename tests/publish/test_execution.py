"""Chapters run through real kernels."""

import json
import os
import shutil
import subprocess
import sys

import papermill
import pytest

import circuitbook
from circuitbook.cli import main
from circuitbook.models.store import SHIPPED
from circuitbook.notebook import claims
from circuitbook.notebook.paths import BOOK, chapter_names
from circuitbook.publish.execute import declared_parameters, read_source

pytestmark = pytest.mark.slow
HEADLINE = BOOK / "sorting" / "two_algorithms.ipynb"


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, tmp_path_factory, monkeypatch, private_store):
    """Work outside the checkout, and train each smoke model only once."""
    monkeypatch.setenv("CIRCUITBOOK_STORE", str(tmp_path_factory.getbasetemp() / "smoke store"))
    monkeypatch.chdir(tmp_path)


def verdicts(book):
    return {result.id: result for result in claims.results(book) if result.chapter}


@pytest.mark.parametrize("chapter", chapter_names())
def test_a_chapter_runs_at_smoke_scale_and_claims_nothing(chapter, tmp_path):
    compares = "compare" in declared_parameters(read_source(chapter))
    assert main(["run", chapter, "-p", "scale", "smoke", "--out", "my runs"]) == 0
    outputs = list(claims.notebook_outputs(tmp_path / "my runs" / f"{chapter}.ipynb"))
    assert ("claim,measure,sorting/paper-size" in str(outputs)) == compares
    assert any("image/png" in output.get("data", ()) for output in outputs)
    assert {result.verdict for result in claims.results(tmp_path / "my runs")} == {claims.NOT_RUN}


def test_plain_papermill_takes_typed_parameters_and_the_prose_follows_the_numbers(tmp_path):
    (tmp_path / "sorting").mkdir()
    typed = {
        "seeds": "[0, 1]",
        "show_seeds": "false",
        "steps": "2E1",
        "lengths": "2, 4",
        "n_sequences": "50",
    }
    options = [word for name, value in typed.items() for word in ("-p", name, value)]
    subprocess.run(
        [sys.executable, "-m", "papermill", HEADLINE, "sorting/own.ipynb", *options], check=True
    )

    found = verdicts(tmp_path)
    assert found["S01"].verdict == found["S03"].verdict == claims.NOT_REPRODUCED
    assert "seeds = 0-1" in found["S01"].changes
    text = (tmp_path / "sorting" / "own.ipynb").read_text("utf-8")
    assert "Outcomes: 2 not learned" in text
    assert "could not measure S03" in text


def test_plain_papermill_stops_at_a_misspelt_parameter():
    with pytest.raises(papermill.PapermillExecutionError, match="Did you mean 'seeds'"):
        papermill.execute_notebook(HEADLINE, "out.ipynb", {"seed": 3})


def test_a_failed_run_leaves_the_last_good_output(tmp_path, capsys):
    earlier = tmp_path / "runs" / "sorting" / "setup.ipynb"
    earlier.parent.mkdir(parents=True)
    earlier.write_text("the last good output")
    assert main(["run", "sorting/setup", "-p", "length", "500"]) == 1
    assert "cannot exceed vocab" in capsys.readouterr().err
    assert earlier.read_text() == "the last good output"


def nbval(notebook, **environment):
    command = [sys.executable, "-m", "pytest", "--nbval", "-q", "-x", notebook]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


def test_nbval_fails_on_a_changed_result(tmp_path):
    notebook = json.loads((BOOK / "sorting" / "setup.ipynb").read_bytes())
    outputs = [output for cell in notebook["cells"] for output in cell.get("outputs", ())]
    forms = next(
        o["data"]
        for o in outputs
        if o.get("metadata", {}).get("scrapbook", {}).get("name") == "mean_gap"
    )
    forms.update(dict.fromkeys(forms, "'0.1'"))
    (tmp_path / "changed.ipynb").write_text(json.dumps(notebook))
    done = nbval("changed.ipynb")
    assert done.returncode == 1
    assert "Cell outputs differ" in done.stdout


def test_nbval_fails_on_a_changed_weight(tmp_path):
    package = tmp_path / "src" / "circuitbook"
    shutil.copytree(SHIPPED.parent, package)
    path = package / "pretrained" / "sorting" / "main" / "seed-5.safetensors"
    model = circuitbook.read_model(path)
    model.embed.weight[40, 0] += 8
    circuitbook.write_model(model, path)
    done = nbval(BOOK / "sorting" / "setup.ipynb", PYTHONPATH=str(package.parent))
    assert done.returncode == 1
    assert "Cell outputs differ" in done.stdout
