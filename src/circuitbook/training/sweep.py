"""Training whatever is missing from the store, across the cores of one machine."""

import os
import sys
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, wait
from itertools import groupby

import loky
import torch
from tqdm import tqdm

from circuitbook.models.store import Store
from circuitbook.parsing import explain, format_ranges
from circuitbook.training.cost import core_seconds, format_duration, gpu_seconds
from circuitbook.training.fast import require_bfloat16
from circuitbook.training.fast.cuda import MAX_TOGETHER
from circuitbook.training.worker import ENVIRONMENT, Job, train_cohort

BYTES_PER_ACTIVATION = 12
"""A run's memory on a GPU: float32, with its gradient, and room for the graph's scratch space."""
SMALL_GPU_BYTES = 15e9
"""Assumed where the GPU is on another machine, as under Slurm."""


class TrainingError(RuntimeError):
    """Some runs failed. The others are in the store."""

    def __init__(self, failures: dict[Job, str]) -> None:
        lines = [f"  {job.label} seed {job.seed}: {cause}" for job, cause in failures.items()]
        super().__init__("\n".join([f"{len(failures)} of the runs failed:", *lines]))


def missing(jobs: Iterable[Job], store: Store) -> list[Job]:
    """The jobs without a model. Those that coincide count once."""
    distinct = {store.path(job.recipe, job.seed): job for job in jobs}
    return [job for job in distinct.values() if not store.find(job.recipe, job.seed)]


def cohorts(jobs: Sequence[Job], device: torch.device) -> list[list[Job]]:
    """The jobs that one process trains together: one on a CPU, several of a shape on a GPU."""
    if device.type != "cuda":
        return [[job] for job in jobs]

    def shape(job: Job) -> str:
        model = job.recipe.model.replace(init_scale=1, layer_scales=())
        return repr((job.recipe.task, model, job.recipe.training.batch_size))

    here = torch.cuda.is_available()
    memory = torch.cuda.get_device_properties(device).total_memory if here else SMALL_GPU_BYTES
    result = []
    for _, group in groupby(sorted(jobs, key=shape), shape):
        alike = list(group)
        recipe = alike[0].recipe
        size = min(MAX_TOGETHER, max(1, int(memory / BYTES_PER_ACTIVATION / recipe.activations)))
        if recipe.model.dropout:  # graphs that replay at once would race for the generator
            size = 1
        result += [alike[start : start + size] for start in range(0, len(alike), size)]
    return result


def count_workers(requested: int | None, n_cohorts: int, device: torch.device) -> int:
    if requested is not None and requested < 1:
        raise ValueError(f"jobs must be at least 1, not {requested}")
    default = 1 if device.type == "cuda" else int(loky.cpu_count(only_physical_cores=True))
    return min(requested or default, n_cohorts)


def seconds_for(jobs: Sequence[Job], device: torch.device, workers: int | None = None) -> float:
    """A rough time in which the device would train these jobs."""
    if device.type == "cuda":
        return sum(gpu_seconds(job.recipe, device) for job in jobs)
    cores = max(1, count_workers(workers, len(jobs), device))
    return sum(core_seconds(job.recipe) for job in jobs) / cores


def describe_cost(jobs: Sequence[Job], device: torch.device, workers: int | None = None) -> str:
    cores = count_workers(workers, len(jobs), device)
    where = "the GPU" if device.type == "cuda" else f"{cores} of this machine's cores"
    time = format_duration(seconds_for(jobs, device, workers))
    return f"Models to train: {len(jobs)}, roughly {time} on {where}."


def describe_plan(jobs: Iterable[Job], store: Store, workers: int | None = None) -> str:
    """What would be trained, and what it would cost on this machine's CPU."""
    todo = missing(jobs, store)
    if not todo:
        return "Nothing to train."
    lines = [
        f"{label}: seeds {format_ranges(job.seed for job in own)}"
        for label, own in groupby(todo, lambda job: job.label)
    ]
    return "\n".join([*lines, describe_cost(todo, torch.device("cpu"), workers)])


def worker_pool(workers: int) -> loky.ProcessPoolExecutor:
    return loky.ProcessPoolExecutor(workers, env=ENVIRONMENT)


def train_missing(
    jobs: Iterable[Job],
    store: Store,
    device: torch.device,
    workers: int | None = None,
    progress: bool = True,
) -> None:
    """Train in worker processes. One run's failure does not stop the others."""
    todo = missing(jobs, store)
    groups = cohorts(todo, device)
    workers = count_workers(workers, len(groups), device)
    if not todo:
        return
    if any(job.bfloat16 for job in todo):
        require_bfloat16(device)  # here too, to say so once and at once
    if progress:
        print(describe_cost(todo, device, workers), file=sys.stderr, flush=True)
    store.root.mkdir(parents=True, exist_ok=True)

    pool = worker_pool(workers)
    try:
        futures = {
            pool.submit(train_cohort, group, store, device, os.getpid()): group for group in groups
        }
        if progress:
            _show_progress(futures, store)
        wait(futures)
    finally:
        pool.shutdown(kill_workers=True)
    failures = {
        job: explain(error)
        for future, group in futures.items()
        if isinstance(error := future.exception(), Exception)
        for job in missing(group, store)
    }
    if failures:
        raise TrainingError(failures)


def _show_progress(futures: dict[Future[None], list[Job]], store: Store) -> None:
    def steps(future: Future[None]) -> int:
        return sum(job.recipe.training.steps for job in futures[future])

    def steps_done(some: Iterable[Future[None]]) -> int:
        return sum(job.steps_done(store) for future in some for job in futures[future])

    total, interval = sum(map(steps, futures)), 0.5 if sys.stderr.isatty() else 5.0
    with tqdm(total=total, initial=steps_done(futures), unit="step", smoothing=0.05) as bar:
        pending = set(futures)
        while pending:
            done, pending = wait(futures, interval)
            running = (future for future in pending if future.running())
            bar.update(sum(map(steps, done)) + steps_done(running) - bar.n)
