"""What one worker process does: train a cohort of runs into the store."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass
from pathlib import Path

import psutil
import torch
from filelock import FileLock

from circuitbook.models.file import write_model
from circuitbook.models.recipe import Recipe
from circuitbook.models.store import Store
from circuitbook.training.fast import require_bfloat16
from circuitbook.training.fast.cuda import stream_for
from circuitbook.training.loop import Run

ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # Otherwise glibc returns each step's activations to the system, and faults them in again.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**28),
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",  # huge pages, where the system offers them
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e12",  # or loky takes a large model for a leak, and warns
    "CUDA_DEVICE_MAX_CONNECTIONS": "32",
}


@dataclass(frozen=True)
class Job:
    """A model to train. `label` names it in messages."""

    recipe: Recipe
    seed: int
    label: str = ""
    bfloat16: bool = False
    give_up: Callable[[Run], bool] | None = None
    """Asked as the run goes on. If it says so, the run stops, and no model is stored."""

    def file(self, store: Store, suffix: str) -> Path:
        return store.path(self.recipe, self.seed).with_suffix(suffix)

    def steps_done(self, store: Store) -> int:
        try:
            return int(self.file(store, ".progress").read_bytes())
        except (FileNotFoundError, ValueError):  # a crash can leave it empty, or full of NULs
            return self.recipe.training.steps if store.find(self.recipe, self.seed) else 0


def prepare_process() -> None:
    """One thread, so that the weights do not depend on the number of cores."""
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # confident softmaxes make denormals, which are very slow


def on_stream(device: torch.device, slot: int) -> AbstractContextManager[object]:
    return torch.cuda.stream(stream_for(device, slot)) if device.type == "cuda" else nullcontext()


def _turns(job: Job, store: Store, device: torch.device) -> Iterator[None]:
    checkpoint, progress = job.file(store, ".checkpoint"), job.file(store, ".progress")
    run = Run(job.recipe, job.seed, device, checkpoint, job.bfloat16)
    yield  # so that every run of a cohort is built before any starts
    for _ in run.chunks():
        progress.write_text(str(run.step))
        if job.give_up and job.give_up(run):
            return
        yield
    write_model(run.result(), store.path(job.recipe, job.seed))
    checkpoint.unlink(missing_ok=True)
    progress.unlink(missing_ok=True)


def _has_ended(parent: int) -> bool:
    """On Windows `os.getppid` goes on naming a parent that has ended, and psutil does not."""
    return all(process.pid != parent for process in psutil.Process().parents())


def train_cohort(
    jobs: Sequence[Job], store: Store, device: torch.device, parent: int | None = None
) -> None:
    """Train the jobs by turns, or stop when the `parent` process has gone.

    A job that another process holds is waited for, and is not trained twice. A job's error is
    raised when the others have finished.
    """
    prepare_process()
    if any(job.bfloat16 for job in jobs):
        require_bfloat16(device)
    if device.type == "cuda":
        torch.compiler.reset()  # or the ninth shape in a process would go uncompiled
    errors = []
    with ExitStack() as locks:
        active = {}
        for slot, job in enumerate(sorted(jobs, key=lambda job: job.file(store, ".lock"))):
            locks.enter_context(FileLock(job.file(store, ".lock")))
            if not store.find(job.recipe, job.seed):
                active[slot] = _turns(job, store, device)
        while active:
            if parent is not None and _has_ended(parent):
                os._exit(1)
            for slot, turns in list(active.items()):
                try:
                    with on_stream(device, slot):
                        next(turns)
                except StopIteration:
                    del active[slot]
                except Exception as error:
                    errors.append(error)
                    del active[slot]
    if errors:
        raise errors[0]
