"""What one worker process does: train a cohort of runs into the store."""

import os
import pickle
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path

import cloudpickle
import psutil
import torch
from filelock import FileLock

from circuitbook.models.file import write_model
from circuitbook.models.recipe import Recipe
from circuitbook.models.start import Start
from circuitbook.models.store import Store
from circuitbook.tasks import Task
from circuitbook.training.fast import require_bfloat16
from circuitbook.training.fast.cuda import stream_for
from circuitbook.training.loop import Run


@dataclass(frozen=True)
class Job:
    """A model to train. `label` names it in messages."""

    recipe: Recipe
    seed: int
    label: str = ""
    bfloat16: bool = False
    give_up: Callable[[Run], bool] | None = None
    """Asked as the run goes on. If it says so, the run stops, and no model is stored."""
    start: Start | None = field(default=None, compare=False)
    """The weights whose digest is the recipe's `start`."""

    def __post_init__(self) -> None:
        self.recipe.training.require_fall()

    @property
    def parent(self) -> "Job | None":
        """The job whose model this one continues from."""
        if not isinstance(self.recipe.start, Recipe):
            return None
        return Job(self.recipe.start, self.seed, f"the start of {self.label}", self.bfloat16)

    def runs_left(self, store: Store) -> "list[Job]":
        """This job if its model is missing, after any that must be trained for it."""
        if store.find(self.recipe, self.seed):
            return []
        if isinstance(self.recipe.start, str) and not self.start:
            raise ValueError("This recipe continues from one model. Pass that as start=.")
        return [*(self.parent.runs_left(store) if self.parent else ()), self]

    def file(self, store: Store, suffix: str) -> Path:
        return store.path(self.recipe, self.seed).with_suffix(suffix)

    def steps_done(self, store: Store) -> int:
        try:
            return int(self.file(store, ".progress").read_bytes())
        except (FileNotFoundError, ValueError):  # a crash can leave it empty, or full of NULs
            return self.recipe.training.last_step if store.find(self.recipe, self.seed) else 0


def prepare_process() -> None:
    """One thread, so that the weights do not depend on the number of cores."""
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # confident softmaxes make denormals, which are very slow


def on_stream(device: torch.device, slot: int) -> AbstractContextManager[object]:
    return torch.cuda.stream(stream_for(device, slot)) if device.type == "cuda" else nullcontext()


def _turns(job: Job, store: Store, device: torch.device) -> Iterator[None]:
    checkpoint, progress = job.file(store, ".checkpoint"), job.file(store, ".progress")
    start = Start.of(store.read(job.parent.recipe, job.seed)) if job.parent else job.start
    if start and job.parent and start.card.diverged_at is not None:
        raise ValueError(f"the run that it continues diverged by step {start.card.diverged_at}")
    run = Run(job.recipe, job.seed, device, checkpoint, job.bfloat16, start)
    yield  # so that every run of a cohort is built before any starts
    for _ in run.chunks():
        progress.write_text(str(run.step))
        if job.give_up and job.give_up(run):
            return
        yield
    write_model(run.result(), store.path(job.recipe, job.seed))
    checkpoint.unlink(missing_ok=True)
    progress.unlink(missing_ok=True)


def _has_ended(parent: int | None) -> bool:
    """On Windows `os.getppid` goes on naming a parent that has ended, and psutil does not."""
    return all(process.pid != parent for process in psutil.Process().parents())


def train_cohort(
    jobs: Sequence[Job], store: Store, device: torch.device, caller: int | None = None
) -> None:
    """Train the jobs by turns, or stop when the `caller` process has gone.

    A job that another process holds is waited for, and is not trained twice. A job's error is
    raised when the others have finished.
    """
    if device.type == "cpu":
        prepare_process()
    if any(job.bfloat16 for job in jobs):
        require_bfloat16(device)
    errors = []
    if earlier := {job.parent for job in jobs if job.parent and job.runs_left(store)}:
        try:
            train_cohort(list(earlier), store, device, caller)
        except Exception as error:
            errors.append(error)
    if device.type == "cuda":
        torch.compiler.reset()  # or the ninth shape in a process would go uncompiled
    with ExitStack() as locks:
        active = {}
        for slot, job in enumerate(sorted(jobs, key=lambda job: job.file(store, ".lock"))):
            locks.enter_context(FileLock(job.file(store, ".lock")))
            if not store.find(job.recipe, job.seed):
                active[slot] = _turns(job, store, device)
        while active:
            if caller not in (None, os.getpid()) and _has_ended(caller):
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


def pack(jobs: Sequence[Job], store: Store) -> bytes:
    """Jobs for another process, with their tasks' code as this one holds it, not as on disk."""
    for job in jobs:
        store.path(job.recipe, job.seed)  # which takes the digests that `unpack` checks
    runs = [run for job in jobs for run in job.runs_left(store)]
    names = {base.__module__ for run in runs for base in type(run.recipe.task).__mro__}
    names -= {base.__module__ for base in Task.__mro__}
    names -= cloudpickle.list_registry_pickle_by_value()
    modules = [
        sys.modules[n] for n in names & sys.modules.keys() if not n.startswith("circuitbook.")
    ]
    with ExitStack() as registered, suppress(TypeError, pickle.PicklingError):
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
            registered.callback(cloudpickle.unregister_pickle_by_value, module)
        return bytes(cloudpickle.dumps((jobs, store)))
    return bytes(cloudpickle.dumps((jobs, store)))  # the code holds such as an open file


def unpack(packed: bytes) -> tuple[Sequence[Job], Store]:
    """A module that a task only calls is imported afresh, so the task must be seen to agree."""
    jobs, store = pickle.loads(packed)
    here = Store(store.root)
    for job in jobs:
        if here.path(job.recipe, job.seed) != store.path(job.recipe, job.seed):
            raise ValueError(
                f"{type(job.recipe.task).__name__} gives other examples in a new process, so code "
                "that it uses has changed since it was imported. Restart Python."
            )
    return jobs, store


def train_packed(packed: bytes, device: torch.device, caller: int | None = None) -> None:
    train_cohort(*unpack(packed), device, caller)
