import pytest

from circuitbook.cli import main
from circuitbook.models.store import Store
from circuitbook.papers.sorting import screening
from circuitbook.papers.sorting.solution_types import TWO_STAGE, classify
from circuitbook.training import worker
from circuitbook.training.groups import conditions
from circuitbook.training.library import jobs_for
from circuitbook.training.worker import Job
from helpers import CPU, TINY, same_weights, tiny_model


def test_the_search_stops_at_the_first_two_stage_model():
    jobs, store = jobs_for(conditions("sorting/main"))[::-1], Store()
    attempts = list(screening.until_two_stage(jobs, store, CPU))
    types = [
        classify(store.read(job.recipe, job.seed), 100)["type"] for job in jobs[: len(attempts)]
    ]
    assert [attempt.outcome for attempt in attempts] == types
    assert types.index(TWO_STAGE) == len(types) - 1


@pytest.mark.parametrize("passes", [True, False])
def test_a_rejected_run_stops_early_and_another_is_the_usual_model(monkeypatch, passes):
    monkeypatch.setattr(screening, "RULE", screening.Rule("step", 20, below=passes))
    monkeypatch.setattr(worker, "prepare_process", lambda: None)
    recipe, store = TINY.change(steps=200), Store()
    worker.train_cohort([Job(recipe, 0, give_up=screening._unpromising)], store, CPU)
    assert bool(store.find(recipe, 0)) == passes
    assert not passes or same_weights(store.read(recipe, 0), tiny_model(steps=200))


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("coins/main", "two-layer sorter"),
        ("sorting/width-32", "curve_ablations"),
        ("sorting/main -p steps 100 -p warmup_steps 10", "at least 200 steps"),
        ("sorting/main --jobs 2", "one seed at a time"),
        ("sorting/main --scale smoke --seeds 0 -p steps 200 -p learning_rate 1e-6", "None of the"),
    ],
)
def test_a_search_that_cannot_succeed_says_why(words, cause, capsys):
    assert main(["train", *words.split(), "--until-two-stage"]) != 0
    assert cause in capsys.readouterr().err
