"""`circuitbook reproduce`: its plan at paper scale, and the whole loop at smoke scale."""

import json
from pathlib import Path

import pytest

from circuitbook.cli import main
from circuitbook.models.store import Store
from circuitbook.notebook.claims import all_claims
from circuitbook.notebook.paths import BOOK
from circuitbook.notebook.sources import read_source
from circuitbook.publish import paper_column, paper_size, reproduce, scorecard
from circuitbook.publish.parameters import set_parameters


def test_the_stages_reach_every_claim_of_the_papers_with_parameters_that_their_chapters_take():
    stages = reproduce.stages("paper")
    assert [len(stage.jobs("paper")) for stage in stages[:3]] == [16, 16, 3]
    for stage in stages:
        for chapter in stage.chapters:
            set_parameters(read_source(chapter), stage.settings | stage.parameters, is_chapter=True)
    wanted = {claim.chapter for claim in all_claims().values() if claim.published}
    assert {chapter for stage in stages for chapter in stage.chapters} == wanted


def test_a_dry_run_counts_each_model_once_and_writes_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["reproduce", "--dry-run", "--hours", "0.01", "--device", "cpu"]) == 0
    rows = [
        line.split()
        for line in capsys.readouterr().out.splitlines()
        if line.startswith("sorting/main")
    ]
    assert [(row[1], row[-1]) for row in rows] == [("16", "no"), ("84", "no")]
    assert not any(tmp_path.iterdir())


def test_a_stage_that_is_cut_short_is_scored_on_the_models_that_ended(tmp_path, monkeypatch):
    store, runs = Store(), []

    def one_more_model(jobs, *_, **__):
        path = next(p for job in jobs if not (p := job.file(store, ".safetensors")).exists())
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()

    def run(chapter, parameters, *_):
        runs.append((chapter, parameters["seeds"]))
        return 0

    monkeypatch.setattr(reproduce, "train_missing", one_more_model)
    monkeypatch.setattr(reproduce, "_run_chapter", run)
    assert not reproduce.reproduce(1, tmp_path)
    assert not reproduce.reproduce(1, tmp_path)
    assert [seeds for chapter, seeds in runs if chapter == "sorting/gaps"] == ["0", "0-1"]


@pytest.mark.slow
def test_a_smoke_run_stops_in_time_then_resumes_and_then_has_nothing_to_do(tmp_path, capfd):
    out = tmp_path / "my run"
    command = ["reproduce", "--scale", "smoke", "--out", str(out), "--hours"]
    assert main([*command, "1e-4"]) == 0
    assert "The time is up" in capfd.readouterr().out

    assert main([*command, "1"]) == 0
    assert "Every stage is done" in capfd.readouterr().out
    assert {result.id for result in scorecard.results(out) if result.chapter} >= {"S01", "D15"}
    assert "2 models" in (out / "sorting" / "two_algorithms.ipynb").read_text("utf-8")

    assert main([*command, "1"]) == 0
    assert "Wrote" not in capfd.readouterr().out
    (out / "digits" / "patch_route.ipynb").write_bytes(b"")
    assert main([*command, "1"]) == 0
    assert "D15" in (out / "digits" / "patch_route.ipynb").read_text("utf-8")
    assert main(["paper-size", "--book", str(out)]) == 1  # smoke results are no results


def test_a_paper_scale_run_replaces_its_own_claims_in_the_column(tmp_path, monkeypatch):
    chapter = Path("sorting", "smoothness.ipynb")
    (tmp_path / "sorting").mkdir()
    text = (BOOK / chapter).read_text("utf-8").replace('"scale": "laptop"', '"scale": "paper"')
    (tmp_path / chapter).write_text(text, "utf-8")
    before = paper_size.stored()
    monkeypatch.setattr(paper_size, "FILE", tmp_path / "column.json")
    paper_column.refresh(tmp_path)
    after = paper_size.Columns(**json.loads(paper_size.FILE.read_bytes()))
    assert after.small == before.small
    assert after.larger.results.keys() - before.larger.results.keys() == {"S17"}
    assert after.larger.recipes["sorting/smoothness"].startswith("sorting/paper-kind")


def test_the_drift_check_names_what_moved(monkeypatch):
    now = paper_size.stored().model_copy(deep=True)
    monkeypatch.setattr(paper_column, "measure", lambda: now)
    paper_column.check()
    now.small.results["S09"].measured += 0.001
    with pytest.raises(RuntimeError, match=r": S09$"):
        paper_column.check()
