import os
import subprocess
import sys

import pytest
import torch

import circuitbook
from circuitbook.models.store import Store
from circuitbook.training import worker
from circuitbook.training.processes import worker_pool
from circuitbook.training.sweep import TrainingError, train_missing
from circuitbook.training.worker import Job, train_cohort
from helpers import CPU, TINY, same_weights, tiny_model

TRAIN = """
import os, sys, torch
from circuitbook import Recipe
from circuitbook.models import store
from circuitbook.training import loop, worker
loop.CHECKPOINT_SECONDS, loop.CHECKPOINT_SHARE = 0, 1e9
job = worker.Job(Recipe.model_validate_json(sys.argv[1]), 0)
step = loop.Stepper.run
loop.Stepper.run = lambda self, data, first: print(first, flush=True) or step(self, data, first)
worker.train_cohort([job], store.Store(), torch.device("cpu"))
"""


def start(recipe):
    command = [sys.executable, "-c", TRAIN, recipe.model_dump_json()]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


def test_a_killed_run_resumes_once_to_the_same_snapshots_and_one_is_fine_tuned():
    settings = {"steps": 600, "snapshots": (0, 7, 40, 555)}
    recipe = TINY.change(**settings)
    with start(recipe) as victim:
        while victim.stdout.readline() not in ("60\n", ""):
            pass
        victim.kill()
    assert Store().find(recipe, 0) is None

    rivals = [start(recipe), start(recipe)]
    idle, busy = sorted((rival.communicate()[0].split() for rival in rivals), key=len)
    assert [rival.returncode for rival in rivals] == [0, 0]
    assert idle == []
    assert int(busy[0]) >= 60
    resumed, unbroken = Store().read(recipe, 0), tiny_model(**settings)
    assert resumed.kept_steps == [0, 7, 40, 555, 600]
    assert all(same_weights(resumed.at(step), unbroken.at(step)) for step in resumed.kept_steps)

    (tuned,) = circuitbook.train(TINY.change(steps=200, snapshots=0), start=resumed.at(40))
    assert same_weights(tuned.at(0), unbroken.at(40))
    assert (tuned.card.parent.kept_step, tuned.card.parent.seed) == (40, 0)
    assert tuned.card.curve["loss"][-1] < 0.7 * tuned.card.curve["loss"][0]
    assert same_weights(Store().read(recipe, 0), unbroken)


def test_a_failed_seed_does_not_stop_the_others(capsys):
    store, jobs = Store(), [Job(TINY, seed, "tiny") for seed in range(3)]
    broken = jobs[0].file(store, ".checkpoint")
    broken.parent.mkdir(parents=True)
    broken.write_bytes(b"junk")
    with pytest.raises(TrainingError, match="tiny seed 0: Cannot read the checkpoint"):
        train_missing(jobs, store, CPU, workers=2)
    assert "180/180" in capsys.readouterr().err

    models = circuitbook.train(TINY, "1-2", device="cpu")
    assert capsys.readouterr().err == ""  # nothing was left to train
    assert same_weights(models[1], tiny_model(seed=2))


def test_a_failed_seed_does_not_stop_those_that_take_turns_with_it():
    store, jobs = Store(), [Job(TINY, seed) for seed in range(2)]
    broken = jobs[0].file(store, ".checkpoint")
    broken.parent.mkdir(parents=True)
    broken.write_bytes(b"junk")
    with worker_pool(1) as pool, pytest.raises(Exception, match="Cannot read the checkpoint"):
        pool.submit(train_cohort, jobs, store, CPU).result()
    assert same_weights(store.read(TINY, 1), tiny_model(seed=1))


def test_a_progress_file_that_a_crash_left_full_of_nuls_does_not_stop_training():
    store, job = Store(), Job(TINY, 0)
    job.file(store, "").parent.mkdir(parents=True)
    job.file(store, ".progress").write_bytes(bytes(4))
    train_missing([job], store, CPU)
    assert store.find(TINY, 0)


def test_bfloat16_on_a_processor_without_it_is_an_error(monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    with pytest.raises(ValueError, match="AVX512-BF16"):
        train_missing([Job(TINY, 0, bfloat16=True)], Store(), CPU)


def test_cuda_without_a_gpu_is_an_error(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    with pytest.raises(ValueError, match="no GPU"):
        circuitbook.load("sorting/main", device="CUDA")


def test_a_worker_knows_its_parent_has_ended_even_if_getppid_does_not(monkeypatch):
    assert not worker._has_ended(os.getppid())
    with subprocess.Popen([sys.executable, "-c", ""]) as ended:
        pass
    monkeypatch.setattr(os, "getppid", lambda: ended.pid)  # as on Windows
    assert worker._has_ended(ended.pid)
