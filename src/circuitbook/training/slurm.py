"""Training whatever is missing from the store as Slurm job arrays, through submitit."""

import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from importlib.util import find_spec
from typing import Annotated, Any

import torch
from pydantic import BeforeValidator, Field
from tqdm import tqdm

from circuitbook.devices import choose_device
from circuitbook.files import write_atomically
from circuitbook.models.store import Store
from circuitbook.parsing import Checked, Int
from circuitbook.training.cohorts import card_memory, cohorts
from circuitbook.training.cost import format_duration
from circuitbook.training.processes import ENVIRONMENT
from circuitbook.training.sweep import TrainingError, missing, seconds_for
from circuitbook.training.worker import Job, pack, train_cohort, unpack

ARRAY_SIZE = 1000
"""Slurm's default limit."""
POLL_SECONDS = 5
MAX_TIMEOUTS = 100
SQUEUE_TRIES = 24
"""A busy controller fails a call now and then."""
LOGS = "slurm-logs"
SMALL_GPU_BYTES = 15e9
"""A job is handed the runs that would fit such a card at once, since its own is not yet known."""


def _minutes(value: Any) -> int:
    text = str(value).strip().lower()
    if number := re.fullmatch(r"(\d+(?:\.\d+)?)\s*(m|min|h|d|)", text):
        return round(float(number[1]) * {"h": 60, "d": 1440}.get(number[2], 1))
    if clock := re.fullmatch(r"(?:(\d+)-)?(\d+):(\d\d):(\d\d)", text):
        days, hours, minutes, seconds = (int(part or 0) for part in clock.groups())
        return 1440 * days + 60 * hours + minutes + (seconds > 0)
    raise ValueError("write minutes such as 90, or 4h, 2d, 4:00:00 or 1-12:00:00")


def _gpus(value: Any) -> str:
    if not re.fullmatch(r"0|([\w.-]+:)?1", text := str(value).strip()):
        raise ValueError("a job uses at most one GPU: write 0, 1, or a type such as a100:1")
    return text


class Request(Checked):
    """What each job asks of the cluster."""

    partition: str | None = Field(default=None, pattern=r"^[\w.,-]+$")
    gpus: Annotated[str, BeforeValidator(_gpus)] = "0"
    time: Annotated[int, BeforeValidator(_minutes)] = Field(default=240, ge=5)
    jobs: Int = Field(default=256, ge=1)
    """The most that one array runs at once."""

    @property
    def device(self) -> torch.device:
        return torch.device("cpu" if self.gpus == "0" else "cuda")


class _Resumable:
    """submitit requeues a callable that has `checkpoint`. The run's state is in the store."""

    def __call__(self, packed: bytes, device: torch.device) -> None:
        jobs, store = unpack(packed)
        for cohort in cohorts(jobs, card_memory(choose_device(device))):
            train_cohort(cohort, store, device)

    def checkpoint(self, *args: Any) -> Any:
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self, *args)


def _submit(groups: Sequence[Sequence[Job]], store: Store, request: Request) -> None:
    import submitit

    executor = submitit.SlurmExecutor(store.root / LOGS, max_num_timeout=MAX_TIMEOUTS)
    executor.update_parameters(
        job_name="circuitbook",
        partition=request.partition,
        time=request.time,
        gres=None if request.gpus == "0" else f"gpu:{request.gpus}",
        cpus_per_task=1,
        wckey=None,  # submitit's default is one that some clusters reject
        array_parallelism=request.jobs,
        stderr_to_stdout=True,
        setup=[f"export {name}={value}" for name, value in ENVIRONMENT.items()],
        additional_parameters={"requeue": True},
    )
    for start in range(0, len(groups), ARRAY_SIZE):
        array = groups[start : start + ARRAY_SIZE]
        with executor.batch():
            submitted = [
                executor.submit(_Resumable(), pack(each, store), request.device) for each in array
            ]
        for cohort, own in zip(array, submitted, strict=True):
            for job in cohort:  # so that a repeated command can wait for it
                write_atomically(job.file(store, ".slurm"), own.job_id.encode())


def _slurm_id(job: Job, store: Store) -> str:
    record = job.file(store, ".slurm")
    return record.read_text() if record.exists() else ""


def _queue() -> set[str]:
    """submitit asks sacct, which some clusters lack, and would then wait for ever."""
    command = ["squeue", "--me", "--all", "--array", "--noheader", "--format=%i"]
    for _ in range(SQUEUE_TRIES):
        done = subprocess.run(command, capture_output=True, text=True)
        if not done.returncode:
            return set(done.stdout.split())
        time.sleep(POLL_SECONDS)
    raise RuntimeError(f"squeue keeps failing, though any jobs go on: {done.stderr.strip()}")


def _cause(id: str, store: Store) -> str:
    log = store.root / LOGS / f"{id}_0_log.out"
    lines = log.read_text(errors="replace").splitlines() if log.exists() else []
    causes = [line for line in lines if re.match(r"[\w.]+Error: |slurmstepd.*error: ", line)]
    where = f"Slurm job {id}, log {log}"
    return f"{causes[-1] if causes else 'the job was cancelled or killed'} ({where})"


def train_on_slurm(jobs: Iterable[Job], store: Store, request: Request) -> None:
    """Submit the missing jobs, and wait for them. One's failure does not stop the others."""
    if not all(map(shutil.which, ("sbatch", "srun", "squeue"))):
        raise RuntimeError("--slurm needs Slurm, but sbatch, srun and squeue are not all on PATH")
    if not find_spec("submitit"):
        raise RuntimeError('--slurm needs submitit. In a clone, run: pip install ".[slurm]"')
    todo = missing(jobs, store)
    if not todo:
        return
    queued = _queue()
    new = [job for job in todo if _slurm_id(job, store) not in queued]
    if new:
        cost = format_duration(seconds_for(new, store, torch.device("cpu"), workers=1))
        print(f"Submitting work that would take one core here roughly {cost}.", file=sys.stderr)
    _submit(cohorts(new, SMALL_GPU_BYTES if request.device.type == "cuda" else 0), store, request)
    ids = {job: _slurm_id(job, store) for job in todo}
    arrays = " ".join(sorted({id.split("_")[0] for id in ids.values()}))
    print(
        f"Models to train: {len(todo)}, of which {len(todo) - len(new)} were already queued. "
        f"The jobs go on if you stop this command; to cancel them, run: scancel {arrays}",
        file=sys.stderr,
        flush=True,
    )
    with tqdm(total=len(todo), unit="model") as bar:
        while not _queue().isdisjoint(ids.values()):
            time.sleep(POLL_SECONDS)
            bar.update(len(todo) - len(missing(todo, store)) - bar.n)
    for job in todo:
        job.file(store, ".slurm").unlink(missing_ok=True)
    if failures := {job: _cause(ids[job], store) for job in missing(todo, store)}:
        raise TrainingError(failures)
