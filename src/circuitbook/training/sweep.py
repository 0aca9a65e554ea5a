"""Training whatever is missing from the store, across the cores of one machine."""

import math
import os
import sys
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, wait
from functools import partial
from itertools import groupby

import torch
from tqdm import tqdm

from circuitbook.models.store import Store
from circuitbook.parsing import explain, format_ranges
from circuitbook.training.cohorts import card_memory, cohorts
from circuitbook.training.cost import core_seconds, format_duration, gpu_seconds
from circuitbook.training.fast import require_bfloat16
from circuitbook.training.processes import count_workers, workers_on
from circuitbook.training.worker import Job, pack, train_packed


class TrainingError(RuntimeError):
    """Some runs failed. The others are in the store."""

    def __init__(self, failures: dict[Job, str]) -> None:
        lines = [f"  {job.label} seed {job.seed}: {cause}" for job, cause in failures.items()]
        super().__init__("\n".join([f"{len(failures)} of the runs failed:", *lines]))


def missing(jobs: Iterable[Job], store: Store) -> list[Job]:
    """The jobs without a model. Those that coincide count once."""
    distinct = {store.path(job.recipe, job.seed): job for job in jobs}
    return [job for job in distinct.values() if job.runs_left(store)]


def job_seconds(job: Job, store: Store, device: torch.device) -> float:
    """A rough time in which one core, or the GPU, would finish a job and any that it needs."""
    price = partial(gpu_seconds, device=device) if device.type == "cuda" else core_seconds
    return sum(
        price(run.recipe) * (1 - run.steps_done(store) / max(1, run.recipe.training.last_step))
        for run in job.runs_left(store)
    )


def seconds_for(
    jobs: Sequence[Job], store: Store, device: torch.device, workers: int | None = None
) -> float:
    """A rough time in which the device would train these jobs."""
    at_once = 1 if device.type == "cuda" else max(1, count_workers(workers, len(jobs), device))
    return sum(job_seconds(job, store, device) for job in jobs) / at_once


def describe_cost(
    jobs: Sequence[Job], store: Store, device: torch.device, workers: int | None = None
) -> str:
    cores = count_workers(workers, len(jobs), device)
    where = "the GPU" if device.type == "cuda" else f"{cores} of this machine's cores"
    duration = format_duration(seconds_for(jobs, store, device, workers))
    return f"Models to train: {len(jobs)}, roughly {duration} on {where}."


def describe_plan(
    jobs: Iterable[Job], store: Store, device: torch.device, workers: int | None = None
) -> str:
    """What would be trained, and what it would cost on the device."""
    todo = missing(jobs, store)
    if not todo:
        return "Nothing to train."
    lines = [
        f"{label}: seeds {format_ranges(job.seed for job in alike)}"
        for label, alike in groupby(todo, lambda job: job.label)
    ]
    return "\n".join([*lines, describe_cost(todo, store, device, workers)])


def train_missing(
    jobs: Iterable[Job],
    store: Store,
    device: torch.device,
    workers: int | None = None,
    progress: bool = True,
    deadline: float = math.inf,
) -> None:
    """Train in worker processes. One run's failure does not stop the others.

    At the `deadline`, on the clock of `time.monotonic`, unfinished runs stay as checkpoints.
    """
    todo = missing(jobs, store)
    count = count_workers(workers, len(todo), device)
    if not todo or deadline <= time.monotonic():
        return
    if any(job.bfloat16 for job in todo):
        require_bfloat16(device)  # here too, to say so once and at once
    if progress:
        print(describe_cost(todo, store, device, count), file=sys.stderr, flush=True)
    store.root.mkdir(parents=True, exist_ok=True)

    if math.isinf(deadline):
        groups = cohorts(todo, card_memory(device))
    else:
        price = partial(job_seconds, store=store, device=device)
        groups = cohorts(todo, card_memory(device), deadline - time.monotonic(), price)
    runs = [[run for job in group for run in job.runs_left(store)] for group in groups]
    with workers_on(device, min(count, len(groups))) as pool:
        futures = [
            pool.submit(train_packed, pack(group, store), device, os.getpid()) for group in groups
        ]
        _wait(dict(zip(futures, runs, strict=True)), store, progress, deadline)
        failures = {
            job: explain(error)
            for future, group in zip(futures, groups, strict=True)
            if future.done() and isinstance(error := future.exception(), Exception)
            for job in missing(group, store)
        }
    if failures:
        raise TrainingError(failures)


def _wait(
    futures: dict[Future[None], list[Job]], store: Store, progress: bool, deadline: float
) -> None:
    def steps(future: Future[None]) -> int:
        return sum(job.recipe.training.last_step for job in futures[future])

    def steps_done(some: Iterable[Future[None]]) -> int:
        return sum(job.steps_done(store) for future in some for job in futures[future])

    total, interval = sum(map(steps, futures)), 0.5 if sys.stderr.isatty() else 5.0
    with tqdm(
        total=total, initial=steps_done(futures), unit="step", smoothing=0.05, disable=not progress
    ) as bar:
        pending = set(futures)
        while pending and (left := deadline - time.monotonic()) > 0:
            done, pending = wait(futures, min(interval, left))
            running = (future for future in pending if future.running())
            bar.update(sum(map(steps, done)) + steps_done(running) - bar.n)
