"""What happens on cards that this machine does not have, with stand-ins for their answers."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate
from types import SimpleNamespace

import pytest
import torch

from circuitbook import devices
from circuitbook.cli import main
from circuitbook.models.store import Store
from circuitbook.publish import reproduce
from circuitbook.training import cost, processes, slurm, sweep
from circuitbook.training.cohorts import cohorts
from circuitbook.training.fast import cuda
from circuitbook.training.groups import conditions
from circuitbook.training.library import jobs_for
from circuitbook.training.worker import Job, pack
from helpers import CPU, TINY

CUDA, HOUR = torch.device("cuda"), 3600
T4_RATES = 4e12, 2.4e11
PAPER = jobs_for(conditions("sorting/main", "paper", "0-15"))


@pytest.fixture
def card(monkeypatch):
    """A T4 that works. A test can change any of its answers."""

    def answer(**answers):
        for name, function in answers.items():
            monkeypatch.setattr(torch.cuda, name, function)

    caches = devices._automatic, devices.cards_are_exclusive, cost._gpu_rates, cuda.can_compile
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    answer(
        is_available=lambda: True,
        device_count=lambda: 1,
        get_arch_list=lambda: ["sm_75", "sm_80"],
        get_device_name=lambda device: "T4",
        get_device_capability=lambda device: (7, 5),
        get_device_properties=lambda device: SimpleNamespace(total_memory=15e9),
        max_memory_reserved=lambda device: 0,
    )
    for each in caches:
        each.cache_clear()
    yield answer
    for each in caches:
        each.cache_clear()


@pytest.fixture
def priced(card, monkeypatch):
    monkeypatch.setattr(cost, "_gpu_rates", lambda device: T4_RATES)


def old_driver():
    raise RuntimeError("The NVIDIA driver on your system is too old (found version 12040)")


def test_without_a_compiler_it_trains_uncompiled_and_says_so_once(card, monkeypatch, capsys):
    def no_compiler(*_):
        raise RuntimeError("Failed to find C compiler.\nAnd a long traceback")

    card(get_device_capability=lambda device: (8, 0))
    monkeypatch.setattr(devices, "find_spec", lambda name: True)
    monkeypatch.setattr(torch, "compile", lambda function: no_compiler)
    assert not cuda.can_compile(CPU)
    assert not cuda.can_compile(CPU)
    (line,) = capsys.readouterr().err.splitlines()
    assert "uncompiled" in line
    assert "C compiler" in line

    cuda.can_compile.cache_clear()
    monkeypatch.setattr(torch, "compile", lambda function: function)
    assert cuda.can_compile(CPU)


def test_an_old_driver_is_named_and_stops_reproduce(card, tmp_path, capsys):
    card(is_available=lambda: False, init=old_driver)
    assert devices.choose_device() == CPU
    assert "driver on your system is too old" in capsys.readouterr().err
    for options in (["--dry-run"], ["--hours", "2", "--out", str(tmp_path / "out")]):
        assert main(["reproduce", *options]) == 1
        assert "too old" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_a_card_beside_a_pytorch_for_cpus_is_named_unless_it_is_hidden(card, monkeypatch):
    card(is_available=lambda: False, device_count=lambda: 0)
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: False)
    monkeypatch.setattr(devices, "_ask_driver", lambda *_: "GPU 0: Tesla T4")
    assert "has no CUDA" in devices.idle_card()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert not devices.idle_card()


def test_a_card_is_priced_by_a_process_that_has_ended_before_training(card, monkeypatch):
    events = []

    class Pool(ThreadPoolExecutor):
        def shutdown(self, kill_workers):
            events.append("ended")

    monkeypatch.setattr(processes, "worker_pool", Pool)
    monkeypatch.setattr(cost, "_measure_gpu", lambda device: events.append("priced") or T4_RATES)
    monkeypatch.setattr(sweep, "train_packed", lambda *_: events.append("trained"))
    sweep.train_missing([Job(TINY, 0)], Store(), CUDA)
    assert events == ["priced", "ended", "trained", "ended"]


def test_a_process_that_holds_an_exclusive_card_works_on_it_itself(card, monkeypatch):
    card(max_memory_reserved=lambda device: 2**21)
    monkeypatch.setattr(devices, "_ask_driver", lambda *_: "Exclusive_Process")
    assert processes.count_workers(4, 4, CUDA) == 1
    with processes.workers_on(CUDA, 1) as pool:
        assert pool.submit(os.getpid).result() == os.getpid()
        assert isinstance(pool.submit(int, "x").exception(), ValueError)


def test_only_runs_of_one_shape_share_a_gpu_and_they_fit_its_memory():
    recipes = [TINY, TINY.change(init_scale=0.1), TINY.change(d_model=16), TINY.change(dropout=0.1)]
    jobs = [Job(recipe, seed) for seed in range(2) for recipe in recipes]
    assert sorted(map(len, cohorts(jobs, 15e9))) == [1, 1, 2, 4]
    assert len(cohorts(jobs, 0)) == 8
    assert list(map(len, cohorts(PAPER, 15e9))) == [4] * 4


@pytest.mark.parametrize("hours_each", [0.9, 0.1, 0.03])
@pytest.mark.parametrize("slower", [1, 1.9])
def test_models_end_in_the_time_left_even_if_the_price_is_too_low(hours_each, slower):
    groups = cohorts(PAPER, 80e9, 1.8 * HOUR, lambda job: hours_each * HOUR)
    ends = accumulate(slower * hours_each * len(group) for group in groups)
    ended = sum(len(group) for group, end in zip(groups, ends, strict=True) if end <= 1.8)
    assert ended >= min(16, int(1.8 / (slower * hours_each)) - 1)
    assert ended >= 1


def test_a_sweeps_conditions_are_taken_in_turn():
    jobs = jobs_for(conditions("sorting/width", "paper", "0-7"))
    first = [job for group in cohorts(jobs, 15e9, HOUR, lambda job: 600)[:4] for job in group]
    assert len({job.label for job in first if job.seed == 0}) == 4


def test_training_stops_at_its_deadline_and_that_is_no_failure():
    job = Job(TINY.change(steps=10**7), 0)
    sweep.train_missing([job], Store(), CPU, progress=False, deadline=time.monotonic() + 0.5)
    assert sweep.missing([job], Store()) == [job]


def test_a_time_too_short_for_the_first_stage_is_said_at_once(priced):
    each = cost.gpu_seconds(PAPER[0].recipe, CUDA)
    assert "Expect about 2 " in reproduce.outlook("paper", Store(), CUDA, 2.5 * each)
    assert not reproduce.outlook("paper", Store(), CUDA, 17 * each)


def test_a_dry_run_gives_the_cards_price(priced, capsys):
    assert main(["train", "sorting/main", "--scale", "paper", "--device", "cuda", "--dry-run"]) == 0
    hours = cost.format_duration(100 * cost.gpu_seconds(PAPER[0].recipe, CUDA))
    assert f"roughly {hours} on the GPU" in capsys.readouterr().out


def test_slurm_cohorts_follow_the_jobs_card_and_not_the_login_nodes(card, monkeypatch):
    submitted, trained = [], []
    card(get_device_properties=lambda device: SimpleNamespace(total_memory=80e9))
    monkeypatch.setattr(slurm.shutil, "which", str)
    monkeypatch.setattr(slurm, "_queue", set)
    monkeypatch.setattr(slurm, "_submit", lambda groups, *_: submitted.extend(groups))
    with pytest.raises(sweep.TrainingError):  # since nothing ran them
        slurm.train_on_slurm(PAPER, Store(), slurm.Request(gpus=1))
    assert list(map(len, submitted)) == [4] * 4

    card(get_device_properties=lambda device: SimpleNamespace(total_memory=8e9))
    monkeypatch.setattr(slurm, "train_cohort", lambda cohort, *_: trained.append(len(cohort)))
    slurm._Resumable()(pack(submitted[0], Store()), CUDA)
    assert trained == [2, 2]
